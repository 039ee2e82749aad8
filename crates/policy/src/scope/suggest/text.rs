//! A suggestion as YAML with comments.
//!
//! Names come from manifests and logs. All that is written is printable ASCII, so nothing in them
//! can end a comment or a string, for any YAML reader or terminal.

use objects::kind;
use serde_json::Value;

use super::draft::Draft;
use super::{Suggestion, some_of};
use crate::Reach;

const WIDTH: usize = 100;

impl Suggestion {
    /// The lines of one document, in `Enforce` mode or in `Audit` mode.
    pub fn yaml(&self, is_enforced: bool) -> Vec<String> {
        let Self { account, rules, notes, gaps } = self;
        let mut lines = Vec::new();
        notes.iter().for_each(|note| comment(&mut lines, "", note));
        gaps.iter().for_each(|gap| comment(&mut lines, "", &format!("CHECK: {gap}")));
        let (namespace, name) = (quoted(&account.namespace), quoted(&account.name));
        lines.extend([
            format!("apiVersion: {}/v1", kind::OWN_GROUP),
            "kind: NodeScope".to_owned(),
            "metadata:".to_owned(),
            format!("  name: {}", quoted(&account.scope_name())),
            "spec:".to_owned(),
            format!("  mode: {}", if is_enforced { "Enforce" } else { "Audit" }),
            "  serviceAccounts:".to_owned(),
            format!("  - {{namespace: {namespace}, name: {name}}}"),
        ]);
        if rules.is_empty() {
            comment(&mut lines, "  ", "Nothing is added to the defaults.");
        }
        lines.push(if rules.is_empty() { "  rules: []" } else { "  rules:" }.to_owned());
        for rule in rules {
            comment(&mut lines, "  ", &remark(rule));
            for (index, (key, value)) in rule.fields().into_iter().enumerate() {
                let reach = value.as_str().map(str::to_owned);
                let (lead, value) =
                    (if index == 0 { '-' } else { ' ' }, reach.unwrap_or(flow(&value)));
                lines.push(format!("  {lead} {key}: {value}"));
            }
        }
        lines
    }
}

fn remark(rule: &Draft) -> String {
    let mark = if rule.leaves_the_node() { "LEAVES THE NODE" } else { "Stays on the node" };
    let is_custom = rule.group.as_deref().is_some_and(|group| !kind::is_builtin_group(group));
    let advice = if rule.has(Reach::Narrow) {
        "Lists show only the node's objects, with no error. If it needs its peers, use Cluster."
    } else if !rule.mutable.is_empty() {
        "It changes more of its own objects than the node may. The fields are a first guess: \
         Audit mode finds the others."
    } else if rule.node_is.is_some() {
        "Its requests for these name its node or its pod."
    } else if !rule.has(Reach::Cluster) {
        "The tokens have the roles of these accounts, within this scope and on this node."
    } else if rule.is_for("secrets") {
        "Whoever takes any node has these Secrets, whether or not a pod there uses them."
    } else if is_custom {
        "If each of these objects belongs to one node, use Own with nodeIs."
    } else if rule.verbs.iter().any(|verb| verb == "patch" || verb == "update") {
        "Any field may change. If it only updates a few, list them as mutable."
    } else {
        ""
    };
    format!("{mark}, for {}. {advice}", some_of(&rule.verbs, ", "))
}

fn comment(lines: &mut Vec<String>, indent: &str, text: &str) {
    let mut line = format!("{indent}#");
    for (index, word) in text.split(' ').filter(|word| !word.is_empty()).enumerate() {
        let word = String::from_iter(word.chars().map(printable));
        if index > 0 && line.len() + word.len() >= WIDTH {
            lines.push(std::mem::replace(&mut line, format!("{indent}#  ")));
        }
        line.extend([" ", &word]);
    }
    lines.push(line);
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(flow)).join(", ")),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| format!("{key}: {}", flow(value)));
            format!("{{{}}}", Vec::from_iter(fields).join(", "))
        }
        other => other.to_string(),
    }
}

fn quoted(text: &str) -> String {
    let escaped = text.replace('\\', r"\\").replace('"', r#"\""#);
    format!("\"{}\"", String::from_iter(escaped.chars().map(printable)))
}

/// The character, or YAML's escape for it.
fn printable(character: char) -> String {
    match character {
        ' '..='~' => character.into(),
        '\0'..='\u{ffff}' => format!("\\u{:04x}", u32::from(character)),
        _ => format!("\\U{:08x}", u32::from(character)),
    }
}
