//! Chooses a node for each pod, or says why there is none.
//!
//! [`pod`] and [`node`] are the projections, [`cluster`] keeps them with each node's usage, and
//! [`plan`] decides, by the rules in [`objects::placement`] and by a [`census`] of what each pod's
//! [`affinity`] asks about. [`storage`] says where its claims let it run. This module makes the requests.

mod affinity;
mod census;
mod cluster;
mod misfit;
mod node;
mod plan;
mod pod;
mod storage;
#[cfg(test)]
mod tests;

use futures::{StreamExt, stream};
use http::Method;
use jiff::Timestamp;
use objects::volumes::SELECTED_NODE;
use serde_json::json;

use self::cluster::{Cluster, News};
use self::node::Node;
use self::plan::{Action, Verdict};
use self::pod::Pod;
use crate::control::{self, Api, Demand, Failure, Key, Patch, Resource, Subject};
use crate::labels::Labels;
use crate::{Controller, Rule};

/// The `schedulerName` of the pods that are ours to place.
const NAME: &str = "default-scheduler";

pub(crate) const CONTROLLER: Controller = Controller {
    name: "scheduler",
    rules: &[
        Rule::new(&["list", "watch"], Resource::NAMESPACES),
        Rule::new(&["list", "watch"], Resource::NODES),
        Rule::new(&["list", "watch"], Resource::PODS),
        Rule::new(&["create"], Resource::PODS).subresource("binding"),
        Rule::new(&["patch"], Resource::PODS).subresource("status"),
        Rule::new(&["list", "watch", "patch"], Resource::CLAIMS),
        Rule::new(&["list", "watch"], Resource::VOLUMES),
        Rule::new(&["list", "watch"], Resource::STORAGE_CLASSES),
    ],
    events: Some(NAME),
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let nodes = api.watch(Resource::NODES, "", |node| Some(Node::read(node)));
    let demand = Demand::default();
    let storage = demand.clone().then(storage::watch(&api)).map(Box::new).map(News::Storage);
    let unfinished = "status.phase!=Succeeded,status.phase!=Failed";
    let pods = api.watch_outline(Resource::PODS, unfinished, &Pod::outline(), move |it| {
        let pod = Pod::read(it)?;
        if matches!(&pod, Pod::Waiting(pod) if !pod.claims.is_empty()) {
            demand.raise();
        }
        Some(pod)
    });
    let namespaces = api.watch(Resource::NAMESPACES, "", |it| Some(Labels::of(it)));
    let places = stream::select(namespaces.map(News::Namespace), nodes.map(News::Node));
    let news = stream::select(stream::select(places, storage), pods.map(News::Pod)).boxed();
    control::run(&api, Cluster::default(), news, |pod, action| apply(&api, pod, action)).await;
}

async fn apply(api: &Api, pod: Key, action: Action) -> Result<(), Failure> {
    let subject = Subject::new(Resource::PODS, &pod, &action.uid);
    let event = match action.verdict {
        Verdict::Bind { node } => {
            let binding = json!({
                "apiVersion": "v1",
                "kind": "Binding",
                "metadata": {"name": pod.name, "uid": action.uid},
                "target": {"kind": "Node", "name": node},
            });
            api.submit(Method::POST, Resource::PODS, &pod, "binding", &binding).await?;
            subject.normal("Scheduled", format!("Assigned {pod} to {node}"))
        }
        Verdict::Select { node, claims } => {
            for (claim, version) in claims {
                let metadata =
                    json!({"resourceVersion": version, "annotations": {SELECTED_NODE: node}});
                let patch = Patch::Merge(json!({"metadata": metadata}));
                api.patch(Resource::CLAIMS, &pod.sibling(&claim), None, &patch).await?;
            }
            return Ok(());
        }
        Verdict::Unschedulable { message, first } => {
            let mut condition = json!({
                "type": "PodScheduled",
                "status": "False",
                "reason": "Unschedulable",
                "message": message,
            });
            if first {
                condition["lastTransitionTime"] = json!(format!("{:.0}", Timestamp::now()));
            }
            // With the version, a pod that has been bound meanwhile is not marked.
            let patch = json!({
                "metadata": {"resourceVersion": action.resource_version},
                "status": {"conditions": [condition]},
            });
            api.patch(Resource::PODS, &pod, Some("status"), &Patch::Strategic(patch)).await?;
            subject.warning("FailedScheduling", message)
        }
    };
    api.record(event);
    Ok(())
}
