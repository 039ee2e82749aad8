//! Aggregated ClusterRoles. Their controller writes this union, and may write nothing else.

use serde_json::Value;

use crate::meta::Meta;
use crate::selector::LabelSelector;

/// The rules that `role` collects from `all` the ClusterRoles: by selector, then by name, once each.
pub fn rules<'a>(role: &Value, all: impl IntoIterator<Item = &'a Value>) -> Vec<Value> {
    let mut others: Vec<_> = all.into_iter().filter(|other| other.name() != role.name()).collect();
    others.sort_by_key(|other| other.name());
    let mut rules = Vec::new();
    let selectors = role
        .items("/aggregationRule/clusterRoleSelectors")
        .iter()
        .flat_map(LabelSelector::from_value);
    for selector in selectors {
        let selected = others.iter().filter(|other| selector.matches(|key| other.label(key)));
        for rule in selected.flat_map(|other| other.items("/rules")) {
            if !rules.contains(rule) {
                rules.push(rule.clone());
            }
        }
    }
    rules
}

/// Adds to ClusterRoles that no cluster has stored what their controller would in the end, since
/// one aggregated role may select another. The rules that they came with stay.
pub fn complete<'a>(all: impl IntoIterator<Item = &'a mut Value>) {
    let (mut all, mut has_grown) = (Vec::from_iter(all), true);
    while std::mem::take(&mut has_grown) {
        for index in 0..all.len() {
            if !all[index].has("/aggregationRule") {
                continue;
            }
            let own = all[index].items("/rules");
            let mut more = rules(all[index], all.iter().map(|role| &**role));
            more.retain(|rule| !own.contains(rule));
            if !more.is_empty() {
                let grown = [own, &more].concat();
                (all[index]["rules"], has_grown) = (grown.into(), true);
            }
        }
    }
}
