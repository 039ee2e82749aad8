//! What plugins are given, and how their answers are read.

use std::fs;

use node::network::cni::{config, result};
use serde_json::{Value, json};

#[test]
fn a_configuration_is_a_list_or_one_plugin_and_names_no_path() {
    let single = json!({"cniVersion": "0.3.1", "name": "pods", "type": "ptp"});
    assert_eq!(config::inputs(&single, None).unwrap(), [single]);
    for (plugins, complaint) in [
        (json!([]), "no plugin"),
        (json!([7]), "not the name"),
        (json!([{"type": "../../bin/sh"}]), "not the name"),
        (json!([{"type": "ptp", "capabilities": {"ipRanges": true}}]), "pod range"),
    ] {
        let error = config::inputs(&json!({"plugins": plugins}), None).unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn a_plugin_gets_the_newest_shared_version_and_the_values_of_its_capabilities() {
    for (one, several, chosen) in [
        (json!("0.3.1"), json!(["0.4.0", "1.0.0"]), "1.0.0"),
        (json!("1.1.0"), json!(["0.4.0"]), "1.1.0"),
        (json!("2.0.0"), json!(["1.0.0", "2.0.0"]), "1.0.0"),
        (json!(null), json!(["0.4.0"]), "0.4.0"),
        (json!("1.2.0"), json!(null), "1.2.0"),
    ] {
        let plugins = json!([{"type": "ptp", "own": 1, "capabilities": {"ipRanges": true}}]);
        let list =
            json!({"cniVersion": one, "cniVersions": several, "name": "pods", "plugins": plugins});
        let ranges = json!({"ipRanges": [[{"subnet": "10.0.0.0/24"}]]});
        let input = json!({
            "cniVersion": chosen, "name": "pods", "type": "ptp", "own": 1, "runtimeConfig": ranges,
        });
        assert_eq!(config::inputs(&list, "10.0.0.0/24".parse().ok()).unwrap(), [input]);
    }
}

#[test]
fn a_list_goes_on_in_the_folder_of_its_name_unless_it_declines() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, document: Value| {
        fs::write(folder.path().join(name), document.to_string()).unwrap();
    };
    for name in ["pods", "00-folder.conf"] {
        fs::create_dir(folder.path().join(name)).unwrap();
    }
    for (name, kind) in [("b.conf", "tuning"), ("a.conf", "firewall"), ("c.conf.old", "old")] {
        write(&format!("pods/{name}"), json!({"type": kind}));
    }
    let inline = json!([{"type": "ptp"}]);
    for (list, kinds) in [
        (json!({"name": "pods", "plugins": inline}), &["ptp", "firewall", "tuning"][..]),
        (json!({"name": "pods"}), &["firewall", "tuning"]),
        (json!({"name": "pods", "plugins": inline, "loadOnlyInlinedPlugins": true}), &["ptp"]),
        (json!({"name": "./pods", "plugins": inline}), &["ptp"]),
        (json!({"name": "other", "plugins": inline}), &["ptp"]),
        (json!({"name": "pods", "type": "ptp"}), &["ptp"]),
    ] {
        write("10-pods.conflist", list.clone());
        let inputs = config::read(folder.path(), None).unwrap();
        let found = Vec::from_iter(inputs.iter().map(|input| input["type"].as_str().unwrap()));
        assert_eq!(found, kinds, "{list}");
    }
    write("10-pods.conflist", json!({"name": "pods"}));
    fs::write(folder.path().join("pods/a.conf"), "{").unwrap();
    let error = config::read(folder.path(), None).unwrap_err().to_string();
    assert!(error.contains("a.conf cannot be used"), "{error}");
}

#[test]
fn the_pods_address_is_the_first_of_its_own_link() {
    let links = json!([{"name": "lo"}, {"name": "eth0"}]);
    let (own, loopback) = ("10.0.0.2/24", json!({"address": "127.0.0.1/8", "interface": 0}));
    for answer in [
        json!({"ips": [{"address": "fd00::2/64"}, {"address": own}]}),
        json!({"interfaces": links, "ips": [loopback, {"address": own, "interface": 1}]}),
        json!({"ip4": {"ip": own}}),
    ] {
        assert_eq!(result::address(&answer), Some([10, 0, 0, 2].into()), "{answer}");
    }
    assert_eq!(result::address(&json!({"interfaces": links, "ips": [loopback]})), None);
}

#[test]
fn an_error_is_told_with_its_details() {
    let error = json!({"code": 7, "msg": "bad configuration", "details": "no subnet"});
    assert_eq!(result::complaint(&error).unwrap(), "bad configuration: no subnet");
    assert_eq!(result::complaint(&json!({"code": 7})), None);
}
