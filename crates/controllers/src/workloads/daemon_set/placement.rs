//! Which nodes get a new pod of a DaemonSet, and which pods go.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use objects::children::revision;

use super::model::{DaemonSet, Fit, Node, Status};
use crate::amount::Round;
use crate::control::{Cache, Plan};
use crate::shared::Text;
use crate::workloads::pod::{Availability, Phase, Pod};
use crate::workloads::seconds::after;

const LONGEST_WAIT: i64 = 15 * 60;

/// For each node where the pod has ended lately: which pod, when it may be replaced, and after
/// how many seconds. A node that refuses the pod would otherwise be sent new ones without pause.
#[derive(Default)]
pub(super) struct Restarts(HashMap<Text, (Text, Timestamp, i64)>);

impl Restarts {
    fn due(&mut self, pod: &Pod, now: Timestamp) -> Timestamp {
        let fresh = || (pod.uid.clone(), now, 0);
        let (uid, due, wait) = self.0.entry(pod.node.clone()).or_insert_with(fresh);
        if *uid != pod.uid {
            *wait = (*wait * 2).clamp(1, LONGEST_WAIT);
            (*uid, *due) = (pod.uid.clone(), after(now, *wait));
        }
        *due
    }
}

#[derive(Default)]
pub(super) struct Placement<'a> {
    /// The Events and the wake-up.
    pub(super) plan: Plan,
    pub(super) create: Vec<&'a str>,
    pub(super) delete: Vec<&'a Pod>,
    pub(super) status: Status,
}

/// The pods that stay on a node that should have one: the oldest of each vintage.
struct Seat<'a> {
    node: &'a str,
    new: Option<&'a Pod>,
    old: Option<&'a Pod>,
}

impl<'a> Placement<'a> {
    pub(super) fn of(
        set: &DaemonSet,
        hash: &str,
        available: Availability,
        nodes: &'a Cache<Node>,
        pods: &[&'a Pod],
        restarts: &mut Restarts,
    ) -> Self {
        let (mut this, now) = (Self::default(), available.now);
        restarts.0.retain(|_, (_, due, _)| now < after(*due, 2 * LONGEST_WAIT));
        let mut by_node = BTreeMap::<&str, Vec<&Pod>>::new();
        pods.iter().for_each(|pod| by_node.entry(&pod.node).or_default().push(pod));
        let is_new = |pod: &Pod| pod.label(revision::LABEL) == Some(hash);

        let mut seats = Vec::new();
        for (key, node) in nodes.iter() {
            let (fit, mut here) = (set.fit(node), by_node.remove(&*key.name).unwrap_or_default());
            if fit == Fit::Wanted && here.is_empty() {
                this.create.push(&key.name);
            }
            here.retain(|pod| !pod.is_terminating);
            here.sort_by_key(|pod| (!pod.is_bound, pod.seniority()));
            this.count(fit, here.first().copied(), is_new, available);
            let mut seat = Seat { node: &key.name, new: None, old: None };
            for pod in here {
                let place = if is_new(pod) { &mut seat.new } else { &mut seat.old };
                if fit == Fit::Barred || place.is_some() {
                    this.delete.push(pod);
                } else if pod.is_finished() {
                    this.replace_ended(set, pod, restarts.due(pod, now), now);
                } else {
                    *place = Some(pod);
                }
            }
            // Two share a node only while the new one proves itself.
            if let (Some(new), Some(old)) = (seat.new, seat.old)
                && (available.of(new) || !old.is_ready())
            {
                this.delete.extend(seat.old.take());
            }
            seats.extend((fit == Fit::Wanted).then_some(seat));
        }
        // Those that were bound to a node that has gone are the pod collector's.
        let homeless = by_node.into_values().flatten();
        this.delete.extend(homeless.filter(|pod| !pod.is_bound && !pod.is_terminating));
        this.roll(set, &seats, available);
        this.status.observed_generation = set.generation;
        this
    }

    fn replace_ended(&mut self, set: &DaemonSet, pod: &'a Pod, due: Timestamp, now: Timestamp) {
        if now < due {
            return self.plan.wake_at(due);
        }
        self.delete.push(pod);
        let message =
            format!("Pod {} has ended on node {}, and is replaced", pod.key.name, pod.node);
        self.plan.note(match pod.phase {
            Phase::Failed => set.subject.warning("FailedDaemonPod", message),
            _ => set.subject.normal("SucceededDaemonPod", message),
        });
    }

    /// Replaces old pods: those that do not work at once, the others as the allowance permits.
    fn roll(&mut self, set: &DaemonSet, seats: &[Seat<'a>], available: Availability) {
        let Some(rolling) = set.spec.update_strategy.rolling() else { return };
        let (surge, unavailable) =
            rolling.allowance(self.status.desired_number_scheduled, Round::Up);
        let works = |pod: Option<&Pod>| pod.is_some_and(|pod| available.of(pod));
        let outdated = seats.iter().filter(|seat| seat.new.is_none() && seat.old.is_some());
        let (working, broken): (Vec<&Seat>, Vec<&Seat>) =
            outdated.partition(|seat| works(seat.old));
        let is_under_way = |seat: &&Seat| match surge {
            0 => !works(seat.new) && !works(seat.old),
            _ => seat.old.is_some() && (seat.new.is_some() || !works(seat.old)),
        };
        let allowed = usize::try_from(if surge > 0 { surge } else { unavailable }).unwrap_or(0);
        let room = allowed.saturating_sub(seats.iter().filter(is_under_way).count());
        for seat in broken.into_iter().chain(working.into_iter().take(room)) {
            if surge > 0 { self.create.push(seat.node) } else { self.delete.extend(seat.old) }
        }
    }

    fn count(
        &mut self,
        fit: Fit,
        oldest: Option<&Pod>,
        is_new: impl Fn(&Pod) -> bool,
        available: Availability,
    ) {
        let status = &mut self.status;
        if fit != Fit::Wanted {
            status.number_misscheduled += i64::from(oldest.is_some());
            return;
        }
        let is_available = oldest.is_some_and(|pod| available.of(pod));
        status.desired_number_scheduled += 1;
        status.current_number_scheduled += i64::from(oldest.is_some());
        status.updated_number_scheduled += i64::from(oldest.is_some_and(is_new));
        status.number_ready += i64::from(oldest.is_some_and(|pod| pod.is_ready()));
        status.number_available += i64::from(is_available);
        status.number_unavailable += i64::from(!is_available);
    }
}
