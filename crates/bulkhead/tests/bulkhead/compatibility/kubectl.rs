//! The commands of kubectl that depend on OpenAPI.

use testkit::need;

const DEFINITION: &str = include_str!("chart/crds/greetings.yaml");

const LIST: &str = "
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: listed}, data: {k: v}}
  - apiVersion: v1
    kind: Service
    metadata: {name: listed}
    spec: {ports: [{name: web, port: 80}]}
";

#[test]
fn explain_describes_built_in_and_custom_fields() {
    let cluster = need!(super::bare_cluster());
    let kubectl = need!(cluster.kubectl());
    kubectl.apply(DEFINITION);
    kubectl.ok(&["wait", "--for=condition=Established", "crd/greetings.example.com"]);
    for (arguments, expected) in [
        (&["pod.spec.containers"][..], "FIELD: containers <[]Container>"),
        (&["pod.spec.containers"], "name\t<string> -required-"),
        (&["pod.spec.restartPolicy"], "Restart policy for all containers"),
        (&["deployment", "--recursive"], "maxSurge\t<IntOrString>"),
        (&["service.spec.ports", "-o=plaintext-openapiv2"], "targetPort"),
        (&["greeting.text"], "What to say to a visitor."),
    ] {
        let shown = kubectl.ok(&[&["explain"], arguments].concat());
        assert!(shown.contains(expected), "{arguments:?} shows no {expected:?}:\n{shown}");
    }
    assert_eq!(kubectl.run(&["explain", "pod.spec.absent"]).code, Some(1));
}

#[test]
fn a_list_is_applied_and_checked_item_by_item() {
    let cluster = need!(super::bare_cluster());
    let kubectl = need!(cluster.kubectl());
    assert_eq!(kubectl.apply(LIST), "configmap/listed created\nservice/listed created\n");
    let changed = kubectl.apply(&LIST.replace("port: 80", "port: 81"));
    assert_eq!(changed, "configmap/listed unchanged\nservice/listed configured\n");
    assert_eq!(kubectl.ok(&["get", "service/listed", "-o=jsonpath={.spec.ports[*].port}"]), "81");

    let refused = kubectl.run_with_input(&["apply", "-f", "-"], &LIST.replace(" data:", " dta:"));
    assert_eq!(refused.code, Some(1));
    assert!(refused.stderr.contains(r#"unknown field "dta""#), "{}", refused.stderr);
}
