//! From audit logs.

use objects::edit::Edit;
use policy::suggest::{Error, Log, Suggestion};
use policy::{Identity, extra};
use serde_json::{Value, json};

use super::{assert_tells, rules};
use crate::cluster::{Cluster, with};

const AGENT: &str = "system:serviceaccount:ops:agent";
const DECISION: &str = "authorization.k8s.io/decision";

/// `NODE VERB RESOURCE[.GROUP] [[NAMESPACE]/[NAME] [QUERY]]` or `NODE VERB /PATH`, by the pod
/// `agent-NODE`.
fn event(request: &str) -> Value {
    let words = Vec::from_iter(request.split(' '));
    let extra =
        json!({extra::NODE_NAME: [words[0]], extra::POD_NAME: [format!("agent-{}", words[0])]});
    let mut event = json!({
        "stage": "ResponseComplete", "verb": words[1], "requestURI": format!("{}?timeout=1s", words[2]),
        "user": {"username": AGENT, "extra": extra}, "responseStatus": {"code": 200},
        "annotations": {DECISION: "allow"},
    });
    if !words[2].starts_with('/') {
        let (namespace, name) = words.get(3).unwrap_or(&"/").split_once('/').unwrap();
        let (what, group) = words[2].split_once('.').unwrap_or((words[2], ""));
        let (resource, subresource) = what.split_once('/').unwrap_or((what, ""));
        event["requestURI"] = format!("/apis?{}", words.get(4).unwrap_or(&"")).into();
        event["objectRef"] = json!({
            "apiGroup": group, "resource": resource, "subresource": subresource,
            "namespace": namespace, "name": name,
        });
    }
    event
}

fn read(mut log: Log, events: &[Value]) -> Result<Suggestion, Error> {
    events.iter().for_each(|event| log.add(event.to_string().as_bytes()).unwrap());
    Ok(log.suggest()?.remove(0))
}

fn suggest(events: &[Value]) -> Suggestion {
    read(Log::new(&[], false), events).unwrap()
}

fn did(requests: &str) -> Suggestion {
    suggest(&Vec::from_iter(requests.split("; ").map(event)))
}

#[test]
fn each_request_gets_the_tightest_rule_under_which_it_passes() {
    let table: &[(&str, &[&str])] = &[
        ("a get nodes /a; b patch nodes/status /b; a get pods ops/agent-a; a get /version", &[]),
        ("a watch pods / watch=true&fieldSelector=spec.nodeName%3Da,status.phase!%3DFailed", &[]),
        ("a list nodes /a fieldSelector=metadata.name%3Da; a create events ops/x.17", &[]),
        ("a list events / fieldSelector=involvedObject.kind=Node,involvedObject.name=a", &[]),
        ("a create leases.coordination.k8s.io kube-node-lease/a", &[]),
        ("a list pods /; b watch nodes /", &["nodes,pods read Narrow"]),
        ("a list pods / fieldSelector=%ZZ", &["pods read Narrow"]),
        ("a get nodes /a; a get nodes /b", &["!nodes named b read Cluster"]),
        ("a watch nodes /b fieldSelector=metadata.name%3Db", &["!nodes named b read Cluster"]),
        ("a list nodes /; a get nodes /b", &["!nodes read Cluster"]),
        ("a list pods / fieldSelector=spec.nodeName%3Db", &["!pods read Cluster"]),
        ("a get pods shop/web; b get pods shop/db", &[]),
        ("a get pods shop/web; b get pods shop/web", &["!pods in shop named web read Cluster"]),
        ("a patch pods shop/web", &["!pods write Own mutable /metadata/annotations"]),
        ("a get secrets shop/web; b get secrets shop/db", &[]),
        ("a get secrets ops/ca; b get secrets ops/ca", &["!secrets in ops named ca read Cluster"]),
        (
            "a create leases.coordination.k8s.io kube-node-lease/b",
            &["!leases.coordination.k8s.io in kube-node-lease named b write Cluster"],
        ),
        (
            "a create configmaps ops/; a update configmaps ops/x",
            &["!configmaps in ops write Cluster"],
        ),
        (
            "a create states.x.io /a; b get states.x.io /b; b update states/status.x.io /b",
            &[
                r#"states.x.io read Own write Own by {"fields":["metadata.name"]}"#,
                r#"states/status.x.io write Own by {"fields":["metadata.name"]}"#,
            ],
        ),
        (
            "a list states.x.io / labelSelector=app%3Dx,x.io%2Fnode%3Da",
            &[r#"states.x.io read Own by {"labels":["x.io/node"]}"#],
        ),
        ("a update states.x.io ops/agent-a", &[r#"states.x.io write Own by {"pod":true}"#]),
        (
            "a get states.x.io /a; a get states.x.io /all",
            &[
                "!states.x.io named all read Cluster",
                r#"states.x.io read Own by {"fields":["metadata.name"]}"#,
            ],
        ),
        // A rule with names would refuse the creation of its own.
        ("a create states.x.io /a; a update states.x.io /all", &["!states.x.io write Cluster"]),
        ("a get /metrics", &["!/metrics read Cluster"]),
        ("a get nodes /a; a get /*; a list *.x.io /", &[]),
    ];
    for (requests, expected) in table {
        let suggestion = did(requests);
        assert_eq!(rules(&suggestion), *expected, "{requests}");
        assert!(!suggestion.gaps().concat().contains("refused"), "{:?}", suggestion.gaps());
    }
    assert_tells(&did("a get pods shop/web"), "will answer 404: get pods \"web\"");
    assert_tells(&did("a get secrets ops/ca"), "Every node asked for them");
}

#[test]
fn no_name_passes_for_all_names() {
    for name in ["ITS_NODE", "ITS_POD", "ANY_NAME", "*"] {
        let suggestion = did(&format!("a get secrets ops/ca; a get secrets ops/{name}"));
        assert_eq!(rules(&suggestion), ["!secrets in ops named ca read Cluster"], "{name}");
        assert_tells(&suggestion, "will be refused: get secrets");
    }
}

#[test]
fn unmarked_rules_that_may_give_more_than_the_node_are_told() {
    for (requests, told) in [
        ("a create policies.x.io /a", "acts on that node alone: policies."),
        ("a update policies.x.io ops/agent-a", "acts on that node alone: policies."),
        ("a create serviceaccounts/token ops/admin", "their roles within this scope: admin."),
    ] {
        let suggestion = did(requests);
        assert_eq!(suggestion.leaving(), 0, "{requests}");
        assert_tells(&suggestion, told);
    }
    assert_eq!(did("a get policies.x.io /a").gaps(), [""; 0]);
    let lifts = did("a create nodescopes.bulkhead.dev /a");
    assert_eq!(rules(&lifts), ["!nodescopes.bulkhead.dev write Cluster"]);
}

#[test]
fn only_the_first_terms_of_a_selector_are_kept() {
    for (query, expected) in [
        ("labelSelector=", r#"states.x.io read Own by {"labels":["host"]}"#),
        ("fieldSelector=", r#"states.x.io read Own by {"fields":["host"]}"#),
    ] {
        let terms = ["host%3Da"; 1000].join(",");
        assert_eq!(rules(&did(&format!("a list states.x.io / {query}{terms}"))), [expected]);
    }
}

#[test]
fn what_the_add_on_did_not_do_itself_is_left_out_and_told() {
    let list = event("a list secrets /");
    let by_admin = with(&list, "/user", json!({"username": "admin"}));
    let undecided = with(&list, "/annotations", json!({}));
    for (other, told) in [
        (with(&undecided, "/responseStatus/code", json!(429)), "other than a NodeScope refused"),
        (with(&undecided, "/responseStatus/code", json!(404)), "other than a NodeScope refused"),
        (with(&list, "/responseStatus/code", json!(403)), "other than a NodeScope refused"),
        (with(&list, "/impersonatedUser", json!({"username": "bob"})), "acted as someone else"),
        (with(&by_admin, "/impersonatedUser", json!({"username": AGENT})), "someone else acted"),
        (with(&list, "/user/extra", json!({})), "names no node"),
    ] {
        let suggestion = suggest(&[event("a list pods /"), other]);
        assert_eq!(rules(&suggestion), ["pods read Narrow"], "{told}");
        assert_tells(&suggestion, told);
        assert_tells(&suggestion, ": list secrets.");
    }
    assert_eq!(suggest(&[event("a list pods /"), by_admin]).gaps(), [""; 0]);
    let failed = with(&list, "/responseStatus/code", json!(404));
    assert_eq!(rules(&suggest(&[failed])), ["!secrets read Cluster"]);

    let mut minted = with(&list, "/user/username", json!("system:serviceaccount:ops:cni"));
    minted["user"]["extra"][extra::NODE_SCOPE] = json!([AGENT]);
    let chosen = Log::new(&["ops/agent".parse().unwrap()], false);
    assert_eq!(rules(&read(chosen, &[minted]).unwrap()), ["!secrets read Cluster"]);
}

#[test]
fn stages_of_a_request_count_once_and_only_with_an_answer() {
    let stage = |request, id: &str, stage: &str| {
        with(&with(&event(request), "/auditID", id.into()), "/stage", stage.into())
    };
    let events = [
        stage("a watch pods /", "1", "RequestReceived"),
        stage("b list secrets /", "2", "RequestReceived"),
        stage("a watch pods /", "1", "ResponseStarted"),
        stage("b watch nodes /", "3", "ResponseStarted"),
        with(&stage("a watch pods /", "1", "ResponseComplete"), "/responseStatus/code", json!(403)),
    ];
    for events in [&events[..], &[json!({"kind": "EventList", "items": events})]] {
        let suggestion = suggest(events);
        assert_eq!(rules(&suggestion), ["nodes,pods read Narrow"]);
        assert_eq!(suggestion.gaps(), ["Left out: 1 request whose answer is not in the log."]);
        assert!(suggestion.yaml(true)[0].contains("from 2 requests on 2 nodes"));
    }
}

/// The words come from the decision, so that a change to them cannot go unnoticed.
#[test]
fn what_a_scope_found_is_believed() {
    let mut cluster = Cluster::default();
    let spec = json!({"mode": "Audit", "serviceAccounts": [{"namespace": "ops", "name": "agent"}]});
    cluster.put("nodescopes", &json!({"metadata": {"name": "trial"}, "spec": spec}));
    let volumes = json!([{"secret": {"secretName": "used"}}]);
    let spec = json!({"nodeName": "a", "volumes": volumes});
    cluster.put("pods", &json!({"metadata": {"namespace": "shop", "name": "web"}, "spec": spec}));
    let mut agent = Identity::new(AGENT, [policy::group::MASTERS]);
    agent.note(extra::NODE_NAME, "a");
    let logged = |request: &str, old: &Value, new: Option<&Value>| {
        let permit = cluster.ask(&agent, request).unwrap();
        let found = permit.findings().next();
        let found = found.or(permit.findings_on(&cluster.state, &cluster, Some(old), new));
        let notes = json!({
            DECISION: "allow",
            "bulkhead.dev/scope": permit.bounds()[0].to_string(),
            "bulkhead.dev/findings": found.map(|it| it.refusal.to_string()).unwrap_or_default(),
        });
        with(&event(&format!("a {request}")), "/annotations", notes)
    };
    let named =
        |namespace: &str, name: &str| json!({"metadata": {"namespace": namespace, "name": name}});

    let own = suggest(&[logged("get secrets shop/used", &named("shop", "used"), None)]);
    assert_eq!((rules(&own), own.gaps()), (vec![], &[][..]));
    let mut foreign = logged("get pods shop/db", &Value::Null, None);
    assert_eq!(rules(&suggest(&[foreign.clone()])), ["!pods in shop named db read Cluster"]);
    foreign.set("/responseStatus/code", 404);
    assert_eq!(rules(&suggest(&[foreign])), [""; 0]);
    let about_another = logged("create events shop/", &named("shop", "x"), None);
    assert_eq!(rules(&suggest(&[about_another])), ["!events in shop write Cluster"]);

    let node = named("", "a");
    let tainted = with(&node, "/spec/taints", json!([]));
    let [rule] = &rules(&suggest(&[logged("patch nodes /a", &node, Some(&tainted))]))[..] else {
        panic!("not one rule")
    };
    assert!(rule.starts_with("!nodes write Own mutable /metadata/annotations,"), "{rule}");
    assert!(rule.ends_with(",/spec/taints,/status"), "{rule}");

    let refused = logged("list pods /", &Value::Null, None);
    let events = [event("a get nodes /a"), with(&refused, "/responseStatus/code", json!(403))];
    assert_eq!(rules(&suggest(&events)), [""; 0]);
    assert_tells(&suggest(&events), "--include-refused");
    assert_eq!(rules(&read(Log::new(&[], true), &events).unwrap()), ["pods read Narrow"]);
}

#[test]
fn the_account_is_never_guessed() {
    let list = event("a list pods /");
    let other =
        with(&event("a list nodes /"), "/user/username", json!("system:serviceaccount:x:y"));
    let both = [other, list];
    let error = read(Log::new(&[], false), &both).unwrap_err().to_string();
    assert!(error.ends_with("--account among ops/agent, x/y"), "{error}");
    let of = |account: &str| read(Log::new(&[account.parse().unwrap()], false), &both);
    assert_eq!(rules(&of("ops/agent").unwrap()), ["pods read Narrow"]);
    assert_eq!(rules(&of(AGENT).unwrap()), ["pods read Narrow"]);
    assert!(of("ops/agnet").unwrap_err().to_string().contains("those of ops/agent, x/y"));
    assert!(matches!(read(Log::new(&[], false), &[]), Err(Error::NoPods)));
}

#[test]
fn damage_and_the_logs_own_notices_are_told() {
    let mut log = Log::new(&[], false);
    for (line, fault) in [
        (&b"{\"verb\": \"ge"[..], "cut short"),
        (b"\xff\0", "not JSON"),
        (b"{\"verb\": 7}", "no audit event"),
        (b"{\"items\": [{}, ", "no audit event"),
        (b"{\"level\": \"info\"}", "no stage"),
    ] {
        assert!(log.add(line).unwrap_err().contains(fault), "{fault}");
    }
    let notice = json!({
        "stage": "ResponseComplete", "verb": "audit", "requestURI": "/", "user": {},
        "annotations": {"bulkhead.dev/notice": "entries lost\nkind: Secret"},
    });
    let suggestion = read(log, &[notice, event("a list pods /")]).unwrap();
    assert_eq!(rules(&suggestion), ["pods read Narrow"]);
    assert_tells(&suggestion, "5 damaged lines");
    assert_tells(&suggestion, "entries lost");
}
