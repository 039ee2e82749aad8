//! The log of what is refused, or would be.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use policy::{Condition, Denial, Identity, Objection, Permit, Refusal, Request};

use crate::Mode;

/// A program that is refused tries again, so a line is not repeated for this long.
const QUIET: Duration = Duration::from_mins(10);
const MOST_REMEMBERED: usize = 16 * 1024;
/// The caller chooses the names in a request.
const LONGEST_TEXT: usize = 1024;

pub(crate) const NO_HERITAGE: &str =
    "a stock cluster's tokens inherit nothing; have the program use its pod's own token";
pub(crate) const NO_OBJECT: &str = "a stock cluster shows the guard no object to check that on";
pub(crate) const NO_SURE_ADDRESS: &str = "a stock node can report any address as its own or its \
    pod's; have the program call the kubelet or the pod directly";

/// A request that its caller's scope does not allow.
#[derive(Debug, Hash)]
pub(crate) struct Finding {
    user: String,
    request: String,
    /// The bound that applied, and the remedy.
    pub(crate) why: String,
}

impl Finding {
    fn new(identity: &Identity, request: &Request, why: &str) -> Self {
        let cut = |text: &str| format!("{text:.LONGEST_TEXT$}");
        Self { user: cut(&identity.name), request: cut(&request.to_string()), why: cut(why) }
    }

    /// The scope allows it on a condition that cannot be held to here, for the reason `gap`.
    pub(crate) fn unprovable(permit: &Permit, condition: &Condition, gap: &str) -> Self {
        let why = format!("its NodeScope allows it only if {condition}, and {gap}");
        Self::new(permit.identity(), permit.request(), &why)
    }
}

impl From<Denial> for Finding {
    fn from(Denial { identity, request, refusal }: Denial) -> Self {
        let proviso = match refusal {
            Refusal::OutOfScope(_, Objection::NoSelector { .. }) => {
                "; only a Bulkhead server can narrow, so here that takes Cluster"
            }
            _ => "",
        };
        Self::new(&identity, &request, &format!("{refusal}{proviso}"))
    }
}

#[derive(Default)]
pub(crate) struct Reporter(Mutex<Told>);

#[derive(Default)]
struct Told {
    since: Option<Instant>,
    hashes: HashSet<u64>,
}

impl Reporter {
    pub(crate) fn tell(&self, mode: Mode, finding: &Finding) {
        if self.0.lock().is_new(finding, Instant::now()) {
            let Finding { user, request, why } = finding;
            let outcome = if mode == Mode::Enforce { "refused" } else { "would refuse" };
            tracing::warn!("{outcome}: user {user:?} cannot {request}: {why}");
        }
    }
}

impl Told {
    /// Forgetting makes lines come again, so a flood hides nobody else's.
    fn is_new(&mut self, finding: &Finding, now: Instant) -> bool {
        if self.since.is_none_or(|it| now > it + QUIET) || self.hashes.len() >= MOST_REMEMBERED {
            self.hashes.clear();
            self.since = Some(now);
        }
        self.hashes.insert(self.hashes.hasher().hash_one(finding))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finding_is_told_once_in_a_quiet_spell_and_at_a_bounded_length() {
        let finding =
            |path: &str| Finding::new(&Identity::default(), &Request::path("get", path), "");
        let (mut told, start) = (Told::default(), Instant::now());
        let calls = [("/a", start), ("/a", start), ("/b", start), ("/a", start + 2 * QUIET)];
        assert_eq!(
            calls.map(|(path, at)| told.is_new(&finding(path), at)),
            [true, false, true, true]
        );
        assert_eq!(finding(&"x".repeat(1 << 20)).request.len(), LONGEST_TEXT);
    }
}
