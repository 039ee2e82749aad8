//! Existing CNI plugins in place of the bridge.

use std::fs;

use hickory_proto::rr::RecordType;
use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::cluster::{Cluster, NODE};
use testkit::process::Signal;
use testkit::{need, needs};

use super::names::await_records;
use super::{PORT, Stage, answer, run};
use crate::BULKHEAD;
use crate::fixtures::{Busybox, PODS};

#[test]
fn plugins_connect_pods_and_services_host_ports_and_dns_still_work() {
    need!(needs::program("nft").and(needs::program("ip")));
    let programs = need!(needs::cni_plugins());
    let busybox = need!(Busybox::in_isolation());
    let mut cluster = Cluster::new(BULKHEAD, &[]);
    let (configs, leases) = (cluster.scratch().join("cni"), cluster.scratch().join("leases"));
    let mut command = cluster.command();
    cluster.up_with(command.arg("--cni-conf-dir").arg(&configs).arg("--cni-bin-dir").arg(programs));
    let stage = Stage::new(&cluster, &busybox);

    stage.create("client", NODE, "true", json!({}));
    let says = |text: &str| {
        stage.admin.wait_for(&format!("{PODS}/client"), text, |pod| {
            pod.text("/status/containerStatuses/0/state/waiting/message").contains(text)
        })
    };
    let configure = |plugins: Value| {
        let config = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": plugins});
        fs::create_dir_all(&configs).unwrap();
        fs::write(configs.join("10-pods.conflist"), config.to_string()).unwrap();
        // A change to a pod has it tried again at once.
        let annotations = json!({"tried-with": plugins[0]["type"]});
        stage
            .admin
            .merge(&format!("{PODS}/client"), &json!({"metadata": {"annotations": annotations}}))
            .ok();
    };
    says("no CNI configuration");
    configure(json!([{"type": "absent"}]));
    says("the CNI plugin absent is not in");
    configure(json!([{"type": "host-local"}]));
    says("the CNI plugin host-local failed");
    let ipam = json!({"type": "host-local", "dataDir": leases, "routes": [{"dst": "0.0.0.0/0"}]});
    let tuning = json!({"type": "tuning", "mtu": 1400, "dataDir": leases.join("tuning")});
    configure(json!([{"type": "ptp", "capabilities": {"ipRanges": true}, "ipam": ipam}, tuning]));

    let (address, _) = stage.service("web", json!({"selector": {"app": "web"}}));
    let ports = json!({"ports": [{"containerPort": PORT, "hostPort": 81}]});
    let ([web], client) = (stage.servers([("web", NODE, ports)]), stage.find("client"));
    assert!(client.run(|| run("ip link show eth0")).contains("mtu 1400"));
    client.reaches((address, 80), "web", client.address);
    assert!(answer(([10, 244, 0, 1].into(), 81)).starts_with("web"));
    await_records(
        &client,
        "web.default.svc.cluster.local.",
        RecordType::A,
        &[&address.to_string()],
    );

    let is_leased = |pod: &super::Pod| leases.join("pods").join(pod.address.to_string()).exists();
    fs::remove_dir_all(&configs).unwrap();
    stage.delete(&web);
    assert_eq!([is_leased(&web), is_leased(&client)], [false, true]);
    assert_eq!(cluster.stop(Signal::INT).code, Some(0));
    assert!(!is_leased(&client));
}
