//! How large each of a Deployment's ReplicaSets should be next.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Rollout;
use super::model::Set;
use super::revisions::{CEILING, DESIRED};

/// The sizes that one plan decides. A set that is not named stays as it is.
#[derive(Default)]
pub(super) struct Sizes<'a> {
    pub(super) existing: BTreeMap<&'a str, i64>,
    /// The size to create the new set with.
    pub(super) first: Option<i64>,
}

impl<'a> Sizes<'a> {
    fn of(sizes: impl IntoIterator<Item = (&'a Set, i64)>) -> Self {
        let existing = sizes.into_iter().map(|(set, size)| (&*set.key.name, size)).collect();
        Self { existing, first: None }
    }
}

impl<'a> Rollout<'a> {
    pub(super) fn sizes(&self, is_clear: bool) -> Sizes<'a> {
        let spec = &self.deployment.spec;
        let is_outdated = |set: &Set| set.number(DESIRED).is_some_and(|was| was != spec.replicas);
        // Once the new set has pods, an old one that lingers on a lost node holds up nothing.
        let is_handed_over = self.active().next().is_some() && self.active_old().next().is_none();
        match spec.strategy.rolling() {
            _ if spec.paused => self.scale(),
            Some(_) if self.active().any(is_outdated) => self.scale(),
            Some(_) => self.roll(),
            None if is_clear || is_handed_over => self.size_new(spec.replicas),
            None => Sizes::of(self.active_old().map(|set| (set, 0))),
        }
    }

    fn active(&self) -> impl Iterator<Item = &'a Set> {
        self.sets().filter(|set| set.replicas > 0)
    }

    fn active_old(&self) -> impl Iterator<Item = &'a Set> {
        self.old.iter().copied().filter(|set| set.replicas > 0)
    }

    fn total(&self) -> i64 {
        self.sets().map(|set| set.replicas).sum()
    }

    fn size_new(&self, size: i64) -> Sizes<'a> {
        match self.new {
            Some(new) => Sizes::of([(new, size)]),
            None => Sizes { first: Some(size), ..Sizes::default() },
        }
    }

    /// Grows the new set into the surge, or else shrinks the old ones as availability allows.
    fn roll(&self) -> Sizes<'a> {
        let spec = &self.deployment.spec;
        let present = self.new.map_or(0, |new| new.replicas);
        let grown = spec.replicas.min(present + (spec.ceiling() - self.total()).max(0));
        let Some(new) = self.new.filter(|_| grown == present) else { return self.size_new(grown) };

        // Pods that are unavailable anyway go first, but only as far as the new set has proved
        // itself: they may yet recover, and the new ones may not.
        let mut room = self.total() - spec.floor() - (new.replicas - new.available());
        let mut sizes = Vec::from_iter(self.active_old().map(|set| (set, set.replicas)));
        let shrink = |size: &mut i64, least: i64, room: &mut i64| {
            let cut = (*size - least).min(*room).max(0);
            (*size, *room) = (*size - cut, *room - cut);
        };
        sizes.iter_mut().for_each(|(set, size)| shrink(size, set.available(), &mut room));
        let mut spare =
            room.min(self.sets().map(|set| set.available()).sum::<i64>() - spec.floor());
        sizes.iter_mut().for_each(|(_, size)| shrink(size, 0, &mut spare));
        Sizes::of(sizes.into_iter().filter(|(set, size)| set.replicas != *size))
    }

    /// Follows a change of `replicas` without moving the rollout on.
    fn scale(&self) -> Sizes<'a> {
        let spec = &self.deployment.spec;
        let active = Vec::from_iter(self.active());
        let is_saturated = |new: &&Set| {
            [Some(new.replicas), Some(new.available()), new.number(DESIRED)]
                == [Some(spec.replicas); 3]
        };
        match active[..] {
            [] => Sizes::of(self.sets().last().map(|latest| (latest, spec.replicas))),
            [only] => Sizes::of([(only, spec.replicas)]),
            _ if self.new.as_ref().is_some_and(is_saturated) => {
                Sizes::of(self.active_old().map(|set| (set, 0)))
            }
            _ if spec.strategy.rolling().is_some() => self.in_proportion(active),
            _ => Sizes::default(),
        }
    }

    /// Spreads the change over the sets by their size, so that the risk of the rollout stays the same.
    fn in_proportion(&self, mut sets: Vec<&'a Set>) -> Sizes<'a> {
        let (spec, total) = (&self.deployment.spec, self.total());
        let ceiling = if spec.replicas > 0 { spec.ceiling() } else { 0 };
        let mut left = ceiling - total;
        if left > 0 {
            sets.reverse();
        }
        sets.sort_by_key(|set| Reverse(set.replicas));
        let mut sizes = Vec::from_iter(sets.into_iter().map(|set| {
            let before = set.number(CEILING).filter(|before| *before > 0).unwrap_or(total);
            let share = (set.replicas as f64 * ceiling as f64 / before as f64).round() as i64;
            let change = (share - set.replicas).clamp(left.min(0), left.max(0));
            left -= change;
            (set, set.replicas + change)
        }));
        if let Some((_, largest)) = sizes.first_mut() {
            *largest = (*largest + left).max(0);
        }
        Sizes::of(sizes)
    }
}
