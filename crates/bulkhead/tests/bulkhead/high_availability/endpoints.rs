//! The servers behind the `kubernetes` Service.

use objects::meta::Meta;
use testkit::client::Client;
use testkit::etcd::{Etcd, Options};
use testkit::machines::Network;
use testkit::need;
use testkit::process::Signal;

use super::{BARE, copy_keys, server};
use crate::BULKHEAD;

const SLICE: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes";

#[track_caller]
fn wait_for_hosts(admin: &Client, due: &[&str]) {
    let slice = admin.wait_for(SLICE, &format!("{due:?}"), |slice| {
        Vec::from_iter(slice.items("/endpoints").iter().map(|it| it.text("/addresses/0"))) == due
    });
    assert_eq!(slice["ports"][0]["port"], 6443);
}

#[test]
fn each_server_stands_behind_the_service_at_its_own_address_until_it_dies() {
    let _network = need!(Network::new(BULKHEAD));
    let etcd = need!(Etcd::start(Options::default()));
    let mut first = server(&etcd.endpoints(), BARE);
    first.listen_on("0.0.0.0:6443");
    first.up();
    let admin = first.admin();
    wait_for_hosts(&admin, &["192.0.2.1"]);

    let flags = [BARE, &["--advertise-address=192.0.2.77:6443"]].concat();
    let mut second = server(&etcd.endpoints(), &flags);
    copy_keys(&first, &second);
    second.up();
    wait_for_hosts(&admin, &["192.0.2.1", "192.0.2.77"]);
    let kubectl = need!(second.kubectl());
    let names = ["192.0.2.77", "10.96.0.1", "kubernetes.default.svc.cluster.local", "192.0.2.78"];
    let verified = names.map(|name| {
        kubectl.run(&["get", "--raw=/readyz", "--tls-server-name", name]).code == Some(0)
    });
    assert_eq!(verified, [true, true, true, false]);

    second.stop(Signal::KILL);
    wait_for_hosts(&admin, &["192.0.2.1"]);
}
