//! The EndpointSlice and Endpoints controllers.

use objects::meta::Meta;
use serde_json::{Value, json};

use super::harness::{NODES, Stage};
use super::{Scenario, scenarios};

pub(super) const SCENARIOS: &[Scenario] = scenarios![endpoints_follow_pods_and_go_with_the_service];

const SLICES: &str = "endpointslices?labelSelector=kubernetes.io/service-name=web";

/// Waits until both kinds list exactly these pods, each with whether it is ready.
fn wait_for_backends(stage: &Stage<'_>, expected: &[(&str, bool)]) {
    let agrees = |mut listed: Vec<(&str, bool)>| {
        listed.sort_unstable();
        listed == expected
    };
    fn name(entry: &Value) -> &str {
        entry.text("/targetRef/name")
    }
    stage.wait_for_list(SLICES, &format!("{expected:?}"), |slices| {
        let endpoints = slices.iter().flat_map(|slice| slice.items("/endpoints"));
        !slices.is_empty()
            && agrees(endpoints.map(|it| (name(it), it.flag("/conditions/ready"))).collect())
    });
    stage.wait_for("endpoints/web", &format!("{expected:?}"), |endpoints| {
        let ready = endpoints.items("/subsets/0/addresses").iter().map(|it| (name(it), true));
        let unready = endpoints.items("/subsets/0/notReadyAddresses").iter();
        agrees(ready.chain(unready.map(|it| (name(it), false))).collect())
    });
}

fn endpoints_follow_pods_and_go_with_the_service(stage: &Stage<'_>) {
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]});
    stage.create("services", &json!({"metadata": {"name": "web"}, "spec": spec}));
    wait_for_backends(stage, &[]);
    for (name, app) in [("a", "web"), ("b", "web"), ("c", "db")] {
        stage.create_pod(name, app, json!({"nodeName": NODES[2]}));
    }
    wait_for_backends(stage, &[("a", true), ("b", true)]);
    stage.steer("b", "Unready");
    wait_for_backends(stage, &[("a", true), ("b", false)]);
    stage.delete("pods/a");
    wait_for_backends(stage, &[("b", false)]);

    let slice = stage.list(SLICES).remove(0);
    assert_eq!(slice.at("/endpoints/0/addresses/0"), stage.get("pods/b").at("/status/podIP"));
    assert_eq!(
        (slice.text("/endpoints/0/zone"), slice.integer("/ports/0/port")),
        ("west", Some(8080))
    );
    stage.delete(&format!("endpointslices/{}", slice.name()));
    wait_for_backends(stage, &[("b", false)]);

    stage.patch("services/web", &json!({"spec": {"selector": null}}));
    stage.wait_for_list(SLICES, "empty", <[Value]>::is_empty);
    stage.delete("services/web");
    stage.wait_until_gone("endpoints/web");
}
