//! What a Deployment's ReplicaSets record, for `kubectl rollout history` and `undo`.

use super::Rollout;
use super::model::{Annotations, Set};

pub(super) const REVISION: &str = "deployment.kubernetes.io/revision";
/// The Deployment's size when the set was last sized, by which a change of it is noticed.
pub(super) const DESIRED: &str = "deployment.kubernetes.io/desired-replicas";
/// The same, with the surge.
pub(super) const CEILING: &str = "deployment.kubernetes.io/max-replicas";
/// The numbers that a set had before it was rolled back to.
const HISTORY: &str = "deployment.kubernetes.io/revision-history";
const REMEMBERED_NUMBERS: usize = 100;

impl<'a> Rollout<'a> {
    /// The number that the current template has, or is to get.
    pub(super) fn revision(&self) -> i64 {
        let newest_old = self.old.iter().filter_map(|set| set.number(REVISION)).max();
        let own = self.new.and_then(|new| new.number(REVISION));
        own.unwrap_or(0).max(newest_old.unwrap_or(0) + 1)
    }

    /// Whether the template is back to that of an earlier set, which has yet to be renumbered.
    pub(super) fn is_revived(&self, new: &Set) -> bool {
        new.number(REVISION) != Some(self.revision())
    }

    /// What the new set should have: the Deployment's own annotations, such as the cause of the
    /// change, and its number. One that is to be created is being sized too.
    pub(super) fn annotations_of_new(&self, new: Option<&Set>) -> Annotations {
        let mut annotations = self.deployment.annotations.clone();
        annotations.retain(|key, _| ![DESIRED, CEILING, HISTORY].contains(&&**key));
        annotations.insert(REVISION.into(), self.revision().to_string());
        match new {
            None => annotations.extend(self.size_annotations()),
            Some(new) if self.is_revived(new) => {
                let earlier = [HISTORY, REVISION].map(|key| new.annotations.get(key));
                let numbers = Vec::from_iter(earlier.iter().flatten().flat_map(|it| it.split(',')));
                let kept = &numbers[numbers.len().saturating_sub(REMEMBERED_NUMBERS)..];
                annotations.extend((!kept.is_empty()).then(|| (HISTORY.into(), kept.join(","))));
            }
            Some(_) => {}
        }
        annotations
    }

    pub(super) fn size_annotations(&self) -> [(String, String); 2] {
        let spec = &self.deployment.spec;
        [(DESIRED, spec.replicas), (CEILING, spec.ceiling())]
            .map(|(key, size)| (key.into(), size.to_string()))
    }

    /// The empty sets that are older than the history is long.
    pub(super) fn expired(&self) -> impl Iterator<Item = &'a Set> {
        let mut sets = Vec::from_iter(self.old.iter().copied().filter(|set| !set.is_terminating));
        sets.sort_by_key(|set| set.number(REVISION));
        sets.truncate(sets.len().saturating_sub(self.deployment.spec.revision_history_limit));
        sets.into_iter()
            .filter(|set| set.replicas == 0 && set.status.replicas == 0 && set.is_observed)
    }
}
