//! Every kind of step, carried out on stock Kubernetes.
//!
//! Each [trial](trials) has a namespace and a node of its own, with one pod there. The test holds
//! that node's certificate, and gets the pod's token with it. No container runs: a server that the
//! test starts stands in for the kubelets, and records what reaches it.

mod guarded;
mod scene;
mod trials;

use std::collections::BTreeSet;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::need;

use self::scene::{RBAC, Scene, Stage, assert_admin, binding, pod_spec};
use self::trials::{TRIALS, Trial};
use super::{findings, node, report};

#[test]
fn every_predicted_step_works_on_stock_and_none_works_without_its_grant() {
    let stage = need!(Stage::start());
    let scenes = Vec::from_iter(TRIALS.iter().map(|trial| Scene::set(&stage, trial)));
    let auditor = stage.stock.kubeconfig_for("auditor", "system:masters");
    let judge = || report(&[&"--kubeconfig", &auditor]);

    let before = judge();
    assert_eq!(before["rules"], "stock");
    for (trial, scene) in TRIALS.iter().zip(&scenes) {
        assert_eq!(findings(&before["stock"], trial.name), [], "{}", trial.name);
        assert_eq!((trial.request)(scene).status, 403, "{}", trial.name);
    }
    assert_eq!(stage.server.take_asked(), []);
    // The pod that eviction will bring is known to fit already.
    assert_ne!(node(&before["stock"], "evict")["schedulable"], json!([]));

    TRIALS.iter().zip(&scenes).for_each(|(trial, scene)| scene.grant(trial));
    let after = judge();
    let carry_out = |trial: &Trial, scene: &Scene| {
        let found = findings(&after["stock"], trial.name);
        assert!(found.contains(&(trial.level, trial.kind)), "{found:?}");
        assert_eq!(node(&after["stock"], trial.name)["verdict"], trial.level);
        let reply = testkit::wait::until_some("the grant to hold", || {
            Some((trial.request)(scene)).filter(|reply| reply.status != 403)
        });
        (trial.proof)(scene, &reply);
    };
    // The cluster is dear, so one run names every trial that fails.
    let failed = TRIALS.iter().zip(&scenes).filter(|(trial, scene)| {
        eprintln!("carrying out {}", trial.name);
        catch_unwind(AssertUnwindSafe(|| carry_out(trial, scene))).is_err()
    });
    let failed = Vec::from_iter(failed.map(|(trial, _)| trial.name));

    certificate_alone(&stage, judge);
    only_read_and_no_contents(&stage);
    assert_eq!(failed, [""; 0]);
}

#[test]
fn every_kind_of_step_in_the_manual_has_a_trial() {
    let manual = include_str!("../../../../../docs/reach.md");
    let table = manual.split("\n## ").find(|section| section.starts_with("Steps")).unwrap();
    let cells = table.lines().filter_map(|row| row.strip_prefix("| ")?.split(" | ").next()).skip(1);
    let listed = BTreeSet::from_iter(cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)));
    // That one takes the guard, and has a test of its own.
    let tried = TRIALS.iter().map(|trial| trial.kind).chain(["edit-scope"]);
    assert_eq!(listed, tried.collect());
}

/// What the rules for nodes give without any role, on stock and not when scoped.
fn certificate_alone(stage: &Stage, judge: impl Fn() -> Value) {
    let scene = Scene::bare(stage, "alone");
    let verdicts = || {
        let report = judge();
        ["stock", "scoped"].map(|rules| node(&report[rules], "alone").text("/verdict").to_owned())
    };
    let mut tokenless = pod_spec("boss", "alone");
    tokenless["automountServiceAccountToken"] = false.into();
    let pod = scene.create_pod("tokenless", &tokenless);
    assert_eq!(verdicts(), ["contained"; 2]);
    assert_eq!(scene.ask_for_token(&pod).status, 403);

    let pod = scene.create_pod("finished", &pod_spec("boss", "alone"));
    let path = scene.path("pods/finished");
    stage.admin.merge(&format!("{path}/status"), &json!({"status": {"phase": "Succeeded"}})).ok();
    assert_eq!(verdicts(), ["admin", "contained"]);
    scene.assert_admin(&scene.token_of(&pod));
    stage.admin.delete(&path).ok();

    let anyone = json!({"kind": "Group", "name": "system:unauthenticated"});
    let bindings = format!("{RBAC}/clusterrolebindings");
    stage.admin.post(&bindings, &binding("anyone", "cluster-admin", &anyone)).ok();
    assert_eq!(verdicts(), ["admin", "contained"]);
    assert_admin(&stage.admin.anonymous());
    stage.admin.delete(&format!("{bindings}/anyone")).ok();
    assert_eq!(verdicts(), ["contained"; 2]);

    scene.create_workload("daemonsets", &json!({"gpu": "true"}));
    assert_eq!(verdicts(), ["admin", "contained"]);
    scene.node.merge("/api/v1/nodes/alone", &json!({"metadata": {"labels": {"gpu": "true"}}})).ok();
    stage.admin.delete(&scene.path("pods/tokenless?gracePeriodSeconds=0")).ok();
    scene.take_boss();
}

fn only_read_and_no_contents(stage: &Stage) {
    let log = fs::read_to_string(stage.audit_log()).unwrap();
    let events =
        Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert!(events.iter().all(|event| ["get", "list"].contains(&event.text("/verb"))));
    let of_secrets = events.iter().filter(|event| event["objectRef"]["resource"] == "secrets");
    let sent = Vec::from_iter(of_secrets.flat_map(|event| event.items("/responseObject/items")));
    assert!(!sent.is_empty());
    let is_bare = |secret: &&Value| {
        secret.annotation("kubernetes.io/service-account.name").is_some() && !secret.has("/data")
    };
    assert!(sent.iter().all(is_bare), "{sent:?}");
    assert!(!log.contains(scene::CANARY));
}
