//! Finds the tightest rules that meet some needs.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::draft::Draft;
use super::need::{NODE, Need, POD};
use super::trial::Trial;
use crate::scope::token;
use crate::{Condition, Reach, State};

/// As many rules as a NodeScope takes, and as many names as a rule does.
const MOST_ITEMS: usize = 64;
const MOST_GUESSES: usize = 8;

/// The finest thing by which a rule that leaves the node is limited.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Detail {
    Resources,
    Namespaces,
    Names,
}

struct Planner<'a> {
    state: &'a State,
    detail: Detail,
    /// The rules for `*`, which may leave nothing to do for single resources.
    wildcards: Vec<Draft>,
}

/// The rules, and what was given up so that they fit into one NodeScope.
pub(super) fn rules(state: &State, needs: &BTreeSet<Need>) -> (Vec<Draft>, Option<&'static str>) {
    // One rule decides a side of a resource. `*` sorts before any name.
    let mut sides: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let defaults = Trial::new(state, []);
    for need in needs.iter().filter(|need| defaults.allows(need) || is_possible(state, need)) {
        sides.entry((&need.group, &need.what, !need.is_read())).or_default().push(need);
    }
    let at = |detail| {
        let (mut planner, mut rules) = (Planner { state, detail, wildcards: Vec::new() }, vec![]);
        for ((_, what, _), needs) in &sides {
            let more = planner.side(needs);
            planner.wildcards.extend(more.iter().filter(|_| what.starts_with('*')).cloned());
            rules.extend(more);
        }
        joined(rules)
    };
    let mut plan = (at(Detail::Names), None);
    for (detail, loss) in [
        (Detail::Namespaces, "Naming each object takes too many rules, so they are for all names."),
        (Detail::Resources, "There are too many rules, so they are for all names and namespaces."),
    ] {
        if plan.0.len() > MOST_ITEMS {
            plan = (at(detail), Some(loss));
        }
    }
    let is_crowded = |needs: &Vec<&Need>| {
        let named = needs.iter().filter(|need| need.has_fixed_name() && !defaults.allows(need));
        BTreeSet::from_iter(named.map(|need| &need.name)).len() > MOST_ITEMS
    };
    let crowded = "A rule takes 64 names at most. Where there are more, it is for all names.";
    (plan.0, plan.1.or(sides.values().any(is_crowded).then_some(crowded)))
}

fn is_possible(state: &State, need: &Need) -> bool {
    let rule = beyond(&[need], Detail::Names);
    rule.is_valid() && Trial::new(state, [&rule]).allows(need)
}

impl Planner<'_> {
    fn trial<'r>(&'r self, rules: impl IntoIterator<Item = &'r Draft>) -> Trial<'r> {
        Trial::new(self.state, self.wildcards.iter().chain(rules))
    }

    /// The rules for the reads of one resource, or for its writes.
    fn side(&self, needs: &[&Need]) -> Vec<Draft> {
        let mut open = self.trial([]).refused(needs);
        if open.is_empty() {
            return Vec::new();
        }
        let near = self.on_the_node(needs);
        let far = near.iter().fold(open.clone(), |far, rule| self.trial([rule]).refused(&far));
        let mut rules = self.off_the_node(&far);
        let rest = self.trial(&rules).refused(needs);
        if rest.is_empty() {
            return rules;
        }
        let fits = |rule: &Draft| {
            // What asks for another node's object needs its peers, which Narrow would hide.
            (far.is_empty() || !rule.has(Reach::Narrow))
                && self.trial(rules.iter().chain([rule])).refused(needs).is_empty()
        };
        if let Some(rule) = near.into_iter().find(fits) {
            rules.push(Draft { verbs: verbs(&rest), ..rule });
            return rules;
        }
        // A rule with names also takes over the creations that the defaults allowed.
        open.extend(self.trial(&self.off_the_node(&open)).refused(needs));
        self.off_the_node(&open)
    }

    /// The rules that keep to the node's objects and are worth a try, the tightest first.
    fn on_the_node(&self, needs: &[&Need]) -> Vec<Draft> {
        let Some(first) = needs.first() else { return Vec::new() };
        let own = Draft::new(first, Reach::Own);
        let mut rules = vec![own.clone(), Draft::new(first, Reach::Narrow)];
        rules.push(Draft { mutable: self.mutable(needs), ..own.clone() });

        let (mut fields, mut labels) = (BTreeSet::<&str>::new(), BTreeSet::<&String>::new());
        for need in needs {
            fields.extend((need.name == NODE).then_some("metadata.name"));
            fields.extend(need.fields.iter().filter(|it| it.1 == NODE).map(|it| &*it.0));
            labels.extend(&need.labels);
        }
        let guesses = (fields.into_iter().map(|field| json!({"fields": [field]})))
            .chain(labels.into_iter().map(|label| json!({"labels": [label]})))
            .chain(needs.iter().any(|need| need.name == POD).then(|| json!({"pod": true})));
        let guesses = guesses.take(MOST_GUESSES);
        rules.extend(guesses.map(|guess| Draft { node_is: Some(guess), ..own.clone() }));
        rules.retain(Draft::is_valid);
        rules
    }

    /// The fields that were seen to change. Since a rule replaces the defaults, theirs are kept.
    fn mutable(&self, needs: &[&Need]) -> BTreeSet<String> {
        let (defaults, mut fields) = (Trial::new(self.state, []), BTreeSet::new());
        for need in needs {
            let bounds = defaults.bounds(&Need { changes: None, ..Need::clone(need) });
            for condition in bounds.into_iter().flatten().flat_map(|bound| bound.conditions) {
                if let Condition::OnlyChanges(allowed) = condition {
                    fields.extend(
                        allowed.into_iter().filter(|it| it.to.is_none()).map(|it| it.field),
                    );
                }
            }
        }
        if fields.is_empty() {
            fields.insert("/metadata/annotations".to_owned());
        }
        fields.extend(needs.iter().filter_map(|need| need.changes.clone()));
        fields
    }

    /// One rule for each namespace that the rule for all namespaces does not serve.
    fn off_the_node(&self, needs: &[&Need]) -> Vec<Draft> {
        let mut homes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for need in needs {
            let is_kept = self.detail >= Detail::Namespaces || mints_a_token(need);
            homes.entry(if is_kept { &*need.namespace } else { "" }).or_default().push(*need);
        }
        let rule = |needs: &[&Need]| {
            let named = beyond(needs, self.detail);
            // There may be more names than a rule takes.
            if named.is_valid() { named } else { Draft { names: BTreeSet::new(), ..named } }
        };
        let mut rules = Vec::from_iter(homes.remove("").map(|needs| rule(&needs)));
        let everywhere = (!rules.is_empty()).then(|| Trial::new(self.state, &rules));
        let is_served = |needs: &Vec<&Need>| {
            everywhere.as_ref().is_some_and(|trial| trial.refused(needs).is_empty())
        };
        rules.extend(homes.values().filter(|needs| !is_served(needs)).map(|needs| rule(needs)));
        rules.retain(Draft::is_valid);
        rules
    }
}

/// The rule that lets some needs of one side and one namespace pass, whatever the node.
fn beyond(needs: &[&Need], detail: Detail) -> Draft {
    let first = needs[0];
    let is_token = mints_a_token(first);
    let detail = if is_token { Detail::Names } else { detail };
    let mut rule = Draft::new(first, if is_token { Reach::Own } else { Reach::Cluster });
    rule.verbs = verbs(needs);
    if detail >= Detail::Namespaces && !first.namespace.is_empty() {
        rule.namespaces.insert(first.namespace.clone());
    }
    // No role can name what it lets be created. That is taken to be what the other verbs name.
    let named = needs.iter().filter(|need| !(need.is_creation() && need.name.is_empty()));
    if detail == Detail::Names && named.clone().all(|need| need.has_fixed_name()) {
        rule.names = named.map(|need| need.name.clone()).collect();
    }
    rule
}

fn mints_a_token(need: &Need) -> bool {
    need.request().resource().is_some_and(token::is_minted_by)
}

fn verbs(needs: &[&Need]) -> BTreeSet<String> {
    needs.iter().map(|need| need.verb.clone()).collect()
}

/// Fewer rules that allow just the same. Rules for the node's objects follow those that they
/// would hide, and a rule with names follows those whose creations it would take.
fn joined(mut rules: Vec<Draft>) -> Vec<Draft> {
    // These get a comment of their own.
    let is_apart = |rule: &Draft| {
        ["secrets", "serviceaccounts/token"].into_iter().any(|resource| rule.is_for(resource))
    };
    rules = join(rules, |one, other| one.with_list_of(other, |rule| &mut rule.namespaces));
    rules = join(rules, Draft::with_side_of);
    rules = join(rules, |one, other| {
        let may_join = !is_apart(one) && !is_apart(other);
        may_join.then(|| one.with_list_of(other, |rule| &mut rule.what))?
    });
    rules.sort_by_key(|rule| (!rule.has(Reach::Cluster), !rule.names.is_empty()));
    rules
}

/// Only recent rules are tried as partners, which bounds the work. Those of a group are together.
fn join(rules: Vec<Draft>, joint: impl Fn(&Draft, &Draft) -> Option<Draft>) -> Vec<Draft> {
    let mut kept: Vec<Draft> = Vec::new();
    for rule in rules {
        let recent = kept.iter_mut().rev().take(MOST_ITEMS);
        let mut joints = recent.filter_map(|earlier| Some((joint(earlier, &rule)?, earlier)));
        match joints.next() {
            Some((both, earlier)) => *earlier = both,
            None => kept.push(rule),
        }
    }
    kept
}
