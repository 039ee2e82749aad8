//! The authorization webhook, as one more source of grants.

use std::sync::Arc;
use std::time::Duration;

use apiserver::WebhookConfig;
use futures::FutureExt;
use objects::meta::Meta;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::api::{Api, CONFIG_MAPS, PODS, RBAC, SECRETS, named, pod, rule};

const YES: &str = r#"{"status": {"allowed": true, "reason": "on call"}}"#;
const NO: &str = r#"{"status": {"allowed": false}}"#;
const SILENCE: &str = "";
const CACHE_TIME: Duration = Duration::from_secs(10);

/// Gives everyone the same reply, and keeps the questions.
#[derive(Clone, Default)]
struct Authorizer(Arc<Mutex<(&'static str, Vec<Value>)>>);

impl Authorizer {
    async fn start(reply: &'static str) -> (Api, Self) {
        let authorizer = Self::default();
        authorizer.says(reply);
        let state = Arc::clone(&authorizer.0);
        let transport = Arc::new(move |question: String| {
            let (reply, questions) = &mut *state.lock();
            questions.push(serde_json::from_str(&question).unwrap());
            match *reply {
                SILENCE => std::future::pending().boxed(),
                reply => std::future::ready(Ok(reply.into())).boxed(),
            }
        });
        let webhook =
            WebhookConfig { transport, timeout: Duration::from_secs(3), cache_time: CACHE_TIME };
        let api = Api::start_with(|config| {
            config.webhook = Some(webhook);
            config.controllers = vec!["job-controller".to_owned()];
        });
        (api.await, authorizer)
    }

    fn says(&self, reply: &'static str) {
        self.0.lock().0 = reply;
    }

    /// The questions since the last call.
    fn questions(&self) -> Vec<Value> {
        std::mem::take(&mut self.0.lock().1)
    }
}

#[tokio::test]
async fn it_is_asked_in_stocks_words_only_where_a_grant_is_missing() {
    let (api, webhook) = Authorizer::start(YES).await;
    api.grant("reader", "ann", rule(&["list"], "pods")).await;
    let ann = api.user("ann");
    ann.get(PODS).await.expect(200);
    api.anonymous().get(PODS).await.expect(403);
    api.node("a").post(PODS, &pod("web", "a")).await.expect(403);
    assert!(webhook.questions().is_empty());

    ann.get(&format!("{SECRETS}?fieldSelector=type!%3Dx")).await.expect(200);
    let attributes = json!({
        "verb": "list", "version": "v1", "resource": "secrets", "namespace": "default",
        "fieldSelector": {"requirements": [{"key": "type", "operator": "NotIn", "values": ["x"]}]},
    });
    let question = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": {"user": "ann", "groups": ["system:authenticated"], "resourceAttributes": attributes},
    });
    assert_eq!(webhook.questions(), [question]);

    // An update that creates takes both verbs.
    let lease = "/apis/coordination.k8s.io/v1/namespaces/default/leases/new";
    ann.put(lease, &named("new")).await.expect(201);
    assert_eq!(webhook.questions().len(), 2);
    let review = json!({"spec": {"nonResourceAttributes": {"verb": "get", "path": "/metrics"}}});
    let review =
        ann.create("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review).await;
    assert_eq!(
        review["status"],
        json!({"allowed": true, "reason": r#"granted by the webhook: "on call""#})
    );
}

#[tokio::test]
async fn bounds_and_escalation_checks_apply_to_its_grants() {
    let (api, _) = Authorizer::start(YES).await;
    api.admin.create(SECRETS, &json!({"metadata": {"name": "db"}, "data": {"key": "eA=="}})).await;
    let controller = api.user("system:serviceaccount:kube-system:job-controller");
    assert!(!controller.get(&format!("{SECRETS}/db")).await.body.has("/data"));
    controller.post(PODS, &pod("web", "a")).await.expect(403);

    let ann = api.user("ann");
    assert!(ann.get(&format!("{SECRETS}/db")).await.body.has("/data"));
    let role = json!({"metadata": {"name": "all"}, "rules": [rule(&["*"], "*")]});
    ann.post(&format!("{RBAC}/clusterroles"), &role).await.expect(403);
}

#[tokio::test]
async fn anything_but_a_clear_yes_is_a_no_and_only_answers_are_remembered() {
    let (api, webhook) = Authorizer::start(YES).await;
    tokio::time::pause();
    for (reply, code, is_answer) in [
        (YES, 200, true),
        (NO, 403, true),
        (r#"{"status": {"allowed": "true"}}"#, 403, true),
        (r#"{"status": {"allowed": true, "denied": true}}"#, 403, false),
        (r#"{"kind": "TokenReview", "status": {"allowed": true}}"#, 403, false),
        (r#"{"allowed": true}"#, 403, false),
        ("<html>", 403, false),
        (SILENCE, 403, false),
    ] {
        webhook.says(reply);
        for _ in 0..2 {
            let body = api.user("ann").get(PODS).await.expect(code);
            assert_eq!(body.text("/message").contains("webhook gave no answer"), !is_answer);
        }
        assert_eq!(webhook.questions().len(), if is_answer { 1 } else { 2 }, "{reply}");
        tokio::time::advance(CACHE_TIME).await;
    }
}

#[tokio::test]
async fn a_watch_on_its_word_is_asked_about_again_and_ends_without_a_yes() {
    let (api, webhook) = Authorizer::start(YES).await;
    api.grant("reader", "bob", rule(&["watch"], "configmaps")).await;
    let mut by_role = api.user("bob").watch(CONFIG_MAPS, "").await;
    for (user, change_of_mind) in [("ann", NO), ("cy", SILENCE)] {
        webhook.says(YES);
        let mut watch = api
            .user(user)
            .watch(SECRETS, "sendInitialEvents=false&resourceVersionMatch=NotOlderThan")
            .await;
        tokio::time::pause();
        assert!(tokio::time::timeout(CACHE_TIME * 7 / 2, watch.wait()).await.is_err());
        assert_eq!(webhook.questions().len(), 4);

        webhook.says(change_of_mind);
        watch.expect_end(403).await;
        tokio::time::resume();
        webhook.questions();
    }
    api.admin.create(CONFIG_MAPS, &named("later")).await;
    by_role.expect("ADDED later").await;
}
