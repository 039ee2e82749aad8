//! The decision: for each waiting pod, the best node that fits it, or why none does.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use objects::placement::Usage;

use super::census::{Census, Surroundings};
use super::cluster::Cluster;
use super::misfit::Misfit;
use super::node::Node;
use super::pod::Waiting;
use super::storage::Needs;
use crate::control::Key;

/// A verdict on one pod, as it was at one version.
#[derive(Clone)]
pub(super) struct Action {
    pub(super) uid: String,
    pub(super) resource_version: String,
    pub(super) verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Verdict {
    Bind {
        node: String,
    },
    /// Tells the node to these claims, each at a version, so that they get their volumes there.
    Select {
        node: String,
        claims: Vec<(String, String)>,
    },
    Unschedulable {
        message: String,
        /// Whether the pod was not marked so before.
        first: bool,
    },
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.verdict {
            Verdict::Bind { node } => write!(f, "give node {node} the pod"),
            Verdict::Select { node, .. } => write!(f, "select node {node} for the claims of pod"),
            Verdict::Unschedulable { .. } => f.write_str("report why no node fits pod"),
        }
    }
}

/// A node, with what its pods take and what this plan has added to that.
struct Candidate<'a> {
    node: &'a Node,
    usage: Cow<'a, Usage>,
}

/// Serves pods by priority and then by age. One that fits nowhere holds up no other.
pub(super) fn plan(cluster: &Cluster, most: usize) -> Vec<(Key, Action)> {
    let is_due = !cluster.waiting.is_empty() && cluster.namespaces.objects().is_some();
    let Some(nodes) = cluster.nodes.objects().filter(|_| is_due) else { return Vec::new() };
    let nodes = Vec::from_iter(nodes.values());
    let mut census = Census::new(cluster, &nodes);
    let mut candidates: Vec<_> = nodes
        .iter()
        .map(|node| Candidate { node, usage: Cow::Borrowed(cluster.usage(&node.name)) })
        .collect();
    let mut queue: Vec<_> = cluster.waiting.iter().collect();
    queue.retain(|(_, pod)| pod.claims.is_empty() || cluster.storage.is_listed());
    queue.sort_by_key(|(_, pod)| (Reverse(pod.priority), pod.created));
    let mut claimed = BTreeSet::new();

    let actions = queue.into_iter().filter_map(|(key, pod)| {
        let is_taken = |claim: &Key| claimed.contains(claim) || cluster.is_claim_used(claim);
        let choice = cluster.storage.needs(key, pod, is_taken).and_then(|needs| {
            let around = census.surroundings(&key.namespace, pod);
            Ok((choose(pod, &needs, &around, &candidates)?, needs))
        });
        let verdict = match choice {
            // A pod that waits for its volumes holds its place meanwhile.
            Ok((index, needs)) => {
                candidates[index].usage.to_mut().add(&pod.demand);
                census.add(index, &key.namespace, &pod.presence);
                claimed.extend(pod.claims.iter().map(|it| key.sibling(&it.claim)));
                let (node, claims) = (nodes[index].name.clone(), needs.untold());
                match claims[..] {
                    _ if needs.are_met() => Verdict::Bind { node },
                    [] => return None,
                    _ => Verdict::Select { node, claims },
                }
            }
            Err(message) if pod.reported.as_ref() == Some(&message) => return None,
            Err(message) => Verdict::Unschedulable { message, first: pod.reported.is_none() },
        };
        let (uid, resource_version) = (pod.uid.clone(), pod.resource_version.clone());
        Some((key.clone(), Action { uid, resource_version, verdict }))
    });
    actions.take(most).collect()
}

/// The index of the best candidate, or why none fits.
fn choose<'a>(
    pod: &'a Waiting,
    needs: &Needs<'a>,
    around: &Surroundings<'_>,
    candidates: &[Candidate<'a>],
) -> Result<usize, String> {
    if let Some(constraint) = pod.unsupported {
        return Err(format!(
            "This scheduler does not evaluate {constraint}, so it leaves the pod unplaced. \
             Remove that from the pod, or set its nodeName or schedulerName."
        ));
    }
    let total = candidates.len();
    let mut misfits = BTreeMap::<Misfit<'_>, usize>::new();
    let fitting = candidates.iter().enumerate().filter(|(_, candidate)| {
        let reasons = candidate.misfits(pod, needs, around);
        let fits = reasons.is_empty();
        reasons.into_iter().for_each(|reason| *misfits.entry(reason).or_default() += 1);
        fits
    });
    if let Some((best, _)) = fitting.min_by_key(|(_, candidate)| candidate.cost(pod, around)) {
        return Ok(best);
    }
    let reasons: Vec<_> = misfits.iter().map(|(why, count)| format!("{count} {why}")).collect();
    let reasons =
        if total == 0 { "none has joined the cluster".into() } else { reasons.join(", ") };
    Err(format!("0/{total} nodes are available: {reasons}."))
}

impl<'a> Candidate<'a> {
    /// The first rule that keeps the pod out, or else every resource that is short.
    fn misfits(
        &self,
        pod: &'a Waiting,
        needs: &Needs<'a>,
        around: &Surroundings<'_>,
    ) -> Vec<Misfit<'a>> {
        if let Some(taint) = pod.untolerated(self.node).find(|taint| taint.forbids()) {
            vec![Misfit::Taint(taint)]
        } else if !pod.choice.allows(self.node) {
            vec![Misfit::NotSelected]
        } else if let Some(misfit) = needs.misfit(self.node).or_else(|| around.misfit(self.node)) {
            vec![misfit]
        } else if let Some(port) = self.usage.taken_port(&pod.demand) {
            vec![Misfit::Port(port)]
        } else {
            self.usage
                .shortages(|name| self.node.allocatable(name), &pod.demand)
                .map(Misfit::Short)
                .collect()
        }
    }

    /// Discouraging taints count most, then the pod's preferences, then its spread, then load.
    fn cost(&self, pod: &Waiting, around: &Surroundings<'_>) -> impl Ord + use<> {
        let Self { node, usage } = self;
        (
            pod.untolerated(node).count(),
            Reverse(pod.choice.preference(*node) + around.attraction(node)),
            around.crowding(node),
            usage.load(|name| node.allocatable(name), &pod.demand),
        )
    }
}
