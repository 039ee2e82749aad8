//! What becomes of pods and controllers when the control plane is away, or the nodes are.

use std::time::Duration;

use objects::meta::Meta;
use serde_json::json;
use testkit::process::Signal;
use testkit::{need, wait};

use super::harness::{NODE_GRACE, NODES, Simulation};
use super::nodes::{has_taint, tolerating_silence};

const LEASE: &str =
    "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/bulkhead-controllers";

/// Lets an outage last. Here the time itself is the input.
fn last(time: Duration) {
    wait::at_most(time, || None::<()>);
}

/// Runs `outage` on a cluster whose pods tolerate no silence at all, and checks that they all stay.
/// A node is then lost in earnest, which shows that the controller was awake and has had its time.
fn evicts_nothing(outage: impl FnOnce(&mut Simulation)) {
    let mut simulation = need!(Simulation::start());
    let stage = simulation.stage("shop");
    for node in NODES {
        let mut spec = tolerating_silence(0);
        spec["nodeName"] = node.into();
        stage.create_pod(node, "web", spec);
    }
    stage.wait_for_ready_pods("web", 3);
    let pods = stage.path("pods");
    outage(&mut simulation);

    let Simulation { fleet, admin, .. } = &simulation;
    NODES.iter().for_each(|node| fleet.wait_until_ready(node));
    let evicted = || {
        let pods = admin.get(&pods).ok();
        let stays = |name: &&str| {
            pods.items("/items").iter().any(|it| it.name() == *name && !it.is_terminating())
        };
        Vec::from_iter(NODES.into_iter().filter(|name| !stays(name)))
    };
    assert_eq!(evicted(), [""; 0]);
    fleet.silence(NODES[2]);
    wait::until("an eviction", || !evicted().is_empty());
    assert_eq!(evicted(), [NODES[2]]);
}

#[test]
fn crash_of_the_control_plane_evicts_nothing() {
    evicts_nothing(|simulation| {
        simulation.cluster.stop(Signal::KILL);
        last(NODE_GRACE * 3 / 2);
        simulation.cluster.up();
    });
}

#[test]
fn suspension_of_the_control_plane_evicts_nothing() {
    evicts_nothing(|simulation| {
        simulation.cluster.process().signal(Signal::STOP);
        last(NODE_GRACE * 3 / 2);
        simulation.cluster.process().signal(Signal::CONT);
    });
}

#[test]
fn silence_of_all_nodes_at_once_evicts_nothing() {
    evicts_nothing(|Simulation { fleet, admin, .. }| {
        NODES.iter().for_each(|node| fleet.silence(node));
        for node in NODES {
            let path = format!("/api/v1/nodes/{node}");
            admin.wait_for(&path, "unreachable", |node| {
                has_taint(node, "unreachable", "NoSchedule")
            });
        }
        NODES.iter().for_each(|node| fleet.revive(node));
    });
}

#[test]
fn restart_after_a_kill_resumes_the_lease_rather_than_taking_it_over() {
    let mut simulation = need!(Simulation::start());
    let before = simulation.admin.get(LEASE).ok();
    simulation.cluster.stop(Signal::KILL);
    simulation.cluster.up();
    simulation.stage("afterwards");
    let after = simulation.admin.get(LEASE).ok();
    for field in ["/spec/holderIdentity", "/spec/acquireTime", "/spec/leaseTransitions"] {
        assert_eq!(after.at(field), before.at(field));
    }
    assert_ne!(after.at("/spec/renewTime"), before.at("/spec/renewTime"));
}

#[test]
fn controllers_stop_while_a_rival_holds_the_lease_and_resume_when_it_runs_out() {
    let mut simulation = need!(Simulation::start());
    let rival =
        |seconds| json!({"spec": {"holderIdentity": "rival", "leaseDurationSeconds": seconds}});
    simulation.admin.merge(LEASE, &rival(3600)).ok();
    simulation.cluster.process().wait_for_line("another server holds the Lease");

    let admin = &simulation.admin;
    let account = "/api/v1/namespaces/meanwhile/serviceaccounts/default";
    admin.post("/api/v1/namespaces", &json!({"metadata": {"name": "meanwhile"}})).ok();
    let is_made = || admin.answers(account).then_some(());
    assert_eq!(wait::at_most(Duration::from_secs(3), is_made), None);
    admin.merge(LEASE, &rival(1)).ok();
    admin.wait_for(account, "there", |_| true);
    assert_eq!(admin.get(LEASE).ok().integer("/spec/leaseTransitions"), Some(1));
}
