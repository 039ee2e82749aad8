//! Which names a definition gets, when others of its group may have asked for them first.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::edit::Edit;
use crate::meta::Meta;
use crate::schema::Scalar;

/// Names that must be unique among themselves, each with the reason given when it is not.
const NAME_SPACES: [&[(&str, &str)]; 2] = [
    &[
        ("/plural", "PluralConflict"),
        ("/singular", "SingularConflict"),
        ("/shortNames", "ShortNamesConflict"),
    ],
    &[("/kind", "KindConflict"), ("/listKind", "ListKindConflict")],
];

/// Sets a definition's accepted names and its conditions `NamesAccepted`, `Established` and
/// `Terminating`, given all definitions, and says whether that changed anything.
///
/// A name stays with the definition that has it. When one is deleted or renamed, settle the rest
/// of its group again.
pub fn settle_status<'d>(
    definition: &mut Value,
    all: impl IntoIterator<Item = &'d Value>,
    now: Timestamp,
) -> bool {
    let before = definition["status"].clone();
    let is_rival = |other: &&Value| {
        other.name() != definition.name() && other.at("/spec/group") == definition.at("/spec/group")
    };
    let rivals: Vec<_> = all.into_iter().filter(is_rival).collect();
    let conflict = accept_names(definition, &rivals);

    let is_established = conflict.is_none() || definition.condition_holds("Established");
    let is_terminating = definition.is_terminating();
    let mut set = |kind, holds, reason, message: &str| {
        set_condition(definition, kind, holds, (reason, message), now);
    };
    match &conflict {
        Some((reason, name)) => {
            set(
                "NamesAccepted",
                false,
                reason,
                &format!("another definition has the name {name:?}"),
            );
        }
        None => set("NamesAccepted", true, "NoConflicts", "no other definition has these names"),
    }
    if is_established {
        set("Established", true, "InitialNamesAccepted", "the kind is served");
    } else {
        set("Established", false, "NotAccepted", "the kind is served once all its names are free");
    }
    if is_terminating {
        set("Terminating", true, "InstanceDeletionInProgress", "its objects are being deleted");
    }
    definition["status"] != before
}

/// Accepts each wanted name that is free, and returns the last that is not, with the reason.
fn accept_names(definition: &mut Value, rivals: &[&Value]) -> Option<(&'static str, String)> {
    fn names(value: &Value) -> impl Iterator<Item = &str> {
        value.as_str().into_iter().chain(value.texts(""))
    }
    let wanted = definition.at("/spec/names").clone();
    let accepted = definition.make("/status/acceptedNames");
    accepted.copy("/categories", &wanted);
    let mut conflict = None;
    for name_space in NAME_SPACES {
        let taken: BTreeSet<_> = (rivals.iter().map(|rival| rival.at("/status/acceptedNames")))
            .flat_map(|theirs| name_space.iter().flat_map(|(key, _)| names(theirs.at(key))))
            .collect();
        for (key, reason) in name_space {
            let held: BTreeSet<_> = names(accepted.at(key)).collect();
            match names(wanted.at(key)).find(|name| taken.contains(name) && !held.contains(name)) {
                Some(name) => conflict = Some((*reason, name.to_owned())),
                None => accepted.copy(key, &wanted),
            }
        }
    }
    conflict
}

fn set_condition(
    definition: &mut Value,
    kind: &str,
    holds: bool,
    (reason, message): (&str, &str),
    now: Timestamp,
) {
    let status = if holds { "True" } else { "False" };
    let since = definition.condition(kind).filter(|old| old["status"] == status);
    let since =
        since.and_then(|old| old.get("lastTransitionTime").cloned()).or(Scalar::Time.time(now));
    let condition = json!({
        "type": kind,
        "status": status,
        "reason": reason,
        "message": message,
        "lastTransitionTime": since,
    });
    match definition.items("/status/conditions").iter().position(|old| old["type"] == kind) {
        Some(index) => definition["status"]["conditions"][index] = condition,
        None => definition.push("/status/conditions", condition),
    }
}
