//! What the audit log holds, and what it never does.

use std::fs;
use std::os::unix::fs::MetadataExt;

use apiserver::AuditConfig;
use objects::meta::Meta;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::api::{ACCOUNTS, Api, CONFIG_MAPS, PODS, RBAC, SECRETS, named, pod, rule};
use crate::explanations::{ATTACHMENTS, attachment, daemon, inside};

const REASON: &str = "authorization.k8s.io/reason";

/// A server, and the folder of its audit log.
pub(crate) struct Audited {
    pub(crate) api: Api,
    folder: TempDir,
}

/// The log of a server that has stopped.
pub(crate) struct Written(TempDir);

impl Audited {
    pub(crate) async fn start(everything: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let audit = AuditConfig {
            folder: folder.path().to_owned(),
            file_bytes: 128 << 10,
            old_files: 1,
            everything,
        };
        Self { api: Api::start_with(|config| config.audit = Some(audit)).await, folder }
    }

    pub(crate) async fn stop(self) -> Written {
        self.api.stop().await;
        Written(self.folder)
    }
}

impl Written {
    fn text(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    pub(crate) fn events(&self, file: &str) -> Vec<Value> {
        self.text(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Each event of the main log, as `WHO VERB RESOURCE/NAME STAGE CODE DECISION`.
    pub(crate) fn summary(&self) -> Vec<String> {
        let line = |event: &Value| {
            let words = [
                who(event),
                event.text("/verb"),
                &format!("{}/{}", event.text("/objectRef/resource"), event.text("/objectRef/name")),
                event.text("/stage").trim_start_matches("Response"),
                &event.at("/responseStatus/code").to_string(),
                note(event, "authorization.k8s.io/decision"),
            ];
            words.join(" ").trim().to_owned()
        };
        self.events("audit.log").iter().map(line).collect()
    }
}

fn who(event: &Value) -> &str {
    let user = if event.has("/impersonatedUser") { "impersonatedUser" } else { "user" };
    event[user].text("/username")
}

pub(crate) fn note<'a>(event: &'a Value, key: &str) -> &'a str {
    event["annotations"][key].as_str().unwrap_or_default()
}

async fn token(api: &Api) -> String {
    let issued = api.admin.create(&format!("{ACCOUNTS}/default/token"), &json!({"spec": {}})).await;
    issued.text("/status/token").to_owned()
}

#[tokio::test]
async fn denials_and_nodes_reads_of_secrets_are_logged_with_reasons_and_nothing_else_is() {
    let audited = Audited::start(false).await;
    let (api, node) = (&audited.api, audited.api.node("a"));
    api.admin.create(SECRETS, &named("web")).await;
    api.admin.create(PODS, &pod("web", "a")).await;
    api.grant("reader", "ann", rule(&["watch"], "configmaps")).await;
    api.admin.get(&format!("{SECRETS}/web")).await.expect(200);
    node.get(&format!("{PODS}/web")).await.expect(200);

    let read = node.get(&format!("{SECRETS}/web")).await;
    node.get(&format!("{SECRETS}?fieldSelector=metadata.name%3Dweb")).await.expect(200);
    let mut watch = node.watch(SECRETS, "fieldSelector=metadata.name%3Dweb").await;
    watch.expect("ADDED web").await;
    drop(watch);
    node.get(&format!("{SECRETS}/other")).await.expect(403);
    node.post("/api/v1/nodes", &named("b")).await.expect(403);
    api.bearer("nonsense").get(PODS).await.expect(401);
    api.anonymous().get(PODS).await.expect(403);
    api.bearer(&token(api).await).with("impersonate-user", "ann").get(PODS).await.expect(403);
    let watch = api.user("ann").watch(CONFIG_MAPS, "").await;
    api.admin.delete(&format!("{RBAC}/clusterrolebindings/reader")).await.expect(200);
    watch.expect_end(403).await;

    let log = audited.stop().await;
    assert_eq!(
        log.summary(),
        [
            "system:node:a get secrets/web Complete 200 allow",
            "system:node:a list secrets/web Complete 200 allow",
            "system:node:a watch secrets/web Started 200 allow",
            "system:node:a watch secrets/web Complete 200 allow",
            "system:node:a get secrets/other Complete 403 forbid",
            "system:node:a create nodes/b Complete 403 forbid",
            "list pods/ Complete 401",
            "system:anonymous list pods/ Complete 403 forbid",
            "system:serviceaccount:default:default list pods/ Complete 403 forbid",
            "ann watch configmaps/ Complete 403 forbid",
        ]
    );
    let events = log.events("audit.log");
    for (index, reason) in [
        (0, r#"pod "web""#),
        (4, "only what its unfinished pods use"),
        (5, r#"only if the object's name is "a""#),
        (8, r#"cannot impersonate users "ann""#),
        (9, "no role grants it"),
    ] {
        assert!(note(&events[index], REASON).contains(reason), "{}", events[index]);
    }
    let first = &events[0];
    assert_eq!(first["auditID"], read.headers["audit-id"].to_str().unwrap());
    assert_eq!((first.text("/apiVersion"), first.text("/kind")), ("audit.k8s.io/v1", "Event"));
    assert_eq!(first["user"]["username"], "system:apiserver");
    assert!(
        first.time("/requestReceivedTimestamp").unwrap() <= first.time("/stageTimestamp").unwrap()
    );
    assert_eq!(log.0.path().join("audit.log").metadata().unwrap().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn every_request_can_be_logged_and_no_secret_or_token_is() {
    let audited = Audited::start(true).await;
    let (admin, token) = (&audited.api.admin, token(&audited.api).await);
    let secret =
        |kind| json!({"metadata": {"name": "db"}, "type": kind, "stringData": {"key": "hunter2"}});
    admin.create(SECRETS, &secret("Opaque")).await;
    admin.get(&format!("{SECRETS}/db")).await.expect(200);
    admin.put(&format!("{SECRETS}/db"), &secret("hunter2")).await.expect(422);
    admin.post(SECRETS, &json!({"kind": "hunter2"})).await.expect(400);
    admin.get(&format!("{PODS}?limit=1&access_token=hunter2&hunter2")).await.expect(200);
    let review = json!({"spec": {"token": token}});
    admin.create("/apis/authentication.k8s.io/v1/tokenreviews", &review).await;
    let careless = audited
        .api
        .bearer(&token)
        .with("user-agent", &format!("{token} bh1.example bh1.{}", "hunter2.".repeat(20)));
    careless
        .get(&format!("{SECRETS}/%E2%80%AE%C2%9B{token}?labelSelector={token}"))
        .await
        .expect(403);
    audited.api.bearer("hunter2").get(PODS).await.expect(401);

    let log = audited.stop().await;
    let (events, text) = (log.events("audit.log"), log.text("audit.log"));
    assert_eq!(events.len(), 9);
    assert_eq!(log.summary()[1], "system:apiserver create secrets/db Complete 201 allow");
    assert_eq!(events[5]["requestURI"], format!("{PODS}?limit=1&omitted=2"));
    assert_eq!(events[7]["userAgent"], "REDACTED bh1.example REDACTED");
    for hidden in token.split('.').chain(["hunter2", "aHVudGVyMg"]) {
        assert!(!text.contains(hidden), "{hidden} is in {text}");
    }
    assert!(text.is_ascii());
}

#[tokio::test]
async fn a_flood_overflows_aloud_and_displaces_neither_others_nor_its_own_secret_reads() {
    let audited = Audited::start(false).await;
    let (api, node) = (&audited.api, audited.api.node("a"));
    api.admin.create(SECRETS, &named("web")).await;
    api.admin.create(PODS, &pod("web", "a")).await;
    let other = api.bearer(&token(api).await);

    other.get(&format!("{SECRETS}/before")).await.expect(403);
    // More than all the files hold together.
    for _ in 0..200 {
        node.get(&format!("{SECRETS}/{}", "x".repeat(5000))).await.expect(403);
    }
    node.get(&format!("{SECRETS}/web")).await.expect(200);
    other.get(&format!("{SECRETS}/after")).await.expect(403);

    let log = audited.stop().await;
    let events = log.events("audit.log");
    let names = events.iter().map(|event| event.text("/objectRef/name"));
    let names: Vec<_> = names.filter(|name| !name.starts_with('x')).collect();
    assert_eq!(names, ["before", "", "web", "after"]);
    let notice = note(&events[events.len() - 3], "bulkhead.dev/notice");
    assert!(notice.contains("overflow.log"), "{notice}");
    let sizes =
        fs::read_dir(log.0.path()).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
    assert_eq!(sizes.inspect(|size| assert!(*size <= 128 << 10)).count(), 3);
    assert!(log.events("overflow.log").iter().all(|event| who(event) == "system:node:a"));
}

#[tokio::test]
async fn a_scopes_secret_reads_404s_and_findings_are_logged() {
    let audited = Audited::start(false).await;
    let (api, account) = (&audited.api, "system:serviceaccount:default:default");
    api.grant("reader", account, rule(&["get", "list"], "*")).await;
    for name in ["agent", "other"] {
        api.admin.create(SECRETS, &named(name)).await;
    }
    api.admin.create(ATTACHMENTS, &attachment("other", "b")).await;
    let agent = inside(api, &api.admin.create(PODS, &daemon("agent", "a")).await).await;

    agent.get(&format!("{PODS}/agent")).await.expect(200);
    agent.get(&format!("{ATTACHMENTS}/absent")).await.expect(404);
    agent.get(&format!("{SECRETS}/agent")).await.expect(200);
    agent.get(&format!("{SECRETS}/other")).await.expect(404);
    agent.get(&format!("{ATTACHMENTS}/other")).await.expect(404);
    let spec =
        json!({"mode": "Audit", "serviceAccounts": [{"namespace": "default", "name": "default"}]});
    let scope = json!({"metadata": {"name": "trial"}, "spec": spec});
    api.admin.create("/apis/bulkhead.dev/v1/nodescopes", &scope).await;
    agent.get(PODS).await.expect(200);
    agent.get(&format!("{ATTACHMENTS}/other")).await.expect(200);
    agent.get(SECRETS).await.expect(200);

    let log = audited.stop().await;
    let expected = [
        "get secrets/agent Complete 200 allow",
        "get secrets/other Complete 404 forbid",
        "get volumeattachments/other Complete 404 forbid",
        "list pods/ Complete 200 allow",
        "get volumeattachments/other Complete 200 allow",
        "list secrets/ Complete 200 allow",
    ];
    assert_eq!(log.summary(), expected.map(|line| format!("{account} {line}")));
    let events = log.events("audit.log");
    assert!(note(&events[0], "bulkhead.dev/scope").contains(r#"on node "a""#));
    assert!(events[1..3].iter().all(|event| note(event, REASON).contains("default NodeScope")));
    assert!(events[3..].iter().all(|it| note(it, "bulkhead.dev/findings").contains("trial")));
}
