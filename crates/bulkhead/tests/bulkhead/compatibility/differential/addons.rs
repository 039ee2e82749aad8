//! Published add-ons, as `kubectl create --dry-run=server` shows them on both servers.

use std::collections::BTreeSet;
use std::path::Path;

use objects::codec;
use objects::meta::Meta;
use serde_json::{Deserializer, Value, json};

use super::normal::Normaliser;
use super::report::Report;
use super::{Server, on_both};

pub(super) fn compare(folder: &Path, servers: &[Server; 2], report: &mut Report) {
    let files = super::files(folder, "yaml");
    assert!(!files.is_empty(), "{} has no add-ons", folder.display());
    for (name, text) in files {
        let manifests = codec::manifests(text.as_bytes()).unwrap();
        let objects: Vec<_> = manifests.into_iter().map(|manifest| manifest.value).collect();
        let [stock, ours] = on_both(servers, |server| dry_run(server, &text, &objects));
        match (stock, ours) {
            (Ok(stock), Ok(ours)) => {
                assert_eq!([stock.len(), ours.len()], [objects.len(); 2], "objects of {name}");
                for (stock, ours) in stock.iter().zip(&ours) {
                    let title = format!("{name}: {} {}", stock.text("/kind"), stock.name());
                    report.add_documents(title, stock, ours);
                }
            }
            (stock, ours) => {
                let [stock, ours] = [stock, ours].map(Result::err);
                report.add_fault(format!(
                    "{name} is refused: by stock {stock:?}, by Bulkhead {ours:?}"
                ));
            }
        }
    }
}

/// A dry run needs its namespaces to exist, so they are tried first and then really made.
fn dry_run(server: &Server, source: &str, objects: &[Value]) -> Result<Vec<Value>, String> {
    let (namespaces, contents): (Vec<_>, Vec<_>) =
        objects.iter().partition(|object| object["kind"] == "Namespace");
    let mut shown = create(server, &namespaces)?;
    for name in contents.iter().map(|object| object.namespace()).collect::<BTreeSet<_>>() {
        server.admin.post("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
    }
    shown.extend(create(server, &contents)?);
    let mut normaliser = Normaliser::new(source);
    shown.iter_mut().for_each(|object| normaliser.apply(object));
    Ok(shown)
}

fn create(server: &Server, objects: &[&Value]) -> Result<Vec<Value>, String> {
    if objects.is_empty() {
        return Ok(Vec::new());
    }
    let input: String = objects.iter().map(|object| format!("{object}\n")).collect();
    let arguments = ["create", "--dry-run=server", "--show-managed-fields", "-o=json", "-f=-"];
    let finished = server.kubectl.run_with_input(&arguments, &input);
    if finished.code != Some(0) {
        return Err(finished.stderr);
    }
    Ok(Deserializer::from_str(&finished.stdout).into_iter().map(Result::unwrap).collect())
}
