//! LimitRanges: the default, least and greatest resources of a namespace's pods and claims.

use serde_json::Value;

use super::Refusal;
use crate::edit::Edit;
use crate::kinds::resources;
use crate::meta::Meta;
use crate::pod::{self, Resources, amounts};
use crate::table::format;

const DEFAULTED: &str = "/metadata/annotations/kubernetes.io~1limit-ranger";

fn limits_for<'r>(range: &'r Value, kind: &'r str) -> impl Iterator<Item = &'r Value> {
    range.items("/spec/limits").iter().filter(move |limit| limit["type"] == kind)
}

/// Gives a new pod's containers the requests and limits that they lack, and says so in an annotation.
pub fn apply_defaults<'r>(pod: &mut Value, ranges: impl IntoIterator<Item = &'r Value>) {
    for limit in ranges.into_iter().flat_map(|range| limits_for(range, "Container")) {
        let mut notes = Vec::new();
        for (list, noun) in
            [("/spec/containers/*", "container"), ("/spec/initContainers/*", "init container")]
        {
            pod.each(list, |container| {
                for (side, defaults, word) in [
                    ("/resources/requests", "/defaultRequest", "request"),
                    ("/resources/limits", "/default", "limit"),
                ] {
                    let lacking = limit
                        .entries(defaults)
                        .filter(|(name, _)| container.at(side).get(name).is_none());
                    let lacking = format::join(lacking.map(|(name, _)| name), ", ");
                    if !lacking.is_empty() {
                        notes.push(format!(
                            "{lacking} {word} for {noun} {}",
                            container.text("/name")
                        ));
                        resources::fill_from(container, side, limit.at(defaults));
                    }
                }
            });
        }
        if !notes.is_empty() {
            pod.set(DEFAULTED, format!("LimitRanger plugin set: {}", notes.join("; ")));
        }
    }
}

/// Checks a pod that is new or resized.
pub fn check_pod<'r>(
    pod: &Value,
    ranges: impl IntoIterator<Item = &'r Value>,
) -> Result<(), Refusal> {
    let containers = pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers"));
    let containers = containers.map(|container| Subject {
        kind: "Container",
        noun: format!("container {:?}", container.text("/name")),
        asked: SIDES.map(|side| amounts(&container["resources"][side]).collect()),
    });
    let whole = std::iter::once_with(|| Subject {
        kind: "Pod",
        noun: "the pod".to_owned(),
        asked: SIDES.map(|side| pod::without_overhead(&pod["spec"], side)),
    });
    check(containers.chain(whole), ranges)
}

/// Checks a claim that is new or changed. One that is on its way out may still lose its finalizers.
pub fn check_claim<'r>(
    claim: &Value,
    ranges: impl IntoIterator<Item = &'r Value>,
) -> Result<(), Refusal> {
    let subject = (!claim.is_terminating()).then(|| Subject {
        kind: "PersistentVolumeClaim",
        noun: "the claim".to_owned(),
        asked: SIDES.map(|_| amounts(claim.at("/spec/resources/requests")).collect()),
    });
    check(subject.into_iter(), ranges)
}

const SIDES: [&str; 2] = ["requests", "limits"];

/// Something that a limit of this `kind` bounds, with its requests and its limits.
struct Subject<'v> {
    kind: &'static str,
    noun: String,
    asked: [Resources<'v>; 2],
}

fn check<'v, 'r>(
    subjects: impl Iterator<Item = Subject<'v>>,
    ranges: impl IntoIterator<Item = &'r Value>,
) -> Result<(), Refusal> {
    let ranges: Vec<_> = ranges.into_iter().collect();
    let mut faults = Vec::new();
    for Subject { kind, noun, asked: [requests, limits] } in
        subjects.take_while(|_| !ranges.is_empty())
    {
        for range in &ranges {
            let found =
                limits_for(range, kind).flat_map(|limit| breaches(limit, &requests, &limits));
            faults.extend(
                found.map(|fault| format!("{noun} {fault} (LimitRange {:?})", range.name())),
            );
        }
    }
    if faults.is_empty() { Ok(()) } else { Err(Refusal(faults.join("; "))) }
}

fn breaches(limit: &Value, requests: &Resources, limits: &Resources) -> Vec<String> {
    let asked = |name| [requests.get(name), limits.get(name)].into_iter().flatten();
    let mut faults = Vec::new();
    for (name, least) in amounts(&limit["min"]) {
        if !requests.contains_key(name) || asked(name).any(|amount| *amount < least) {
            faults.push(format!("must request at least the minimum {name} of {least}"));
        }
    }
    for (name, most) in amounts(&limit["max"]) {
        if !limits.contains_key(name) || asked(name).any(|amount| *amount > most) {
            faults.push(format!("must be limited to at most the maximum {name} of {most}"));
        }
    }
    for (name, ratio) in amounts(&limit["maxLimitRequestRatio"]) {
        let millis =
            |list: &Resources| list.get(name).map_or(0, |amount| i128::from(amount.millis()));
        let (request, limit) = (millis(requests), millis(limits));
        if request == 0 || limit == 0 || limit * 1000 > request * i128::from(ratio.millis()) {
            faults.push(format!("must have a {name} limit of at most {ratio} times its request"));
        }
    }
    faults
}
