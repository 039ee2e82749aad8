//! `bulkhead kubeconfig`.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use authority::Subject;
use authority::certificate::OwnKey;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use objects::codec::{self, Format};
use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::cluster::Cluster;
use testkit::process::{Process, Signal};
use testkit::{isolation, need, wait};

use crate::BULKHEAD;
use crate::credentials::certificate_in;
use crate::fixtures::{SECRETS, assert_says, client_command, files_on_disk, refusal, succeed};

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const SIGNER: &str = "bulkhead.dev/user";

fn start(flags: &[&str]) -> Option<Cluster> {
    isolation::enter()?;
    Some(Cluster::start(BULKHEAD, &[&["--no-node"], flags].concat()))
}

fn command(cluster: &Cluster, caller: &Path, line: &str) -> Command {
    let mut command = client_command(cluster, &["kubeconfig"]);
    command.args(line.split(' ')).env("KUBECONFIG", caller);
    command
}

/// The administrator issues one to `user`.
fn issue(cluster: &Cluster, user: &str, flags: &str) -> PathBuf {
    succeed(&mut command(cluster, &cluster.kubeconfig(), &format!("{user} --file={user} {flags}")));
    cluster.scratch().join(user)
}

fn grant(admin: &Client, name: &str, (kind, subject): (&str, &str), rules: Value) {
    const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
    let metadata = json!({"name": name});
    admin
        .post(&format!("{RBAC}/clusterroles"), &json!({"metadata": metadata, "rules": rules}))
        .ok();
    let (role, subject) =
        (json!({"kind": "ClusterRole", "name": name}), json!({"kind": kind, "name": subject}));
    let binding = json!({"metadata": metadata, "roleRef": role, "subjects": [subject]});
    admin.post(&format!("{RBAC}/clusterrolebindings"), &binding).ok();
}

fn minutes_left(kubeconfig: &Path) -> i64 {
    Timestamp::now().duration_until(certificate_in(kubeconfig).not_after).as_mins()
}

#[test]
fn a_credential_names_its_user_has_only_their_rights_and_ends_when_revoked() {
    let mut cluster = need!(start(&["--audit-all"]));
    let admin = cluster.admin();
    let file = issue(&cluster, "ann", "--group=dev --group=ops");
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    assert!((470..480).contains(&minutes_left(&file)));

    let ann = Client::from_kubeconfig(&file);
    let known = ann.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", &json!({})).ok();
    assert_eq!(known.text("/status/userInfo/username"), "ann");
    assert_eq!(
        known["status"]["userInfo"]["groups"],
        json!(["dev", "ops", "system:authenticated"])
    );
    assert_eq!(ann.get(SECRETS).status, 403);
    let reading =
        json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["list", "watch"]}]);
    grant(&admin, "reader", ("Group", "ops"), reading);
    let watch = ann.watch(&format!("{SECRETS}?watch=1"));

    // A second one goes to standard output, and the way to end it to standard error.
    let printed =
        Process::spawn(&mut command(&cluster, &cluster.kubeconfig(), "ann --group=ops --ttl=2d"))
            .finish();
    let second = cluster.scratch().join("second");
    fs::write(&second, &printed.stdout).unwrap();
    assert!((2870..2880).contains(&minutes_left(&second)));
    assert_says(&printed.stderr, &[&format!("revoke --serial {}", certificate_in(&second).serial)]);

    succeed(&mut client_command(&cluster, &["revoke", "--serial", &certificate_in(&file).serial]));
    assert!(watch.into_iter().all(|event| event["type"] == "ERROR"));
    assert_eq!(Client::from_kubeconfig(&file).get(SECRETS).status, 401);
    assert_eq!(Client::from_kubeconfig(&second).get(SECRETS).status, 200);

    let requests = admin.get(REQUESTS).ok();
    assert_eq!(requests.text("/items/0/spec/username"), "admin");
    let sent = BASE64_STANDARD.decode(requests.text("/items/0/spec/request")).unwrap();
    assert!(!String::from_utf8(sent).unwrap().contains("PRIVATE KEY"));
    cluster.stop(Signal::TERM);
    let log = String::from_utf8(
        files_on_disk(&cluster.data_dir().join("audit")).into_values().flatten().collect(),
    );
    let entries =
        Vec::from_iter(log.unwrap().lines().map(|it| serde_json::from_str::<Value>(it).unwrap()));
    let approvals = entries.iter().filter(|it| it.text("/objectRef/subresource") == "approval");
    assert_eq!(Vec::from_iter(approvals.map(|it| it.text("/user/username"))), ["admin"; 2]);
}

#[test]
fn a_caller_hands_out_only_the_names_and_groups_that_they_may_impersonate() {
    let cluster = need!(start(&[]));
    let (admin, lead) = (cluster.admin(), issue(&cluster, "lead", "--ttl=10m"));
    let allow = |verb: &str, group: &str, resource: &str, names: &[&str]| {
        let rule = json!({"apiGroups": [group], "resources": [resource], "verbs": [verb], "resourceNames": names});
        grant(
            &admin,
            &format!("{verb}-{}", resource.replace('/', "-")),
            ("User", "lead"),
            json!([rule]),
        );
    };
    let refused = |line| refusal(&mut command(&cluster, &lead, line));
    let group = "certificates.k8s.io";

    assert_says(&refused("ann"), &["refused", "create", "certificatesigningrequests"]);
    allow("create", group, "certificatesigningrequests", &[]);
    allow("get", group, "certificatesigningrequests", &[]);
    allow("update", group, "certificatesigningrequests/approval", &[]);
    assert_says(&refused("ann"), &["refused", SIGNER]);
    allow("approve", group, "signers", &[SIGNER]);
    assert_says(&refused("ann"), &[r#""lead" may not impersonate users "ann""#]);
    allow("impersonate", "", "users", &["ann"]);
    allow("impersonate", "", "groups", &["dev"]);

    succeed(&mut command(&cluster, &lead, "ann --group=dev"));
    assert_says(&refused("bob --group=dev"), &[r#"users "bob""#]);
    assert_says(&refused("lead"), &[r#"users "lead""#]);
    assert_says(&refused("ann --group=dev --group=ops --file=ann"), &[r#"groups "ops""#]);
    assert!(!cluster.scratch().join("ann").exists());
}

#[test]
fn the_server_holds_the_limits_for_those_who_ask_without_the_command() {
    let cluster = need!(start(&[]));
    let admin = cluster.admin();
    let ask = |name: &str, group: &str| {
        let subject = Subject { name: name.into(), groups: vec!["dev".into(), group.into()] };
        let pem = OwnKey::generate().unwrap().request_for(&subject).unwrap();
        let spec = json!({"signerName": SIGNER, "request": BASE64_STANDARD.encode(pem), "usages": ["client auth"], "expirationSeconds": 9_000_000});
        let made =
            admin.post(REQUESTS, &json!({"metadata": {"generateName": "r"}, "spec": spec})).ok();
        let path = format!("{REQUESTS}/{}", made.name());
        let approved = json!({"status": {"conditions": [{"type": "Approved", "status": "True"}]}});
        admin.merge(&format!("{path}/approval"), &approved).ok();
        let is_closed = |it: &Value| it.has("/status/certificate") || it.condition_holds("Failed");
        BASE64_STANDARD
            .decode(admin.wait_for(&path, "closed", is_closed).text("/status/certificate"))
            .unwrap()
    };
    let issued = authority::Peer::from_pem(&ask("ann", "ops")).unwrap();
    assert_eq!(Timestamp::now().duration_until(issued.not_after).as_hours(), 7 * 24 - 1);
    for (name, group) in [
        ("ann", "system:masters"),
        ("system:kube-scheduler", "ops"),
        ("system:node:a", "system:nodes"),
    ] {
        assert_eq!(ask(name, group), b"", "{name} {group}");
    }
}

#[test]
fn an_issued_request_does_not_go_with_an_owner_as_a_pending_one_does() {
    let cluster = need!(start(&[]));
    let admin = cluster.admin();
    issue(&cluster, "ann", "--ttl=10m");
    let issued = admin.get(REQUESTS).ok()["items"][0].take();
    admin.post(REQUESTS, &json!({"metadata": {"name": "pending"}, "spec": issued["spec"]})).ok();
    let [issued, pending] = [issued.name(), "pending"].map(|name| format!("{REQUESTS}/{name}"));
    let gone = json!({"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "1"});
    for path in [&issued, &pending] {
        let owned = json!({"metadata": {"ownerReferences": [gone]}});
        admin.merge(&format!("{path}/approval"), &owned).ok();
    }
    wait::until("the pending one to go", || admin.get(&pending).status == 404);
    wait::until("the other to lose its owner", || {
        !admin.get(&issued).ok().has("/metadata/ownerReferences")
    });
}

#[test]
fn bad_input_asks_for_nothing_and_overwrites_nothing() {
    let cluster = need!(start(&[]));
    let run = |line| command(&cluster, &cluster.kubeconfig(), line);
    fs::write(cluster.scratch().join("taken"), "mine").unwrap();
    symlink("elsewhere", cluster.scratch().join("link")).unwrap();
    for (line, saying) in [
        ("system:admin", "reserved"),
        ("ann --group=system:masters", "reserved"),
        ("ann --group=", "1 to 253 bytes"),
        ("a\x1bb", "control character"),
        ("ann --file=taken", "is there already"),
        ("ann --file=link", "is there already"),
    ] {
        assert_says(&refusal(&mut run(line)), &[saying]);
    }
    assert_eq!(fs::read_to_string(cluster.scratch().join("taken")).unwrap(), "mine");
    assert!(!cluster.scratch().join("elsewhere").exists());
    assert_eq!(cluster.admin().get(REQUESTS).ok()["items"], json!([]));

    // Text that YAML would read as something else stays text.
    let printed = succeed(&mut run("no:#{'é\" --server=https://cluster.test:6443"));
    let document = codec::decode(printed.as_bytes(), Format::Yaml).unwrap().value;
    assert_eq!(document.text("/users/0/name"), "no:#{'é\"");
    assert_eq!(document.text("/clusters/0/cluster/server"), "https://cluster.test:6443");
    let result: Value = serde_json::from_str(&succeed(&mut run("ann --file=ann -o=json"))).unwrap();
    assert_eq!(result["serial"], certificate_in(&cluster.scratch().join("ann")).serial);
}
