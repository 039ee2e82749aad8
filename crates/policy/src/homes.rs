//! Where manifests that name no namespace are meant to go.
//!
//! `helm template` often leaves the namespace out of a workload while a binding has it, or the other
//! way round, and a wrong guess would cut the one off from the other.

use std::collections::{BTreeMap, BTreeSet};

use objects::meta::Meta;
use serde_json::Value;

use crate::reach::account_of;

/// What some manifests tell of each other's namespaces.
pub struct Homes {
    /// By an account's name, the namespaces in which bindings expect it.
    expected: BTreeMap<String, BTreeSet<String>>,
    usual: Option<String>,
}

impl Homes {
    pub fn of<'a>(objects: impl Iterator<Item = &'a Value> + Clone) -> Self {
        let mut expected: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for binding in objects.clone() {
            let subjects = binding.items("/subjects").iter();
            for subject in subjects.filter(|it| it["kind"] == "ServiceAccount") {
                let homes = [subject.text("/namespace"), binding.namespace()];
                let home = homes.into_iter().find(|it| !it.is_empty()).map(str::to_owned);
                expected.entry(subject.text("/name").to_owned()).or_default().extend(home);
            }
        }

        let workloads = Vec::from_iter(objects.filter_map(|it| Some((it, account_of(it)?))));
        let placed =
            BTreeSet::from_iter(workloads.iter().map(|(it, name)| (it.namespace(), *name)));
        // A binding whose account is there with its namespace is less likely to mean another.
        for (account, homes) in &mut expected {
            let is_vacant = |home: &String| !placed.contains(&(&**home, &**account));
            if homes.iter().any(is_vacant) {
                homes.retain(is_vacant);
            }
        }

        let proposed = workloads.iter().filter(|(it, _)| it.uid().is_empty());
        let homes = BTreeSet::from_iter(proposed.map(|(it, _)| it.namespace()));
        let usual = homes.first().filter(|it| homes.len() == 1 && !it.is_empty());
        Self { expected, usual: usual.map(|home| (*home).to_owned()) }
    }

    /// Where bindings expect `object`, if it is a workload that names no namespace.
    pub fn expected<'a>(&'a self, object: &Value) -> impl Iterator<Item = &'a str> + use<'a> {
        let account = object.namespace().is_empty().then(|| account_of(object)).flatten();
        account.and_then(|name| self.expected.get(name)).into_iter().flatten().map(String::as_str)
    }

    /// Where objects go if no binding tells: with the workloads, if those all name one namespace.
    pub fn fallback(&self) -> &str {
        self.usual.as_deref().unwrap_or("default")
    }
}
