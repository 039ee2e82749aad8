//! Pod affinity, anti-affinity and topology spread.

use super::*;

const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// Nodes `a` and `b` in zone east, `c` in west, and `d` in none, each with room for many.
fn nodes() -> Vec<Value> {
    let zones =
        [("a", json!("east")), ("b", json!("east")), ("c", json!("west")), ("d", json!(null))];
    let nodes = zones.map(|(name, zone)| {
        let changes = json!({"metadata": {"labels": {"zone": zone}}, "status": {"allocatable": {"pods": "99"}}});
        node(name, changes)
    });
    nodes.to_vec()
}

fn term(app: &str, key: &str) -> Value {
    json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}})
}

fn required(kind: &str, term: Value) -> Value {
    json!({"affinity": {kind: {REQUIRED: [term]}}})
}

fn preferred(kind: &str, term: Value) -> Value {
    json!({"affinity": {kind: {PREFERRED: [{"weight": 10, "podAffinityTerm": term}]}}})
}

fn spread(changes: Value) -> Value {
    let constraint = with(term("web", "zone"), json!({"whenUnsatisfiable": "DoNotSchedule"}));
    json!({"topologySpreadConstraints": [with(constraint, changes)]})
}

fn db_on(node: &str, spec: Value) -> Value {
    with(on(node, spec), json!({"metadata": {"labels": {"app": "db"}}}))
}

/// The nodes that `count` replicas get, with `-` for none. It must not matter whether they come
/// all at once, and are counted within one plan, or one by one.
#[track_caller]
fn homes_on(nodes: &[Value], placed: &[Value], spec: &Value, count: usize) -> String {
    let replicas: Vec<_> = (0..count).map(|n| pod(&n.to_string(), spec.clone())).collect();
    let home = |verdict: &Verdict| match verdict {
        Verdict::Bind { node } | Verdict::Select { node, .. } => node.clone(),
        Verdict::Unschedulable { .. } => "-".to_owned(),
    };
    let plan = cluster(nodes, &[placed, &replicas].concat()).plan(usize::MAX);
    let together: String = plan.iter().map(|(_, action)| home(&action.verdict)).collect();

    let mut cluster = cluster(nodes, placed);
    let singly = replicas.iter().map(|replica| {
        tell(&mut cluster, replica);
        let (key, action) = cluster.plan(usize::MAX).pop().unwrap();
        let home = home(&action.verdict);
        cluster.record(key, action);
        home
    });
    assert_eq!(together, String::from_iter(singly));
    together
}

#[track_caller]
fn homes(placed: &[Value], spec: Value, count: usize) -> String {
    homes_on(&nodes(), placed, &spec, count)
}

#[test]
fn required_anti_affinity_allows_one_replica_in_each_domain() {
    assert_eq!(homes(&[], required("podAntiAffinity", term("web", "host")), 5), "abcd-");
    assert_eq!(homes(&[], required("podAntiAffinity", term("web", "zone")), 4), "acdd");
    let placed = [db_on("b", json!({}))];
    assert_eq!(homes(&placed, required("podAntiAffinity", term("db", "zone")), 3), "cdc");
}

#[test]
fn required_affinity_follows_the_neighbour_or_waits_for_it() {
    let near_db = required("podAffinity", term("db", "zone"));
    assert_eq!(homes(&[db_on("b", json!({}))], near_db.clone(), 3), "aab");
    assert_eq!(homes(&[db_on("d", json!({}))], near_db.clone(), 1), "-");
    assert_eq!(homes(&[], near_db, 1), "-");
}

#[test]
fn first_of_a_group_that_keeps_together_may_go_to_any_domain() {
    assert_eq!(homes(&[], required("podAffinity", term("web", "host")), 3), "aaa");
    assert_eq!(homes_on(&nodes()[3..], &[], &required("podAffinity", term("web", "zone")), 1), "-");
}

#[test]
fn terms_reach_other_namespaces_only_by_name_or_selector() {
    let placed = [with(db_on("c", json!({})), json!({"metadata": {"namespace": "bank"}}))];
    for (changes, expected) in [
        (json!({}), "-"),
        (json!({"namespaces": ["bank"]}), "c"),
        (json!({"namespaceSelector": {}}), "c"),
        (json!({"namespaceSelector": {"matchLabels": {"trade": "bank"}}}), "c"),
        (json!({"namespaceSelector": {"matchLabels": {"trade": "shop"}}}), "-"),
    ] {
        let spec = required("podAffinity", with(term("db", "host"), changes));
        assert_eq!(homes(&placed, spec, 1), expected);
    }
}

#[test]
fn preferences_steer_in_both_directions_and_never_refuse() {
    let placed = [db_on("c", json!({}))];
    assert_eq!(homes(&placed, preferred("podAffinity", term("db", "host")), 2), "cc");
    assert_eq!(homes(&[], preferred("podAffinity", term("db", "host")), 2), "ab");
    let apart = preferred("podAntiAffinity", term("web", "zone"));
    assert_eq!(homes_on(&nodes()[..3], &[], &apart, 4), "acbc");

    let welcoming = [db_on("c", preferred("podAffinity", term("web", "host")))];
    assert_eq!(homes(&welcoming, json!({}), 2), "cc");
    let wary = [db_on("b", preferred("podAntiAffinity", term("web", "zone")))];
    assert_eq!(homes(&wary, json!({}), 2), "cd");
}

#[test]
fn required_spread_keeps_the_skew_between_the_domains_that_take_part() {
    assert_eq!(homes(&[], spread(json!({})), 6), "acbcac");
    assert_eq!(homes(&[], spread(json!({"maxSkew": 2})), 3), "abc");
    assert_eq!(homes(&[], spread(json!({"minDomains": 3})), 3), "ac-");

    let in_east = |spec| with(spec, json!({"nodeSelector": {"zone": "east"}}));
    assert_eq!(homes(&[], in_east(spread(json!({}))), 2), "ab");
    assert_eq!(homes(&[], in_east(spread(json!({"nodeAffinityPolicy": "Ignore"}))), 2), "a-");

    let mut nodes = nodes();
    nodes[2]["spec"]["unschedulable"] = true.into();
    assert_eq!(homes_on(&nodes, &[], &spread(json!({})), 2), "a-");
    assert_eq!(homes_on(&nodes, &[], &spread(json!({"nodeTaintsPolicy": "Honor"})), 2), "ab");
}

#[test]
fn pod_that_is_being_deleted_repels_but_does_not_even_out_a_spread() {
    let staying = on("a", json!({}));
    let deleted = json!({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}});
    let leaving = [with(staying.clone(), deleted)];
    assert_eq!(homes(&[staying], spread(json!({})), 1), "c");
    assert_eq!(homes(&leaving, spread(json!({})), 1), "b");
    assert_eq!(homes(&leaving, required("podAntiAffinity", term("web", "zone")), 1), "c");
}

#[test]
fn preferred_spread_evens_out_but_never_refuses() {
    let anyway = spread(json!({"whenUnsatisfiable": "ScheduleAnyway"}));
    assert_eq!(homes(&[], anyway.clone(), 4), "acbc");
    assert_eq!(homes_on(&nodes()[3..], &[], &anyway, 2), "dd");
}
