use node::container::etc::{self, Host};
use serde_json::{Value, json};

use crate::fixtures::pod;

fn contents(spec: Value) -> [String; 3] {
    on_node_that_asks("10.0.0.1", spec)
}

fn on_node_that_asks(server: &str, spec: Value) -> [String; 3] {
    let host = Host {
        hostname: "edge".into(),
        hosts: "10.0.0.7 edge\n".into(),
        resolv_conf: format!("# ours\nnameserver {server}\nsearch lan\noptions ndots:1 rotate\n"),
        name_server: Some([169, 254, 96, 10].into()),
    };
    etc::contents(&pod(spec), Some([10, 244, 0, 2].into()), &host)
}

#[test]
fn a_pod_has_its_own_name_and_hosts_unless_it_is_on_the_nodes_network() {
    let aliases = json!([{"ip": "10.1.1.1", "hostnames": ["a", "b"]}]);
    let [name, hosts, _] = contents(json!({"hostAliases": aliases}));
    assert_eq!(name, "web\n");
    assert!(hosts.ends_with("\tweb\n10.1.1.1\ta b\n") && !hosts.contains("edge"), "{hosts}");

    let [name, hosts, _] = contents(json!({"hostNetwork": true, "hostAliases": aliases}));
    assert_eq!([name, hosts], ["edge\n", "10.0.0.7 edge\n10.1.1.1\ta b\n"]);
}

#[test]
fn a_long_name_is_cut_to_a_host_name() {
    let mut pod = pod(json!({}));
    pod.metadata.name = Some(format!("{}-tail", "a".repeat(62)));
    assert_eq!(etc::hostname(&pod).unwrap(), "a".repeat(62));
}

#[test]
fn dns_config_adds_to_the_nodes_resolver_or_replaces_it() {
    let config = json!({
        "nameservers": ["10.0.0.1", "10.0.0.2"],
        "searches": ["svc"],
        "options": [{"name": "ndots", "value": "5\nnameserver x"}],
    });
    let resolver = |policy| contents(json!({"dnsPolicy": policy, "dnsConfig": config}))[2].clone();
    let servers = "nameserver 10.0.0.1\nnameserver 10.0.0.2\n";
    let option = "ndots:5_nameserver_x";
    assert_eq!(resolver("Default"), format!("{servers}search lan svc\noptions rotate {option}\n"));
    assert_eq!(resolver("None"), format!("{servers}search svc\noptions {option}\n"));
}

#[test]
fn a_subdomain_gives_a_full_name_which_may_be_the_host_name() {
    let full = "web.set.shop.svc.cluster.local";
    let [name, hosts, _] = contents(json!({"subdomain": "set"}));
    assert!(name == "web\n" && hosts.ends_with(&format!("10.244.0.2\t{full} web\n")), "{hosts}");
    let [name, ..] = contents(json!({"subdomain": "set", "setHostnameAsFQDN": true}));
    assert_eq!(name, format!("{full}\n"));
}

#[test]
fn dns_policy_chooses_between_the_cluster_and_the_node() {
    let searches = "search shop.svc.cluster.local svc.cluster.local cluster.local lan";
    let cluster = format!("nameserver 169.254.96.10\n{searches}\noptions ndots:5\n");
    let node = |server| format!("nameserver {server}\nsearch lan\noptions ndots:1 rotate\n");
    for (policy, is_on_host, expected) in [
        ("ClusterFirst", false, cluster.clone()),
        ("ClusterFirst", true, node("127.0.0.53")),
        ("ClusterFirstWithHostNet", true, cluster),
        ("Default", false, node("169.254.96.10")),
    ] {
        let spec = json!({"dnsPolicy": policy, "hostNetwork": is_on_host});
        assert_eq!(on_node_that_asks("127.0.0.53", spec)[2], expected, "{policy}");
    }
}
