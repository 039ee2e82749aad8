//! The next step towards a claim's volume.

use std::cmp::Reverse;

use objects::volumes::{
    BIND_COMPLETED, BOUND_BY_CONTROLLER, Claim, Class, PROVISIONER, SELECTED_NODE, Volume,
    reference_to,
};
use serde_json::{Value, json};

use super::{Binder, Node, change};
use crate::control::{Event, Key, Plan, Resource, Subject, Write};

pub(super) fn plan(binder: &Binder, key: &Key, claim: &Claim) -> Plan {
    let subject = Subject::new(Resource::CLAIMS, key, &claim.uid);
    let case = Case { binder, key, claim, subject };
    let mut plan = Plan::default();
    match if claim.volume.is_empty() { case.search() } else { case.keep() } {
        Ok(write) => plan.then(write),
        Err(wait) => plan.note(*wait),
    }
    plan
}

/// What to write, if anything, or why the claim waits.
type Step = Result<Option<Write>, Box<Event>>;

struct Case<'a> {
    binder: &'a Binder,
    key: &'a Key,
    claim: &'a Claim,
    subject: Subject,
}

impl Case<'_> {
    /// For a claim that names its volume.
    fn keep(&self) -> Step {
        let Self { binder, claim, subject, .. } = self;
        let volume = binder.volumes.get(&Key::new("", &claim.volume));
        let (reason, why) = match volume.map(|volume| (volume, volume.check_for(claim))) {
            Some((volume, Ok(()))) => return Ok(self.bind(volume)),
            Some((_, Err(why))) => ("ClaimMisbound", why),
            None => ("ClaimLost", "it does not exist"),
        };
        let message = format!("The claim cannot have volume {}: {why}", claim.volume);
        if !claim.is_complete {
            return Err(subject.warning("FailedBinding", message).into());
        }
        let lost = json!({"status": {"phase": "Lost", "accessModes": null, "capacity": null}});
        let write = self.change(lost).noting(subject.warning(reason, message));
        Ok((claim.phase != "Lost").then_some(write))
    }

    /// For a claim that names none.
    fn search(&self) -> Step {
        let Self { binder, key, claim, subject } = self;
        if claim.is_terminating || !binder.classes.is_listed() || !binder.nodes.is_listed() {
            return Ok(None);
        }
        let class = binder.classes.get(&Key::new("", &claim.terms.class));
        let waits = class.is_some_and(|class| class.waits_for_consumer);
        let node = claim.selected_node.as_ref().and_then(|it| binder.nodes.get(&Key::new("", it)));
        let filed = |under| binder.holdings.get(&under).filter_map(|it| binder.volumes.get(it));
        let free = filed(None).filter(|volume| {
            (!waits || node.is_some_and(|node| volume.nodes.allows(node)))
                && !binder.promised.values().any(|promised| *promised == volume.name)
        });
        if let Some(volume) = claim.best_of(filed(Some((*key).clone())).chain(free)) {
            return Ok(self.bind(volume));
        }
        let defaults = binder.classes.iter().filter(|(_, it)| claim.lacks_class && it.is_default);
        if let Some((default, _)) = defaults.min_by_key(|(_, class)| Reverse(class.created)) {
            return Ok(Some(self.change(json!({"spec": {"storageClassName": default.name}}))));
        }
        let wait = match (class, &claim.selected_node) {
            (Some(_), None) if waits => {
                subject.normal("WaitForFirstConsumer", "It is bound once a pod uses it")
            }
            (Some(class), _) if waits => return self.provision_on(class, node),
            (Some(Class { provisioner: Some(provisioner), .. }), _) => {
                return self.ask(provisioner);
            }
            (None, _) if !claim.terms.class.is_empty() => {
                let message = format!("There is no StorageClass {:?}", claim.terms.class);
                subject.warning("ProvisioningFailed", message)
            }
            _ => subject.normal("FailedBinding", "No volume suits it, and no class makes one"),
        };
        Err(wait.into())
    }

    /// A node that cannot serve the claim after all is given back, for the scheduler to choose again.
    fn provision_on(&self, class: &Class, node: Option<&Node>) -> Step {
        let serves = |node: &Node| class.check_provision(self.claim, node, node.has_store).is_ok();
        match &class.provisioner {
            Some(provisioner) if node.is_some_and(serves) => self.ask(provisioner),
            _ => Ok(Some(self.change(json!({"metadata": {"annotations": {SELECTED_NODE: null}}})))),
        }
    }

    fn ask(&self, provisioner: &str) -> Step {
        let annotations = json!({PROVISIONER[0]: provisioner, PROVISIONER[1]: provisioner});
        let message = format!("Waiting for the provisioner {provisioner} to make a volume");
        let write = self.change(json!({"metadata": {"annotations": annotations}}));
        let write = write.noting(self.subject.normal("ExternalProvisioning", message));
        Ok((self.claim.provisioner.as_deref() != Some(provisioner)).then_some(write))
    }

    /// The volume's reference, then the claim's, then the claim's status.
    fn bind(&self, volume: &Volume) -> Option<Write> {
        let claim = self.claim;
        if !volume.is_held_by(claim) {
            let mut patch = json!({"spec": {"claimRef": reference_to(claim)}});
            if volume.holder.is_none() {
                patch["metadata"]["annotations"][BOUND_BY_CONTROLLER] = "yes".into();
            }
            let key = Key::new("", &volume.name);
            Some(change(Resource::VOLUMES, &key, &volume.version, patch))
        } else if !claim.is_complete {
            let mut patch = json!({"spec": {"volumeName": volume.name}});
            patch["metadata"]["annotations"][BIND_COMPLETED] = "yes".into();
            if claim.volume.is_empty() {
                patch["metadata"]["annotations"][BOUND_BY_CONTROLLER] = "yes".into();
            }
            Some(self.change(patch))
        } else {
            let terms = &volume.terms;
            let status = json!({
                "phase": "Bound",
                "accessModes": terms.access_modes,
                "capacity": {"storage": terms.size.to_string()},
                "currentVolumeAttributesClassName": Some(&terms.attributes_class).filter(|it| !it.is_empty()),
            });
            (claim.phase != "Bound").then(|| self.change(json!({"status": status})))
        }
    }

    fn change(&self, patch: Value) -> Write {
        change(Resource::CLAIMS, self.key, &self.claim.version, patch)
    }
}
