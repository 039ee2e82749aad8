//! What watches have reported, and ways to find things in it.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};

use super::Key;

/// News of one kind of object, each reduced to a `T`.
pub(crate) enum Update<T> {
    /// These are all there are. A watch opens with this, and repeats it after an interruption.
    All(BTreeMap<Key, T>),
    /// An object was added or changed or, with `None`, is gone.
    One(Key, Option<T>),
}

/// What a watch has reported so far.
pub(crate) struct Cache<T>(Option<BTreeMap<Key, T>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Cache<T> {
    /// `None` until the first list is in: before that, an absence means nothing.
    pub(crate) fn objects(&self) -> Option<&BTreeMap<Key, T>> {
        self.0.as_ref()
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&T> {
        self.0.as_ref()?.get(key)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Key, &T)> {
        self.0.iter().flatten()
    }

    pub(crate) fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = (&Key, &T)> {
        let from = self.0.iter().flat_map(|objects| objects.range(Key::new(namespace, "")..));
        from.take_while(move |(key, _)| key.namespace == namespace)
    }
}

impl<T: PartialEq> Cache<T> {
    /// Says whether anything changed.
    pub(crate) fn update(&mut self, update: Update<T>) -> bool {
        let mut is_changed = matches!(update, Update::All(_));
        self.apply(update, |_, _, _| is_changed = true);
        is_changed
    }

    /// Calls `changed(key, old, new)` for each object whose projection is not what it was.
    pub(crate) fn apply(
        &mut self,
        update: Update<T>,
        mut changed: impl FnMut(&Key, Option<&T>, Option<&T>),
    ) {
        match (update, &mut self.0) {
            (Update::All(all), objects) => {
                let old = objects.take().unwrap_or_default();
                let gone = old.iter().filter(|(key, _)| !all.contains_key(key));
                gone.for_each(|(key, old)| changed(key, Some(old), None));
                let differing = all.iter().filter(|(key, new)| old.get(key) != Some(new));
                differing.for_each(|(key, new)| changed(key, old.get(key), Some(new)));
                *objects = Some(all);
            }
            (Update::One(key, new), Some(objects)) if objects.get(&key) != new.as_ref() => {
                changed(&key, objects.get(&key), new.as_ref());
                match new {
                    Some(new) => objects.insert(key, new),
                    None => objects.remove(&key),
                };
            }
            (Update::One(..), _) => {}
        }
    }
}

/// Objects filed by something other than their name, such as their owner or their node.
pub(crate) struct Index<By, K = Key>(BTreeMap<By, BTreeSet<K>>);

impl<By, K> Default for Index<By, K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<By: Ord, K: Ord + Clone> Index<By, K> {
    /// Moves `key` from under the `old` headings to under the `new` ones.
    pub(crate) fn refile(
        &mut self,
        key: &K,
        old: impl IntoIterator<Item = By>,
        new: impl IntoIterator<Item = By>,
    ) {
        for heading in old {
            if self.0.get_mut(&heading).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.0.remove(&heading);
            }
        }
        for heading in new {
            self.0.entry(heading).or_default().insert(key.clone());
        }
    }

    pub(crate) fn get<Q: Ord + ?Sized>(
        &self,
        heading: &Q,
    ) -> impl Iterator<Item = &K> + use<'_, By, K, Q>
    where
        By: Borrow<Q>,
    {
        self.0.get(heading).into_iter().flatten()
    }
}

#[cfg(test)]
impl<T> Update<T> {
    /// The list that a watch of `objects` would open with.
    pub(crate) fn listing(
        objects: &[serde_json::Value],
        project: impl Fn(&serde_json::Value) -> Option<T>,
    ) -> Self {
        Self::All(objects.iter().filter_map(|it| Some((Key::of(it), project(it)?))).collect())
    }

    /// The same for a watch of an outline, so that a field which that leaves out fails the test.
    pub(crate) fn outlined(
        outline: &super::Outline,
        objects: &[serde_json::Value],
        project: impl Fn(&serde_json::Value) -> Option<T>,
    ) -> Self {
        Self::listing(&Vec::from_iter(objects.iter().map(|it| outline.trim(it))), project)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_list_reports_only_what_differs_from_the_first() {
        let list =
            |all: [(&str, u8); 3]| Update::All(all.map(|(n, v)| (Key::new("", n), v)).into());
        let (mut cache, mut changes) = (Cache::default(), Vec::new());
        cache.update(list([("gone", 1), ("same", 1), ("changed", 1)]));
        cache.apply(list([("same", 1), ("changed", 2), ("new", 2)]), |key, old, new| {
            changes.push(format!("{key} {old:?} {new:?}"));
        });
        assert_eq!(changes, ["gone Some(1) None", "changed Some(1) Some(2)", "new None Some(2)"]);
    }
}
