//! The reasons that an unschedulable pod is given.

use std::fmt;

use objects::placement::Taint;

/// Why a node does not fit a pod. It displays after a number of nodes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Misfit<'a> {
    Short(&'a str),
    Port(i64),
    Lonely,
    Refused,
    Shunned,
    Skewed,
    NoDomain,
    /// Each with the name of a claim.
    FarFromVolume(&'a str),
    NoVolume(&'a str, &'static str),
    NotSelected,
    Taint(&'a Taint),
}

impl fmt::Display for Misfit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // Autoscalers and alerts match on these two words.
            Self::Short(resource) => write!(f, "Insufficient {resource}"),
            Self::Port(number) => write!(f, "with host port {number} in use"),
            Self::Lonely => f.write_str("without the neighbours that the pod's affinity requires"),
            Self::Refused => f.write_str("ruled out by the pod's anti-affinity"),
            Self::Skewed => f.write_str("where the pod's topology spread would be too uneven"),
            Self::NoDomain => f.write_str("without a label that the pod's topology spread needs"),
            Self::Shunned => f.write_str("ruled out by another pod's anti-affinity"),
            Self::NotSelected => f.write_str("outside the pod's node selector or affinity"),
            Self::FarFromVolume(claim) => write!(f, "out of reach of the volume of claim {claim}"),
            Self::NoVolume(claim, why) => write!(f, "without a volume for claim {claim} ({why})"),
            Self::Taint(taint) => taint.fmt(f),
        }
    }
}
