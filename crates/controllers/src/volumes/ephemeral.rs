//! Makes the claims that a pod's ephemeral volumes describe. The pod owns them, so they go with it.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use objects::children::ephemeral_claims;
use objects::meta::Meta;
use serde_json::Value;

use crate::control::{
    self, Api, Cache, Demand, Key, Plan, Reconciler, Resource, Subject, Update, Write,
};
use crate::{Controller, Rule};

pub(crate) const CONTROLLER: Controller = Controller {
    name: "ephemeral-volume-controller",
    rules: &[
        Rule::new(&["list", "watch"], Resource::PODS),
        Rule::new(&["list", "watch", "create"], Resource::CLAIMS),
    ],
    events: Some("ephemeral_volume"),
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let demand = Demand::default();
    let raised = demand.clone();
    // A pod cannot get past this phase without its claims.
    let pods = api.watch(Resource::PODS, "status.phase=Pending", move |pod| {
        Wish::read(pod).inspect(|_| raised.raise())
    });
    let claims = api.watch_metadata(Resource::CLAIMS, "", |_| Some(()));
    let news = stream::select(pods.map(News::Pod), demand.then(claims).map(News::Claim));
    control::reconcile(&api, Maker::default(), news.boxed()).await;
}

enum News {
    Pod(Update<Wish>),
    Claim(Update<()>),
}

/// The claims that one pod describes.
#[derive(PartialEq)]
struct Wish {
    uid: String,
    claims: Vec<Value>,
}

impl Wish {
    fn read(pod: &Value) -> Option<Self> {
        let claims = Vec::from_iter(ephemeral_claims(pod));
        (!claims.is_empty() && !pod.is_terminating())
            .then(|| Self { uid: pod.uid().into(), claims })
    }
}

#[derive(Default)]
struct Maker {
    pods: Cache<Wish>,
    claims: Cache<()>,
}

impl Reconciler for Maker {
    type Key = Key;
    type News = News;
    type Action = Write;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Key>) {
        match news {
            News::Pod(update) => control::observe_each(&mut self.pods, update, touched),
            // An earlier pod of the same name may have left a claim, which has to go first.
            News::Claim(update) => self.claims.apply(update, |claim, _, new| {
                let pods = self.pods.in_namespace(&claim.namespace).filter(|_| new.is_none());
                touched.extend(pods.map(|(pod, _)| pod.clone()));
            }),
        }
    }

    fn is_ready(&self) -> bool {
        self.pods.is_listed() && self.claims.is_listed()
    }

    fn plan(&mut self, key: &Key, _: Timestamp) -> Plan {
        let Some(Wish { uid, claims }) = self.pods.get(key) else { return Plan::default() };
        let pod = Subject::new(Resource::PODS, key, uid);
        let missing = claims.iter().filter(|claim| self.claims.get(&Key::of(claim)).is_none());
        missing.map(|it| Write::create(Resource::CLAIMS, it.clone()).on_behalf_of(&pod)).collect()
    }
}
