//! Dependencies between crates follow the table in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use objects::meta::Meta;
use serde_json::Value;

use crate::root;

/// These run with no more than their own credentials, whatever the table comes to say.
const CLIENTS: [&str; 3] = ["node", "controllers", "guard"];
const TRUSTED: [&str; 2] = ["store", "authority"];

#[derive(Clone)]
struct Workspace {
    /// Each crate of the product, from the top, and the cell that says what it uses.
    table: Vec<(String, String)>,
    /// What each crate of the product uses of the workspace, on any platform and with any feature.
    uses: BTreeMap<String, BTreeSet<String>>,
}

fn packages() -> Vec<Value> {
    let arguments = ["metadata", "--format-version=1", "--no-deps", "--offline"];
    let output = Command::new(env!("CARGO")).args(arguments).current_dir(root()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Value>(&output.stdout).unwrap().items("/packages").to_vec()
}

fn short_name(package: &Value) -> String {
    package.text("/name").trim_start_matches("bulkhead-").to_owned()
}

impl Workspace {
    fn read() -> Self {
        let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
        let lines = page.lines().skip_while(|line| !line.starts_with("| Crate |"));
        let table = lines.take_while(|line| line.starts_with('|')).skip(2).map(|row| {
            let cells = Vec::from_iter(row.split('|').map(str::trim));
            (cells[1].trim_matches('`').to_owned(), cells[3].to_owned())
        });

        let tools = root().join("dev").canonicalize().unwrap();
        let mut uses = BTreeMap::new();
        for package in packages() {
            if !fs::canonicalize(package.text("/manifest_path")).unwrap().starts_with(&tools) {
                let ours = package.items("/dependencies").iter().filter(|it| it.has("/path"));
                let used = ours.filter(|it| it["kind"] != "dev" || short_name(it) != "testkit");
                uses.insert(short_name(&package), used.map(short_name).collect());
            }
        }
        Self { table: table.collect(), uses }
    }

    fn faults(&self) -> Vec<String> {
        let row = |name: &str| self.table.iter().position(|(own, _)| own == name);
        let mut faults = Vec::new();
        for (name, _) in self.table.iter().filter(|(name, _)| !self.uses.contains_key(name)) {
            faults.push(format!("the table has {name}, which is no crate"));
        }
        for (name, uses) in &self.uses {
            let Some(own) = row(name) else {
                faults.push(format!("the table lacks {name}"));
                continue;
            };
            let allowed = &self.table[own].1;
            for used in uses {
                if allowed != "all" && !allowed.contains(&format!("`{used}`")) {
                    faults.push(format!("{name} uses {used}, which its row does not name"));
                } else if row(used).is_none_or(|other| other <= own) {
                    faults.push(format!("{name} uses {used}, which is not below it"));
                }
            }
        }
        for client in CLIENTS {
            let reached = self.reached_from(client);
            let trusted = TRUSTED.iter().filter(|name| reached.contains(**name));
            faults.extend(trusted.map(|name| format!("{client} reaches {name}")));
        }
        faults
    }

    fn reached_from<'a>(&'a self, start: &'a str) -> BTreeSet<&'a str> {
        let (mut reached, mut waiting) = (BTreeSet::new(), vec![start]);
        while let Some(name) = waiting.pop() {
            if reached.insert(name) {
                waiting.extend(self.uses.get(name).into_iter().flatten().map(String::as_str));
            }
        }
        reached
    }

    fn using(mut self, name: &str, used: &str) -> Self {
        self.uses.entry(name.to_owned()).or_default().insert(used.to_owned());
        self
    }

    fn allowing(mut self, name: &str, used: &str) -> Self {
        self.table.iter_mut().find(|(own, _)| own == name).unwrap().1 += &format!(", `{used}`");
        self.using(name, used)
    }
}

#[test]
fn dependencies_point_down_the_table_of_crates() {
    let workspace = Workspace::read();
    assert_eq!(workspace.faults(), [""; 0]);
    for name in CLIENTS.into_iter().chain(TRUSTED) {
        assert!(workspace.uses["bulkhead"].contains(name), "{name} has been renamed");
    }
}

#[test]
fn a_dependency_against_the_table_is_found() {
    let workspace = Workspace::read();
    let now = || workspace.clone();
    let mut shrunk = now();
    shrunk.uses.remove("gate");
    for (changed, expected) in [
        (now().using("gate", "objects"), "gate uses objects, which its row does not name"),
        (now().using("bulkhead", "testkit"), "bulkhead uses testkit, which is not below it"),
        (now().allowing("guard", "gate"), "guard reaches store"),
        (now().allowing("authority", "policy"), "authority uses policy, which is not below it"),
        (now().allowing("controllers", "authority"), "controllers reaches authority"),
        (now().allowing("runtime", "store"), "node reaches store"),
        (now().using("newcomer", "objects"), "the table lacks newcomer"),
        (shrunk, "the table has gate, which is no crate"),
    ] {
        let faults = changed.faults();
        assert!(faults.iter().any(|fault| fault == expected), "{expected}: {faults:?}");
    }
    assert_eq!(now().allowing("gate", "objects").faults(), [""; 0]);
}

#[test]
fn every_crate_is_internal_and_opens_with_what_it_is_for() {
    for package in packages() {
        let name = package.text("/name");
        assert_eq!(package["publish"], Value::Array(Vec::new()), "{name} could be published");
        let is_marked = package.text("/description").starts_with("Internal to Bulkhead: ");
        assert!(is_marked || name == "bulkhead", "{name} is not described as internal");
        for library in package.items("/targets").iter().filter(|it| it["kind"][0] == "lib") {
            let source = fs::read_to_string(library.text("/src_path")).unwrap();
            let opening = source.lines().next().unwrap_or_default();
            assert!(opening.starts_with("//! ") && opening.contains(". Internal to"), "{name}");
        }
    }
}
