use std::fs;

use objects::codec::{Format, decode, manifests, to_yaml};
use objects::limits::{MAX_COPIED_BYTES, MAX_DEPTH, MAX_VALUES};
use objects::schema::Schema;
use serde_json::{Value, json};
use testkit::{need, needs};

fn yaml(text: &str) -> Value {
    decode(text.as_bytes(), Format::Yaml).unwrap().value
}

fn refusal(text: &str, format: Format) -> String {
    decode(text.as_bytes(), format).unwrap_err().to_string()
}

#[test]
fn every_fixture_of_a_known_kind_decodes_from_protobuf_to_its_json() {
    let mut compared = 0;
    for file in fs::read_dir(need!(needs::corpus("api-fixtures"))).unwrap() {
        let path = file.unwrap().path();
        if path.extension().unwrap() != "json" {
            continue;
        }
        let expected: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let api_version = expected["apiVersion"].as_str().unwrap_or_default();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = expected["kind"].as_str().unwrap_or_default();
        let Some(schema) = Schema::builtin(group, version, kind) else { continue };
        let bytes = fs::read(path.with_extension("pb")).unwrap();
        let mut decoded = decode(&bytes, Format::Protobuf).unwrap().value;
        assert_eq!(schema.conform(&mut decoded), Ok(Vec::new()), "{path:?}");
        assert_eq!(decoded, expected, "{path:?}");
        assert_eq!(yaml(&to_yaml(&expected)), expected, "{path:?}");
        compared += 1;
    }
    assert!(compared >= 69, "only {compared} fixtures were of known kinds");
}

/// A length-delimited protobuf field of less than 128 bytes.
pub(crate) fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    [&[number << 3 | 2, content.len().try_into().unwrap()], &*content].concat()
}

pub(crate) fn envelope(api_version: &str, kind: &str, object: &[u8]) -> Vec<u8> {
    let kind = field(1, &[&field(1, &[api_version.as_bytes()]), &field(2, &[kind.as_bytes()])]);
    [b"k8s\0", &*kind, &field(2, &[object])].concat()
}

#[test]
fn protobuf_keeps_a_zero_only_where_it_was_set() {
    // In the spec: replicas (1) is optional, minReadySeconds (5) is not, and 15 is unknown.
    let spec = field(2, &[&[1 << 3, 0, 5 << 3, 0, 15 << 3, 1]]);
    let decoded = decode(&envelope("apps/v1", "Deployment", &spec), Format::Protobuf).unwrap();
    let expected = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 0}});
    assert_eq!(decoded.value, expected);
}

#[test]
fn broken_protobuf_is_refused() {
    let good = envelope("v1", "Secret", &field(1, &[&field(1, &[b"name"])]));
    assert!(decode(&good, Format::Protobuf).is_ok());
    let wrong_wire_type = envelope("v1", "Secret", &[1 << 3, 1]);
    let unknown_kind = envelope("example.com/v1", "Widget", &[]);
    for bad in [&good[1..], &good[..good.len() - 1], &wrong_wire_type, &unknown_kind] {
        assert!(decode(bad, Format::Protobuf).is_err());
    }
}

#[test]
fn media_types_are_matched_without_their_parameters() {
    assert_eq!(Format::from_media_type("Application/JSON; charset=utf-8"), Some(Format::Json));
    assert_eq!(Format::from_media_type("application/json-patch+json"), None);
}

#[test]
fn yaml_scalars_mean_what_they_mean_to_kubectl() {
    let read =
        yaml("[yes, Off, 'yes', 0644, 089, 0x1F, 1_000, 1.0, 1e3, -.5, ~, !!str 1, !!int '2']");
    assert_eq!(read, json!([true, false, "yes", 420, 89, 31, 1000, 1, 1000, -0.5, null, "1", 2]));
    let texts = ["1.2.3", "2025-01-31", "12:30", "500m", "1e999", "-inf", "0x", "+", "yEs"];
    assert_eq!(yaml(&format!("[{}]", texts.join(", "))), json!(texts));
    assert_eq!(yaml("on: 1\n80: 2"), json!({"true": 1, "80": 2}));
    assert!(refusal("a: .inf", Format::Yaml).contains("finite"));
}

#[test]
fn yaml_merge_keys_bring_in_anchored_maps() {
    let text = "a: &a {p: 1, q: 1}\nb: &b {p: 2, r: 2}\nc:\n  <<: [*a, *b]\n  q: 3\n";
    let decoded = decode(text.as_bytes(), Format::Yaml).unwrap();
    assert_eq!(decoded.value["c"], json!({"p": 1, "q": 3, "r": 2}));
    assert!(decoded.duplicates.is_empty());
}

#[test]
fn repeated_keys_are_reported_and_the_last_counts() {
    for (text, format) in
        [(r#"{"a": [{"b": 1, "b": 2}]}"#, Format::Json), ("a:\n- b: 1\n  b: 2", Format::Yaml)]
    {
        let decoded = decode(text.as_bytes(), format).unwrap();
        assert_eq!(decoded.value, json!({"a": [{"b": 2}]}));
        assert_eq!(decoded.duplicates, ["a[0].b"]);
    }
}

#[test]
fn a_body_holds_one_document() {
    assert_eq!(yaml("---\na: 1\n---\n"), json!({"a": 1}));
    assert!(refusal("a: 1\n---\nb: 2", Format::Yaml).starts_with("line 3: a second document"));
    assert!(refusal("{} {}", Format::Json).contains("trailing"));
}

#[test]
fn depth_and_size_are_limited() {
    let nested = |depth| "[".repeat(depth) + "a" + &"]".repeat(depth);
    let long = |values| format!("[{}a]", "a,".repeat(values - 2));
    for (format, scalar) in [(Format::Json, "0"), (Format::Yaml, "a")] {
        let read = |text: String| decode(text.replace('a', scalar).as_bytes(), format).map(drop);
        assert_eq!(read(nested(MAX_DEPTH)), Ok(()));
        assert!(read(nested(MAX_DEPTH + 1)).unwrap_err().problem.contains("nested at most"));
        assert!(read(nested(1_000_000)).is_err());
        assert_eq!(read(long(MAX_VALUES)), Ok(()));
        assert!(read(long(MAX_VALUES + 1)).unwrap_err().problem.contains("may hold at most"));
    }
}

#[test]
fn aliases_cannot_multiply_a_document() {
    let levels = |count: usize| -> String {
        let level = |n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
        std::iter::once("a0: &a0 x\n".to_owned()).chain((1..=count).map(level)).collect()
    };
    assert_eq!(yaml(&levels(3))["a3"][8][8][8], "x");
    assert!(refusal(&levels(30), Format::Yaml).contains("may be copied"));
    assert!(manifests(levels(30).as_bytes()).is_err());
    let wide = format!("- &a {}\n- *a\n- *a\n- *a", "x".repeat(MAX_COPIED_BYTES / 3));
    assert!(refusal(&wide, Format::Yaml).contains("may be copied"));
    let (open, close) = ("[".repeat(60), "]".repeat(60));
    let deep = format!("- &a {open}{close}\n- {open}*a{close}");
    assert!(refusal(&deep, Format::Yaml).contains("nested at most"));
    assert!(refusal("&a [*a]", Format::Yaml).contains("alias"));
}

#[test]
fn errors_give_the_line_and_never_the_text() {
    for (text, format) in [
        ("{\n\"a\": hunter2}", Format::Json),
        ("a: 1\nb: *hunter2", Format::Yaml),
        ("a: 1\nb: !!int hunter2", Format::Yaml),
        ("a: 1\nb: hunter2: c", Format::Yaml),
    ] {
        let shown = refusal(text, format);
        assert!(shown.starts_with("line 2: ") && !shown.contains("hunter2"), "{shown}");
    }
}

fn kinds_by_line(bytes: &[u8]) -> Vec<(usize, String)> {
    let found = manifests(bytes).unwrap().into_iter();
    found.map(|found| (found.line, found.value["kind"].as_str().unwrap().to_owned())).collect()
}

#[test]
fn manifests_are_found_in_every_encoding() {
    let text =
        "# note\r\n---\r\nkind: A\r\n---\r\n---\r\nkind: List\r\nitems:\r\n- kind: B\r\n- kind: C";
    let expected = [(3, "A".to_owned()), (8, "B".to_owned()), (9, "C".to_owned())];
    let marked = format!("\u{feff}{text}");
    let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    for bytes in
        [text.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
    {
        assert_eq!(kinds_by_line(&bytes), expected);
    }
}

#[test]
fn manifests_may_be_a_series_of_json_objects() {
    let text = b"{\"kind\": \"A\"}\n\n{\"kind\": \"PodList\",\n\"items\": [{}]}";
    assert_eq!(kinds_by_line(text), [(1, "A".to_owned()), (3, "Pod".to_owned())]);
}

#[test]
fn a_file_that_holds_something_else_is_refused_by_line() {
    assert_eq!(manifests(b"kind: A\n---\njust text").unwrap_err().line, Some(3));
    assert_eq!(manifests(b"kind: A\nb: \xff").unwrap_err().line, Some(2));
    assert_eq!(manifests(b" \n# nothing\n"), Ok(Vec::new()));
}

#[test]
fn every_addon_is_read_and_has_no_unknown_field() {
    for file in fs::read_dir(need!(needs::corpus("addons"))).unwrap() {
        let path = file.unwrap().path();
        if path.extension().unwrap() != "yaml" {
            continue;
        }
        for mut manifest in manifests(&fs::read(&path).unwrap()).unwrap() {
            let api_version = manifest.value["apiVersion"].as_str().unwrap();
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            let kind = manifest.value["kind"].as_str().unwrap();
            if let Some(schema) = Schema::builtin(group, version, kind) {
                let unknown = schema.conform(&mut manifest.value);
                assert_eq!(unknown, Ok(Vec::new()), "{path:?}:{}", manifest.line);
            }
        }
    }
}
