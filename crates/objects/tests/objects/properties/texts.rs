//! The parsers of text and bytes.

use objects::codec::{Format, decode, manifests, to_yaml};
use objects::quantity::Quantity;
use objects::schema::Schema;
use objects::selector::{FieldSelector, LabelSelector};
use proptest::prelude::*;

use super::for_all;
use super::inputs::{damaged, json, tokens, yaml_text};
use crate::codec::{envelope, field};

#[test]
fn a_quantity_reads_back_from_its_canonical_form() {
    let number = (tokens("0|1|5|9|000|1024|999999999|.|-"), tokens("|||n|m|k|E|Ki|Ei|e|e-|2"));
    let text =
        number.prop_map(|(digits, suffix)| digits + &suffix.chars().take(3).collect::<String>());
    for_all(text, |text| {
        let Ok(quantity) = text.parse::<Quantity>() else { return };
        assert_eq!(quantity.to_string().parse(), Ok(quantity));
        assert!((quantity - quantity).is_zero());
        assert_eq!(quantity.round_to_millis().millis(), quantity.millis());
    });
}

#[test]
fn a_selector_reads_back_from_its_printed_form() {
    for_all(tokens(r"a|a|b/c|1|=|==|!=|!|,|,| |a in (| notin (|)|<|>|\|\,"), |text| {
        if let Ok(selector) = text.parse::<LabelSelector>() {
            assert_eq!(selector.to_string().parse(), Ok(selector));
        }
        if let Ok(selector) = text.parse::<FieldSelector>() {
            assert_eq!(selector.to_string().parse(), Ok(selector));
        }
    });
}

#[test]
fn a_document_reads_back_from_json_and_from_yaml() {
    for_all(json("a|y|null|010|1_0|1e3|<<|.5|0b1|2025-01-31|1:20|="), |document| {
        assert_eq!(decode(document.to_string().as_bytes(), Format::Json).unwrap().value, document);
        assert_eq!(decode(to_yaml(&document).as_bytes(), Format::Yaml).unwrap().value, document);
    });
}

#[test]
fn any_text_is_read_or_refused_and_json_as_serde_would() {
    let yaml = b"kind: List\nitems:\n- &a {kind: A, b: [0x1, 'c']}\n- <<: *a\n  d: |\n    e\n---\n"
        .to_vec();
    let json = br#"{"kind": "AList", "items": [{"a": [1, -2.5e3, "\u00e9\n", null]}]}"#.to_vec();
    for_all(prop_oneof![yaml_text().prop_map(Vec::from), damaged(yaml), damaged(json)], |bytes| {
        let is_json = serde_json::from_slice::<serde_json::Value>(&bytes).is_ok();
        assert_eq!(decode(&bytes, Format::Json).is_ok(), is_json);
        assert!(decode(&bytes, Format::Yaml).is_ok() || !is_json);
        assert!(manifests(&bytes).into_iter().flatten().all(|found| found.value.is_object()));
    });
}

#[test]
fn damaged_protobuf_is_refused_or_has_only_known_fields() {
    let entry = [&*field(1, &[b"cpu"]), &field(2, &[&field(1, &[b"1"])])].concat();
    let metadata = field(
        1,
        &[&field(1, &[b"name"]), &field(8, &[&[8, 100]]), &field(11, &[&field(1, &[b"a"])])],
    );
    let probe = field(10, &[&field(1, &[&field(3, &[&field(1, &[&[8, 0, 16, 80]])])])]);
    let container = field(2, &[&field(8, &[&field(1, &[&entry])]), &probe]);
    let spec = field(2, &[&container, &field(14, &[&field(4, &[&[1, 2]])])]);
    let seed = envelope("v1", "Pod", &[metadata, spec].concat());
    let pod = decode(&seed, Format::Protobuf).unwrap().value;
    assert_eq!(pod["spec"]["containers"][0]["livenessProbe"]["tcpSocket"]["port"], 80);

    let schema = Schema::builtin("", "v1", "Pod").unwrap();
    for_all(damaged(seed), |bytes| {
        if let Ok(mut decoded) = decode(&bytes, Format::Protobuf) {
            assert_eq!(schema.conform(&mut decoded.value).unwrap_or_default(), [""; 0]);
        }
    });
}
