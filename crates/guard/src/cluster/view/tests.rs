use std::sync::Arc;

use objects::edit::Edit;
use policy::{Request, Resource};

use super::*;

static SCOPES: &Watched = &WATCHED[0];
static PODS: &Watched = &WATCHED[1];
const AGENT: &str = "system:serviceaccount:ops:agent";

fn pod(uid: &str, is_owned: bool) -> Value {
    let owners = json!([{"kind": "DaemonSet", "name": "agent", "controller": is_owned}]);
    json!({
        "metadata": {"namespace": "ops", "name": "p", "uid": uid, "ownerReferences": owners},
        "spec": {"nodeName": "a", "serviceAccountName": "agent"},
    })
}

fn scope(name: &str, mode: &str, rules: Value) -> Value {
    let accounts = json!([{"namespace": "ops", "name": "agent"}]);
    json!({"metadata": {"name": name}, "spec": {"mode": mode, "serviceAccounts": accounts, "rules": rules}})
}

#[test]
fn orphan_stays_a_daemon_also_for_the_next_guard_but_its_name_does_not() {
    let mut view = View::default();
    view.set(PODS, pod("1", true));
    view.set(PODS, pod("1", false));
    assert_eq!(view.is_daemon("ops", "p", "1"), Some(true));

    let mut view = View::after(view.roster());
    view.set(PODS, pod("1", false));
    assert_eq!(view.is_daemon("ops", "p", "1"), Some(true));
    assert_eq!(view.is_daemon("ops", "p", "2"), None);
    view.set(PODS, pod("2", false));
    assert_eq!(view.is_daemon("ops", "p", "2"), Some(false));
    assert_eq!(view.roster(), Roster::default());
}

#[test]
fn nothing_is_decided_during_a_list_which_then_drops_what_it_lacks() {
    let mut view = View::default();
    assert!(view.check_current().is_err());
    view.set(PODS, pod("1", true));
    WATCHED.iter().for_each(|watched| view.end_list(watched));
    assert!(view.check_current().is_ok() && view.has_bound(&pod("1", true)));

    view.begin_list(PODS);
    assert!(view.check_current().is_err());
    view.end_list(PODS);
    assert!(view.check_current().is_ok() && !view.has_bound(&pod("1", true)));
}

#[test]
fn account_is_only_audited_if_every_scope_that_names_it_is() {
    let (mut view, identity) = (View::default(), Identity::of_pod(&pod("1", false)));
    assert_eq!(view.hold_on(&identity), None);
    view.set(PODS, pod("1", true));
    assert!(view.roster().daemons.contains(AGENT));
    for (name, mode, held) in [("a", "Audit", Mode::Audit), ("b", "Enforce", Mode::Enforce)] {
        view.set(SCOPES, scope(name, mode, json!([])));
        assert_eq!((view.hold_on(&identity), view.roster().accounts[AGENT]), (Some(held), held));
    }
}

#[test]
fn invalid_scope_allows_nothing() {
    let allows = |rule: &Value| {
        let mut view = View::default();
        view.set(SCOPES, scope("a", "Enforce", json!([rule])));
        let request = Request::new("get", Resource::new("", "secrets").within("ops").named("key"));
        policy::confine(view.state(), Arc::new(Identity::of_pod(&pod("1", false))), request).is_ok()
    };
    let mut rule = json!({"apiGroups": [""], "resources": ["secrets"], "read": "Cluster"});
    assert!(allows(&rule));
    rule.set("/names", json!([]));
    assert!(!allows(&rule));
}
