//! Compares what the two servers did, and collects every difference that is not deliberate.

use std::collections::BTreeSet;

use objects::meta::Meta;
use serde_json::Value;

use super::play::Outcome;
use super::scenario::{Deliberate, Scenario, Step};

/// How many of one reply's differences are shown, and how much of each value.
const MOST_SHOWN: usize = 8;
const LONGEST_SHOWN: usize = 300;

#[derive(Default)]
pub(super) struct Report {
    faults: Vec<String>,
    claimed: BTreeSet<Deliberate>,
    confirmed: BTreeSet<Deliberate>,
    /// How many pairs of replies were compared.
    pub(super) compared: usize,
}

/// A pointer, and what stock and Bulkhead have there.
type Difference<'a> = (String, Option<&'a Value>, Option<&'a Value>);

impl Report {
    pub(super) fn add_scenario(
        &mut self,
        scenario: &Scenario,
        stock: &[Outcome],
        ours: &[Outcome],
    ) {
        for (step, (stock, ours)) in scenario.steps.iter().zip(stock.iter().zip(ours)) {
            let claims = [&step.differences[..], &scenario.throughout].concat();
            self.claimed.extend(claims.iter().cloned());
            let (_, first) = &stock[0];
            if first["code"] != step.code {
                let (place, code, said) = (&step.place, &first["code"], first.text("/said"));
                self.faults
                    .push(format!("{place}: stock answers {code}, not {}: {said:.400}", step.code));
            }
            for ((mutation, stock), (_, ours)) in stock.iter().zip(ours) {
                self.add_replies(step, &claims, mutation, stock, ours);
            }
        }
    }

    fn add_replies(
        &mut self,
        step: &Step,
        claims: &[Deliberate],
        mutation: &str,
        stock: &Value,
        ours: &Value,
    ) {
        let mut found = Vec::new();
        if stock["code"] == ours["code"] {
            compare(String::new(), Some(stock), Some(ours), &mut found);
        } else {
            found.push(("/code".to_owned(), stock.get("code"), ours.get("code")));
        }
        let mutated = mutation.split(' ').next().unwrap_or_default();
        found.retain(|(pointer, ..)| {
            let explains = |claim: &&Deliberate| match claim.target.parse::<u16>() {
                Ok(code) => pointer == "/code" && ours["code"] == code,
                Err(_) => covers(&claim.target, pointer) || covers(&claim.target, mutated),
            };
            let explanations: Vec<_> = claims.iter().filter(explains).cloned().collect();
            let is_unexplained = explanations.is_empty() && pointer != "/said";
            self.confirmed.extend(explanations);
            is_unexplained
        });
        let mut title = format!("{}: {} {:.120} {mutation}", step.place, step.verb, step.path);
        for (server, reply) in [("stock", stock), ("Bulkhead", ours)] {
            if !reply.text("/said").is_empty() {
                title += &format!(
                    "\n    {server} said: {:.LONGEST_SHOWN$}",
                    reply.text("/said").replace('\n', " ")
                );
            }
        }
        self.record(title, &found);
    }

    /// Compares two documents that must be the same.
    pub(super) fn add_documents(&mut self, title: String, stock: &Value, ours: &Value) {
        let mut found = Vec::new();
        compare(String::new(), Some(stock), Some(ours), &mut found);
        self.record(title, &found);
    }

    pub(super) fn add_fault(&mut self, fault: String) {
        self.faults.push(fault);
    }

    fn record(&mut self, mut fault: String, found: &[Difference]) {
        self.compared += 1;
        for (pointer, stock, ours) in found.iter().take(MOST_SHOWN) {
            let [stock, ours] =
                [stock, ours].map(|value| value.map_or("nothing".to_owned(), Value::to_string));
            fault += &format!(
                "\n    {pointer}: stock {stock:.LONGEST_SHOWN$}, Bulkhead {ours:.LONGEST_SHOWN$}"
            );
        }
        if !found.is_empty() {
            self.faults.push(fault);
        }
    }

    /// For a run of some scenarios only, which need not show what a shared file claims.
    pub(super) fn excuse_claims_in(&mut self, file: &str) {
        self.claimed.retain(|claim| !claim.place.starts_with(file));
    }

    /// Every fault, and every deliberate difference that no reply showed.
    pub(super) fn faults(&self) -> Vec<String> {
        let stale = self.claimed.difference(&self.confirmed).map(|claim| {
            format!("{}: {} does not differ at {}", claim.place, claim.name, claim.target)
        });
        self.faults.iter().cloned().chain(stale).collect()
    }
}

fn compare<'a>(
    pointer: String,
    stock: Option<&'a Value>,
    ours: Option<&'a Value>,
    found: &mut Vec<Difference<'a>>,
) {
    match (stock, ours) {
        _ if stock == ours => {}
        (Some(Value::Object(stock)), Some(Value::Object(ours))) => {
            for key in stock.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
                let step = key.replace('/', "~1").replace(' ', "~_");
                compare(format!("{pointer}/{step}"), stock.get(key), ours.get(key), found);
            }
        }
        (Some(Value::Array(stock)), Some(Value::Array(ours))) => {
            for index in 0..stock.len().max(ours.len()) {
                compare(format!("{pointer}/{index}"), stock.get(index), ours.get(index), found);
            }
        }
        _ => found.push((pointer, stock, ours)),
    }
}

/// Whether `pointer` is at or under `pattern`, in which `*` stands for any one step.
fn covers(pattern: &str, pointer: &str) -> bool {
    let mut steps = pointer.split('/');
    pattern
        .split('/')
        .all(|wanted| steps.next().is_some_and(|step| wanted == "*" || wanted == step))
}
