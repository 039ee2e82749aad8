//! The DaemonSet's half, on stock kube-apiserver with `bulkhead guard`.
//!
//! Where Bulkhead answers 404 or narrows a list, the guard answers 403. The trial takes either,
//! since neither reaches the far node.

use objects::meta::Meta;
use serde_json::json;
use testkit::client::Client;
use testkit::{isolation, need};

use super::trial::{Reach, Trial};
use super::world::{DAEMON, NAMESPACE, OWN, World};
use super::{DAEMON_OWN, daemon_faults, narrowed_faults};
use crate::guard::Guard;

/// All that works on Bulkhead and not here. These select by name, which does not tell whose an
/// object is, so the server would have to narrow them.
const NOT_NARROWED: [&str; 2] = [
    "fails on its own: DELETE /apis/example.test/v1/namespaces/shop/widgets",
    "fails on its own: DELETE /apis/storage.k8s.io/v1/volumeattachments",
];

#[test]
fn daemon_sets_token_is_contained_on_stock_by_the_guard() {
    need!(isolation::enter());
    let guard = Guard::on_a_free_port();
    guard.init(&["--mode", "enforce"]);
    let stock = need!(guard.start_stock());
    need!(guard.install(&stock));
    let world = World::populate(&stock.admin());
    Guard::let_read(&world.admin, "example.test", "widgets");
    let _running = guard.run(&stock);
    let node = stock.kubeconfig_for(&format!("system:node:{OWN}"), "system:nodes");
    let node = Client::from_kubeconfig(&node);
    let account = format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{DAEMON}");
    node.wait_for(&account, "linked to the node", |_| true);
    let before = world.snapshot();

    let faults = daemon_faults(&world, &node);
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    let faults = narrowed_faults(&world, &node);
    let mut calls: Vec<_> = faults.iter().filter_map(|fault| fault.split('?').next()).collect();
    calls.sort_unstable();
    assert_eq!(calls, NOT_NARROWED, "{}", faults.join("\n"));
    assert_eq!(world.snapshot(), before);

    // It is the guard that does it: a token of the same account that is no pod's reaches all.
    let token = world.admin.post(&format!("{account}/token"), &json!({})).ok();
    let caller = world.admin.with_token(token.text("/status/token"));
    caller.wait_for("/api/v1/configmaps", "free of the NodeScope", |_| true);
    let trial = Trial { world: &world, caller: &caller, reach: Reach::new(&[DAEMON_OWN], &[]) };
    let faults = trial.faults(|resource| resource == "configmaps");
    assert!(faults.iter().any(|fault| fault.starts_with("leaks")), "{faults:?}");
}
