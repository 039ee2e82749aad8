//! LimitRanges and ResourceQuotas.

use objects::admission::limit_range;
use objects::admission::quota::{self, Resource};
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::specimens::{changed, now};

fn pod(resources: &[Value]) -> Value {
    let containers =
        resources.iter().map(|resources| json!({"name": "main", "resources": resources}));
    json!({"spec": {"containers": containers.collect::<Value>()}})
}

fn cpu(request: &str, limit: &str) -> Value {
    json!({"requests": {"cpu": request}, "limits": {"cpu": limit}})
}

fn claim(size: &str) -> Value {
    json!({"spec": {"storageClassName": "fast", "resources": {"requests": {"storage": size}}}})
}

fn range(limit: Value) -> Value {
    json!({"metadata": {"name": "bounds"}, "spec": {"limits": [limit]}})
}

fn quota(hard: Value, used: Value) -> Value {
    json!({"metadata": {"name": "share"}, "spec": {}, "status": {"hard": hard, "used": used}})
}

#[test]
fn a_range_fills_in_only_what_a_container_lacks() {
    let defaults = range(
        json!({"type": "Container", "default": {"cpu": "1", "memory": "1Gi"}, "defaultRequest": {"cpu": "100m"}}),
    );
    let mut pod = pod(&[json!({"limits": {"cpu": "2"}})]);
    limit_range::apply_defaults(&mut pod, [&defaults]);
    assert_eq!(
        pod.at("/spec/containers/0/resources"),
        &json!({"limits": {"cpu": "2", "memory": "1Gi"}, "requests": {"cpu": "100m"}})
    );
    assert_eq!(
        pod.annotation("kubernetes.io/limit-ranger"),
        Some(
            "LimitRanger plugin set: cpu request for container main; memory limit for container main"
        )
    );
}

#[test]
fn a_range_bounds_each_container() {
    let bounds = range(
        json!({"type": "Container", "min": {"cpu": "100m"}, "max": {"cpu": "2"}, "maxLimitRequestRatio": {"cpu": "4"}}),
    );
    let passes = |resources| limit_range::check_pod(&pod(&[resources]), [&bounds]).is_ok();
    assert!(passes(cpu("100m", "400m")) && passes(cpu("2", "2")));
    for outside in [cpu("99m", "100m"), cpu("1", "2001m"), cpu("100m", "401m"), json!({})] {
        assert!(!passes(outside.clone()), "{outside}");
    }
}

#[test]
fn a_range_bounds_whole_pods_and_claims() {
    let of_pods = range(json!({"type": "Pod", "max": {"cpu": "2"}}));
    assert!(limit_range::check_pod(&pod(&[cpu("1", "1"), cpu("1", "1")]), [&of_pods]).is_ok());
    let refusal =
        limit_range::check_pod(&pod(&[cpu("1", "1"), cpu("1", "2")]), [&of_pods]).unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "the pod must be limited to at most the maximum cpu of 2 (LimitRange \"bounds\")"
    );

    let of_claims = range(
        json!({"type": "PersistentVolumeClaim", "min": {"storage": "1Gi"}, "max": {"storage": "2Gi"}}),
    );
    let passes = ["1Mi", "2Gi", "3Gi"]
        .map(|size| limit_range::check_claim(&claim(size), [&of_claims]).is_ok());
    assert_eq!(passes, [false, true, false]);
}

#[test]
fn a_quota_is_charged_up_to_its_limit_and_no_further() {
    let share = quota(
        json!({"pods": "5", "requests.cpu": "2", "secrets": "1"}),
        json!({"pods": "1", "requests.cpu": "1500m", "secrets": "1"}),
    );
    let charge =
        |request| quota::charge(&share, Resource::PODS, &pod(&[cpu(request, "4")]), None, now());
    assert_eq!(charge("500m"), Ok(Some(json!({"pods": "2", "requests.cpu": "2", "secrets": "1"}))));
    assert!(
        charge("501m").unwrap_err().to_string().starts_with("exceeded quota: share: requests.cpu")
    );
}

#[test]
fn an_update_is_charged_only_for_growth_even_past_the_limit() {
    let item = "fast.storageclass.storage.k8s.io/requests.storage";
    let resize = |used, size| {
        let share = quota(json!({item: "4Gi"}), json!({item: used}));
        quota::charge(&share, Resource::CLAIMS, &claim(size), Some(&claim("2Gi")), now())
    };
    assert_eq!(resize("2Gi", "3Gi"), Ok(Some(json!({item: "3Gi"}))));
    assert!(resize("2Gi", "5Gi").is_err());
    assert_eq!(resize("9Gi", "2Gi"), Ok(None));
}

#[test]
fn nothing_slips_past_a_quota_unstated_or_uncounted() {
    let refusal = |share: Value| {
        quota::charge(&share, Resource::PODS, &pod(&[json!({})]), None, now())
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        refusal(quota(json!({"limits.memory": "1Gi"}), json!({"limits.memory": "0"}))),
        "failed quota: share: must specify limits.memory for: main"
    );
    assert!(
        refusal(quota(json!({"pods": "1"}), json!({})))
            .starts_with("status unknown for quota: share")
    );
}

#[test]
fn a_pod_that_is_over_counts_only_as_an_object() {
    let live = pod(&[cpu("1", "2")]);
    let names = |pod: &Value| Vec::from_iter(quota::usage(Resource::PODS, pod, now()).into_keys());
    let deleted = |due| {
        changed(
            &live,
            "/metadata",
            json!({"deletionTimestamp": due, "deletionGracePeriodSeconds": 30}),
        )
    };
    assert_eq!(names(&live), ["count/pods", "cpu", "limits.cpu", "pods", "requests.cpu"]);
    assert_eq!(names(&deleted("2020-01-01T23:59:50Z")), names(&live));
    assert_eq!(names(&deleted("2020-01-01T23:59:00Z")), ["count/pods"]);
    assert_eq!(names(&changed(&live, "/status/phase", json!("Failed"))), ["count/pods"]);
}

#[test]
fn services_count_their_node_ports_and_any_kind_its_objects() {
    let balancer = json!({"spec": {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": [{"nodePort": 30000}, {}]}});
    let usage = quota::usage(Resource { group: "", plural: "services" }, &balancer, now());
    assert_eq!(
        ["services", "services.loadbalancers", "services.nodeports"].map(|item| usage[item].ceil()),
        [1, 1, 1]
    );
    let usage = quota::usage(Resource { group: "batch", plural: "jobs" }, &json!({}), now());
    assert_eq!(Vec::from_iter(usage.into_keys()), ["count/jobs.batch"]);
}

#[test]
fn scopes_pick_the_pods_that_a_quota_is_about() {
    let class = |operator| json!({"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": ["high"]}]}});
    let listed = |scope| json!({"scopes": [scope]});
    let plain = pod(&[json!({})]);
    let special = json!({"spec": {
        "containers": [{"resources": cpu("1", "1")}],
        "activeDeadlineSeconds": 5,
        "priorityClassName": "high",
        "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"namespaceSelector": {}}]}},
    }});
    let of_special = [
        listed("Terminating"),
        listed("NotBestEffort"),
        listed("CrossNamespacePodAffinity"),
        class("In"),
    ];
    let of_plain =
        [listed("NotTerminating"), listed("BestEffort"), class("NotIn"), class("DoesNotExist")];
    for (specs, expected) in [(of_special, [false, true]), (of_plain, [true, false])] {
        for share in specs.map(|spec| json!({"spec": spec})) {
            assert_eq!(
                [&plain, &special].map(|pod| quota::covers(&share, Resource::PODS, pod)),
                expected,
                "{share}"
            );
            assert!(!quota::covers(&share, Resource::CLAIMS, &claim("1Gi")));
        }
    }
}
