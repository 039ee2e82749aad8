//! Which pods a lost node can draw to itself.

use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;

use objects::edit::Edit;
use objects::meta::Meta;
use objects::placement::{NodeChoice, REQUIRED, Toleration};
use serde_json::Value;

use super::graph::{Graph, Hop, Id};
use super::moves::Move;
use super::probes::Effect;
use super::snapshot::Node;

/// A credential's move, by its index.
pub(super) type Lever = (Id, usize);

/// What a holding leads to, short of control of the cluster.
#[derive(Default)]
pub(super) struct Closure {
    pub(super) credentials: Vec<Id>,
    /// Moves that have pods made anew, one for each namespace, and the path to the end of each.
    pub(super) unseating: Vec<(Lever, Vec<Hop>)>,
    /// Moves that change the node's own object, likewise.
    pub(super) reshaping: Vec<(Lever, Vec<Hop>)>,
}

impl Closure {
    pub(super) fn of(graph: &Graph, start: Id) -> Self {
        let mut closure = Self::default();
        let mut came_by: HashMap<Id, (Id, Option<usize>)> = HashMap::new();
        let (mut queue, mut namespaces) = (VecDeque::from([start]), HashSet::new());
        while let Some(id) = queue.pop_front() {
            let vertex = &graph.vertices[id];
            closure
                .credentials
                .extend((!vertex.rights.is_empty() || !vertex.gaps.is_empty()).then_some(id));
            for (index, (step, _)) in vertex.moves.iter().enumerate() {
                let levers = match step.probe.effect {
                    Effect::Reshapes => &mut closure.reshaping,
                    Effect::Unseats if namespaces.insert(&step.leave.target.namespace) => {
                        &mut closure.unseating
                    }
                    _ => continue,
                };
                let (mut path, mut at) = (vec![Hop::Move(id, index), Hop::At(id)], id);
                while let Some(&(from, step)) = came_by.get(&at) {
                    path.extend(step.map(|index| Hop::Move(from, index)));
                    path.push(Hop::At(from));
                    at = from;
                }
                path.reverse();
                levers.push(((id, index), path));
            }
            // From here all is reached, and there is nothing more to learn.
            if graph.is_admin(id) {
                continue;
            }
            let gains = vertex.moves.iter().enumerate();
            let gains =
                gains.flat_map(|(index, (_, to))| to.iter().map(move |to| (*to, Some(index))));
            for (to, step) in vertex.contents.iter().map(|to| (*to, None)).chain(gains) {
                if to != start && !came_by.contains_key(&to) {
                    came_by.insert(to, (id, step));
                    queue.push_back(to);
                }
            }
        }
        closure
    }

    pub(super) fn steers(&self) -> bool {
        !self.unseating.is_empty() || !self.reshaping.is_empty()
    }
}

/// Pods' demands on a node, less those that the node can meet by changing itself.
#[derive(Default)]
pub(super) struct Fitting(HashMap<Vec<Lever>, Rc<[Demands]>>);

pub(super) struct Demands {
    choice: NodeChoice,
    /// `None` if the node can shed its taints.
    tolerations: Option<Vec<Toleration>>,
}

impl Fitting {
    /// What is left of each of the snapshot's placements, for a node that has these moves.
    pub(super) fn given(&mut self, graph: &Graph, reshaping: &[Lever]) -> Rc<[Demands]> {
        if let Some(known) = self.0.get(reshaping) {
            return Rc::clone(known);
        }
        let moves: Vec<_> = reshaping.iter().map(|(id, index)| graph.step(*id, *index)).collect();
        let all = graph.snapshot.placements.iter().map(|pod| Demands::left(pod.clone(), &moves));
        Rc::clone(self.0.entry(reshaping.to_vec()).or_insert(all.collect()))
    }
}

impl Demands {
    fn left(mut pod: Value, moves: &[&Move]) -> Self {
        let is_free = |key: &str| {
            let field = format!("/metadata/labels/{}", key.replace('/', "~1"));
            moves.iter().any(|step| step.leave.reaches(&field))
        };
        if let Some(selector) = pod.make("/spec/nodeSelector").as_object_mut() {
            selector.retain(|key, _| !is_free(key));
        }
        let required = format!("/spec/affinity/nodeAffinity/{REQUIRED}");
        let mut is_met = false;
        pod.each(&format!("{required}/nodeSelectorTerms/*"), |term| {
            let asks = |term: &Value| {
                !term.items("/matchExpressions").is_empty()
                    || !term.items("/matchFields").is_empty()
            };
            let asked = asks(term);
            term.retain("/matchExpressions", |it| !is_free(it.text("/key")));
            is_met |= asked && !asks(term);
        });
        if is_met {
            pod.remove(&required);
        }
        let sheds_taints = moves.iter().any(|step| {
            step.leave.target.subresource.is_empty() && step.leave.reaches("/spec/taints")
        });
        let tolerations = pod.items("/spec/tolerations").iter().map(Toleration::read);
        Self {
            choice: NodeChoice::read(&pod),
            tolerations: (!sheds_taints).then(|| tolerations.collect()),
        }
    }

    /// Room is left aside, since a node reports its own.
    pub(super) fn are_met_by(&self, node: &Node) -> bool {
        let bears = |tolerations: &Vec<Toleration>| {
            node.taints.iter().all(|taint| tolerations.iter().any(|it| it.excuses(taint)))
        };
        self.tolerations.as_ref().is_none_or(bears) && self.choice.allows(&node.object)
    }
}
