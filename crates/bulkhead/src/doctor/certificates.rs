//! When the certificates in a data folder expire. The server's own is only in its memory.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use authority::certificate::Validity;
use jiff::{SignedDuration, Timestamp};

use super::folder::Folder;
use super::verdict::{Check, Verdict};
use crate::kubeconfig::Kubeconfig;
use crate::up::{AUTHORITY_NOTICE, NEW_CLUSTER};

/// The others are renewed with half a year left, so one that gets this far is not being renewed.
const NOTICE: SignedDuration = SignedDuration::from_hours(90 * 24);
const RESTART: &str = "start `bulkhead up` again, which writes a new one";

#[derive(Clone, Copy)]
enum Role {
    Authority,
    Administrator,
    LocalNode,
    JoinedNode,
}

enum Found {
    Dates(Validity),
    Damaged,
    Unreadable(io::Error),
}

pub(super) fn check(folder: &Folder) -> Vec<Verdict> {
    let files: &[_] = match folder.is_joined {
        // A kubelet keeps its own, and needs the one in this file only once.
        true if folder.path.join("kubelet.yaml").exists() => {
            &[(Role::Authority, "node.kubeconfig")]
        }
        true => &[(Role::Authority, "node.kubeconfig"), (Role::JoinedNode, "node.kubeconfig")],
        false => &[
            (Role::Authority, "keys/ca.crt"),
            (Role::Administrator, "admin.kubeconfig"),
            (Role::LocalNode, "node.kubeconfig"),
        ],
    };
    if let Err(error) = fs::read_dir(&folder.path)
        && error.kind() != ErrorKind::NotFound
    {
        return vec![judge(
            Role::Authority,
            &folder.path,
            &Found::Unreadable(error),
            Timestamp::now(),
        )];
    }
    let verdict = |&(role, name): &(Role, &str)| {
        let file = folder.path.join(name);
        Some(judge(role, &file, &look(role, &file)?, Timestamp::now()))
    };
    let mut verdicts = Vec::from_iter(files.iter().filter_map(verdict));
    if verdicts.is_empty() {
        let message = format!("{} holds no certificates yet", folder.path.display());
        verdicts.push(Role::Authority.check().ok(message));
    }
    verdicts
}

/// `None` if there is no such file.
fn look(role: Role, file: &Path) -> Option<Found> {
    let bytes = match fs::read(file) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return None,
        Err(error) => return Some(Found::Unreadable(error)),
    };
    let pem = match (role, Kubeconfig::parse(&bytes)) {
        (Role::Authority, Some(kubeconfig)) => kubeconfig.ca_pem.into_bytes(),
        (_, Some(kubeconfig)) => kubeconfig.credential.certificate_pem.into_bytes(),
        (_, None) => bytes,
    };
    Some(Validity::from_pem(&pem).map_or(Found::Damaged, Found::Dates))
}

fn judge(role: Role, file: &Path, found: &Found, now: Timestamp) -> Verdict {
    let (check, file) = (role.check(), file.display());
    let Validity { not_before, not_after } = match found {
        Found::Dates(dates) => *dates,
        Found::Damaged => {
            let is_rewritten = matches!(role, Role::Administrator | Role::LocalNode);
            let remedy =
                if is_rewritten { RESTART } else { "put back a copy, or restore a backup" };
            return check.fault(format!("{file} is damaged"), remedy);
        }
        Found::Unreadable(error) => {
            let remedy = "run this as the folder's owner, or as root";
            return check.unchecked(format!("cannot read {file}: {error}"), remedy);
        }
    };
    let (notice, in_time, too_late) = match role {
        Role::Authority => (AUTHORITY_NOTICE, NEW_CLUSTER, NEW_CLUSTER),
        Role::Administrator | Role::LocalNode => (NOTICE, RESTART, RESTART),
        Role::JoinedNode => (
            NOTICE,
            "run `bulkhead join` while a server can be reached, and it renews by itself",
            "revoke the node, invite it again, and join with the new token",
        ),
    };
    let (left, day) = (now.duration_until(not_after), not_after.strftime("%Y-%m-%d"));
    if now < not_before {
        let message =
            format!("{file} is not valid until {not_before}, and this machine has {now:.0}");
        check.fault(message, "set the clock")
    } else if left.is_negative() {
        check
            .fault(format!("{file} expired on {day}"), format!("if the clock is right, {too_late}"))
    } else if left < notice {
        let days = left.as_hours() / 24;
        check.warning(format!("{file} expires on {day}, in {days} days"), in_time)
    } else {
        check.ok(format!("{file} is good until {day}"))
    }
}

impl Role {
    fn check(self) -> Check {
        Check(match self {
            Self::Authority => "authority",
            Self::Administrator => "admin-certificate",
            Self::LocalNode | Self::JoinedNode => "node-certificate",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::verdict::Status::{Fault, Ok, Unchecked, Warning};
    use super::Role::{Administrator, Authority, JoinedNode, LocalNode};
    use super::*;

    #[test]
    fn a_certificate_is_a_finding_outside_its_dates_or_near_their_end() {
        let now: Timestamp = "2030-01-01T00:00:00Z".parse().unwrap();
        let days = |from: i64, to: i64| {
            let [not_before, not_after] =
                [from, to].map(|days| now + SignedDuration::from_hours(24 * days));
            Found::Dates(Validity { not_before, not_after })
        };
        for (role, found, status, saying) in [
            (Authority, days(-1, 366), Ok, "good until 2031-01-02"),
            (Authority, days(-1, 364), Warning, "in 364 days it cannot be renewed"),
            (Authority, days(-9, -1), Fault, "expired on 2029-12-31"),
            (Authority, days(1, 3650), Fault, "set the clock"),
            (Authority, Found::Damaged, Fault, "backup"),
            (Administrator, days(-1, 91), Ok, "good"),
            (Administrator, days(-1, 89), Warning, "bulkhead up"),
            (Administrator, Found::Damaged, Fault, "bulkhead up"),
            (LocalNode, days(-9, -1), Fault, "bulkhead up"),
            (JoinedNode, days(-1, 89), Warning, "bulkhead join"),
            (JoinedNode, days(-9, -1), Fault, "invite it again"),
            (JoinedNode, Found::Unreadable(ErrorKind::PermissionDenied.into()), Unchecked, "root"),
        ] {
            judge(role, Path::new("file"), &found, now).assert_is(status, saying);
        }
    }
}
