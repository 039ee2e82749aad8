use std::io::Write;
use std::process::{Command, Stdio};

use node::network::cluster::{Cluster, Peer};
use node::network::frontends::{self, HostPort};
use node::network::rules::{self, Site, Table};
use serde_json::json;
use testkit::{isolation, need, needs};

use super::{at, cluster};
use crate::fixtures::pod_with_container;

fn table(cluster: &Cluster, peers: &[u8]) -> Table {
    let peer = |number: &u8| Peer {
        range: format!("10.244.{number}.0/24").parse().unwrap(),
        address: [192, 0, 2, *number].into(),
    };
    let ports = json!([
        {"containerPort": 1, "hostPort": 2, "hostIP": "192.0.2.1", "protocol": "SCTP"},
        {"containerPort": 1, "hostPort": 2, "hostIP": "x; flush ruleset"},
        {"containerPort": 70000, "hostPort": 2},
    ]);
    let own = [10, 244, 0, 2].into();
    rules::of(&Site {
        frontends: frontends::of(cluster, None),
        host_ports: HostPort::of(&pod_with_container(json!({"ports": ports})), own),
        pods: [own].into(),
        range: cluster.range,
        peers: peers.iter().map(peer).collect(),
        neighbours: peers.iter().skip(1).map(peer).collect(),
    })
}

fn stages() -> Vec<Table> {
    let ports = json!([
        {"name": "web", "port": 80, "nodePort": 30000},
        {"name": "web", "port": 81, "nodePort": 30000},
        {"name": "\" flush ruleset", "port": 82, "protocol": "SCTP"},
        {"port": 70000}, {"port": 83, "protocol": "flush"},
    ]);
    let sticky = |seconds: i64| {
        json!({
            "clusterIP": "10.96.0.9", "ports": ports, "externalTrafficPolicy": "Local",
            "sessionAffinity": "ClientIP",
            "sessionAffinityConfig": {"clientIP": {"timeoutSeconds": seconds}},
        })
    };
    let both = at(&["10.244.0.2", "10.244.1.2"]);
    let twin = ("shop/x\" flush ruleset", json!({"clusterIP": "10.96.0.9"}), both.clone());
    let outside = ("shop/outside", json!({"clusterIP": "203.0.113.1"}), both.clone());
    vec![
        table(&Cluster::default(), &[]),
        table(&cluster(&[("shop/web", sticky(-1), both.clone()), twin.clone(), outside]), &[1, 2]),
        table(&cluster(&[("shop/web", sticky(1 << 40), at(&["10.244.0.2"]))]), &[1, 2, 3]),
        table(&cluster(&[twin]), &[3]),
        table(&cluster(&[]), &[]),
    ]
}

#[test]
fn no_text_of_an_object_reaches_a_rule_and_an_unchanged_table_needs_no_script() {
    for table in stages() {
        let script = table.script(None);
        assert!(
            ["ruleset", "shop", "70000", "203.0"].iter().all(|it| !script.contains(it)),
            "{script}"
        );
        assert_eq!(table.script(Some(&table)), "");
    }
}

#[test]
fn the_kernel_takes_every_change_and_ends_with_the_table_that_a_new_start_makes() {
    let program = need!(needs::program("nft"));
    need!(isolation::enter());
    let after = |script: String| {
        let mut nft =
            Command::new(&program).args(["-f", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        nft.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
        assert!(nft.wait().unwrap().success(), "{script}");
        let listing = Command::new(&program).args(["list", "ruleset"]).output().unwrap().stdout;
        let listing = String::from_utf8(listing).unwrap();
        let mut blocks: Vec<_> = listing
            .split("\n\t}")
            .map(|it| it.replace("table ip bulkhead {", "").trim().to_owned())
            .collect();
        blocks.sort();
        blocks
    };
    let stages = stages();
    for (earlier, later) in stages.iter().zip(stages.iter().cycle().skip(1)) {
        let fresh = after(later.script(None));
        after(earlier.script(None));
        assert_eq!(after(later.script(Some(earlier))), fresh);
    }
}
