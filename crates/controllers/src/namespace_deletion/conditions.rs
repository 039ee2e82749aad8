//! What keeps a namespace from going, as its status tells it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::control::{Failure, Resource};
use crate::discovery::qualified;

/// Each type, its reason when it holds, and its reason and message when it does not.
const CONDITIONS: [[&str; 4]; 5] = [
    [
        "NamespaceDeletionDiscoveryFailure",
        "DiscoveryFailed",
        "ResourcesDiscovered",
        "Every resource is known",
    ],
    [
        "NamespaceDeletionGroupVersionParsingFailure",
        "GroupVersionParsingFailed",
        "ParsedGroupVersions",
        "Every API version is understood",
    ],
    [
        "NamespaceDeletionContentFailure",
        "ContentDeletionFailed",
        "ContentDeleted",
        "No deletion has failed",
    ],
    ["NamespaceContentRemaining", "SomeResourcesRemain", "ContentRemoved", "No object is left"],
    [
        "NamespaceFinalizersRemaining",
        "SomeFinalizersRemain",
        "ContentHasNoFinalizers",
        "No finalizer holds an object",
    ],
];

/// How a sweep ended.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) undiscovered: Option<Failure>,
    pub(super) undeleted: Option<Failure>,
    /// How many objects of each resource are still there.
    pub(super) left: BTreeMap<Resource, usize>,
    finalizers: BTreeMap<String, usize>,
}

impl Findings {
    pub(super) fn count(&mut self, resource: Resource, object: &Value) {
        *self.left.entry(resource).or_default() += 1;
        for finalizer in object.finalizers() {
            *self.finalizers.entry(finalizer.to_owned()).or_default() += 1;
        }
    }

    /// The namespace's conditions, with these findings in place of earlier ones.
    pub(super) fn conditions(&self, namespace: &Value, now: Timestamp) -> Vec<Value> {
        let left = self.left.iter().map(|(of, count)| (qualified(of.plural, of.group), *count));
        let troubles = [
            self.undiscovered.as_ref().map(|why| format!("Cannot find the resources: {why}")),
            None,
            self.undeleted.as_ref().map(|why| format!("Cannot delete everything: {why}")),
            tally("Waiting for these to go", left),
            tally("Waiting for these finalizers", self.finalizers.clone().into_iter()),
        ];
        let own = CONDITIONS.iter().zip(troubles).map(|(&[kind, bad, good, calm], trouble)| {
            let (status, reason) = if trouble.is_some() { ("True", bad) } else { ("False", good) };
            let unchanged = namespace.condition(kind).filter(|old| old["status"] == status);
            let since = unchanged.and_then(|old| old.time("/lastTransitionTime")).unwrap_or(now);
            json!({
                "type": kind,
                "status": status,
                "reason": reason,
                "message": trouble.as_deref().unwrap_or(calm),
                "lastTransitionTime": format!("{since:.0}"),
            })
        });
        let is_foreign = |old: &&Value| CONDITIONS.iter().all(|[kind, ..]| old["type"] != *kind);
        namespace
            .items("/status/conditions")
            .iter()
            .filter(is_foreign)
            .cloned()
            .chain(own)
            .collect()
    }
}

fn tally(opening: &str, counts: impl Iterator<Item = (String, usize)>) -> Option<String> {
    let counts = Vec::from_iter(counts.map(|(name, count)| format!("{name} ({count})")));
    (!counts.is_empty()).then(|| format!("{opening}: {}", counts.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_name_what_is_left_and_keep_their_times_until_they_turn() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let with = |conditions: Vec<Value>| json!({"status": {"conditions": conditions}});
        let mut findings = Findings { undeleted: Some(Failure::TimedOut), ..Findings::default() };
        findings.count(Resource::JOBS, &json!({"metadata": {"finalizers": ["a.test/hold"]}}));
        findings.count(Resource::JOBS, &json!({}));

        let stuck = with(findings.conditions(&with(vec![json!({"type": "Theirs"})]), at(1)));
        let statuses = stuck.items("/status/conditions").iter().map(|it| it.text("/status"));
        assert_eq!(Vec::from_iter(statuses), ["", "False", "False", "True", "True", "True"]);
        assert!(stuck.text("/status/conditions/4/message").ends_with(": jobs.batch (2)"));
        assert!(stuck.text("/status/conditions/5/message").ends_with(": a.test/hold (1)"));
        assert_eq!(with(findings.conditions(&stuck, at(2))), stuck);

        let clear = Findings::default().conditions(&stuck, at(3));
        let times = clear[1..].iter().map(|it| it.time("/lastTransitionTime").unwrap());
        assert_eq!(Vec::from_iter(times), [1, 1, 3, 3, 3].map(at));
    }
}
