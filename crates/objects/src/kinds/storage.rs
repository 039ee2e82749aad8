//! Volumes, the claims on them, and the kinds that describe storage drivers.

pub(super) mod claim;
mod class;
mod driver;
mod volume;

use serde_json::Value;

use crate::kind::Kind;
use crate::meta::Meta;
use crate::names;
use crate::table::{Column, format};
use crate::validation::Field;
use crate::volumes::CLASS_ANNOTATION;

const VOLUME_MODES: &[&str] = &["Block", "Filesystem"];

/// The ways to mount a volume, and how tables abbreviate them.
const ACCESS_MODES: [(&str, &str); 4] = [
    ("ReadWriteOnce", "RWO"),
    ("ReadOnlyMany", "ROX"),
    ("ReadWriteMany", "RWX"),
    ("ReadWriteOncePod", "RWOP"),
];

pub(super) fn kinds() -> Vec<Kind> {
    [claim::kind(), volume::kind()]
        .into_iter()
        .chain(class::kinds())
        .chain(driver::kinds())
        .collect()
}

/// The storage class of a volume or a claim.
pub(crate) fn class_name(object: &Value) -> &str {
    object.annotation(CLASS_ANNOTATION).unwrap_or(object.text("/spec/storageClassName"))
}

/// The name of a CSI driver, in which case does not matter.
pub(super) fn driver_name(name: Field) {
    name.required().max_bytes(63);
    name.syntax_of(&name.text().to_lowercase(), names::dns_subdomain);
}

fn access_modes(modes: Field) {
    let known = ACCESS_MODES.map(|(mode, _)| mode);
    let all = || modes.value().texts("");
    modes.required().items().for_each(|mode| _ = modes.holding(mode.value()).one_of(&known));
    let is_exclusive = |mode: &str| mode == "ReadWriteOncePod";
    if all().any(is_exclusive) && all().any(|mode| known.contains(&mode) && !is_exclusive(mode)) {
        modes.forbidden("ReadWriteOncePod excludes every other mode");
    }
}

fn access_modes_text(modes: &Value) -> String {
    let given = ACCESS_MODES.iter().filter(|(mode, _)| modes.texts("").any(|given| given == *mode));
    format::join(given.map(|(_, short)| short), ",")
}

fn phase_column() -> Column {
    Column::new("Status", |object| {
        if object.is_terminating() { "Terminating" } else { object.text("/status/phase") }
            .to_owned()
    })
}
