//! A table as data, and the script that turns one into another.

use std::collections::BTreeMap;
use std::fmt::Display;

/// How scripts name the table.
const NAME: &str = "ip bulkhead";

/// The chains and sets of the table, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    chains: BTreeMap<String, Chain>,
    sets: BTreeMap<String, Set>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Chain {
    hook: Option<&'static str>,
    rules: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
struct Set {
    /// `set` or `map`.
    kind: &'static str,
    /// The same name always has the same declaration.
    declaration: String,
    /// With the chain that each leads to, in a map.
    elements: BTreeMap<String, Option<String>>,
}

impl Table {
    /// The script that removes the table, whether or not it exists.
    pub fn removal() -> String {
        format!("add table {NAME}\ndelete table {NAME}\n")
    }

    /// Whether one of the kernel's announcements is about this table.
    pub(in crate::network) fn is_named_in(announcement: &[u8]) -> bool {
        const TERMINATED: &[u8] = b"bulkhead\0";
        announcement.windows(TERMINATED.len()).any(|window| window == TERMINATED)
    }

    pub(super) fn hook(&mut self, chain: &str, hook: &'static str) {
        self.chains.entry(chain.to_owned()).or_default().hook = Some(hook);
    }

    pub(super) fn has_chain(&self, chain: &str) -> bool {
        self.chains.contains_key(chain)
    }

    pub(super) fn rule(&mut self, chain: &str, rule: impl Into<String>) {
        self.chains.entry(chain.to_owned()).or_default().rules.push(rule.into());
    }

    pub(super) fn set(
        &mut self,
        name: &str,
        declaration: impl Into<String>,
        elements: impl IntoIterator<Item = impl Display>,
    ) {
        let elements = elements.into_iter().map(|element| (element.to_string(), None)).collect();
        self.sets
            .insert(name.into(), Set { kind: "set", declaration: declaration.into(), elements });
    }

    /// A map from keys of this type to the chains that take over. Of equal keys the last counts.
    pub(super) fn map(&mut self, name: &str, key: &str, elements: Vec<(String, String)>) {
        let elements = elements.into_iter().map(|(key, chain)| (key, Some(chain))).collect();
        let declaration = format!("type {key} : verdict");
        self.sets.insert(name.into(), Set { kind: "map", declaration, elements });
    }

    /// One transaction that gives the kernel's sets of these names the elements that they have here.
    pub(super) fn refill(&self, names: &[&str]) -> String {
        let mut lines = Vec::new();
        for (name, set) in self.sets.iter().filter(|(name, _)| names.contains(&name.as_str())) {
            lines.push(format!("flush {} {NAME} {name}", set.kind));
            lines.extend(set.filling(name));
        }
        lines.into_iter().map(|line| line + "\n").collect()
    }

    /// One transaction that makes the kernel's table this one. It is empty if nothing differs.
    ///
    /// What is the same as in `earlier` is left alone, so its cost is that of the change, and
    /// clients keep their affinity. With no `earlier`, whatever is there is replaced.
    pub fn script(&self, earlier: Option<&Self>) -> String {
        let Some(earlier) = earlier else {
            return format!(
                "{}add table {NAME}\n{}",
                Self::removal(),
                self.script(Some(&Self::default()))
            );
        };
        let mut lines = Vec::new();
        // Whatever refers to a chain or a set is made after it, and emptied before it goes.
        for (name, _) in differing(&earlier.chains, &self.chains) {
            lines.push(format!("flush chain {NAME} {name}"));
        }
        for (name, Set { kind, .. }) in differing(&earlier.sets, &self.sets) {
            lines.push(format!("flush {kind} {NAME} {name}"));
        }
        for (name, chain) in lacking(&self.chains, &earlier.chains) {
            let hook = chain.hook.map(|hook| format!(" {{ type {hook}; }}")).unwrap_or_default();
            lines.push(format!("add chain {NAME} {name}{hook}"));
        }
        for (name, Set { kind, declaration, .. }) in lacking(&self.sets, &earlier.sets) {
            lines.push(format!("add {kind} {NAME} {name} {{ {declaration}; }}"));
        }
        for (name, chain) in differing(&self.chains, &earlier.chains) {
            lines.extend(chain.rules.iter().map(|rule| format!("add rule {NAME} {name} {rule}")));
        }
        for (name, set) in differing(&self.sets, &earlier.sets) {
            lines.extend(set.filling(name));
        }
        for (name, _) in lacking(&earlier.chains, &self.chains) {
            lines.push(format!("delete chain {NAME} {name}"));
        }
        for (name, Set { kind, .. }) in lacking(&earlier.sets, &self.sets) {
            lines.push(format!("delete {kind} {NAME} {name}"));
        }
        lines.into_iter().map(|line| line + "\n").collect()
    }
}

impl Set {
    /// The command that adds its elements, if it has any.
    fn filling(&self, name: &str) -> Option<String> {
        let element = |(key, chain): (&String, &Option<String>)| match chain {
            Some(chain) => format!("{key} : goto {chain}"),
            None => key.clone(),
        };
        let elements: Vec<_> = self.elements.iter().map(element).collect();
        let list = elements.join(", ");
        (!list.is_empty()).then(|| format!("add element {NAME} {name} {{ {list} }}"))
    }
}

/// Those of `these` that `others` lacks, or has with other contents.
fn differing<'a, T: PartialEq>(
    these: &'a BTreeMap<String, T>,
    others: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a String, &'a T)> {
    these.iter().filter(|(name, this)| others.get(*name) != Some(this))
}

fn lacking<'a, T>(
    these: &'a BTreeMap<String, T>,
    others: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a String, &'a T)> {
    these.iter().filter(|(name, _)| !others.contains_key(*name))
}
