//! Whether a controller's caches have caught up with its own writes.
//!
//! A plan made from a cache that lacks the pods just created would create them again. So each write
//! leaves an [`Echo`], and its object is not planned again until the watch has reported that far.

use std::collections::HashSet;
use std::sync::Weak;

use objects::meta::Meta;
use parking_lot::Mutex;
use serde_json::Value;

/// How far one watch has got.
#[derive(Default)]
pub(super) struct Progress(Mutex<Reported>);

#[derive(Default)]
struct Reported {
    version: u64,
    /// The highest version in a list that is still being read, and so has not been reported.
    listed: u64,
    is_current: bool,
    /// The uids whose removal is awaited.
    doomed: HashSet<String>,
}

impl Progress {
    pub(super) fn interrupted(&self) {
        self.0.lock().is_current = false;
    }

    pub(super) fn listing(&self, object: &Value) {
        let mut reported = self.0.lock();
        reported.listed = reported.listed.max(version_of(object));
    }

    /// A list shows no removals. At worst one is asked for twice, which its uid makes harmless.
    pub(super) fn listed(&self) {
        let mut reported = self.0.lock();
        reported.version = reported.version.max(reported.listed);
        reported.is_current = true;
        reported.doomed.clear();
    }

    pub(super) fn changed(&self, object: &Value) {
        self.0.lock().version = version_of(object);
    }

    pub(super) fn removed(&self, object: &Value) {
        self.changed(object);
        self.0.lock().doomed.remove(object.uid());
    }
}

fn version_of(object: &Value) -> u64 {
    object.resource_version().parse().unwrap_or_default()
}

/// What a watch will report once it has seen a write.
pub(super) struct Echo {
    watch: Weak<Progress>,
    sign: Sign,
}

enum Sign {
    Version(u64),
    /// The reply to a deletion may have no version.
    Removal(String),
}

impl Echo {
    pub(super) fn version(watch: Weak<Progress>, version: u64) -> Self {
        Self { watch, sign: Sign::Version(version) }
    }

    pub(super) fn removal(watch: Weak<Progress>, uid: &str) -> Self {
        if let Some(watch) = watch.upgrade() {
            watch.0.lock().doomed.insert(uid.into());
        }
        Self { watch, sign: Sign::Removal(uid.into()) }
    }

    /// Whether there is still reason to wait. A healthy watch never reports a write outside its
    /// selector, so one that `is_overdue` is given up; a broken watch is always waited for.
    pub(super) fn is_awaited(&self, is_overdue: bool) -> bool {
        let Some(watch) = self.watch.upgrade() else { return false };
        let reported = watch.0.lock();
        let is_heard = match &self.sign {
            Sign::Version(version) => reported.version >= *version,
            Sign::Removal(uid) => !reported.doomed.contains(uid),
        };
        !(is_heard || is_overdue && reported.is_current)
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        if let (Sign::Removal(uid), Some(watch)) = (&self.sign, self.watch.upgrade()) {
            watch.0.lock().doomed.remove(uid);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;

    fn object(version: &str) -> Value {
        json!({"metadata": {"uid": "a", "resourceVersion": version}})
    }

    #[test]
    fn a_write_is_awaited_until_the_watch_has_reported_it() {
        let watch = Arc::<Progress>::default();
        let echoes =
            [Echo::version(Arc::downgrade(&watch), 7), Echo::removal(Arc::downgrade(&watch), "a")];
        let awaited = || echoes.each_ref().map(|echo| echo.is_awaited(false));
        watch.changed(&object("6"));
        assert_eq!(awaited(), [true, true]);
        watch.changed(&object("7"));
        assert_eq!(awaited(), [false, true]);
        watch.removed(&object("8"));
        assert_eq!(awaited(), [false, false]);
    }

    #[test]
    fn only_a_healthy_watch_is_given_up_on() {
        let watch = Arc::<Progress>::default();
        let echo = Echo::version(Arc::downgrade(&watch), 7);
        watch.listed();
        assert!(!echo.is_awaited(true));
        watch.interrupted();
        watch.listing(&object("9"));
        assert!(echo.is_awaited(true));
        watch.listed();
        assert!(!echo.is_awaited(false));
    }
}
