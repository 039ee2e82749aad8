use futures::future::join_all;
use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::api::{Api, CONFIG_MAPS, PODS, named, pod, rule};

const QUOTAS: &str = "/api/v1/namespaces/default/resourcequotas";

/// A quota as its controller leaves it once it has counted.
async fn quota(api: &Api, name: &str, item: &str, hard: &str) {
    api.admin
        .create(QUOTAS, &json!({"metadata": {"name": name}, "spec": {"hard": {item: hard}}}))
        .await;
    let status = json!({"status": {"hard": {item: hard}, "used": {item: "0"}}});
    api.admin.merge(&format!("{QUOTAS}/{name}/status"), &status).await.expect(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_writes_cannot_overdraw_a_quota() {
    let api = Api::start().await;
    quota(&api, "few", "configmaps", "3").await;
    let object = json!({"metadata": {"generateName": "a-"}});
    api.admin.create(&format!("{CONFIG_MAPS}?dryRun=All"), &object).await;
    let replies = join_all((0..10).map(|_| api.admin.post(CONFIG_MAPS, &object))).await;
    assert_eq!(replies.iter().filter(|reply| reply.code == 403).count(), 7);
    assert_eq!(api.admin.names(CONFIG_MAPS).await.len(), 3);
    assert_eq!(
        api.admin.get(&format!("{QUOTAS}/few")).await.expect(200)["status"]["used"]["configmaps"],
        "3"
    );
}

#[tokio::test]
async fn a_watch_cut_off_between_two_quotas_of_one_write_misses_neither() {
    let api = Api::start().await;
    for name in ["a", "b"] {
        quota(&api, name, "configmaps", "3").await;
    }
    let created = api.admin.create(CONFIG_MAPS, &named("one")).await;
    let mut watch =
        api.admin.watch(QUOTAS, &format!("resourceVersion={}", created.resource_version())).await;
    watch.expect("MODIFIED a").await;
    watch.expect("MODIFIED b").await;
}

#[tokio::test]
async fn a_limit_range_fills_in_and_caps_what_a_pod_asks_for() {
    let api = Api::start().await;
    let limits =
        json!([{"type": "Container", "max": {"memory": "1Gi"}, "default": {"memory": "64Mi"}}]);
    api.admin
        .create(
            "/api/v1/namespaces/default/limitranges",
            &json!({"metadata": {"name": "l"}, "spec": {"limits": limits}}),
        )
        .await;
    assert_eq!(
        api.admin
            .create(PODS, &pod("modest", ""))
            .await
            .text("/spec/containers/0/resources/limits/memory"),
        "64Mi"
    );
    let mut greedy = pod("greedy", "");
    greedy["spec"]["containers"][0]["resources"] = json!({"limits": {"memory": "2Gi"}});
    api.admin.post(PODS, &greedy).await.expect(403);
}

#[tokio::test]
async fn pod_security_holds_for_new_pods_and_for_ephemeral_containers() {
    let api = Api::start().await;
    let mut on_host = pod("on-host", "");
    on_host.set("/spec/hostPID", true);
    api.admin.create(PODS, &on_host).await;
    let enforce =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}});
    assert!(
        api.admin.merge("/api/v1/namespaces/default", &enforce).await.headers["warning"]
            .to_str()
            .unwrap()
            .contains("on-host")
    );

    on_host.set("/metadata/name", "second");
    api.admin.post(PODS, &on_host).await.expect(403);
    api.admin.create(PODS, &pod("plain", "")).await;
    for (privileged, code) in [(true, 403), (false, 200)] {
        let debugger = json!({"name": "debug", "image": "example.test/debug", "securityContext": {"privileged": privileged}});
        api.admin
            .merge(
                &format!("{PODS}/plain/ephemeralcontainers"),
                &json!({"spec": {"ephemeralContainers": [debugger]}}),
            )
            .await
            .expect(code);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_evictions_cannot_overdraw_a_disruption_budget() {
    const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
    let api = Api::start().await;
    let names = ["a", "b", "c", "d"];
    for name in names {
        api.admin.create(PODS, &pod(name, "node")).await;
        let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        api.admin.merge(&format!("{PODS}/{name}/status"), &ready).await.expect(200);
    }
    api.admin
        .create(
            BUDGETS,
            &json!({"metadata": {"name": "b"}, "spec": {"minAvailable": 3, "selector": {}}}),
        )
        .await;
    let status = json!({"status": {"observedGeneration": 1, "disruptionsAllowed": 1, "currentHealthy": 4, "desiredHealthy": 3}});
    api.admin.merge(&format!("{BUDGETS}/b/status"), &status).await.expect(200);

    let evict =
        async |name| api.admin.post(&format!("{PODS}/{name}/eviction"), &named(name)).await.code;
    let mut codes = join_all(names.map(evict)).await;
    codes.sort_unstable();
    assert_eq!(codes, [201, 429, 429, 429]);
    let pods = api.admin.get(PODS).await.expect(200);
    let leaving: Vec<&Value> =
        pods.items("/items").iter().filter(|pod| pod.is_terminating()).collect();
    assert!(matches!(leaving[..], [pod] if pod.condition_holds("DisruptionTarget")));
}

#[tokio::test]
async fn approving_a_certificate_request_takes_the_right_to_its_signer() {
    const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
    let api = Api::start().await;
    let pem = rcgen::CertificateParams::default()
        .serialize_request(&rcgen::KeyPair::generate().unwrap())
        .unwrap()
        .pem()
        .unwrap();
    let encoded = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, pem);
    let spec = json!({"request": encoded, "signerName": "example.test/one", "usages": ["client auth"], "username": "forged"});
    let request =
        api.admin.create(REQUESTS, &json!({"metadata": {"name": "r"}, "spec": spec})).await;
    assert_eq!(request["spec"]["username"], "system:apiserver");

    api.grant("write", "ann", rule(&["patch"], "certificatesigningrequests/approval")).await;
    let approval = json!({"status": {"conditions": [{"type": "Approved", "status": "True"}]}});
    for (role, signer, code) in
        [("other", "example.test/two", 403), ("domain", "example.test/*", 200)]
    {
        let mut approve = rule(&["approve"], "signers");
        approve["resourceNames"] = json!([signer]);
        api.grant(role, "ann", approve).await;
        api.user("ann").merge(&format!("{REQUESTS}/r/approval"), &approval).await.expect(code);
    }
}
