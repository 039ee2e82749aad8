//! Who may ask for generated values, and what the controller that makes them can reach.

use objects::edit::Edit;
use objects::generated::{GENERATE, STATUS};
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::api::{ACCOUNTS, Api, Client, SECRETS, named, rule};
use crate::controllers::overprivileged;
use crate::scopes::{set_scope, two_nodes};

const MADE: &str = r#"{"generatedAt":"2020-01-01T00:00:00Z","revision":0}"#;

/// A Secret whose annotations are `NAME=VALUE` words.
fn asking(name: &str, words: &str) -> Value {
    let pairs = words.split(' ').filter_map(|word| word.split_once('='));
    let annotations: Value =
        pairs.map(|(name, value)| (format!("secrets.bulkhead.dev/{name}"), value)).collect();
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "annotations": annotations}})
}

/// The status codes of asking for `secret` by create, update, patch, apply, and apply as a create.
async fn every_way(api: &Api, client: &Client, secret: &Value) -> [u16; 5] {
    let (path, applier) = (
        format!("{SECRETS}/{}", secret.name()),
        client.with("content-type", "application/apply-patch+yaml"),
    );
    let applied = format!("{path}?fieldManager=test");
    let mut codes = [0; 5];
    for (way, code) in codes.iter_mut().enumerate() {
        if (1..=3).contains(&way) {
            api.admin.create(SECRETS, &named(secret.name())).await;
        }
        *code = match way {
            0 => client.post(SECRETS, secret).await.code,
            1 => client.put(&path, secret).await.code,
            2 => client.merge(&path, secret).await.code,
            _ => applier.send("PATCH", &applied, secret.to_string()).await.code,
        };
        api.admin.delete(&path).await;
    }
    codes
}

#[tokio::test]
async fn bad_annotations_are_refused_with_their_path() {
    let api = Api::start().await;
    for (words, fault) in [
        ("generate=password", "generate"),
        ("generate=", "generate"),
        ("lifetime=1h", "lifetime"),
        ("generate=random lenght=9", "lenght"),
        ("generate=random length=7", "length"),
        ("generate=random length=4097", "length"),
        ("generate=random encoding=rot13", "encoding"),
        ("generate=random keys=a,a", "keys"),
        ("generate=random keys=../a", "keys"),
        ("generate=random keys=", "keys"),
        ("generate=random lifetime=9s", "lifetime"),
        ("generate=random lifetime=-1h", "lifetime"),
        ("generate=random lifetime=1y", "lifetime"),
        ("generate=random lifetime=3651d", "lifetime"),
        ("generate=random revision=two", "revision"),
        ("generate=ssh-key keys=one", "keys"),
        ("generate=ssh-key length=32", "length"),
        ("generate=signing-key algorithm=rsa", "algorithm"),
        ("generate=kubeconfig", "service-account"),
        ("generate=kubeconfig service-account=other/admin", "service-account"),
        ("generate=kubeconfig service-account=a lifetime=9m", "lifetime"),
        ("generate=kubeconfig service-account=a server=http://a.test", "server"),
    ] {
        let status = api.admin.post(SECRETS, &asking("a", words)).await.expect(422);
        let fields: Vec<_> =
            status.items("/details/causes").iter().map(|it| &it["field"]).collect();
        assert_eq!(
            fields,
            [&format!("metadata.annotations[secrets.bulkhead.dev/{fault}]")],
            "{words}"
        );
    }
    for (field, value) in [("immutable", json!(true)), ("type", json!("kubernetes.io/tls"))] {
        let mut secret = asking("a", "generate=random keys=tls.crt,tls.key");
        secret[field] = value;
        let status = api.admin.post(SECRETS, &secret).await.expect(422);
        assert_eq!(status.text("/details/causes/0/field"), field);
    }
    api.admin.create(SECRETS, &asking("a", "generate=random lifetime=30d keys=a,b length=8")).await;
}

#[tokio::test]
async fn a_type_needs_its_keys_unless_they_are_to_be_generated() {
    let api = Api::start().await;
    for (kind, words, fault) in [
        ("ssh-auth", "", "data[ssh-privatekey]"),
        ("ssh-auth", "generate=random", "data[ssh-privatekey]"),
        ("ssh-auth", "generate=ssh-key", ""),
        ("basic-auth", "", "data[username]"),
        ("basic-auth", "generate=random keys=password", ""),
        ("tls", "", "data[tls.crt]"),
        ("dockercfg", "", "data[.dockercfg]"),
        ("dockerconfigjson", "", "data[.dockerconfigjson]"),
        ("service-account-token", "", "metadata.annotations[kubernetes.io/service-account.name]"),
    ] {
        let mut secret = asking("a", words);
        secret["type"] = format!("kubernetes.io/{kind}").into();
        let reply = api.admin.post(&format!("{SECRETS}?dryRun=All"), &secret).await;
        let status = reply.expect(if fault.is_empty() { 201 } else { 422 });
        assert_eq!(status.text("/details/causes/0/field"), fault, "{kind} {words}");
    }
}

#[tokio::test]
async fn a_kubeconfig_takes_the_right_to_mint_that_token() {
    let api = Api::start().await;
    let mut mint = rule(&["create"], "serviceaccounts/token");
    mint["resourceNames"] = json!(["web"]);
    for user in ["ann", "system:node:a"] {
        api.grant(&format!("{user}-secrets"), user, rule(&["*"], "secrets")).await;
        api.grant(&format!("{user}-mint"), user, mint.clone()).await;
    }
    let of = |account| asking("s", &format!("generate=kubeconfig service-account={account}"));
    let (ann, allowed) = (api.user("ann"), [201, 200, 200, 200, 201]);
    assert_eq!(every_way(&api, &ann, &of("web")).await, allowed);
    assert_eq!(every_way(&api, &ann, &asking("s", "generate=random")).await, allowed);
    assert_eq!(every_way(&api, &ann, &of("admin")).await, [403; 5]);
    assert_eq!(every_way(&api, &api.node("a"), &of("web")).await, [403; 5]);

    api.admin.create(SECRETS, &of("admin")).await;
    let path = format!("{SECRETS}/s");
    ann.merge(&path, &json!({"metadata": {"labels": {"a": "b"}}})).await.expect(200);
    for words in ["server=https://elsewhere.test", "lifetime=999d", "service-account=root"] {
        ann.merge(&path, &asking("s", words)).await.expect(403);
    }
}

#[tokio::test]
async fn a_scoped_caller_gets_no_token_through_a_secret_and_no_backup() {
    let api = Api::start().await;
    let agent = api.bearer(&two_nodes(&api).await);
    let rule = |resource, name| json!({"apiGroups": [""], "resources": [resource], "names": [name], "read": "Cluster", "write": "Cluster"});
    set_scope(
        &api,
        json!({"rules": [rule("secrets", "s"), rule("serviceaccounts/token", "default")]}),
    )
    .await;
    let allowed = [201, 200, 200, 200, 201];
    assert_eq!(every_way(&api, &agent, &asking("s", "generate=random")).await, allowed);
    let kubeconfig = asking("s", "generate=kubeconfig service-account=default");
    assert_eq!(every_way(&api, &agent, &kubeconfig).await, [403; 5]);
    let mut token =
        json!({"metadata": {"name": "s"}, "type": "kubernetes.io/service-account-token"});
    token["metadata"]["annotations"] = json!({"kubernetes.io/service-account.name": "default"});
    agent.post(SECRETS, &token).await.expect(403);
    api.admin.create(SECRETS, &token).await;
    let other =
        json!({"metadata": {"annotations": {"kubernetes.io/service-account.name": "agent"}}});
    agent.merge(&format!("{SECRETS}/s"), &other).await.expect(403);
    agent.send("POST", policy::operations::BACKUP, "").await.expect(403);
}

#[tokio::test]
async fn an_update_keeps_generated_values_and_shows_them_only_to_a_reader() {
    let api = Api::start().await;
    let (manifest, path) = (asking("s", "generate=random"), format!("{SECRETS}/s"));
    let mut filled = asking("s", &format!("generate=random status={MADE}"));
    filled["data"] = json!({"value": "eA==", "own": "eQ=="});
    api.admin.create(SECRETS, &filled).await;
    api.grant("update", "ann", rule(&["update"], "secrets")).await;
    api.user("ann").put(&path, &manifest).await.expect(403);
    api.grant("get", "ann", rule(&["get"], "secrets")).await;
    let kept = api.user("ann").put(&path, &manifest).await.expect(200);
    assert_eq!((&kept["data"], kept.annotation(STATUS)), (&json!({"value": "eA=="}), Some(MADE)));
    assert!(!api.admin.put(&path, &named("s")).await.expect(200).has("/data"));
}

#[tokio::test]
async fn the_generator_reaches_only_what_secrets_ask_of_it() {
    let (api, generator) = overprivileged("secret-generator").await;
    let mut watch = generator.watch(SECRETS, "").await;
    api.admin.create(SECRETS, &json!({"metadata": {"name": "db"}, "data": {"k": "eA=="}})).await;
    api.admin.create(SECRETS, &asking("s", "generate=random")).await;
    watch.expect("ADDED s").await;
    assert_eq!(generator.names(SECRETS).await, ["s"]);

    let (other, own) = (format!("{SECRETS}/db"), format!("{SECRETS}/s"));
    generator.get(&other).await.expect(404);
    generator.merge(&other, &asking("db", "generate=random")).await.expect(404);
    generator.put(&other, &asking("db", "generate=random")).await.expect(404);
    generator.delete(&other).await.expect(404);
    generator.post(SECRETS, &asking("new", "generate=random")).await.expect(403);
    for (patch, code) in [
        (json!({"data": {"value": "eA=="}, "metadata": {"annotations": {STATUS: MADE}}}), 200),
        (json!({"data": {"own": "eA=="}}), 403),
        (json!({"metadata": {"labels": {"a": "b"}}}), 403),
        (json!({"metadata": {"annotations": {GENERATE: null}}}), 403),
        (asking("s", "keys=own"), 403),
        (asking("s", "generate=kubeconfig service-account=default"), 403),
    ] {
        assert_eq!(generator.merge(&own, &patch).await.code, code, "{patch}");
    }
}

#[tokio::test]
async fn the_generator_mints_only_the_token_that_a_secret_asks_for() {
    const SYSTEM: &str = "/api/v1/namespaces/kube-system";
    let (api, generator) = overprivileged("secret-generator").await;
    let of = |account| {
        asking("s", &format!("generate=kubeconfig service-account={account} lifetime=1h"))
    };
    api.admin.create(ACCOUNTS, &named("web")).await;
    api.admin.create(SECRETS, &of("web")).await;
    api.admin.create(SECRETS, &asking("random", "generate=random")).await;
    let bound = json!({"apiVersion": "v1", "kind": "Secret", "name": "s"});
    let request = json!({"spec": {"boundObjectRef": bound, "expirationSeconds": 3600}});
    for (account, pointer, value, code) in [
        ("web", "/spec/expirationSeconds", json!(3600), 201),
        ("web", "/spec/expirationSeconds", json!(3601), 403),
        ("web", "/spec/audiences", json!(["vault"]), 403),
        ("web", "/spec/boundObjectRef", Value::Null, 403),
        ("web", "/spec/boundObjectRef/name", json!("random"), 403),
        ("default", "/spec/expirationSeconds", json!(3600), 403),
    ] {
        let mut request = request.clone();
        request.set(pointer, value);
        let reply = generator.post(&format!("{ACCOUNTS}/{account}/token"), &request).await;
        assert_eq!(reply.code, code, "{account} {request}");
    }

    api.admin.create(&format!("{SYSTEM}/serviceaccounts"), &named("job-controller")).await;
    api.admin.create(&format!("{SYSTEM}/secrets"), &of("job-controller")).await;
    let controllers = format!("{SYSTEM}/serviceaccounts/job-controller/token");
    generator.post(&controllers, &request).await.expect(403);
}
