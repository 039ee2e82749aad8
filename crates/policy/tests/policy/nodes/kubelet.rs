//! The rest of what a stock kubelet asks.

use policy::{Identity, Narrowed, group};
use serde_json::{Value, json};

use super::{node_a, own_pod, pod, populated, two_nodes};
use crate::cluster::{Cluster, with};
use crate::rbac::{everything, granting};

/// On each node a pod with a claim and a device, and all that follows from those.
fn with_storage(mut cluster: Cluster) -> Cluster {
    for (name, node) in [("web", "a"), ("db", "b")] {
        let mut pod = pod(name, node, "key");
        pod["spec"]["volumes"] = json!([{"persistentVolumeClaim": {"claimName": name}}]);
        pod["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": name}]);
        pod["status"]["resourceClaimStatuses"] =
            json!([{"resourceClaimName": format!("{name}-made")}]);
        cluster.put("pods", &pod);
        cluster.put("persistentvolumes", &volume(name));
        let placed = json!({"metadata": {"name": name}, "spec": {"nodeName": node}});
        cluster.put("volumeattachments", &placed);
        cluster.put("resourceslices", &placed);
        let asker = json!({"username": format!("system:node:{node}"), "groups": [group::NODES]});
        cluster.put("certificatesigningrequests", &with(&placed, "/spec", asker));
    }
    cluster
}

fn volume(name: &str) -> Value {
    let secret = |use_: &str| json!({"namespace": "csi", "name": format!("{name}-{use_}")});
    let csi = json!({"nodeStageSecretRef": secret("stage"), "controllerPublishSecretRef": secret("attach")});
    json!({"metadata": {"name": name}, "spec": {"claimRef": {"namespace": "shop", "name": name}, "csi": csi}})
}

#[test]
fn a_node_reaches_its_own_of_each_kind_and_not_anothers() {
    let cluster = with_storage(Cluster::default());
    for question in [
        "get persistentvolumeclaims shop/POD",
        "patch persistentvolumeclaims/status shop/POD",
        "get persistentvolumes /POD",
        "watch secrets csi/POD-stage",
        "get volumeattachments /POD",
        "get resourceclaims shop/POD",
        "get resourceclaims shop/POD-made",
        "get serviceaccounts shop/POD",
        "create pods/eviction shop/POD",
        "update resourceslices /POD",
        "delete resourceslices /POD",
        "watch resourceslices / spec.nodeName=NODE",
        "deletecollection resourceslices / spec.nodeName=NODE",
        "get certificatesigningrequests /POD",
        "watch certificatesigningrequests /POD",
        "get csinodes /NODE",
        "update csinodes /NODE",
        "watch enrolments /NODE",
        "create enrolments/certificate /NODE",
    ] {
        let [own, foreign] = [("web", "a"), ("db", "b")]
            .map(|(pod, node)| question.replace("POD", pod).replace("NODE", node));
        cluster.expect(&node_a(), &[&own], &[&foreign]);
    }
}

#[test]
fn a_node_reads_what_all_nodes_share_and_no_more() {
    with_storage(Cluster::default()).expect(
        &node_a(),
        &[
            "watch services / spec.clusterIP!=None",
            "watch endpointslices",
            "get endpoints shop/db",
            "watch nodepeers",
            "watch csidrivers",
            "watch runtimeclasses",
            "create tokenreviews",
            "create subjectaccessreviews",
            "create localsubjectaccessreviews shop/",
            "create certificatesigningrequests",
        ],
        &[
            "update services shop/db",
            "create endpointslices shop/",
            "list endpoints",
            "get secrets csi/web-attach",
            "get secrets shop/web-stage",
            "list persistentvolumes",
            "list persistentvolumeclaims shop/",
            "list volumeattachments",
            "list resourceslices",
            "get resourceslices /db spec.nodeName=a",
            "list certificatesigningrequests",
            "get certificatesigningrequests /absent",
            "list enrolments",
            "list revocations",
            "list addresspools",
        ],
    );
}

#[test]
fn no_role_lets_a_node_enrol_revoke_approve_or_take_storage() {
    let cluster = granting(json!({"kind": "Group", "name": group::NODES}), everything());
    with_storage(cluster).expect(
        &node_a(),
        &[
            "list enrolments",
            "update configmaps shop/any",
            "create certificatesigningrequests/selfnodeclient",
        ],
        &[
            "create enrolments",
            "create enrolments/certificate /b",
            "create revocations",
            "create addresspools",
            "update certificatesigningrequests/approval /web",
            "patch persistentvolumes /db",
            "patch persistentvolumeclaims shop/web",
            "create volumeattachments",
            "delete csinodes /b",
            "deletecollection resourceslices",
        ],
    );
}

#[test]
fn an_invitation_gets_one_certificate_and_nothing_that_everyone_has() {
    let cluster =
        populated(granting(json!({"kind": "Group", "name": group::AUTHENTICATED}), everything()));
    cluster.expect(
        &Identity::invited("a"),
        &["create enrolments/certificate /a"],
        &[
            "create enrolments/certificate /b",
            "get enrolments /a",
            "get secrets shop/web-key",
            "get /api",
        ],
    );
}

#[test]
fn a_volumes_secret_goes_with_its_claim_or_its_pod() {
    let mut cluster = with_storage(Cluster::default());
    let watch = cluster.ask(&node_a(), "watch secrets csi/web-stage").unwrap();
    let rebound = with(&volume("web"), "/spec/claimRef/name", json!("db"));
    assert_eq!(cluster.put("persistentvolumes", &rebound), Narrowed::Anyone);
    assert!(watch.confirm(&cluster.state).is_err());

    cluster.put("persistentvolumes", &volume("web"));
    watch.confirm(&cluster.state).unwrap();
    cluster.put("pods", &own_pod());
    assert!(watch.confirm(&cluster.state).is_err());
}

#[test]
fn a_later_claim_of_the_same_name_opens_neither_a_released_volume_nor_its_secret() {
    let mut cluster = with_storage(Cluster::default());
    let questions = ["get persistentvolumes /web", "get secrets csi/web-stage"];
    for (phase, is_open) in [("Released", false), ("Bound", true), ("Failed", false)] {
        cluster.put("persistentvolumes", &with(&volume("web"), "/status", json!({"phase": phase})));
        let answers = questions.map(|question| cluster.ask(&node_a(), question).is_ok());
        assert_eq!(answers, [is_open; 2], "{phase}");
    }
}

#[test]
fn a_node_writes_only_its_own_part_of_storage_objects() {
    let cluster = with_storage(Cluster::default());
    let claim = json!({"metadata": {"name": "web"}, "spec": {}, "status": {"phase": "Bound"}});
    for (field, allowed) in [("capacity", true), ("conditions", true), ("phase", false)] {
        let new = with(&claim, &format!("/status/{field}"), json!("changed"));
        let question = "patch persistentvolumeclaims/status shop/web";
        assert_eq!(cluster.writes(&node_a(), question, Some(&claim), &new), allowed, "{field}");
    }
    for (node, allowed) in [("a", true), ("b", false), ("", false)] {
        let new = json!({"metadata": {"name": node}, "spec": {"nodeName": node}});
        for question in ["create resourceslices", "create csinodes"] {
            assert_eq!(
                cluster.writes(&node_a(), question, None, &new),
                allowed,
                "{question} {node}"
            );
        }
    }
    assert!(
        two_nodes().ask(&node_a(), "create resourceslices").unwrap().open_condition().is_some()
    );
}
