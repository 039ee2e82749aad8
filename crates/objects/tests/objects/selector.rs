use objects::selector::{FieldSelector, LabelSelector, MAX_LENGTH};
use serde_json::{Value, json};

#[test]
fn label_selectors_select_by_every_operator() {
    let labels = json!({"app": "web", "size": "5", "blank": "", "in": "in"});
    for (text, selected) in [
        ("", true),
        ("app=web", true),
        (" app == web , size ", true),
        ("app=db", false),
        ("app!=web", false),
        ("other!=web", true),
        ("app in (db,web)", true),
        ("app notin (db, web)", false),
        ("other notin (a)", true),
        ("blank in ()", true),
        ("blank=,app", true),
        ("other=", false),
        ("!app", false),
        ("!other", true),
        ("size>4,size<6", true),
        ("size>5", false),
        ("app>1", false),
        ("in in (in)", true),
    ] {
        let selector: LabelSelector = text.parse().unwrap();
        assert_eq!(selector.matches_map(&labels), selected, "{text}");
    }
}

#[test]
fn malformed_label_selectors_are_refused() {
    for text in [",", "a,", "a b", "a=b=c", "!a=b", "a in b", "a in (b", "a>x", "-a", "a=-", "=a"] {
        assert!(text.parse::<LabelSelector>().is_err(), "{text}");
    }
}

#[test]
fn selectors_past_the_length_limit_are_refused() {
    let longest = "a=b,".repeat(MAX_LENGTH / 4 - 1) + "a=bc";
    assert!(longest.parse::<LabelSelector>().is_ok() && longest.parse::<FieldSelector>().is_ok());
    let longer = longest + "d";
    assert!(longer.parse::<LabelSelector>().is_err() && longer.parse::<FieldSelector>().is_err());
}

#[test]
fn a_selector_in_an_object_prints_sorted() {
    let selector = LabelSelector::from_value(&json!({
        "matchLabels": {"b": "1"},
        "matchExpressions": [
            {"key": "c", "operator": "DoesNotExist"},
            {"key": "a", "operator": "In", "values": ["y", "x"]},
        ],
    }));
    assert_eq!(selector.unwrap().to_string(), "a in (x,y),b=1,!c");
}

#[test]
fn a_missing_selector_selects_nothing_and_an_empty_one_everything() {
    assert!(!LabelSelector::from_value(&Value::Null).unwrap().matches(|_| None));
    assert!(LabelSelector::from_value(&json!({})).unwrap().matches(|_| None));
}

#[test]
fn only_node_selectors_compare_by_size() {
    let expressions = json!([{"key": "a", "operator": "Gt", "values": ["1"]}]);
    assert!(LabelSelector::from_node_expressions(&expressions).unwrap().matches(|_| Some("2")));
    assert!(LabelSelector::from_value(&json!({"matchExpressions": expressions})).is_err());
}

#[test]
fn field_selectors_compare_unescaped_values() {
    let selector: FieldSelector = r"a==x\,y\=\\,,b!=z,c=".parse().unwrap();
    assert_eq!(selector.exact("a"), Some(r"x,y=\"));
    assert_eq!(selector.exact("b"), None);
    assert!(selector.matches(|field| (field == "a").then_some(r"x,y=\")));
    assert!(!selector.matches(|field| Some(if field == "a" { r"x,y=\" } else { "z" })));
    assert_eq!(selector.to_string(), r"a=x\,y\=\\,b!=z,c=");
}

#[test]
fn malformed_field_selectors_are_refused() {
    for text in ["a", "a=b=c", r"a=\b", r"a=b\", "a in (b)"] {
        assert!(text.parse::<FieldSelector>().is_err(), "{text}");
    }
}
