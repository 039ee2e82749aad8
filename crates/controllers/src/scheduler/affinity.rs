//! Which neighbours a pod seeks or refuses, and how evenly it is to be spread.
//!
//! The server has already folded `matchLabelKeys` into the selectors that are read here.

use objects::meta::Meta;
use objects::placement::REQUIRED;
use objects::selector::LabelSelector;
use serde_json::Value;

use crate::labels::Labels;

const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// A set of pods.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Selection {
    selector: LabelSelector,
    namespaces: Vec<String>,
    /// Selects more namespaces.
    namespace_selector: Option<LabelSelector>,
    /// A pod that is being deleted is still a neighbour, but no longer evens out a spread.
    counts_leaving: bool,
}

/// What a pod is to its neighbours.
#[derive(PartialEq)]
pub(super) struct Presence {
    labels: Labels,
    is_leaving: bool,
    /// They concern the pods that come later too.
    pub(super) terms: Box<[Term]>,
}

/// One term of pod affinity or anti-affinity.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Term {
    pub(super) pods: Selection,
    /// Nodes with the same value of this label are one domain, whose pods are neighbours.
    pub(super) topology_key: String,
    pub(super) stance: Stance,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Stance {
    Requires,
    Refuses,
    /// The weight is negative for anti-affinity.
    Prefers(i64),
}

/// One topology spread constraint.
#[derive(PartialEq)]
pub(super) struct Spread {
    pub(super) pods: Selection,
    pub(super) topology_key: String,
    pub(super) is_required: bool,
    pub(super) max_skew: i64,
    pub(super) min_domains: usize,
    /// Whether nodes that the pod does not select are left out of the count.
    pub(super) honours_choice: bool,
    /// Whether nodes whose taints keep the pod out are.
    pub(super) honours_taints: bool,
}

impl Selection {
    fn read(term: &Value, own_namespace: &str, counts_leaving: bool) -> Self {
        // Validation refuses a selector that does not parse.
        let selector = |field| LabelSelector::from_value(&term[field]).unwrap_or_default();
        let namespace_selector =
            term.has("/namespaceSelector").then(|| selector("namespaceSelector"));
        let mut namespaces: Vec<_> = term.texts("/namespaces").map(String::from).collect();
        if namespaces.is_empty() && namespace_selector.is_none() {
            namespaces.push(own_namespace.into());
        }
        Self { selector: selector("labelSelector"), namespaces, namespace_selector, counts_leaving }
    }

    pub(super) fn covers<'a>(
        &self,
        namespace: &str,
        namespace_labels: impl FnOnce() -> Option<&'a Labels>,
        pod: &Presence,
    ) -> bool {
        let selects_namespace = |selector: &LabelSelector| {
            let labels = namespace_labels();
            selector.matches(|key| labels?.get(key))
        };
        (self.counts_leaving || !pod.is_leaving)
            && pod.labels.satisfy(&self.selector)
            && (self.namespaces.iter().any(|own| own == namespace)
                || self.namespace_selector.as_ref().is_some_and(selects_namespace))
    }
}

impl Presence {
    pub(super) fn read(pod: &Value) -> Self {
        let term = |term: &Value, stance| Term {
            pods: Selection::read(term, pod.namespace(), true),
            topology_key: term.text("/topologyKey").into(),
            stance,
        };
        let kinds =
            [("podAffinity", Stance::Requires, 1), ("podAntiAffinity", Stance::Refuses, -1)];
        let terms = kinds.into_iter().flat_map(|(kind, stance, sign)| {
            let affinity = &pod.at("/spec/affinity")[kind];
            let required = affinity[REQUIRED].items("").iter().map(move |it| term(it, stance));
            required.chain(affinity[PREFERRED].items("").iter().map(move |preferred| {
                let weight = sign * preferred.integer("/weight").unwrap_or(0);
                term(&preferred["podAffinityTerm"], Stance::Prefers(weight))
            }))
        });
        let labels = Labels::of(pod);
        Self { labels, is_leaving: pod.is_terminating(), terms: terms.collect() }
    }
}

impl Spread {
    pub(super) fn read_all(pod: &Value) -> Vec<Self> {
        let constraints = pod.items("/spec/topologySpreadConstraints").iter();
        let spreads = constraints.map(|constraint| Self {
            pods: Selection::read(constraint, pod.namespace(), false),
            topology_key: constraint.text("/topologyKey").into(),
            is_required: constraint["whenUnsatisfiable"] != "ScheduleAnyway",
            max_skew: constraint.integer("/maxSkew").unwrap_or(1),
            min_domains: constraint
                .integer("/minDomains")
                .map_or(1, |it| it.try_into().unwrap_or(1)),
            honours_choice: constraint["nodeAffinityPolicy"] != "Ignore",
            honours_taints: constraint["nodeTaintsPolicy"] == "Honor",
        });
        spreads.collect()
    }
}
