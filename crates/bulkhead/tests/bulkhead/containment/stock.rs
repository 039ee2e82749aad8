//! The DaemonSet's half, on stock kube-apiserver with `bulkhead guard`.

use testkit::client::Client;
use testkit::{isolation, need, wait};

use super::daemon_faults;
use super::world::{NAMESPACE, OWN, World};
use crate::guard::Guard;

#[test]
fn daemon_sets_token_is_contained_on_stock_by_the_guard() {
    need!(isolation::enter());
    let guard = Guard::on_a_free_port();
    guard.init(&["--mode", "enforce"]);
    let stock = need!(guard.start_stock());
    need!(guard.install(&stock));
    let world = World::populate(&stock.admin());
    let _running = guard.run(&stock);
    let node = Client::from_kubeconfig(
        &stock.kubeconfig_for(&format!("system:node:{OWN}"), "system:nodes"),
    );
    let account =
        format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{}", super::world::DAEMON);
    wait::until("the node's pod to be known", || node.answers(&account));

    let before = world.snapshot();
    let faults = daemon_faults(&world, &node);
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_eq!(world.snapshot(), before);
}
