//! Everything that can be reached from any node, and the worst that each holding leads to.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use serde_json::json;

use super::asking::Asker;
use super::holding::Holding;
use super::moves::{Move, Mover};
use super::snapshot::{Origin, Snapshot};
use super::{Level, Right, rights};
use crate::{Identity, Rules, State, rbac};

/// The name of the binding that an opponent makes. No real one can have a slash in its name.
pub(super) const NEW_BINDING: &str = "/new";
/// A request outweighs any run of things that merely contain each other.
const MOVE_COST: u32 = 16;

pub(super) type Id = usize;

pub(super) struct Graph<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) rules: Rules,
    pub(super) vertices: Vec<Vertex>,
    /// The vertex of each node's certificate. A workload's [`Holding::Guest`] has its own index.
    pub(super) certificates: Vec<Id>,
    pub(super) anonymous: Id,
}

pub(super) struct Vertex {
    pub(super) holding: Holding,
    pub(super) contents: Vec<Id>,
    /// Each with what it gains.
    pub(super) moves: Vec<(Move, Vec<Id>)>,
    pub(super) rights: Vec<Right>,
    pub(super) is_scoped: bool,
    /// What of its grants cannot be known.
    pub(super) gaps: Vec<String>,
    pub(super) worst: Outcome,
    /// The move and the vertex that come next on the way there.
    next: (Option<usize>, Option<Id>),
}

/// The greater of two is worse, or as bad and nearer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Outcome {
    pub(super) level: Level,
    cost: Reverse<u32>,
}

/// One element of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Hop {
    At(Id),
    /// A credential's move, by its index.
    Move(Id, usize),
}

impl Vertex {
    /// Whether it is a credential that is good for nothing.
    pub(super) fn is_idle(&self) -> bool {
        self.rights.is_empty() && self.gaps.is_empty() && self.moves.is_empty()
    }
}

impl Outcome {
    fn of(level: Level) -> Self {
        Self { level, cost: Reverse(0) }
    }

    fn after(self, cost: u32) -> Self {
        Self { cost: Reverse(self.cost.0 + cost), ..self }
    }
}

impl<'a> Graph<'a> {
    /// Starts from every workload and every node's certificate, and follows all that they lead to.
    pub(super) fn grow(snapshot: &'a Snapshot, rules: Rules) -> Self {
        let state = snapshot.roles.state(rules);
        let mut growth =
            Growth { state, unscoped: None, ids: HashMap::new(), vertices: Vec::new() };
        for workload in 0..snapshot.workloads.len() {
            growth.id(Holding::Guest(workload));
        }
        let nodes = 0..snapshot.nodes.len();
        let certificates = nodes.map(|it| growth.id(Holding::certificate(snapshot, it))).collect();
        let anonymous = growth.id(Holding::Anonymous);
        let mut done = 0;
        while done < growth.vertices.len() {
            growth.expand(snapshot, done);
            done += 1;
        }
        let mut graph =
            Self { snapshot, rules, vertices: growth.vertices, certificates, anonymous };
        graph.find_worst();
        graph
    }

    /// Dijkstra's search, backwards from all harms at once and the worst first.
    fn find_worst(&mut self) {
        let mut sources = vec![Vec::new(); self.vertices.len()];
        let mut queue = BinaryHeap::new();
        for (id, vertex) in self.vertices.iter().enumerate() {
            queue
                .push((Outcome::of(vertex.holding.harm(self.snapshot)), Reverse((id, None, None))));
            vertex.contents.iter().for_each(|inner| sources[*inner].push((id, None)));
            for (index, (step, gains)) in vertex.moves.iter().enumerate() {
                let harm = Outcome::of(step.probe.harm).after(MOVE_COST);
                queue.push((harm, Reverse((id, Some(index), None))));
                gains.iter().for_each(|gain| sources[*gain].push((id, Some(index))));
            }
        }
        let is_open = |vertex: &Vertex| vertex.worst.level == Level::Contained;
        while let Some((outcome, Reverse((id, step, to)))) = queue.pop() {
            if outcome.level == Level::Contained || !is_open(&self.vertices[id]) {
                continue;
            }
            (self.vertices[id].worst, self.vertices[id].next) = (outcome, (step, to));
            for &(from, step) in sources[id].iter().filter(|it| is_open(&self.vertices[it.0])) {
                let cost = if step.is_some() { MOVE_COST } else { 1 };
                queue.push((outcome.after(cost), Reverse((from, step, Some(id)))));
            }
        }
    }

    /// The shortest path from a vertex to the worst that it leads to.
    pub(super) fn path_from(&self, start: Id) -> Vec<Hop> {
        let (mut path, mut at) = (Vec::new(), Some(start));
        while let Some(id) = at {
            let (step, to) = self.vertices[id].next;
            path.push(Hop::At(id));
            path.extend(step.map(|index| Hop::Move(id, index)));
            at = to;
        }
        path
    }

    /// The same, for a path that must begin with one move.
    pub(super) fn path_by(&self, start: Id, index: usize) -> (Level, Vec<Hop>) {
        let (step, gains) = &self.vertices[start].moves[index];
        let mut path = vec![Hop::At(start), Hop::Move(start, index)];
        let worst = |id: &&Id| (self.vertices[**id].worst, Reverse(**id));
        if let Some(&gain) = gains.iter().max_by_key(worst) {
            let (level, rest) = (self.vertices[gain].worst.level, self.path_from(gain));
            // If it only leads back to an administrator, another of its moves is the finding.
            let is_circle = self.is_admin(start) && rest.contains(&Hop::At(start));
            if level > step.probe.harm && !is_circle {
                path.extend(rest);
                return (level, path);
            }
        }
        (step.probe.harm, path)
    }

    /// Whether a vertex controls the cluster from every node, also from one whose own object a
    /// move of it names.
    pub(super) fn is_admin(&self, id: Id) -> bool {
        let Vertex { worst, next: (step, _), .. } = &self.vertices[id];
        worst.level == Level::Admin
            && step.is_none_or(|index| self.step(id, index).object.is_none())
    }

    pub(super) fn step(&self, credential: Id, index: usize) -> &Move {
        &self.vertices[credential].moves[index].0
    }

    /// The credentials in a workload's pod on the lost node.
    pub(super) fn tokens_of(&self, workload: usize) -> impl Iterator<Item = Id> {
        let inside = |id: &Id| *self.vertices[*id].contents.first().unwrap_or(id);
        self.vertices[workload].contents.iter().map(inside)
    }
}

struct Growth {
    state: State,
    /// The same roles with no scopes, once a scope can be lifted.
    unscoped: Option<State>,
    ids: HashMap<Holding, Id>,
    vertices: Vec<Vertex>,
}

impl Growth {
    fn id(&mut self, holding: Holding) -> Id {
        *self.ids.entry(holding.plain(&self.state)).or_insert_with_key(|holding| {
            self.vertices.push(Vertex {
                holding: holding.clone(),
                contents: Vec::new(),
                moves: Vec::new(),
                rights: Vec::new(),
                is_scoped: false,
                gaps: Vec::new(),
                worst: Outcome::default(),
                next: (None, None),
            });
            self.vertices.len() - 1
        })
    }

    fn expand(&mut self, snapshot: &Snapshot, id: Id) {
        let holding = self.vertices[id].holding.clone();
        let Some(identity) = holding.identity().map(Arc::new) else {
            let contents = holding.contents(snapshot, &self.state).into_iter();
            self.vertices[id].contents = contents.map(|inner| self.id(inner)).collect();
            return;
        };
        self.bind(&holding, &identity);
        let state = match holding {
            Holding::Lifted(_) => {
                &*self.unscoped.get_or_insert_with(|| snapshot.roles.state(Rules::Stock))
            }
            _ => &self.state,
        };
        let asker = Asker::new(snapshot, state, &holding, &identity);
        let moves = Mover { snapshot, asker: &asker, holding: &holding }.moves();
        let vertex = &mut self.vertices[id];
        (vertex.rights, vertex.is_scoped) = (rights::of(&asker, &moves), asker.is_scoped);
        // In a cluster such a binding grants nothing. Files may only have left the role out.
        if snapshot.origin == Origin::Files {
            let bindings = state.rbac.held_anywhere(&identity);
            let dangling = bindings.filter(|it| state.rbac.role_bound_by(it).is_none());
            vertex.gaps = dangling
                .map(|binding| format!("the role is missing for {binding}; add it to the files"))
                .collect();
        }
        for mut step in moves {
            let gains = std::mem::take(&mut step.gains).into_iter().map(|it| self.id(it)).collect();
            self.vertices[id].moves.push((step, gains));
        }
    }

    /// Makes the binding that a [`Holding::Role`] stands for, in place of the last such.
    fn bind(&mut self, holding: &Holding, identity: &Identity) {
        let Holding::Role { namespace, role: (home, name) } = holding else { return };
        let kind = if home.is_empty() { "ClusterRole" } else { "Role" };
        let subject = json!({"kind": "User", "name": identity.name});
        let binding = json!({"roleRef": {"kind": kind, "name": name}, "subjects": [subject]});
        self.state.apply(rbac::GROUP, "rolebindings", namespace, NEW_BINDING, Some(&binding));
    }
}
