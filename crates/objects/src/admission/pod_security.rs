//! The Pod Security Standards, which a namespace asks for with its labels.
//!
//! `pod-security.kubernetes.io/enforce` refuses pods below its level, and `warn` tells whoever
//! writes such a pod or a template of one. Each has a `-version` label that pins the standard.

mod controls;

use std::fmt;

use serde_json::Value;

use super::Refusal;
use crate::meta::Meta;
use crate::pod;
use crate::table::format;
use crate::validation::Field;

/// What the baseline lets a container add. Any other capability may lead out of it.
pub const BASELINE_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

const PREFIX: &str = "pod-security.kubernetes.io/";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Privileged,
    Baseline,
    Restricted,
}

const LEVELS: [(&str, Level); 3] = [
    ("privileged", Level::Privileged),
    ("baseline", Level::Baseline),
    ("restricted", Level::Restricted),
];

/// The minor version of Kubernetes 1 whose standard applies.
type Version = u32;
const LATEST: Version = Version::MAX;

#[derive(Clone, Copy, PartialEq)]
struct Standard {
    level: Level,
    version: Version,
}

fn parse_level(text: &str) -> Option<Level> {
    LEVELS.iter().find(|(name, _)| *name == text).map(|&(_, level)| level)
}

fn parse_version(text: &str) -> Option<Version> {
    let minor =
        |digits: &str| digits.parse().ok().filter(|minor: &Version| minor.to_string() == digits);
    if text == "latest" { Some(LATEST) } else { minor(text.strip_prefix("v1.")?) }
}

impl Standard {
    fn enforced(namespace: &Value) -> Self {
        let level = namespace.label("pod-security.kubernetes.io/enforce");
        let version = namespace.label("pod-security.kubernetes.io/enforce-version");
        Self {
            // A label that cannot be read asks for something, so it gets the strictest.
            level: level
                .map_or(Level::Privileged, |text| parse_level(text).unwrap_or(Level::Restricted)),
            version: version.and_then(parse_version).unwrap_or(LATEST),
        }
    }

    /// Without a label of its own it follows enforcement, so that writers of templates hear early.
    fn warned(namespace: &Value) -> Self {
        let version =
            namespace.label("pod-security.kubernetes.io/warn-version").and_then(parse_version);
        match namespace.label("pod-security.kubernetes.io/warn").and_then(parse_level) {
            Some(level) => Self { level, version: version.unwrap_or(LATEST) },
            None => {
                let enforced = Self::enforced(namespace);
                Self { version: version.unwrap_or(enforced.version), ..enforced }
            }
        }
    }

    /// What keeps a pod or a template from meeting the standard. Clients know it by its opening.
    fn complaint(self, pod: &Value) -> Option<String> {
        let breaches = controls::breaches(pod, self.level, self.version);
        (!breaches.is_empty()).then(|| format!("PodSecurity \"{self}\": {}", breaches.join("; ")))
    }

    fn warning(self, pod: &Value) -> Option<String> {
        Some(format!("would violate {}", self.complaint(pod)?))
    }
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level =
            LEVELS.iter().find(|(_, level)| *level == self.level).map_or("", |(name, _)| name);
        match self.version {
            LATEST => write!(f, "{level}:latest"),
            minor => write!(f, "{level}:v1.{minor}"),
        }
    }
}

/// Decides on a new pod, or on a change to one; a pod that is let in may draw a warning.
///
/// A pod that is already there is judged again only when it is to run something new, so that
/// tightening a namespace never stops anyone from relabelling or finalizing its pods.
pub fn admit(
    namespace: &Value,
    pod: &Value,
    old: Option<&Value>,
) -> Result<Option<String>, Refusal> {
    fn images(pod: &Value) -> impl Iterator<Item = &Value> {
        pod::containers(pod).map(|container| &container["image"])
    }
    if old.is_some_and(|old| images(old).eq(images(pod))) {
        return Ok(None);
    }
    let (enforced, warned) = (Standard::enforced(namespace), Standard::warned(namespace));
    match enforced.complaint(pod) {
        Some(complaint) => Err(Refusal(format!("violates {complaint}"))),
        None if warned == enforced => Ok(None),
        None => Ok(warned.warning(pod)),
    }
}

/// The warning for a built-in workload or PodTemplate whose pods would not meet the standard.
pub fn warn_of_template(namespace: &Value, workload: &Value) -> Option<String> {
    let places = ["/spec/template", "/spec/jobTemplate/spec/template", "/template"];
    let template =
        places.into_iter().map(|place| workload.at(place)).find(|found| found.has("/spec"))?;
    Standard::warned(namespace).warning(template)
}

/// The warning for a change of a namespace's labels that its running `pods` do not meet.
/// The pods are read only if enforcement changed.
pub fn warn_of_existing_pods(
    namespace: &Value,
    old: &Value,
    pods: impl IntoIterator<Item = impl std::borrow::Borrow<Value>>,
) -> Option<String> {
    const NAMED: usize = 5;
    let standard = Standard::enforced(namespace);
    if standard == Standard::enforced(old) || standard.level == Level::Privileged {
        return None;
    }
    let below = pods.into_iter().filter(|pod| standard.complaint(pod.borrow()).is_some());
    let names: Vec<_> = below.map(|pod| pod.borrow().name().to_owned()).collect();
    let more = names
        .len()
        .checked_sub(NAMED)
        .filter(|&more| more > 0)
        .map(|more| format!(" and {more} more"));
    (!names.is_empty()).then(|| {
        format!(
            "existing pods in namespace {:?} violate the new PodSecurity enforce level \"{standard}\", and keep running: {}{}",
            namespace.name(),
            format::join(names.iter().take(NAMED), ", "),
            more.unwrap_or_default(),
        )
    })
}

/// A misspelled label would leave a namespace unprotected, so it is refused.
pub(crate) fn validate_labels(labels: Field) {
    for (key, label) in labels.entries() {
        match key.strip_prefix(PREFIX) {
            Some("enforce" | "warn" | "audit") => _ = label.among(&LEVELS.map(|(name, _)| name)),
            Some("enforce-version" | "warn-version" | "audit-version") => {
                label.ensure(
                    parse_version(label.text()).is_some(),
                    "must be latest, or a version such as v1.34",
                );
            }
            _ => {}
        }
    }
}
