//! The NodeScopes that are suggested from roles and from audit logs.

mod logs;
mod roles;

use objects::codec;
use objects::meta::Meta;
use policy::suggest::Suggestion;
use serde_json::Value;

/// The NodeScope, as it is read back from its YAML.
fn scope(suggestion: &Suggestion) -> Value {
    let yaml = suggestion.yaml(true).join("\n");
    assert!(yaml.bytes().all(|it| matches!(it, b' '..=b'~' | b'\n')), "{yaml}");
    let mut documents = codec::manifests(yaml.as_bytes()).unwrap();
    assert_eq!(documents.len(), 1, "{yaml}");
    documents.remove(0).value
}

/// Each rule in short, with a `!` before it if its comment says that it leaves the node.
fn rules(suggestion: &Suggestion) -> Vec<String> {
    let lines = suggestion.yaml(true);
    let marks = Vec::from_iter(lines.iter().filter_map(|line| {
        let leaves = line.starts_with("  # LEAVES THE NODE").then_some("!");
        leaves.or(line.starts_with("  # Stays on the node").then_some(""))
    }));
    let scope = scope(suggestion);
    assert_eq!(marks.len(), scope.items("/spec/rules").len());
    assert_eq!(marks.concat().len(), suggestion.leaving());
    let brief = |(rule, mark): (&Value, &str)| {
        let list = |pointer: &str| Vec::from_iter(rule.texts(pointer)).join(",");
        let parts = [
            ("", list("/resources") + &list("/nonResourceURLs")),
            (".", list("/apiGroups")),
            (" in ", list("/namespaces")),
            (" named ", list("/names")),
            (" read ", rule.text("/read").to_owned()),
            (" write ", rule.text("/write").to_owned()),
            (" mutable ", list("/mutable")),
            (" by ", rule.get("nodeIs").map(Value::to_string).unwrap_or_default()),
        ];
        let given = parts.into_iter().filter(|(_, text)| !text.is_empty());
        given.fold(mark.to_owned(), |all, (lead, text)| all + lead + &text)
    };
    scope.items("/spec/rules").iter().zip(marks).map(brief).collect()
}

#[track_caller]
fn assert_tells(suggestion: &Suggestion, text: &str) {
    assert!(suggestion.gaps().iter().any(|gap| gap.contains(text)), "{:#?}", suggestion.gaps());
}
