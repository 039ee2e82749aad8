//! What is stored but has no effect draws a warning.

use serde_json::{Value, json};
use testkit::client::Reply;
use testkit::need;

const PODS: &str = "/api/v1/namespaces/default/pods";

/// The write has succeeded, with one warning that holds `expected`, or else with none.
#[track_caller]
fn assert_warns(reply: &Reply, expected: Option<&str>) {
    let object = reply.ok();
    let warnings = reply.headers.get_all("warning").iter().map(|it| it.to_str().unwrap());
    let warnings = Vec::from_iter(warnings);
    let is_right = match expected {
        Some(words) => matches!(warnings[..], [only] if only.contains(words)),
        None => warnings.is_empty(),
    };
    assert!(is_right, "{warnings:?} for {object}");
}

fn pod(name: &str, port: Value, is_on_host: bool) -> Value {
    let container = json!({"name": "a", "image": "a", "stdin": true, "tty": true, "ports": [port]});
    json!({"metadata": {"name": name}, "spec": {"hostNetwork": is_on_host, "containers": [container]}})
}

#[test]
fn settings_without_effect_draw_a_warning_and_their_neighbours_do_not() {
    let cluster = need!(super::bare_cluster());
    let admin = cluster.admin();
    let account = json!({"metadata": {"name": "default"}});
    admin.post("/api/v1/namespaces/default/serviceaccounts", &account);

    let dead = Some("opens no hostPort");
    let ports = [
        (80, "127.0.0.1", false, dead),
        (80, "127.3.0.1", false, dead),
        (80, "::1", false, dead),
        (80, "2001:db8::1", false, dead),
        (80, "127.0.0.1", true, None),
        (0, "127.0.0.1", false, None),
        (80, "192.0.2.1", false, None),
        (80, "0.0.0.0", false, None),
        (80, "", false, None),
    ];
    for (index, (number, address, is_on_host, expected)) in ports.into_iter().enumerate() {
        let port = json!({"containerPort": 80, "hostPort": number, "hostIP": address});
        assert_warns(&admin.post(PODS, &pod(&format!("p{index}"), port, is_on_host)), expected);
    }

    admin.post(PODS, &pod("debugged", json!({"containerPort": 80}), false)).ok();
    let patch = json!({"spec": {"ephemeralContainers": [{"name": "b", "image": "b"}]}});
    let reply = admin.merge(&format!("{PODS}/debugged/ephemeralcontainers"), &patch);
    assert_warns(&reply, Some("ephemeral containers"));

    let far = Some("near endpoints");
    for (mode, distribution, expected) in
        [("Disabled", None, None), ("Auto", None, far), ("Disabled", Some("PreferClose"), far)]
    {
        let annotations = json!({"service.kubernetes.io/topology-mode": mode});
        let service = json!({
            "metadata": {"generateName": "s", "annotations": annotations},
            "spec": {"ports": [{"port": 80}], "trafficDistribution": distribution},
        });
        assert_warns(&admin.post("/api/v1/namespaces/default/services", &service), expected);
    }
}
