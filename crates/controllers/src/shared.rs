//! Values that are kept once, however many caches hold them.
//!
//! A dozen controllers each know every pod by its name, uid, labels and node, and replicas are
//! alike in most else. A pool hands back only an equal of what it is given, so it shows a
//! controller nothing that its own requests have not.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::ops::Deref;
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;
use serde::{Serialize, Serializer};

/// The values of one type that are in use. It keeps none of them alive.
pub(crate) struct Pool<T>(LazyLock<(RandomState, Mutex<Entries<T>>)>);

struct Entries<T> {
    by_hash: HashMap<u64, Weak<T>>,
    /// How many were in use when the others were last removed.
    swept: usize,
}

impl<T> Pool<T> {
    const LEAST_SWEPT: usize = 256;

    pub(crate) const fn new() -> Self {
        Self(LazyLock::new(|| {
            (RandomState::new(), Mutex::new(Entries { by_hash: HashMap::new(), swept: 0 }))
        }))
    }

    /// `value`, or its equal if one is in use that was read from an equal `source`.
    pub(crate) fn share(&self, source: impl Hash, value: T) -> Arc<T>
    where
        T: PartialEq,
    {
        self.find_or_add(source, value, |kept, value| kept == value, |value| value)
    }

    fn find_or_add<V>(
        &self,
        source: impl Hash,
        value: V,
        is_equal: fn(&T, &V) -> bool,
        make: fn(V) -> T,
    ) -> Arc<T> {
        let (hasher, entries) = &*self.0;
        let (hash, mut entries) = (hasher.hash_one(source), entries.lock());
        let kept = entries.by_hash.get(&hash).and_then(Weak::upgrade);
        if let Some(kept) = kept.filter(|kept| is_equal(kept, &value)) {
            return kept;
        }
        if entries.by_hash.len() >= 2 * entries.swept.max(Self::LEAST_SWEPT) {
            entries.by_hash.retain(|_, entry| entry.strong_count() > 0);
            entries.swept = entries.by_hash.len();
        }
        let new = Arc::new(make(value));
        entries.by_hash.insert(hash, Arc::downgrade(&new));
        new
    }
}

/// A shared string, one word wide.
#[derive(Clone, Default)]
pub(crate) struct Text(Option<Arc<Box<str>>>);

impl Text {
    fn is_same(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        static POOL: Pool<Box<str>> = Pool::new();
        let share = || POOL.find_or_add(text, text, |kept, text| **kept == **text, Box::from);
        Self((!text.is_empty()).then(share))
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.as_ref().map_or("", |text| text)
    }
}

impl Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (**self).hash(hasher);
    }
}

impl Ord for Text {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.is_same(other) { Ordering::Equal } else { (**self).cmp(other) }
    }
}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Eq for Text {}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.is_same(other) || **self == **other
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        **self == **other
    }
}

impl PartialEq<String> for Text {
    fn eq(&self, other: &String) -> bool {
        **self == **other
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&**self, f)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_texts_are_kept_once() {
        let [first, again, other] = ["web", "web", "db"].map(Text::from);
        assert!(first.is_same(&again) && !first.is_same(&other));
        assert_eq!([&*first, &*other, &*Text::default()], ["web", "db", ""]);
    }

    #[test]
    fn a_pool_never_returns_another_value_of_the_same_source() {
        let pool = Pool::new();
        let shared = [1, 2].map(|value| pool.share("source", value));
        assert_eq!(shared.map(|value| *value), [1, 2]);
    }

    #[test]
    fn a_pool_forgets_what_is_no_longer_used_and_nothing_else() {
        let pool = Pool::new();
        let held = pool.share(0, 0);
        (1..10_000).for_each(|value| drop(pool.share(value, value)));
        assert!(pool.0.1.lock().by_hash.len() <= 2 * Pool::<i32>::LEAST_SWEPT);
        assert!(Arc::ptr_eq(&held, &pool.share(0, 0)));
    }
}
