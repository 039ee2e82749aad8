//! Which pods there are and where, and the writes that make and change them.
//!
//! Each ten nodes serve one namespace, a team's. A team has several apps, each a Deployment with a
//! Secret, and spreads every one of them over its nodes.

use std::sync::Arc;

use anyhow::{Context, Result};
use authority::certificate::OwnKey;
use http::Method;
use objects::enrolment::{self, API_VERSION, ENROLMENTS};
use objects::meta::Meta;
use serde_json::{Value, json};

use super::dialer::Dialer;
use super::link::Link;
use super::manifests;

const NODES_PER_TEAM: usize = 10;
pub(crate) const MOST_PODS_PER_NODE: usize = 110;
/// More would run out of the addresses that they are given.
pub(crate) const MOST_NODES: i64 = 20_000;

#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) nodes: usize,
    pub(crate) pods: usize,
    /// How many each team has, and so how many Secrets a node uses.
    pub(crate) apps: usize,
    /// How many apps in all have a Service.
    pub(crate) services: usize,
}

/// A simulated node.
pub(crate) struct Node {
    pub(crate) number: usize,
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) link: Link,
}

/// The reference to each of a team's ReplicaSets.
pub(crate) struct Team(Vec<Value>);

pub(crate) struct Pod {
    pub(crate) node: usize,
    pub(crate) team: usize,
    /// Its place among its node's pods.
    slot: usize,
    app: usize,
}

pub(crate) fn node_name(number: usize) -> String {
    format!("node-{number}")
}

pub(super) fn app_name(app: usize) -> String {
    format!("storefront-{app}")
}

fn namespace(team: usize) -> String {
    format!("team-{team}")
}

impl Layout {
    pub(crate) fn teams(self) -> usize {
        self.nodes.div_ceil(NODES_PER_TEAM)
    }

    pub(crate) fn pod(self, number: usize) -> Pod {
        let (node, slot) = (number % self.nodes, number / self.nodes);
        Pod { node, team: node / NODES_PER_TEAM, slot, app: slot % self.apps }
    }

    pub(super) fn pods_on(self, node: usize) -> usize {
        (node..self.pods).step_by(self.nodes).len()
    }

    fn replicas(self, team: usize, app: usize) -> usize {
        let nodes = (team * NODES_PER_TEAM..self.nodes).take(NODES_PER_TEAM);
        nodes.map(|node| (app..self.pods_on(node)).step_by(self.apps).len()).sum()
    }

    /// Makes all that a team has but its pods. No controller may be running, or it would make those.
    pub(crate) async fn found_team(self, admin: &Link, team: usize) -> Result<Team> {
        let name = namespace(team);
        let core = |resource| format!("/api/v1/namespaces/{name}/{resource}");
        let apps = |resource| format!("/apis/apps/v1/namespaces/{name}/{resource}");
        admin.create("/api/v1/namespaces", &json!({"metadata": {"name": name}})).await?;
        admin.create(&core("serviceaccounts"), &json!({"metadata": {"name": "default"}})).await?;
        let mut owners = Vec::new();
        for app in 0..self.apps {
            let name = app_name(app);
            admin.create(&core("secrets"), &manifests::secret(&name)).await?;
            if team * self.apps + app < self.services {
                admin.create(&core("services"), &manifests::service(&name)).await?;
            }
            let deployment = manifests::deployment(&name, self.replicas(team, app));
            let deployment = admin.create(&apps("deployments"), &deployment).await?;
            let set = manifests::replica_set(&deployment);
            let set = admin.create(&apps("replicasets"), &set).await?;
            owners.push(manifests::owner("ReplicaSet", &set));
        }
        Ok(Team(owners))
    }
}

/// Has Bulkhead enrol a node and certify a new key.
pub(super) async fn certify(admin: &Link, number: usize) -> Result<Dialer> {
    let (name, key) = (node_name(number), OwnKey::generate()?);
    let enrolments = format!("/apis/{API_VERSION}/{ENROLMENTS}");
    admin.create(&enrolments, &enrolment::object(&name, json!({}))).await?;
    let request = json!({"spec": {"request": key.request()?}});
    let issued = admin.create(&format!("{enrolments}/{name}/certificate"), &request).await?;
    admin.dialer.showing(&key.certified_by(issued.text("/status/certificate").into()))
}

impl Node {
    /// Makes its object, and connects with the certificate that `dialer` holds.
    pub(crate) async fn register(admin: &Link, number: usize, dialer: Dialer) -> Result<Arc<Self>> {
        let name = node_name(number);
        let object = admin.create("/api/v1/nodes", &manifests::node(&name, number)).await?;
        let link = Link::new(dialer.of_node(number), &admin.record);
        Ok(Arc::new(Self { number, name, uid: object.uid().into(), link }))
    }

    /// Registers it with a certificate of Bulkhead's.
    pub(crate) async fn enrol(admin: &Link, number: usize) -> Result<Arc<Self>> {
        Self::register(admin, number, certify(admin, number).await?).await
    }

    pub(super) fn namespace(&self) -> String {
        namespace(self.number / NODES_PER_TEAM)
    }
}

/// A write that `is_timed` starts the clock for its event.
impl Pod {
    fn name(&self) -> String {
        format!("{}-{}-{}", app_name(self.app), self.node, self.slot)
    }

    fn collection(&self) -> String {
        format!("/api/v1/namespaces/{}/pods", namespace(self.team))
    }

    pub(crate) fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.name())
    }

    pub(crate) async fn create(&self, client: &Link, team: &Team, is_timed: bool) -> Result<()> {
        self.write(client, Method::POST, self.collection(), is_timed, |mark| {
            let (app, node) = (app_name(self.app), node_name(self.node));
            let mut pod = manifests::pod(&app, &team.0[self.app], &self.name(), &node);
            pod["metadata"]["annotations"]["note"] = mark.into();
            pod
        })
        .await
    }

    /// Has its node patch its status.
    pub(crate) async fn report(&self, node: &Node, is_timed: bool) -> Result<()> {
        let patch = |mark: &str| manifests::running(self.node, self.slot, mark);
        self.write(&node.link, Method::PATCH, self.path() + "/status", is_timed, patch).await
    }

    pub(crate) async fn annotate(&self, client: &Link) -> Result<()> {
        let patch = |mark: &str| json!({"metadata": {"annotations": {"note": mark}}});
        self.write(client, Method::PATCH, self.path(), true, patch).await
    }

    async fn write(
        &self,
        client: &Link,
        method: Method,
        path: String,
        is_timed: bool,
        body: impl FnOnce(&str) -> Value,
    ) -> Result<()> {
        let mark = is_timed.then(|| client.record.mark(self.node));
        let body = body(&mark.as_ref().map_or("none".into(), ToString::to_string)).to_string();
        let outcome = client.call(method.clone(), &path, body).await;
        if let (Err(_), Some(mark)) = (&outcome, &mark) {
            client.record.withdraw(mark);
        }
        outcome.map(drop).with_context(|| format!("{method} {path}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_deployment_asks_for_the_pods_that_it_is_given() {
        let layout = Layout { nodes: 23, pods: 400, apps: 7, services: 0 };
        for (team, app) in (0..layout.teams()).flat_map(|team| (0..7).map(move |app| (team, app))) {
            let pods = (0..400).map(|number| layout.pod(number));
            let given = pods.filter(|pod| (pod.team, pod.app) == (team, app)).count();
            assert_eq!(layout.replicas(team, app), given);
        }
    }
}
