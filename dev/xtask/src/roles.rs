//! Writes the table of stock's default roles and bindings that the API server installs.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use objects::aggregation;
use objects::meta::Meta;
use serde_json::{Map, Value};

/// Stock puts this label on its default roles and bindings, and on nothing else.
const DEFAULTS_LABEL: &str = "kubernetes.io/bootstrapping";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// What a server of the release prints for
    /// `kubectl get clusterroles,clusterrolebindings,roles,rolebindings -A -o json`.
    #[arg(long)]
    list: PathBuf,
    /// The table to write.
    #[arg(long, default_value = "crates/apiserver/src/bootstrap/roles.json")]
    output: PathBuf,
}

pub(crate) fn generate(arguments: &Arguments) -> Result<()> {
    let Arguments { list, output } = arguments;
    let bytes = fs::read(list).with_context(|| format!("cannot read {}", list.display()))?;
    let listed: Value = serde_json::from_slice(&bytes)?;
    let mut defaults = listed.items("/items").to_vec();
    defaults.retain(|object| object.label(DEFAULTS_LABEL).is_some());
    ensure!(!defaults.is_empty(), "{} has no default roles", list.display());
    aggregate(&mut defaults);
    let rows: Vec<_> = defaults.iter().map(row).collect();
    fs::write(output, format!("[\n{}\n]\n", rows.join(",\n")))
        .with_context(|| format!("cannot write {}", output.display()))
}

/// An object without what they all share, and with a line for each rule so that diffs are legible.
fn row(object: &Value) -> String {
    let mut metadata = pick(&object["metadata"], &["namespace", "name"]);
    let mut labels = object["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    labels.remove(DEFAULTS_LABEL);
    if !labels.is_empty() {
        metadata.insert("labels".to_owned(), labels.into());
    }
    let mut row = format!(r#"{{"kind":{},"metadata":{}"#, object["kind"], Value::from(metadata));
    for (field, value) in pick(object, &["aggregationRule", "roleRef", "subjects"]) {
        row += &format!(r#","{field}":{value}"#)
            .replace(r#""apiGroup":"rbac.authorization.k8s.io","#, "");
    }
    let rules: Vec<_> = object.items("/rules").iter().map(|rule| format!("\n  {rule}")).collect();
    if !rules.is_empty() {
        row += &format!(r#","rules":[{}]"#, rules.join(","));
    }
    row + "}"
}

/// Writes the rules that the aggregation controller would, until no more follow from them.
fn aggregate(all: &mut [Value]) {
    loop {
        let before = all.to_vec();
        for role in all.iter_mut().filter(|role| role.has("/aggregationRule")) {
            role["rules"] = aggregation::rules(role, &before).into();
        }
        if all == before {
            return;
        }
    }
}

fn pick(object: &Value, fields: &[&str]) -> Map<String, Value> {
    fields
        .iter()
        .filter_map(|&field| Some((field.to_owned(), object.get(field)?.clone())))
        .collect()
}
