//! What a volume's phase should be, and what becomes of one that its claim has let go.

use objects::volumes::{BOUND_BY_CONTROLLER, Claim, Volume, release_notice};
use serde_json::json;

use super::change;
use crate::control::{Key, Plan, Resource, Subject};

/// `namesake` is the claim that has the name which the volume gives.
///
/// A cache may not have heard of a new claim yet. The server then refuses to release its volume.
pub(super) fn plan(key: &Key, volume: &Volume, namesake: Option<&Claim>) -> Plan {
    let change = |patch| change(Resource::VOLUMES, key, &volume.version, patch);
    let holder = volume.holder.as_ref().filter(|holder| !holder.uid.is_empty());
    let claim = namesake.filter(|claim| volume.is_held_by(claim));
    let is_disposable = volume.has_keeper && volume.reclaim_policy == "Delete";
    let (phase, message) = match (holder, claim) {
        (None, _) => ("Available", String::new()),
        (_, Some(_)) if !volume.is_forsaken(claim) => ("Bound", String::new()),
        // Its claim has got another volume meanwhile, so it is as it was before.
        (_, Some(_)) if !is_disposable => {
            let claim = (!volume.is_bound_by_controller).then(|| json!({"uid": null}));
            let metadata = json!({"annotations": {BOUND_BY_CONTROLLER: null}});
            let patch = json!({"metadata": metadata, "spec": {"claimRef": claim}});
            return Plan::from_iter([change(patch)]);
        }
        (Some(holder), _) if is_disposable || volume.reclaim_policy == "Retain" => {
            ("Released", release_notice(&holder.uid))
        }
        _ => {
            let policy = &volume.reclaim_policy;
            let problem = "nothing carries out the reclaim policy";
            ("Failed", format!("Its data is kept, since {problem} {policy}; clear it by hand"))
        }
    };
    if (phase, &message) == (&volume.phase, &volume.message) {
        return Plan::default();
    }
    let text = Some(&message).filter(|it| !it.is_empty());
    let mut write = change(json!({"status": {"phase": phase, "message": text}}));
    if phase == "Failed" {
        let subject = Subject::new(Resource::VOLUMES, key, &volume.uid);
        write = write
            .noting(subject.warning(&format!("VolumeFailed{}", volume.reclaim_policy), message));
    }
    Plan::from_iter([write])
}
