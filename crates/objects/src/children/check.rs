//! Whether an object is one that its owner's template describes.

use std::sync::LazyLock;

use serde_json::Value;

use super::job::Attempt;
use super::{daemon_set, ephemeral_claims, job, replica, replica_set, revision, stateful_set};
use crate::edit::Edit;
use crate::kind::{self, Kind};
use crate::meta::Meta;
use crate::selector::LabelSelector;

/// Finds an object in the child's namespace, by group, resource and name.
type LookUp<'a> = &'a dyn Fn(&str, &str, &str) -> Option<Value>;

/// Kind, group and resource.
const OWNERS: [(&str, &str, &str); 8] = [
    ("CronJob", "batch", "cronjobs"),
    ("DaemonSet", "apps", "daemonsets"),
    ("Deployment", "apps", "deployments"),
    ("Job", "batch", "jobs"),
    ("Pod", "", "pods"),
    ("ReplicaSet", "apps", "replicasets"),
    ("ReplicationController", "", "replicationcontrollers"),
    ("StatefulSet", "apps", "statefulsets"),
];

static CHILD_KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    let names = ["ControllerRevision", "Job", "PersistentVolumeClaim", "Pod", "ReplicaSet"];
    kind::builtin().into_iter().filter(|row| names.contains(&&*row.kind)).collect()
});

/// What the server sets or discards on every create.
const SERVER_OWNED: [&str; 4] =
    ["/metadata/managedFields", "/metadata/uid", "/metadata/creationTimestamp", "/status"];
const GENERATED_SUFFIX: usize = 5;
const LONGEST_GENERATED_NAME: usize = 63;

/// Builds `child` anew from the `owner_kind` that it names, and says where the two differ.
///
/// `child` is conformed and defaulted, and admission has not yet changed it.
pub fn check(owner_kind: &str, child: &Value, look_up: LookUp) -> Result<(), String> {
    let owner = owner_of(owner_kind, child, look_up)?;
    let row = CHILD_KINDS.iter().find(|row| child["kind"] == *row.kind);
    let row = row.ok_or_else(|| makes_none(&owner, child))?;
    let mut expected = rebuild(&owner, child, look_up)?;
    row.schema.conform(&mut expected).map_err(|error| format!("the template is unfit: {error}"))?;
    row.apply_defaults(&mut expected);
    for field in SERVER_OWNED {
        expected.copy(field, child);
    }
    if expected.name().is_empty() && is_generated(child) {
        expected.copy("/metadata/name", child);
    }
    difference(&expected, child).map_or(Ok(()), |path| {
        let path = path.trim_start_matches('.');
        Err(format!("{path} is not what {owner_kind} {:?} describes", owner.name()))
    })
}

fn owner_of(kind: &str, child: &Value, look_up: LookUp) -> Result<Value, String> {
    let found = OWNERS.iter().find(|(owner, ..)| *owner == kind);
    let (_, group, resource) = found.ok_or_else(|| format!("a {kind} has no children"))?;
    let reference = child.controller();
    let name = match reference {
        Some(reference) => Some(reference.text("/name")).filter(|_| reference["kind"] == kind),
        None => child.annotation(stateful_set::MADE_BY),
    };
    let name = name.ok_or_else(|| format!("it names no {kind} as its controller"))?;
    look_up(group, resource, name)
        .filter(|owner| reference.is_none_or(|reference| reference["uid"] == owner.uid()))
        .ok_or_else(|| format!("its owner, {kind} {name:?}, is gone"))
}

/// Takes from `child` only what a controller chooses: a node, an index, a time, a revision.
fn rebuild(owner: &Value, child: &Value, look_up: LookUp) -> Result<Value, String> {
    Ok(match (owner.text("/kind"), child.text("/kind")) {
        ("ReplicaSet" | "ReplicationController", "Pod") => replica(owner),
        ("Deployment", "ReplicaSet") => {
            let replicas = child.integer("/spec/replicas").unwrap_or(0);
            replica_set(owner, replicas, child.at("/metadata/annotations").clone())
        }
        ("DaemonSet" | "StatefulSet", "ControllerRevision") => {
            revision::current(owner, child.integer("/revision").unwrap_or(0))
        }
        ("DaemonSet", "Pod") => {
            let node = daemon_set::node_of(child).ok_or("it is meant for no node")?;
            daemon_set::pod(owner, node, child.label(revision::LABEL).unwrap_or_default())
        }
        ("StatefulSet", "Pod") => {
            let name = child.label(revision::LABEL).unwrap_or_default();
            let template = earlier_template(owner, name, look_up)?;
            stateful_set::pod(owner, ordinal(owner, child)?, name, &template)
        }
        ("StatefulSet", "PersistentVolumeClaim") => {
            let mut claims = stateful_set::claims(owner, ordinal(owner, child)?);
            claims.find(|claim| claim.name() == child.name()).ok_or("no template gives its name")?
        }
        ("Pod", "PersistentVolumeClaim") => {
            let mut claims = ephemeral_claims(owner);
            claims.find(|claim| claim.name() == child.name()).ok_or("no volume gives its name")?
        }
        ("Job", "Pod") if owner.text("/spec/completionMode") == "Indexed" => {
            let completions = owner.integer("/spec/completions").unwrap_or(0);
            let attempt = Attempt::of(child).filter(|it| i64::from(it.index) < completions);
            job::pod(owner, Some(attempt.ok_or("it has no index of the Job's")?))
        }
        ("Job", "Pod") => job::pod(owner, None),
        ("CronJob", "Job") => {
            job::scheduled(owner, job::scheduled_time(child).ok_or("it is for no time")?)
        }
        _ => return Err(makes_none(owner, child)),
    })
}

fn makes_none(owner: &Value, child: &Value) -> String {
    format!("a {} makes no {}", owner.text("/kind"), child.text("/kind"))
}

fn ordinal(set: &Value, child: &Value) -> Result<i64, &'static str> {
    let ordinal = child.name().rsplit('-').next().and_then(|digits| digits.parse().ok());
    let is_wanted = |ordinal: &i64| stateful_set::ordinals(set).contains(ordinal);
    ordinal.filter(is_wanted).ok_or("its name ends in no ordinal of the set's")
}

/// The controller can write owner references, so the set's selector must vouch for it too.
fn earlier_template(set: &Value, name: &str, look_up: LookUp) -> Result<Value, String> {
    let selector = LabelSelector::from_value(set.at("/spec/selector")).ok();
    look_up("apps", "controllerrevisions", name)
        .filter(|revision| revision.controller().is_some_and(|owner| owner["uid"] == set.uid()))
        .map(|revision| revision::template(&revision))
        .filter(|template| selector.is_some_and(|it| it.matches(|key| template.label(key))))
        .ok_or_else(|| format!("{name:?} is not a revision of the set"))
}

fn is_generated(child: &Value) -> bool {
    let prefix = child.text("/metadata/generateName");
    let prefix = &prefix[..prefix.floor_char_boundary(LONGEST_GENERATED_NAME - GENERATED_SUFFIX)];
    child.name().strip_prefix(prefix).is_some_and(|suffix| suffix.len() == GENERATED_SUFFIX)
}

/// The path of the first difference. Values stay out of it, since they may be secret.
fn difference(expected: &Value, found: &Value) -> Option<String> {
    match (expected, found) {
        _ if expected == found => None,
        (Value::Object(ours), Value::Object(theirs)) => {
            let within =
                |key: &String| Some(format!(".{key}{}", difference(&expected[key], &found[key])?));
            Some(ours.keys().chain(theirs.keys()).find_map(within).unwrap_or_default())
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            let within = |at: usize| Some(format!("[{at}]{}", difference(&ours[at], &theirs[at])?));
            (0..ours.len()).find_map(within)
        }
        _ => Some(String::new()),
    }
}
