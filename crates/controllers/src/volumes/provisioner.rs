//! Makes the volume for a claim that waits for a node-local folder.
//!
//! It only writes the object. The node makes the folder when a pod first needs it, and deletes
//! both once the volume is released.

use std::collections::BTreeSet;
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use objects::volumes::{Claim, local};
use serde_json::Value;

use crate::control::{
    self, Action, Api, Cache, Failure, Key, Plan, Reconciler, Resource, Subject, Update,
};
use crate::{Controller, Rule};

/// It watches neither classes nor nodes, so a claim that they hold up is tried again after this.
const RETRY: SignedDuration = SignedDuration::from_secs(15);

pub(crate) const CONTROLLER: Controller = Controller {
    name: "local-volume-provisioner",
    rules: &[
        Rule::new(&["list", "watch"], Resource::CLAIMS),
        Rule::new(&["create"], Resource::VOLUMES),
        Rule::new(&["get"], Resource::STORAGE_CLASSES),
        Rule::new(&["get"], Resource::NODES),
    ],
    events: Some(local::DRIVER),
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let claims = api.watch(Resource::CLAIMS, "", waiting);
    control::reconcile(&api, Provisioner::default(), claims).await;
}

fn waiting(claim: &Value) -> Option<Claim> {
    Some(Claim::read(claim)).filter(|claim| {
        claim.provisioner.as_deref() == Some(local::DRIVER)
            && !claim.terms.class.is_empty()
            && claim.volume.is_empty()
            && !claim.is_terminating
    })
}

#[derive(Default)]
struct Provisioner {
    waiting: Cache<Claim>,
}

impl Reconciler for Provisioner {
    type Key = Key;
    type News = Update<Claim>;
    type Action = Provision;

    fn observe(&mut self, update: Update<Claim>, touched: &mut BTreeSet<Key>) {
        control::observe_each(&mut self.waiting, update, touched);
    }

    fn is_ready(&self) -> bool {
        self.waiting.is_listed()
    }

    fn plan(&mut self, key: &Key, now: Timestamp) -> Plan<Provision> {
        let Some(claim) = self.waiting.get(key) else { return Plan::default() };
        let subject = Subject::new(Resource::CLAIMS, key, &claim.uid);
        let mut plan = Plan::from_iter([Provision { subject, claim: claim.clone() }]);
        plan.wake_at(now + RETRY);
        plan
    }
}

struct Provision {
    subject: Subject,
    claim: Claim,
}

impl Provision {
    async fn volume(&self, api: &Api) -> Result<Result<Value, &'static str>, Failure> {
        let Claim { selected_node: Some(node), terms, .. } = &self.claim else {
            return Ok(Err("no node is selected; its class needs WaitForFirstConsumer"));
        };
        let class = api.get(Resource::STORAGE_CLASSES, &Key::new("", &terms.class)).await?;
        let node = api.get_metadata(Resource::NODES, &Key::new("", node)).await?;
        let found = class.zip(node).ok_or("its class or its selected node is gone");
        Ok(found.and_then(|(class, node)| local::volume(&self.claim, &class, &node)))
    }
}

impl Action for Provision {
    async fn perform(&self, api: &Api) -> Result<(), Failure> {
        let event = match self.volume(api).await? {
            Ok(volume) => match api.create(Resource::VOLUMES, volume).await {
                Ok(_) => self.subject.normal("ProvisioningSucceeded", "Its volume has been made"),
                Err(failure) if failure.is_already_exists() => return Ok(()),
                Err(failure) => return Err(failure),
            },
            Err(why) => {
                self.subject.warning("ProvisioningFailed", format!("No folder is made: {why}"))
            }
        };
        api.record(event);
        Ok(())
    }
}

impl fmt::Display for Provision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "make a volume for claim {}", self.subject.key)
    }
}
