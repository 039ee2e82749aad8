//! Manifests, exit statuses and the three forms of the report.

use std::fs::{self, File};
use std::path::PathBuf;

use objects::codec;
use objects::meta::Meta;
use serde_json::json;
use tempfile::TempDir;
use testkit::process::Process;

use super::{command, findings, report, run};
use crate::fixtures::{assert_says, refusal};

/// As Helm renders it: only the binding knows the namespace.
const AGENT: &str = "\
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec: {template: {spec: {serviceAccountName: agent, containers: [{name: main}]}}}
---
# Nothing.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: &name reader, labels: {app: *name}}
rules:
- {apiGroups: [''], resources: [secrets], verbs: [list], resourceNames: null}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: readers}
roleRef: {kind: ClusterRole, name: reader}
subjects: [{kind: ServiceAccount, namespace: ops, name: agent}]
";

/// A scope's `spec` that denies the name by which any name is asked about, and allows the others.
const EVASIVE: &str = "serviceAccounts: [{namespace: ops, name: agent}], rules: [\
    {apiGroups: [''], resources: [secrets], namespaces: [ops], names: [(any)], read: Deny}, \
    {apiGroups: [''], resources: [secrets], read: Cluster}]";

fn write(folder: &TempDir, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    fs::write(&path, contents).unwrap();
    path
}

#[test]
fn report_gives_the_path_the_binding_and_the_fix_and_fail_on_sets_the_status() {
    let folder = TempDir::new().unwrap();
    let agent = write(&folder, "agent.yaml", AGENT);
    let stock = run(&[&"-f", &agent, &"--stock"]);
    assert_eq!(stock.code, Some(0));
    assert_says(
        &stock.stdout,
        &[
            "Verdict: secrets.",
            "With node scoping: contained.",
            r#"secrets: service account "ops/agent""#,
            "1. read Secrets: list secrets",
            "granted by ClusterRoleBinding readers of ClusterRole reader",
            "Fix: remove list on secrets from ClusterRole reader",
            "stop this",
            r#"taken to be in "ops""#,
        ],
    );
    for (level, status) in [("other-nodes", 1), ("secrets", 1), ("admin", 0)] {
        assert_eq!(run(&[&"-f", &agent, &"--stock", &"--fail-on", &level]).code, Some(status));
    }
    let scoped = run(&[&"-f", &agent, &"--fail-on", &"other-nodes", &"--strict"]);
    assert_eq!((scoped.code, &*scoped.stderr), (Some(0), ""));
    assert_says(&scoped.stdout, &["Verdict: contained.", "list secrets, the node's own only"]);
}

#[test]
fn every_form_of_a_manifest_gives_the_same_result() {
    let folder = TempDir::new().unwrap();
    let judged = |path: &PathBuf| report(&[&"-f", path])["stock"].clone();
    let plain = write(&folder, "plain.yaml", AGENT);
    let expected = judged(&plain);
    assert_eq!(findings(&expected, "node"), [("secrets", "read-secret")]);

    let windows = format!("\u{feff}{}", AGENT.replace('\n', "\r\n"));
    let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    let items = codec::manifests(AGENT.as_bytes()).unwrap().into_iter().map(|it| it.value);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)});
    // One this large is read as a stream.
    let large = format!("{list}{}", " ".repeat(4 << 20));
    for contents in [windows.into_bytes(), wide, list.to_string().into(), large.into()] {
        assert_eq!(judged(&write(&folder, "other", contents)), expected);
    }

    let chart = folder.path().join("chart/templates");
    fs::create_dir_all(&chart).unwrap();
    for (index, document) in AGENT.split("---\n").enumerate() {
        fs::write(chart.join(format!("{index}.yaml")), document).unwrap();
    }
    assert_eq!(judged(&folder.path().join("chart")), expected);

    let mut piped = command(&[&"-f", &"-", &"--stock", &"--fail-on", &"secrets"]);
    assert_eq!(Process::spawn(piped.stdin(File::open(plain).unwrap())).finish().code, Some(1));
}

#[test]
fn a_binding_finds_its_pods_wherever_the_namespace_or_the_account_is_written() {
    let folder = TempDir::new().unwrap();
    let judged =
        |manifest: &str| report(&[&"-f", &write(&folder, "app.yaml", manifest), &"--stock"]);
    let local = AGENT.replace("ClusterRoleBinding", "RoleBinding").replace("namespace: ops, ", "");
    let (_, roles) = AGENT.split_once("---").unwrap();
    let custom = |spec| format!("{{apiVersion: x.io/v1, kind: App, spec: {spec}}}\n---{roles}");
    for manifest in [
        local.replace("{name: agent}", "{name: agent, namespace: ops}"),
        local.replace("{name: readers}", "{name: readers, namespace: ops}"),
        custom("{serviceAccountName: agent}"),
        custom("{podTemplate: {spec: {serviceAccount: agent}}}"),
    ] {
        assert_eq!(judged(&manifest)["verdict"], "secrets", "{manifest}");
    }

    let unseen = judged(&custom("{runAs: agent}"));
    assert_eq!(unseen["verdict"], "contained");
    let listed = unseen.items("/stock/schedulable").iter().map(|it| it.text("/workload"));
    assert_eq!(Vec::from_iter(listed), [r#"any pod of service account "ops/agent""#]);
    let printed = run(&[&"-f", &folder.path().join("app.yaml")]).stdout;
    assert_says(&printed, &["More powerful pods could be scheduled there."]);
}

#[test]
fn what_cannot_be_read_or_judged_never_passes_in_silence() {
    let folder = TempDir::new().unwrap();
    let gate = |manifest: &str, more: &[&str]| {
        let path = write(&folder, "app.yaml", manifest);
        let mut gate = command(&[&"-f", &path, &"--stock", &"--fail-on", &"admin"]);
        Process::spawn(gate.args(more)).finish()
    };
    let twice = AGENT.replace(
        "name: agent}]",
        "name: agent}, {kind: ServiceAccount, namespace: dev, name: agent}]",
    );
    let scope = "---\n{apiVersion: bulkhead.dev/v1, kind: NodeScope, metadata: {name: s}, spec: {mode: Off}}";
    for (manifest, flags, complaint) in [
        (AGENT.replace("name: reader}", "name: absent}"), &[][..], "the role is missing"),
        (AGENT.replace("verbs: [list]", "verbs: list"), &[], "cannot be read"),
        (twice, &[], "say which with --namespace"),
        (AGENT.to_owned(), &["-n", "dev"], "bindings expect them"),
        (format!("{AGENT}{scope}"), &[], "is not valid"),
        (format!("{AGENT}{}", scope.replace("mode: Off", EVASIVE)), &[], "stands for other names"),
        (AGENT.replace("namespace: ops, ", ""), &[], "namespace is missing or wrong"),
        (AGENT.replace("kind: ServiceAccount", "kind: Serviceaccount"), &[], "missing or wrong"),
        (AGENT.replace("rbac.authorization.k8s.io/v1", "v1"), &[], "not of rbac"),
        (
            format!("{AGENT}---\n{}", AGENT.replace("[secrets]", "[pods]")),
            &[],
            "app.yaml:8 is replaced",
        ),
    ] {
        let ended = gate(&manifest, flags);
        assert_eq!(ended.code, Some(2), "{complaint}");
        assert_says(&ended.stderr, &["cannot rule out admin", complaint]);
        assert_says(&ended.stdout, &["It may be worse", complaint]);
    }

    assert_eq!(gate(&format!("{AGENT}---\n{AGENT}"), &[]).code, Some(0));

    let custom = AGENT.replace(
        "[''], resources: [secrets], verbs: [list]",
        "[x.io], resources: [apps], verbs: [patch]",
    );
    let lenient = gate(&custom, &[]);
    assert_eq!((lenient.code, gate(&custom, &["--strict"]).code), (Some(0), Some(2)));
    assert_says(&lenient.stderr, &["warning: ", "not judged"]);
    assert_says(&lenient.stdout, &["Some rights are not judged", "patch apps.x.io"]);

    let broken = write(&folder, "broken.yaml", "kind: Pod\napiVersion: v1\n  x: y: z\n");
    assert_says(&refusal(&mut command(&[&"-f", &broken])), &["broken.yaml:3"]);
    let empty = write(&folder, "empty.yaml", "# helm failed\n");
    assert_says(&refusal(&mut command(&[&"-f", &empty])), &["holds no object"]);
}

#[test]
fn hostile_names_stay_text_and_the_page_loads_nothing() {
    let folder = TempDir::new().unwrap();
    let hostile = r#""</script><img src=x onerror='a()'>\e[2J""#;
    let mut manifest = AGENT.to_owned();
    for name in ["agent", "readers", "reader"] {
        manifest = manifest.replace(&format!("ame: {name}"), &format!("ame: {hostile}"));
    }
    manifest = manifest.replace("&name reader", &format!("&name {hostile}"));
    manifest += &format!("---\n{{apiVersion: v1, kind: Node, metadata: {{name: {hostile}}}}}");
    let (path, page) = (write(&folder, "<b>.yaml", manifest), folder.path().join("page.html"));
    let printed = run(&[&"-f", &path, &"--stock", &"--html", &page]).stdout;
    assert!(printed.contains("Verdict: secrets") && !printed.contains('\x1b'), "{printed}");
    assert_says(report(&[&"-f", &path]).text("/stock/nodes/0/name"), &["<img", "\x1b"]);

    let page = fs::read_to_string(page).unwrap();
    assert_says(
        &page,
        &["default-src 'none'", "script-src 'sha256-", "&#60;img src=x", "&#60;b&#62;.yaml"],
    );
    assert_eq!(page.matches("</script>").count(), 1);
    for absent in ["<img", "'a()'", "href=", "url(", "http:", "https:", "unsafe-"] {
        assert!(!page.contains(absent), "{absent}");
    }
}
