//! Match conditions, in CEL. They see a caller's name and token, and nothing of the cluster.

use policy::{Identity, extra};
use serde_json::json;

use super::{ACCOUNT_NAMESPACE, NAME};
use crate::{Mode, Roster};

/// How stock ends a generated name, which it first cuts to 58 characters.
const GENERATED: &str = "(-|^.{58})[bcdfghjklmnpqrstvwxz2456789]{5}$";
/// A ReplicaSet's name ends in its template's hash, and that of a CronJob's Job in its minute.
const OF_OTHER_CONTROLLERS: &str = "-([456789bcdf]{6,10}|[0-9]{8})-[a-z0-9]{5}$";
/// An expression holds up to three times this, and stock compiles 100,000 characters.
const LONGEST_LISTS: usize = 30 * 1024;

/// Where an expression finds the caller.
pub(super) struct Caller {
    name: &'static str,
    extra: &'static str,
}

impl Caller {
    /// In an authorizer's conditions.
    pub(super) const ASKING: Self = Self { name: "request.user", extra: "request.extra" };
    /// In an admission webhook's.
    pub(super) const WRITING: Self =
        Self { name: "request.userInfo.username", extra: "request.userInfo.extra" };

    /// A service account other than the guard's. That leaves out people and nodes.
    pub(super) fn is_account(&self) -> String {
        let (name, own) = (self.name, Identity::service_account(ACCOUNT_NAMESPACE, NAME).name);
        format!("{name}.startsWith('system:serviceaccount:') && {name} != '{own}'")
    }

    /// Its token is a pod's or a node's.
    pub(super) fn is_bound(&self) -> String {
        format!("({} || {})", self.has(extra::POD_NAME), self.has(extra::NODE_NAME))
    }

    /// Not one of the controller manager's accounts, whose tokens are bound to nothing.
    pub(super) fn is_candidate(&self, roster: Option<&Roster>) -> String {
        let controllers = format!("{}.startsWith('system:serviceaccount:kube-system:')", self.name);
        let mut candidate = format!("{} || !{controllers}", self.is_bound());
        for list in roster.and_then(named).into_iter().flatten() {
            candidate += &format!(" || {}", self.is_among(&list));
        }
        candidate
    }

    /// Those who must fail closed: the roster's accounts, and pods with names like those of a
    /// DaemonSet, which may be newer than the roster. Without a roster that is every pod.
    pub(super) fn may_be_scoped(&self, roster: Option<&Roster>) -> String {
        let Some([enforced, audited]) = roster.and_then(named) else { return self.is_bound() };
        let is_named_so = format!(
            "{} && {}['{}'].exists(pod, pod.matches('{GENERATED}') && !pod.matches('{OF_OTHER_CONTROLLERS}'))",
            self.has(extra::POD_NAME),
            self.extra,
            extra::POD_NAME,
        );
        let daemons = roster.map(|roster| list(roster.daemons.iter()));
        let is_daemon = match daemons.filter(|list| list.len() <= LONGEST_LISTS) {
            Some(daemons) => format!("{} || {is_named_so}", self.is_among(&daemons)),
            None => self.is_bound(),
        };
        format!("{} || !({}) && ({is_daemon})", self.is_among(&enforced), self.is_among(&audited))
    }

    fn has(&self, key: &str) -> String {
        format!("has({0}) && '{key}' in {0}", self.extra)
    }

    fn is_among(&self, list: &str) -> String {
        format!("{} in {list}", self.name)
    }
}

/// The enforced and the audited accounts, unless they are too many. They have their own room, or a
/// tenant's DaemonSets could crowd out the only sign that a token without a pod is scoped.
fn named(roster: &Roster) -> Option<[String; 2]> {
    let lists = [Mode::Enforce, Mode::Audit].map(|wanted| {
        list(roster.accounts.iter().filter(|(_, mode)| **mode == wanted).map(|(user, _)| user))
    });
    Some(lists).filter(|lists| lists.iter().map(String::len).sum::<usize>() <= LONGEST_LISTS)
}

fn list<'a>(users: impl Iterator<Item = &'a String>) -> String {
    // A name with other characters is no account's, and could be more than text to CEL.
    let is_plain =
        |user: &&String| user.bytes().all(|it| it.is_ascii_alphanumeric() || b"-.:".contains(&it));
    json!(Vec::from_iter(users.filter(is_plain))).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roster(users: impl IntoIterator<Item = String>) -> Roster {
        let accounts = users.into_iter().map(|user| (user, Mode::Enforce)).collect();
        Roster { accounts, ..Roster::default() }
    }

    #[test]
    fn only_names_reach_an_expression() {
        let roster = roster(["a:b", "x\"] || true || [\"", "\\"].map(str::to_owned));
        assert_eq!(named(&roster).unwrap(), [r#"["a:b"]"#, "[]"]);
    }

    #[test]
    fn with_too_many_accounts_to_list_every_pod_fails_closed() {
        let roster = roster((0..LONGEST_LISTS).map(|number| number.to_string()));
        assert_eq!(Caller::ASKING.may_be_scoped(Some(&roster)), Caller::ASKING.is_bound());
    }

    #[test]
    fn too_many_daemon_sets_crowd_out_no_named_account() {
        let daemons = (0..LONGEST_LISTS).map(|number| number.to_string()).collect();
        let (roster, caller) = (Roster { daemons, ..roster(["a:b".to_owned()]) }, Caller::ASKING);
        let is_named = r#"request.user in ["a:b"]"#;
        assert!(caller.is_candidate(Some(&roster)).contains(is_named));
        assert_eq!(
            caller.may_be_scoped(Some(&roster)),
            format!("{is_named} || !(request.user in []) && ({})", caller.is_bound())
        );
    }
}
