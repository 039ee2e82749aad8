//! What can be known to be wrong with an object without asking a cluster.

use anyhow::{Result, anyhow, bail, ensure};
use jiff::Timestamp;
use objects::edit::Edit;
use objects::kind::{self, Kind};
use objects::meta::Meta;
use serde_json::Value;

pub(super) struct Checker {
    builtin: Vec<Kind>,
}

impl Checker {
    pub(super) fn new() -> Self {
        Self { builtin: kind::builtin() }
    }

    /// A custom resource passes, since its definition may be in the store.
    pub(super) fn check(&self, object: &Value) -> Result<()> {
        let (api_version, name) = (object.text("/apiVersion"), object.text("/kind"));
        let named = || self.builtin.iter().filter(|kind| kind.kind.eq_ignore_ascii_case(name));
        if let Some(kind) = named().find(|it| it.kind == name && it.api_version() == api_version) {
            return check_builtin(kind, object.clone())
                .map_err(|fault| anyhow!("{name} {}: {fault}", object.name()));
        }
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let is_custom = group.contains('.') && self.builtin.iter().all(|kind| kind.group != group);
        match named().next() {
            _ if is_custom => Ok(()),
            Some(meant) => bail!(
                "{api_version} has no kind {name}; write apiVersion: {} and kind: {}",
                meant.api_version(),
                meant.kind
            ),
            None => bail!("{api_version} has no kind {name} that Bulkhead serves"),
        }
    }
}

/// Takes the object through the steps that a server would, were it new.
fn check_builtin(kind: &Kind, mut object: Value) -> Result<()> {
    ensure!(kind.serves("patch"), "objects of this kind are not stored, so cannot be applied");
    let unknown = kind.schema.conform(&mut object)?;
    ensure!(unknown.is_empty(), "there is no field {}; check its spelling", unknown.join(" or "));
    if kind.namespaced {
        object.fill("/metadata/namespace", "default");
    } else {
        object.remove("/metadata/namespace");
    }
    kind.apply_defaults(&mut object);
    kind.prepare(&mut object, None, None, Timestamp::now());
    let faults: Vec<_> =
        kind.validate(&object, None, None).iter().map(ToString::to_string).collect();
    ensure!(faults.is_empty(), "{}", faults.join("; "));
    Ok(())
}
