use serde_json::json;

use super::*;

fn evaluate(sources: &[&str]) -> Result<bool, String> {
    let object = json!({
        "metadata": {"name": "Web", "labels": {"tier": "front"}},
        "spec": {"replicas": 2, "ports": [80, 443], "many": vec![0; 300], "long": "x".repeat(50_000)},
    });
    let request = json!({"object": object, "oldObject": null, "userInfo": {"groups": ["ops"]}});
    let listed = Vec::from_iter(sources.iter().map(|it| json!({"name": "c", "expression": it})));
    Conditions::read(&listed).hold_in(&request, || Ok(expression::context()))
}

#[test]
fn expressions_read_the_request_as_on_stock() {
    for source in [
        "object.spec.replicas + 1 == 3",
        "oldObject == null && object != null",
        "'ops' in request.userInfo.groups && !('dev' in request.userInfo.groups)",
        "object.metadata.name.lowerAscii().startsWith('we')",
        "has(object.metadata.labels) && !has(object.metadata.annotations)",
        "object.metadata.?annotations.?a.orValue('none') == 'none'",
        "object.metadata.labels[?'tier'] == optional.of('front')",
        "object.spec.ports.filter(p, p > 100).map(p, p * 2) == [886]",
        "object.spec.ports.exists_one(p, p == 80) && object.spec.many.all(n, n == 0)",
        "matches(object.metadata.name, '^W') && 'a,b'.split(',').join('-') == 'a-b'",
        "type(object.spec.replicas) == int ? {'a': 1}.size() == 1 : false",
        "object.missing == 1 || true",
    ] {
        assert_eq!(evaluate(&[source]), Ok(true), "{source}");
        assert_eq!(evaluate(&[&format!("!({source})")]), Ok(false), "{source}");
    }
}

#[test]
fn a_false_condition_outweighs_one_that_fails() {
    assert_eq!(evaluate(&["object.missing", "false"]), Ok(false));
    assert!(evaluate(&["true", "object.missing"]).unwrap_err().contains("no such key: missing"));
    assert!(evaluate(&["object.spec"]).unwrap_err().contains("not a bool"));
    assert!(!evaluate(&["object.metadata.name + 1 == 2"]).unwrap_err().contains("Web"));
}

#[test]
fn costly_expressions_fail_even_where_errors_are_passed_over() {
    let doubling = (0..6)
        .fold("[object.spec.long]".to_owned(), |list, _| format!("{list}.map(s, s + s + s + s)"));
    for source in [
        "object.spec.many.all(a, object.spec.many.all(b, object.spec.many.all(c, true))) || true",
        "object.spec.long.replace('x', object.spec.long) != ''",
        "object.spec.many.map(n, 'a').join(object.spec.long) != ''",
        "object.spec.many.map(n, [object, object]).size() > 0",
        &format!("{doubling}.size() == 1"),
    ] {
        assert!(evaluate(&[source]).unwrap_err().contains("costs too much"), "{source}");
    }
}

#[test]
fn what_stock_may_take_is_told_from_what_is_not_cel() {
    let is_invalid =
        |source: &str| Expression::compile(source).err().map(|it| matches!(it, Fault::Invalid(_)));
    for source in ["1 +", "objekt.spec == 1", "'open"] {
        assert_eq!(is_invalid(source), Some(true), "{source}");
    }
    let deep = format!("{}1{} == 1", "[".repeat(2000), "]".repeat(2000));
    for source in ["quantity('1').isInteger()", "'%s'.format([1]) == ''", &deep] {
        assert_eq!(is_invalid(source), Some(false), "{source:.40}");
    }
}

#[test]
fn no_depth_overflows_a_workers_stack() {
    let outcomes = (1..48).map(|depth| {
        let source = format!("{}true{}", "[1].all(n, ".repeat(depth / 2), ")".repeat(depth / 2));
        let chain = format!("'a'{} == 'a'", ".trim()".repeat(depth));
        evaluate(&[&source, &chain]).is_ok()
    });
    let outcomes = Vec::from_iter(outcomes);
    assert!(outcomes[15] && !outcomes[46]);
}

#[test]
fn the_longest_chains_are_refused_and_overflow_no_stack() {
    for (start, link) in [("1", "+1"), ("object", ".a"), ("object", "[0]"), ("1", "?1:1")] {
        let source = format!("{start}{} == 1", link.repeat(16_000 / link.len()));
        assert!(evaluate(&[&source]).unwrap_err().contains("nests too deeply"), "{link}");
    }
}
