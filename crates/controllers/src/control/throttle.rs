//! Spaces out work that reads whole lists, so that a burst of news costs little.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Key, Plan};

const SPACING: SignedDuration = SignedDuration::from_millis(250);

/// When work last began for each object.
#[derive(Default)]
pub(crate) struct Throttle(BTreeMap<Key, Timestamp>);

impl Throttle {
    /// A plan to do `action` or, if it was done only a moment ago, to look again soon.
    pub(crate) fn plan<A>(&mut self, key: &Key, now: Timestamp, action: A) -> Plan<A> {
        let mut plan = Plan::default();
        match self.0.get(key) {
            Some(&last) if (last..last + SPACING).contains(&now) => plan.wake_at(last + SPACING),
            _ => {
                self.0.insert(key.clone(), now);
                plan.then([action]);
            }
        }
        plan
    }

    pub(crate) fn forget(&mut self, key: &Key) {
        self.0.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_comes_too_soon_is_put_off_but_not_by_a_clock_that_was_set_back() {
        let at = |millis| Timestamp::from_millisecond(millis).unwrap();
        let mut throttle = Throttle::default();
        for (now, wake) in [(1000, None), (1100, Some(1250)), (1250, None), (0, None)] {
            let plan = throttle.plan(&Key::default(), at(now), ());
            assert_eq!((plan.wake, plan.actions().count()), (wake.map(at), wake.is_none().into()));
        }
    }
}
