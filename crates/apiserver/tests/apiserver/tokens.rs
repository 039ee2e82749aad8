use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use objects::meta::Meta;
use ring::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use serde_json::{Value, json};

use crate::api::{ACCOUNTS, Api, CONFIG_MAPS, Client, PODS, named, pod, rule};

const WHO_AM_I: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

pub(crate) async fn mint(client: &Client, account: &str, spec: Value) -> String {
    let request =
        client.create(&format!("{ACCOUNTS}/{account}/token"), &json!({"spec": spec})).await;
    request.text("/status/token").to_owned()
}

pub(crate) fn bound_to(pod: &Value) -> Value {
    json!({"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid()}})
}

#[tokio::test]
async fn a_token_is_its_account_until_that_is_deleted() {
    let api = Api::start().await;
    api.admin.create(ACCOUNTS, &named("ci")).await;
    let client = api.bearer(&mint(&api.admin, "ci", json!({})).await);
    let user = &client.create(WHO_AM_I, &json!({})).await["status"]["userInfo"];
    assert_eq!(user["username"], "system:serviceaccount:default:ci");
    assert_eq!(
        user["groups"],
        json!(["system:serviceaccounts", "system:serviceaccounts:default", "system:authenticated"])
    );
    client.get(CONFIG_MAPS).await.expect(403);
    client.with("impersonate-user", "ann").get("/api").await.expect(403);

    api.admin.delete(&format!("{ACCOUNTS}/ci")).await.expect(200);
    api.admin.create(ACCOUNTS, &named("ci")).await;
    client.get("/api").await.expect(401);
}

#[tokio::test]
async fn a_bad_token_is_refused_rather_than_taken_for_none() {
    let (api, other) = (Api::start().await, Api::start().await);
    let foreign = mint(&other.admin, "default", json!({})).await;
    let for_vault = mint(&api.admin, "default", json!({"audiences": ["vault"]})).await;
    for token in ["", "junk", &foreign, &for_vault] {
        api.bearer(token).get("/version").await.expect(401);
    }
    for (audience, accepted) in [("vault", true), ("bank", false)] {
        let review = json!({"spec": {"token": for_vault, "audiences": [audience]}});
        let review = api.admin.create("/apis/authentication.k8s.io/v1/tokenreviews", &review).await;
        assert_eq!(review.flag("/status/authenticated"), accepted);
    }
}

#[tokio::test]
async fn a_pods_token_and_its_watches_end_with_the_pod() {
    let api = Api::start().await;
    api.grant("reader", "system:serviceaccount:default:default", rule(&["watch"], "configmaps"))
        .await;
    let web = api.admin.create(PODS, &pod("web", "a")).await;
    let client = api.bearer(&mint(&api.node("a"), "default", bound_to(&web)).await);
    let review = client.create(WHO_AM_I, &json!({})).await;
    assert_eq!(
        review["status"]["userInfo"]["extra"]["authentication.kubernetes.io/node-name"],
        json!(["a"])
    );

    let watch = client.watch(CONFIG_MAPS, "").await;
    let path = format!("{PODS}/web?gracePeriodSeconds=0");
    tokio::join!(watch.expect_end(401), api.admin.delete(&path));
    client.get("/api").await.expect(401);
}

#[tokio::test]
async fn a_node_gets_tokens_only_for_its_own_pods_and_for_a_day() {
    let api = Api::start().await;
    let (own, foreign) = (
        api.admin.create(PODS, &pod("web", "a")).await,
        api.admin.create(PODS, &pod("db", "b")).await,
    );
    let path = format!("{ACCOUNTS}/default/token");
    for spec in [json!({}), bound_to(&foreign)] {
        api.node("a").post(&path, &json!({"spec": spec})).await.expect(403);
    }
    let mut spec = bound_to(&own);
    spec["expirationSeconds"] = 1_000_000.into();
    let issued = api.node("a").create(&path, &json!({"spec": spec})).await;
    assert_eq!(issued["spec"]["expirationSeconds"], 86_400);
    assert!(
        issued.time("/status/expirationTimestamp").unwrap()
            <= Timestamp::now() + SignedDuration::from_hours(24)
    );
}

#[tokio::test]
async fn a_token_is_bound_only_to_a_pod_of_its_account() {
    let api = Api::start().await;
    api.admin.create(ACCOUNTS, &named("ci")).await;
    let mut web = api.admin.create(PODS, &pod("web", "a")).await;
    api.admin
        .post(&format!("{ACCOUNTS}/ci/token"), &json!({"spec": bound_to(&web)}))
        .await
        .expect(400);
    web["metadata"]["uid"] = "older".into();
    api.admin
        .post(&format!("{ACCOUNTS}/default/token"), &json!({"spec": bound_to(&web)}))
        .await
        .expect(409);
    api.admin.post(&format!("{ACCOUNTS}/absent/token"), &json!({})).await.expect(404);
}

#[tokio::test]
async fn a_token_verifies_with_the_key_that_the_issuer_publishes_to_service_accounts() {
    let api = Api::start().await;
    let token = mint(&api.admin, "default", json!({})).await;
    let bytes = |text: &str| BASE64_URL_SAFE_NO_PAD.decode(text).unwrap();
    let (signed, signature) = token.rsplit_once('.').unwrap();
    let [header, claims]: [Value; 2] = [0, 1]
        .map(|part| serde_json::from_slice(&bytes(token.split('.').nth(part).unwrap())).unwrap());

    let issuer = api.bearer(&token).get("/.well-known/openid-configuration").await.expect(200);
    assert_eq!(issuer["issuer"], claims["iss"]);
    let path = issuer.text("/jwks_uri").strip_prefix(claims.text("/iss")).unwrap();
    let keys = api.bearer(&token).get(path).await.expect(200);
    let key = keys.items("/keys").iter().find(|key| key["kid"] == header["kid"]).unwrap();
    assert!(!key.has("/d"));
    let point = [vec![4], bytes(key.text("/x")), bytes(key.text("/y"))].concat();
    let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point);
    key.verify(signed.as_bytes(), &bytes(signature)).unwrap();
    api.user("ann").get(path).await.expect(403);
}
