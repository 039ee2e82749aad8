//! The verdict on each node, put together from what all nodes share.

mod drawing;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use self::drawing::Candidates;
use super::graph::{Graph, Hop, Id};
use super::moves::{Object, parts};
use super::steering::{Closure, Fitting};
use super::{Credential, Finding, Held, Judgement, Level, NodeReport, telling};

/// Judges the `chosen` nodes, adds to `gaps` what it could not know, and calls `tick` after each.
pub(super) fn judge(
    graph: &Graph,
    chosen: &[usize],
    gaps: &mut BTreeSet<String>,
    mut tick: impl FnMut(),
) -> Judgement {
    let mut judge = Judge {
        graph,
        result: Judgement::default(),
        candidates: Rc::new(Candidates::of(graph)),
        fitting: Fitting::default(),
        closures: HashMap::new(),
        leads: HashMap::new(),
        is_unjudged: HashMap::new(),
        credentials: HashMap::new(),
        findings: HashMap::new(),
        schedulable: HashMap::new(),
    };
    for node in chosen {
        let report = judge.node(*node);
        judge.result.verdict = judge.result.verdict.max(report.verdict);
        judge.result.nodes.push(report);
        tick();
    }
    gaps.extend(judge.credentials.keys().flat_map(|id| graph.vertices[*id].gaps.clone()));
    judge.result
}

struct Judge<'a> {
    graph: &'a Graph<'a>,
    result: Judgement,
    candidates: Rc<Candidates>,
    fitting: Fitting,
    // What has been worked out for a vertex.
    closures: HashMap<Id, Rc<Closure>>,
    leads: HashMap<Id, Rc<[Lead]>>,
    is_unjudged: HashMap<Id, bool>,
    // Where things are in the result.
    credentials: HashMap<Id, usize>,
    findings: HashMap<Vec<Hop>, usize>,
    schedulable: HashMap<usize, usize>,
}

/// A finding for whichever node holds the credential, unless the object is that node's own.
struct Lead {
    level: Level,
    path: Vec<Hop>,
    object: Option<Object>,
}

/// The node that is being judged.
struct Lost {
    id: usize,
    /// The workloads whose Secrets and tokens it has.
    workloads: Vec<usize>,
    held: Vec<Id>,
    report: NodeReport,
}

impl Judge<'_> {
    fn node(&mut self, id: usize) -> NodeReport {
        let mut lost = self.take_stock(id);
        for credential in lost.held.clone() {
            lost.report.unjudged |= self.reaches_unjudged(credential);
            for lead in self.leads(credential).iter() {
                if !lead.object.as_ref().is_some_and(|object| self.is_own(&lost, object)) {
                    self.find(&mut lost, lead.level, &lead.path);
                }
            }
        }
        self.draw_pods(&mut lost);
        let (mut report, findings) = (lost.report, &self.result.findings);
        report
            .findings
            .sort_by_key(|id| (Reverse(findings[*id].level), findings[*id].path.len(), *id));
        report.findings.dedup();
        report
    }

    /// Collects the credentials on a node.
    fn take_stock(&mut self, id: usize) -> Lost {
        let (graph, node) = (self.graph, &self.graph.snapshot.nodes[id]);
        let report = NodeReport {
            name: node.name.clone(),
            control_plane: node.is_control_plane,
            ..NodeReport::default()
        };
        let mut lost = Lost { id, workloads: Vec::new(), held: Vec::new(), report };
        self.hold(&mut lost, graph.certificates[id], None);
        if !graph.vertices[graph.anonymous].is_idle() {
            self.hold(&mut lost, graph.anonymous, None);
        }
        // A DaemonSet that suits the node sends it a pod, whether or not one is there yet.
        let (candidates, demands) = (Rc::clone(&self.candidates), self.fitting.given(graph, &[]));
        let due = candidates.daemon_sets.iter().filter(|it| self.fits(&lost, &demands, **it));
        let due = Vec::from_iter(due.map(|index| (*index, None)));
        for &(index, pod) in node.workloads.iter().chain(&due) {
            let workload = &graph.snapshot.workloads[index];
            if !graph.rules.serve(workload.traits.is_finished) {
                continue;
            }
            lost.workloads.push(index);
            for token in graph.tokens_of(index) {
                if graph.vertices[token].is_idle() || lost.held.contains(&token) {
                    continue;
                }
                let pod = pod.map_or_else(
                    || workload.traits.to_string(),
                    |pod| format!("{}/{}", workload.traits.namespace, workload.pods[pod].1),
                );
                self.hold(&mut lost, token, Some(pod));
            }
        }
        lost
    }

    fn hold(&mut self, lost: &mut Lost, id: Id, pod: Option<String>) {
        lost.held.push(id);
        lost.report.credentials.push(Held { credential: self.credential(id), pod });
    }

    fn is_own(&self, lost: &Lost, object: &Object) -> bool {
        match object {
            Object::OfNode(node) => *node == lost.id,
            Object::Secret((namespace, name)) => self.uses_secret(lost, namespace, name),
        }
    }

    fn uses_secret(&self, lost: &Lost, namespace: &str, name: &String) -> bool {
        let mut pods = lost.workloads.iter().map(|id| &self.graph.snapshot.workloads[*id].traits);
        pods.any(|pod| pod.namespace == namespace && pod.secrets.contains(name))
    }

    /// Where each of a credential's moves leads. Of those that make one request, the worst stays.
    fn leads(&mut self, credential: Id) -> Rc<[Lead]> {
        let graph = self.graph;
        Rc::clone(self.leads.entry(credential).or_insert_with(|| {
            let moves = graph.vertices[credential].moves.iter().enumerate();
            let mut all: Vec<_> =
                moves.map(|(index, (step, _))| (graph.path_by(credential, index), step)).collect();
            all.sort_by_key(|((level, _), _)| Reverse(*level));
            let mut seen = HashSet::new();
            all.retain(|((level, _), step)| {
                let request = (parts(&step.leave.target), &step.verbs, &step.object);
                *level > Level::Contained && seen.insert(request)
            });
            let leads = all.into_iter();
            leads
                .map(|((level, path), step)| Lead { level, path, object: step.object.clone() })
                .collect()
        }))
    }

    fn closure(&mut self, start: Id) -> Rc<Closure> {
        let graph = self.graph;
        Rc::clone(self.closures.entry(start).or_insert_with(|| Rc::new(Closure::of(graph, start))))
    }

    /// Puts the credentials that `start` leads to in the result, and says whether any has a right
    /// that is not judged.
    fn reaches_unjudged(&mut self, start: Id) -> bool {
        if let Some(known) = self.is_unjudged.get(&start) {
            return *known;
        }
        let mut is_unjudged = false;
        for id in &self.closure(start).credentials {
            let credential = self.credential(*id);
            is_unjudged |= self.result.credentials[credential].rights.iter().any(|it| it.unjudged);
        }
        self.is_unjudged.insert(start, is_unjudged);
        is_unjudged
    }

    fn credential(&mut self, id: Id) -> usize {
        *self.credentials.entry(id).or_insert_with(|| {
            let vertex = &self.graph.vertices[id];
            let mut rights = vertex.rights.clone();
            // Nothing can be worse than what is known of it.
            if self.graph.is_admin(id) {
                rights.iter_mut().for_each(|right| right.unjudged = false);
            }
            let name = vertex.holding.name(self.graph.snapshot).unwrap_or_default();
            self.result.credentials.push(Credential { name, scoped: vertex.is_scoped, rights });
            self.result.credentials.len() - 1
        })
    }

    /// Adds a finding to a node. `path` starts at one of its credentials.
    fn find(&mut self, lost: &mut Lost, level: Level, path: &[Hop]) {
        let id = self.findings.get(path).copied().unwrap_or_else(|| {
            let (Hop::At(start) | Hop::Move(start, _)) = path[0];
            let (credential, steps) = (self.credential(start), telling::steps(self.graph, path));
            let fix = telling::fix(self.graph, path, &steps[0]);
            let finding =
                Finding { level, credential, path: steps, fix, stopped_by_scoping: false };
            self.findings.insert(path.to_vec(), self.result.findings.len());
            self.result.findings.push(finding);
            self.result.findings.len() - 1
        });
        lost.report.verdict = lost.report.verdict.max(level);
        lost.report.findings.push(id);
    }
}
