//! The controllers at work, on simulated nodes.
//!
//! Each module has the scenarios of one controller. They share one cluster and run at once, each
//! in a namespace of its own, and together they prove the roles: see [`harness`].
//! `BULKHEAD_SCENARIOS=TEXT` runs only those with the text in their names, and proves nothing.

mod aggregation;
mod certificates;
mod disruption;
mod endpoints;
mod garbage;
mod generated_secrets;
mod harness;
mod namespace_defaults;
mod namespace_deletion;
mod nodes;
mod operations;
mod outages;
mod pod_gc;
mod protection;
mod quota;
mod scheduler;
mod token_secrets;
mod volumes;
mod workloads;

use self::harness::{Scenario, Unseen, scenarios};

const SCENARIOS: &[&[Scenario]] = &[
    aggregation::SCENARIOS,
    certificates::SCENARIOS,
    disruption::SCENARIOS,
    endpoints::SCENARIOS,
    garbage::SCENARIOS,
    generated_secrets::SCENARIOS,
    namespace_defaults::SCENARIOS,
    namespace_deletion::SCENARIOS,
    nodes::SCENARIOS,
    operations::SCENARIOS,
    pod_gc::SCENARIOS,
    protection::SCENARIOS,
    quota::SCENARIOS,
    scheduler::SCENARIOS,
    token_secrets::SCENARIOS,
    volumes::SCENARIOS,
    workloads::daemon_set::SCENARIOS,
    workloads::deployment::SCENARIOS,
    workloads::job::SCENARIOS,
    workloads::replicas::SCENARIOS,
    workloads::stateful_set::SCENARIOS,
];

/// The verbs that no request shows, such as `escalate`, each with work that needs it.
const UNSEEN: &[Unseen] = &[aggregation::ESCALATE, certificates::APPROVE, certificates::SIGN];

#[test]
fn scenarios_need_every_right_in_every_role_and_no_other() {
    testkit::need!(harness::run(&SCENARIOS.concat(), UNSEEN));
}
