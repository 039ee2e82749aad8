use node::container::check::target::Target;
use serde_json::{from_value, json};

use crate::fixtures::{machine, pod};

#[test]
fn a_request_goes_where_the_probe_says_and_its_path_cannot_move_it() {
    let container = json!({"name": "app", "ports": [{"name": "web", "containerPort": 8080}]});
    let aliases = json!([{"ip": "10.0.0.9", "hostnames": ["alias"]}]);
    let pod = pod(json!({"containers": [container], "hostAliases": aliases}));
    let target = Target {
        pod: &pod,
        container: &pod.spec.containers[0],
        machine: &machine(),
        address: None,
    };
    for (get, expected) in [
        (json!({"port": "web", "path": "up?deep=1"}), "http://127.0.0.1:8080/up?deep=1"),
        (json!({"port": 1, "host": "::1", "scheme": "HTTPS"}), "https://[::1]:1/"),
        (json!({"port": 1, "host": "alias", "path": "//other/"}), "http://alias:1//other/"),
        (json!({"port": 1, "path": "@other/a b\r\nX: y"}), "http://127.0.0.1:1/@other/a%20bX:%20y"),
        (json!({"port": "absent"}), "the container has no port named \"absent\""),
        (json!({"port": 70000}), "70000 is not a port"),
        (json!({"port": 1, "host": "db.invalid"}), "the host \"db.invalid\" is not an address"),
    ] {
        let found = target.url(&from_value(get).unwrap()).map_or_else(|why| why, String::from);
        assert!(found.starts_with(expected), "{found}");
    }
}
