use std::fs;

use objects::meta::Meta;
use serde_json::json;
use testkit::{need, needs};

use super::image;
use crate::controllers::harness::{NODES, Simulation, pod_template};
use crate::fixtures;

#[test]
fn helm_waits_for_every_kind_of_workload_and_for_a_hook() {
    let program = need!(needs::program("helm"));
    let simulation = need!(Simulation::start());
    let (stage, chart) = (simulation.stage("shop"), simulation.cluster.scratch().join("chart"));
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0}").unwrap();
    for kind in ["Deployment", "DaemonSet", "StatefulSet", "Job"] {
        let name = kind.to_lowercase();
        let container = json!({"name": "main", "image": "app:{{ .Release.Revision }}"});
        let mut object = json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"name": name},
            "spec": {"template": pod_template(&name, json!({"containers": [container]}))},
        });
        if kind == "Job" {
            object["apiVersion"] = json!("batch/v1");
            object["metadata"]["annotations"] = json!({"helm.sh/hook": "post-upgrade"});
            let pod = &mut object["spec"]["template"]["spec"];
            (pod["restartPolicy"], pod["containers"][0]["command"]) =
                (json!("Never"), json!(["true"]));
        } else {
            object["spec"]["selector"] = json!({"matchLabels": {"app": name}});
        }
        fs::write(chart.join(format!("templates/{name}.yaml")), format!("{object:#}")).unwrap();
    }

    for (command, expected) in [("install", "app:1"), ("upgrade", "app:2")] {
        let arguments = [command, "shop", chart.to_str().unwrap(), "--wait"];
        fixtures::helm(&program, &simulation.cluster, &arguments);
        let pods = stage.list("pods?labelSelector=app!=job");
        let ready =
            pods.iter().filter(|pod| pod.condition_holds("Ready") && image(pod) == expected);
        assert_eq!(ready.count(), NODES.len() + 2, "after {command}");
    }
    assert!(stage.get("jobs/job").condition_holds("Complete"));
}
