use jiff::Timestamp;
use objects::edit::Edit;
use objects::kind::{self, Kind};
use objects::managed::{self, Error, Writer};
use objects::meta::Meta;
use serde_json::{Value, json};

/// One object, written to by several managers, a second apart.
pub(crate) struct Object {
    kind: Kind,
    pub(crate) value: Value,
    seconds: i64,
    pub(crate) subresource: Option<&'static str>,
}

impl Object {
    pub(crate) fn of(kind: Kind) -> Self {
        Self { kind, value: Value::Null, seconds: 0, subresource: None }
    }

    pub(crate) fn new(kind: &str) -> Self {
        Self::of(kind::builtin().into_iter().find(|found| found.kind == kind).unwrap())
    }

    fn writer<'a>(&mut self, manager: &'a str) -> Writer<'a> {
        self.seconds += 1;
        let now = Timestamp::from_second(self.seconds).unwrap();
        Writer { manager, subresource: self.subresource, now }
    }

    pub(crate) fn send(
        &mut self,
        manager: &str,
        mut config: Value,
        force: bool,
    ) -> Result<(), Error> {
        config.fill("/apiVersion", self.kind.api_version());
        config.fill("/kind", &*self.kind.kind);
        config.set("/metadata/name", "one");
        let writer = self.writer(manager);
        let live = Some(&self.value).filter(|live| !live.is_null());
        self.value = managed::apply(&self.kind, live, config, &writer, force)?;
        Ok(())
    }

    pub(crate) fn apply(&mut self, manager: &str, config: Value) {
        self.send(manager, config, false).unwrap();
    }

    fn update(&mut self, manager: &str, patch: Value) {
        let mut new = self.value.clone();
        json_patch::merge(&mut new, &patch);
        self.kind.schema.conform(&mut new).unwrap();
        let writer = self.writer(manager);
        let old = Some(&self.value).filter(|old| !old.is_null());
        managed::record_update(&self.kind, old, &mut new, &writer);
        self.value = new;
    }

    fn conflicts(&mut self, manager: &str, config: Value) -> Vec<String> {
        let Err(Error::Conflicts(found)) = self.send(manager, config, false) else { return vec![] };
        found.0.iter().map(|found| format!("{} {}", found.field, found.message)).collect()
    }

    fn entries(&self) -> &[Value] {
        self.value.items("/metadata/managedFields")
    }

    fn managers(&self) -> Vec<&str> {
        self.entries().iter().map(|entry| entry.text("/manager")).collect()
    }

    fn fields_of(&self, manager: &str) -> &Value {
        &self.entries().iter().find(|entry| entry["manager"] == manager).unwrap()["fieldsV1"]
    }
}

fn containers(containers: Value) -> Value {
    json!({"spec": {"containers": containers}})
}

#[test]
fn a_create_owns_what_it_sent_except_the_name_and_the_status() {
    let mut pod = Object::new("Pod");
    let mut sent = containers(json!([{"name": "a", "ports": [{"containerPort": 80}]}]));
    sent["metadata"] = json!({"name": "one", "finalizers": ["a/b"]});
    sent["status"] = json!({"phase": "Running"});
    pod.update("maker", sent);
    let port = json!({".": {}, r#"k:{"containerPort":80,"protocol":"TCP"}"#: {".": {}, "f:containerPort": {}}});
    let container = json!({".": {}, "f:name": {}, "f:ports": port, "f:resources": {}});
    let expected = json!({
        "manager": "maker",
        "operation": "Update",
        "apiVersion": "v1",
        "time": "1970-01-01T00:00:01Z",
        "fieldsType": "FieldsV1",
        "fieldsV1": {
            "f:metadata": {"f:finalizers": {".": {}, r#"v:"a/b""#: {}}},
            "f:spec": {"f:containers": {r#"k:{"name":"a"}"#: container}},
        },
    });
    assert_eq!(pod.entries(), [expected]);
}

#[test]
fn an_update_takes_over_what_it_changes() {
    let mut map = Object::new("ConfigMap");
    map.apply("first", json!({"data": {"a": "1", "b": "1", "c": "1"}}));
    map.update("second", json!({"data": {"a": "2", "b": null, "c": "1"}}));
    assert_eq!(*map.fields_of("first"), json!({"f:data": {"f:c": {}}}));
    assert_eq!(*map.fields_of("second"), json!({"f:data": {"f:a": {}}}));
}

#[test]
fn changing_anothers_field_is_a_conflict_unless_forced() {
    let image = |image| containers(json!([{"name": "a", "image": image}]));
    let mut pod = Object::new("Pod");
    pod.apply("first", image("one"));
    let expected = r#".spec.containers[name="a"].image conflict with "first""#;
    assert_eq!(pod.conflicts("second", image("two")), [expected]);
    pod.send("second", image("two"), true).unwrap();
    assert_eq!(pod.value.text("/spec/containers/0/image"), "two");
    assert_eq!(pod.conflicts("first", image("one")).len(), 1);
}

#[test]
fn a_field_goes_when_its_last_owner_stops_applying_it() {
    let mut map = Object::new("ConfigMap");
    map.apply("first", json!({"data": {"own": "1", "shared": "1"}}));
    map.apply("second", json!({"data": {"shared": "1"}}));
    map.apply("first", json!({}));
    assert_eq!(map.value["data"], json!({"shared": "1"}));
    map.apply("second", json!({}));
    assert_eq!(
        map.value,
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "one"}})
    );
}

#[test]
fn keyed_lists_merge_and_atomic_values_do_not() {
    let named = |names: &str| containers(names.chars().map(|name| json!({"name": name})).collect());
    let mut pod = Object::new("Pod");
    pod.apply("first", named("ab"));
    pod.apply("second", named("cb"));
    pod.apply("first", named("bd"));
    let names: String =
        pod.value.items("/spec/containers").iter().map(|c| c.text("/name")).collect();
    assert_eq!(names, "cbd");

    pod.apply("third", json!({"spec": {"nodeSelector": {"a": "1"}}}));
    let conflicts = pod.conflicts("fourth", json!({"spec": {"nodeSelector": {"b": "1"}}}));
    assert_eq!(conflicts, [r#".spec.nodeSelector conflict with "third""#]);
}

#[test]
fn a_write_that_changes_nothing_leaves_the_times_alone() {
    let config = containers(json!([{"name": "a", "resources": {"limits": {"cpu": "1000m"}}}]));
    let mut pod = Object::new("Pod");
    pod.apply("first", config.clone());
    let before = pod.value.clone();
    pod.apply("first", config);
    pod.update("second", json!({}));
    assert_eq!(pod.value, before);
    pod.apply("first", containers(json!([{"name": "b"}])));
    assert_eq!(pod.entries()[0]["time"], "1970-01-01T00:00:04Z");
}

#[test]
fn the_status_subresource_owns_the_status_and_not_the_spec() {
    let mut pod = Object::new("Pod");
    let both = json!({"spec": {"hostname": "a"}, "status": {"message": "a"}});
    pod.apply("user", both.clone());
    pod.subresource = Some("status");
    pod.apply("agent", both);
    assert_eq!(*pod.fields_of("user"), json!({"f:spec": {"f:hostname": {}}}));
    assert_eq!(*pod.fields_of("agent"), json!({"f:status": {"f:message": {}}}));
}

#[test]
fn a_bad_configuration_is_refused() {
    for config in [
        json!({"apiVersion": "v2"}),
        json!({"spec": {"unknown": 1}}),
        json!({"spec": {"hostname": 1}}),
        json!({"metadata": {"managedFields": []}}),
        containers(json!([{"name": "a"}, {"name": "a"}])),
        containers(json!([null])),
    ] {
        let outcome = Object::new("Pod").send("first", config.clone(), true);
        assert!(matches!(outcome, Err(Error::Invalid(_))), "{config}");
    }
}

#[test]
fn a_client_may_replace_or_clear_the_entries_but_not_spoil_them() {
    let send = |entries| json!({"metadata": {"managedFields": entries}});
    let entry = |fields| json!([{"manager": "sent", "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields}]);
    let mut map = Object::new("ConfigMap");
    map.apply("first", json!({"data": {"a": "1"}}));
    for ignored in [Value::Null, json!([{"manager": "x"}]), entry(json!({"data": {}}))] {
        map.update("editor", send(ignored));
        assert_eq!(map.managers(), ["first"]);
    }
    map.update("editor", send(entry(json!({"f:data": {"f:a": {}}}))));
    assert_eq!(map.managers(), ["sent"]);

    map.update("editor", send(json!([{}])));
    map.update("editor", json!({"data": {"a": "2"}}));
    assert_eq!(map.entries(), [] as [Value; 0]);
    let conflicts = map.conflicts("first", json!({"data": {"a": "3"}}));
    assert_eq!(conflicts, [r#".data.a conflict with "before-first-apply" using v1"#]);
}

#[test]
fn the_oldest_updaters_are_folded_into_one() {
    let mut map = Object::new("ConfigMap");
    for manager in "abcdefghijkl".chars() {
        map.update(&manager.to_string(), json!({"data": {manager: "1"}}));
    }
    assert_eq!(map.managers().join(" "), "ancient-changes d e f g h i j k l");
    let folded = json!({"f:data": {".": {}, "f:a": {}, "f:b": {}, "f:c": {}}});
    assert_eq!(*map.fields_of("ancient-changes"), folded);
}

#[test]
fn kubectl_alone_takes_over_what_its_client_side_apply_set() {
    const LAST: &str = "kubectl.kubernetes.io/last-applied-configuration";
    let last = json!({"apiVersion": "v1", "data": {"a": "1", "b": "1"}}).to_string();
    let mut map = Object::new("ConfigMap");
    map.update(
        "client-side",
        json!({"metadata": {"annotations": {LAST: last}}, "data": {"a": "1", "b": "1"}}),
    );
    map.update("editor", json!({"data": {"b": "2"}}));
    assert_eq!(map.conflicts("helm", json!({"data": {"a": "3"}})).len(), 1);
    let conflicts = map.conflicts("kubectl", json!({"data": {"a": "3", "b": "3"}}));
    assert_eq!(conflicts, [r#".data.b conflict with "editor" using v1"#]);
    map.apply("kubectl", json!({"data": {"a": "3"}}));
    assert!(map.value.annotation(LAST).unwrap().contains(r#""data":{"a":"3"}"#));
}
