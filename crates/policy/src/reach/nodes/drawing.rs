//! The pods that are not on a node: those that it can steer there, and those that may just come.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::{Judge, Lost};
use crate::reach::graph::{Graph, Hop, Id};
use crate::reach::steering::{Closure, Demands, Lever};
use crate::reach::workload::Form;
use crate::reach::{Level, Schedulable, telling};

/// The workloads that a node would gain something by, the worst first.
#[derive(Default)]
pub(super) struct Candidates {
    /// Those whose pods come back when they go, by namespace and under `""` all together.
    replicas: HashMap<String, Vec<usize>>,
    pub(super) daemon_sets: Vec<usize>,
    /// Those with a token that leads off a node, each with its worst such token.
    powerful: Vec<(usize, Id)>,
}

impl Candidates {
    pub(super) fn of(graph: &Graph) -> Self {
        let (mut candidates, workloads) = (Self::default(), &graph.snapshot.workloads);
        let mut all = Vec::from_iter(0..workloads.len());
        all.sort_by_key(|id| Reverse(graph.vertices[*id].worst));
        let mut listed = HashSet::new();
        for id in all {
            let pod = &workloads[id].traits;
            if matches!(pod.form, Form::Settled | Form::Proposed) || pod.is_finished {
                continue;
            }
            if pod.is_daemon_set() {
                candidates.daemon_sets.push(id);
            } else if pod.form == Form::Replicas {
                for namespace in ["", &pod.namespace] {
                    candidates.replicas.entry(namespace.to_owned()).or_default().push(id);
                }
            }
            let token = graph.tokens_of(id).max_by_key(|token| graph.vertices[*token].worst);
            let token = token.filter(|it| graph.vertices[*it].worst.level > Level::Contained);
            if let Some(token) = token.filter(|it| listed.insert((&pod.owner, pod.placement, *it)))
            {
                candidates.powerful.push((id, token));
            }
        }
        candidates.powerful.sort_by_key(|(_, token)| Reverse(graph.vertices[*token].worst));
        candidates
    }
}

/// Something that the node holds or has drawn to itself, and the path up to it.
type Source = (Vec<Hop>, Rc<Closure>);

impl Judge<'_> {
    /// Follows steering until it yields no new means of steering, and then lists what else fits.
    pub(super) fn draw_pods(&mut self, lost: &mut Lost) {
        let held = lost.held.iter().map(|id| (Vec::new(), self.closure(*id)));
        let mut sources: Vec<Source> = held.filter(|(_, closure)| closure.steers()).collect();
        let demands = self.fitting.given(self.graph, &reshaping(&sources));
        self.list_schedulable(lost, &demands);

        let (mut drawn, mut is_first) = (HashSet::new(), true);
        while lost.report.verdict < Level::Admin {
            let mut arrivals = self.attract(lost, &sources, is_first);
            arrivals.extend(self.unseat(lost, &sources, is_first));
            let known = sources.len();
            for (path, workload) in arrivals.into_iter().filter(|(_, it)| drawn.insert(*it)) {
                lost.report.unjudged |= self.reaches_unjudged(workload);
                sources.extend(Some((path, self.closure(workload))).filter(|it| it.1.steers()));
            }
            if sources.len() == known {
                break;
            }
            is_first = false;
        }
    }

    /// DaemonSets that send a pod as soon as the node has changed itself to suit them.
    fn attract(
        &mut self,
        lost: &mut Lost,
        sources: &[Source],
        is_first: bool,
    ) -> Vec<(Vec<Hop>, usize)> {
        let graph = self.graph;
        let [now, changed] = [&[], &*reshaping(sources)].map(|it| self.fitting.given(graph, it));
        let mut arrivals = Vec::new();
        for &id in &Rc::clone(&self.candidates).daemon_sets {
            if self.fits(lost, &now, id) || !self.fits(lost, &changed, id) {
                continue;
            }
            let levers = sources.iter().flat_map(|(before, closure)| {
                closure.reshaping.iter().map(move |(lever, path)| (*lever, before, path))
            });
            let enough = levers.clone().find(|(lever, ..)| {
                let demands = self.fitting.given(graph, &[*lever]);
                self.fits(lost, &demands, id)
            });
            let Some((_, before, path)) = enough.or(levers.last()) else { continue };
            let path = [&before[..], path].concat();
            let floor = if is_first { Level::Contained } else { lost.report.verdict };
            self.arrive(lost, &path, id, floor);
            arrivals.push((path, id));
        }
        arrivals
    }

    /// Pods that are made anew until one lands on the node.
    fn unseat(
        &mut self,
        lost: &mut Lost,
        sources: &[Source],
        is_first: bool,
    ) -> Vec<(Vec<Hop>, usize)> {
        let (graph, candidates) = (self.graph, Rc::clone(&self.candidates));
        let demands = self.fitting.given(graph, &reshaping(sources));
        let (mut arrivals, mut tried) = (Vec::new(), HashSet::new());
        for (before, closure) in sources {
            for ((credential, index), path) in &closure.unseating {
                let namespace = &graph.step(*credential, *index).leave.target.namespace;
                if !is_first && (tried.contains("") || !tried.insert(&**namespace)) {
                    continue;
                }
                let path = [&before[..], path].concat();
                let mut floor = if is_first { Level::OtherNodes } else { lost.report.verdict };
                for &id in candidates.replicas.get(namespace).into_iter().flatten() {
                    let level = graph.vertices[id].worst.level;
                    if floor == Level::Admin {
                        break;
                    }
                    // Only a pod that steers further can lead to more than it is worth itself.
                    let has_moves =
                        || graph.tokens_of(id).any(|it| !graph.vertices[it].moves.is_empty());
                    let steers = level < Level::Admin && has_moves() && self.closure(id).steers();
                    if (level > floor || steers) && self.fits(lost, &demands, id) {
                        floor = self.arrive(lost, &path, id, floor);
                        arrivals.extend(steers.then(|| (path.clone(), id)));
                    }
                }
            }
        }
        arrivals
    }

    /// Records what a pod brings, if that is worse than `floor`, and gives the worse of the two.
    fn arrive(&mut self, lost: &mut Lost, path: &[Hop], workload: usize, floor: Level) -> Level {
        let graph = self.graph;
        let pod = &graph.snapshot.workloads[workload].traits;
        let level = graph.vertices[workload].worst.level;
        let brings_token = |token: Id| {
            graph.vertices[token].worst.level > Level::Contained && !lost.held.contains(&token)
        };
        let is_new = graph.tokens_of(workload).any(brings_token)
            || !pod.secrets.iter().all(|name| self.uses_secret(lost, &pod.namespace, name));
        if level <= floor || !is_new {
            return floor;
        }
        self.find(lost, level, &[path, &graph.path_from(workload)].concat());
        level
    }

    pub(super) fn fits(&self, lost: &Lost, demands: &[Demands], workload: usize) -> bool {
        let snapshot = self.graph.snapshot;
        demands[snapshot.workloads[workload].traits.placement].are_met_by(&snapshot.nodes[lost.id])
    }

    fn list_schedulable(&mut self, lost: &mut Lost, demands: &[Demands]) {
        let graph = self.graph;
        for &(id, token) in &Rc::clone(&self.candidates).powerful {
            if lost.held.contains(&token) || !self.fits(lost, demands, id) {
                continue;
            }
            let index = *self.schedulable.entry(id).or_insert_with(|| {
                self.result.schedulable.push(Schedulable {
                    workload: graph.snapshot.workloads[id].traits.to_string(),
                    level: graph.vertices[token].worst.level,
                    path: telling::steps(graph, &graph.path_from(token)),
                });
                self.result.schedulable.len() - 1
            });
            lost.report.schedulable.push(index);
        }
    }
}

fn reshaping(sources: &[Source]) -> Vec<Lever> {
    let levers = sources.iter().flat_map(|(_, closure)| &closure.reshaping);
    let mut levers: Vec<_> = levers.map(|(lever, _)| *lever).collect();
    levers.sort_unstable();
    levers.dedup();
    levers
}
