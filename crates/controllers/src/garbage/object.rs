//! The little that the collector keeps of each object.

use objects::meta::Meta;
use serde_json::Value;

use crate::control::Outline;
use crate::discovery::qualified;
use crate::shared::Text;

pub(super) const OWNERS: &str = "/metadata/ownerReferences";
pub(super) const ORPHAN: &str = "orphan";
pub(super) const FOREGROUND: &str = "foregroundDeletion";

pub(super) type Uid = Text;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Object {
    pub(super) uid: Uid,
    pub(super) stage: Stage,
    pub(super) owners: Box<[Owner]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    Living,
    /// Deleted, but its dependents must first be freed of it.
    Orphaning,
    /// Deleted, but its dependents must go first.
    Waiting,
    /// Deleted, and held by something that is not the collector's business.
    Leaving,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Owner {
    /// `Kind.group`. The version is left out, since a reference may outlive it.
    pub(super) kind: Text,
    pub(super) name: Text,
    pub(super) uid: Uid,
    pub(super) is_blocked: bool,
}

impl Object {
    pub(super) fn outline() -> Outline {
        Outline::of(&["/metadata/deletionTimestamp", "/metadata/finalizers", OWNERS])
    }

    pub(super) fn of(object: &Value) -> Self {
        let owners = object.items(OWNERS).iter().map(Owner::of).collect();
        Self { uid: object.uid().into(), stage: Stage::of(object), owners }
    }
}

impl Stage {
    pub(super) fn of(object: &Value) -> Self {
        match (object.is_terminating(), has_finalizer(object, ORPHAN)) {
            (false, _) => Self::Living,
            (true, true) => Self::Orphaning,
            (true, false) if has_finalizer(object, FOREGROUND) => Self::Waiting,
            (true, false) => Self::Leaving,
        }
    }
}

impl Owner {
    fn of(reference: &Value) -> Self {
        let (group, _) = reference.text("/apiVersion").split_once('/').unwrap_or_default();
        Self {
            kind: qualified(reference.text("/kind"), group).as_str().into(),
            name: reference.text("/name").into(),
            uid: reference.text("/uid").into(),
            is_blocked: reference.flag("/blockOwnerDeletion"),
        }
    }
}

pub(super) fn has_finalizer(object: &Value, finalizer: &str) -> bool {
    object.finalizers().any(|own| own == finalizer)
}
