use objects::patch::{Error, MAX_OPERATIONS, Patch, Type};
use objects::schema::Schema;
use serde_json::{Value, json};

fn patched(patch_type: Type, mut pod: Value, patch: Value) -> Result<Value, Error> {
    let patch = Patch::parse(patch_type, patch.to_string().as_bytes())?;
    patch.apply(&mut pod, &Schema::builtin("", "v1", "Pod").unwrap())?;
    Ok(pod)
}

fn spec_after(spec: Value, patch: Value) -> Result<Value, Error> {
    Ok(patched(Type::Strategic, json!({"spec": spec}), json!({"spec": patch}))?["spec"].take())
}

fn named(names: &str) -> Value {
    names.chars().map(|name| json!({"name": name})).collect()
}

#[test]
fn a_merge_patch_replaces_lists_and_removes_by_null() {
    let pod = json!({"spec": {"containers": named("a"), "nodeName": "n"}});
    let patch = json!({"spec": {"containers": named("b"), "nodeName": null}});
    assert_eq!(patched(Type::Merge, pod, patch), Ok(json!({"spec": {"containers": named("b")}})));
    assert_eq!(patched(Type::Merge, json!({}), json!([])).unwrap_err().code(), 400);
}

#[test]
fn a_strategic_patch_merges_only_the_lists_that_have_a_merge_key() {
    let spec = json!({"containers": [{"name": "a", "image": "1", "args": ["x"], "tty": true}]});
    let patch = json!({"containers": [{"name": "a", "args": ["y"], "tty": null}]});
    let expected = json!({"containers": [{"name": "a", "image": "1", "args": ["y"]}]});
    assert_eq!(spec_after(spec, patch), Ok(expected));
}

#[test]
fn merged_lists_end_up_in_the_order_that_kubernetes_gives_them() {
    let delete = |name| json!({"name": name, "$patch": "delete"});
    for (before, changes, order, after) in [
        ("ab", named("c"), None, "cab"),
        ("abc", named("cda"), None, "bcda"),
        ("abc", json!([delete("b")]), None, "ac"),
        ("abc", json!([{"name": "d"}, {"$patch": "replace"}]), None, "d"),
        ("ab", named("c"), Some("abc"), "abc"),
        ("asb", named(""), Some("ba"), "sba"),
        ("as", json!([{"name": "b"}, delete("a")]), Some("b"), "sb"),
    ] {
        let mut patch = json!({"containers": changes});
        if let Some(order) = order {
            patch["$setElementOrder/containers"] = named(order);
        }
        let spec = spec_after(json!({"containers": named(before)}), patch);
        assert_eq!(spec, Ok(json!({"containers": named(after)})), "{before} to {after}");
    }
}

#[test]
fn directives_edit_maps_and_lists_of_strings() {
    let pod = json!({
        "metadata": {"finalizers": ["a", "b"], "labels": {"a": "1"}, "annotations": {"a": "1"}},
        "spec": {"volumes": [{"name": "v", "emptyDir": {}}]},
    });
    let patch = json!({
        "metadata": {
            "$deleteFromPrimitiveList/finalizers": ["a"],
            "$setElementOrder/finalizers": ["b", "c"],
            "finalizers": ["c"],
            "labels": {"$patch": "replace", "b": "2"},
            "annotations": {"$patch": "delete"},
        },
        "spec": {"volumes": [{"$retainKeys": ["name", "secret"], "name": "v", "secret": {}}]},
        "status": {"conditions": [{"type": "A", "$patch": "delete"}], "phase": null},
    });
    let expected = json!({
        "metadata": {"finalizers": ["b", "c"], "labels": {"b": "2"}, "annotations": {}},
        "spec": {"volumes": [{"name": "v", "secret": {}}]},
        "status": {"conditions": []},
    });
    assert_eq!(patched(Type::Strategic, pod, patch), Ok(expected));
}

#[test]
fn malformed_directives_are_refused() {
    for patch in [
        json!({"$patch": "merge"}),
        json!({"containers": [{"image": "no-name"}]}),
        json!({"containers": [{"$patch": "delete"}]}),
        json!({"$retainKeys": ["containers"], "nodeName": "n"}),
        json!({"$setElementOrder/containers": "a"}),
        json!({"$setElementOrder/containers": named("ab"), "containers": named("ba")}),
    ] {
        let refusal = spec_after(json!({"containers": named("a")}), patch.clone()).unwrap_err();
        assert_eq!(refusal.code(), 400, "{patch}");
    }
}

#[test]
fn a_json_patch_runs_its_operations_in_turn() {
    let patch = json!([
        {"op": "test", "path": "/absent", "value": null},
        {"op": "replace", "path": "/absent", "value": [1]},
        {"op": "add", "path": "/absent/-", "value": 2},
        {"op": "add", "path": "/absent/-1", "value": 3},
        {"op": "remove", "path": "/absent/-1"},
        {"op": "copy", "from": "/absent", "path": "/a~1b"},
        {"op": "move", "from": "/absent/0", "path": "/one"},
        {"op": "remove", "path": "/absent"},
    ]);
    assert_eq!(patched(Type::Json, json!({}), patch), Ok(json!({"a/b": [1, 2], "one": 1})));
}

#[test]
fn a_failed_operation_is_named_without_its_values() {
    for operation in [
        json!({"op": "test", "path": "/a", "value": "hunter3"}),
        json!({"op": "remove", "path": "/b"}),
        json!({"op": "add", "path": "/b/c", "value": "hunter3"}),
        json!({"op": "hunter3", "path": "/a"}),
    ] {
        let refusal = patched(Type::Json, json!({"a": "hunter2"}), json!([operation])).unwrap_err();
        assert_eq!(refusal.code(), 422);
        assert!(!refusal.to_string().contains("hunter"), "{refusal}");
    }
}

#[test]
fn a_json_patch_is_limited_in_operations_growth_depth_and_effort() {
    let code = |document: &Value, operations: &[Value], count: usize| {
        let patch = operations.iter().cycle().take(count).cloned().collect();
        patched(Type::Json, document.clone(), patch).err().map(|refusal| refusal.code())
    };
    let (short, long) = (json!({"a": [0]}), json!({"a": vec![0; 100_000]}));
    let test = [json!({"op": "test", "path": "/a/0", "value": 0})];
    let double = [json!({"op": "copy", "from": "/a", "path": "/a/-"})];
    let shift = [json!({"op": "add", "path": "/a/0", "value": 0})];
    let bury = [
        json!({"op": "add", "path": "/b", "value": []}),
        json!({"op": "move", "from": "/a", "path": "/b/0"}),
        json!({"op": "move", "from": "/b", "path": "/a"}),
    ];
    for (document, operations, allowed, refused) in [
        (&short, &test[..], MAX_OPERATIONS, MAX_OPERATIONS + 1),
        (&short, &double, 10, 40),
        (&short, &bury, 3 * 90, 3 * 110),
        (&long, &shift, 10, MAX_OPERATIONS),
    ] {
        assert_eq!(code(document, operations, allowed), None, "{operations:?}");
        assert_eq!(code(document, operations, refused), Some(413), "{operations:?}");
    }
}

#[test]
fn a_strategic_patch_cannot_rework_one_long_list_without_end() {
    let env: Value = (0..20_000).map(|name| json!({"name": name})).collect();
    let spec = json!({"containers": [{"name": "a", "env": env}]});
    let patch = |times| json!({"containers": vec![json!({"name": "a", "env": []}); times]});
    assert!(spec_after(spec.clone(), patch(2)).is_ok());
    assert_eq!(spec_after(spec, patch(20_000)).unwrap_err().code(), 413);
}

#[test]
fn a_strategic_patch_cannot_rework_one_long_item_without_end() {
    let long = "x".repeat(1 << 20);
    let spec = json!({"containers": [{"name": "a", "args": [long], "env": [{"name": long}]}]});
    for edit in [
        json!({"name": "a", "$deleteFromPrimitiveList/args": ["y"]}),
        json!({"name": "a", "$setElementOrder/args": ["y"]}),
        json!({"name": "a", "env": []}),
    ] {
        let after = |times| spec_after(spec.clone(), json!({"containers": vec![&edit; times]}));
        assert!(after(2).is_ok(), "{edit}");
        assert_eq!(after(100).err().map(|error| error.code()), Some(413), "{edit}");
    }
}
