//! The rules for how a Job counts failures and successes.

use super::job::is_indexed;
use crate::names;
use crate::validation::{Field, Seen};

const MAX_RULES: usize = 20;

/// Lists of indexes are kept in the Job's status, which bounds how many there can be.
const MAX_INDEXES: i64 = 100_000;
const MAX_INDEXES_OF_LARGE_JOB: i64 = 10_000;

pub(super) fn validate(spec: Field) {
    let (per_index, most_failed) = (spec.at("backoffLimitPerIndex"), spec.at("maxFailedIndexes"));
    if most_failed.is_set() {
        per_index.required();
    }
    if is_indexed(spec) {
        let completions = spec.at("completions").required();
        let is_large = per_index.is_set() && completions.integer() > MAX_INDEXES;
        let most = if is_large { MAX_INDEXES_OF_LARGE_JOB } else { MAX_INDEXES };
        for count in [spec.at("parallelism"), most_failed] {
            count.ensure(
                count.integer() <= most,
                format_args!("must be at most {most} in this Job"),
            );
        }
        if is_large {
            most_failed.required();
        }
        completions.then(|all| {
            most_failed.ensure(
                !most_failed.is_set() || most_failed.integer() <= all.integer(),
                "must not exceed completions",
            );
        });
        spec.at("successPolicy").then(|policy| success_policy(policy, completions.integer()));
    } else {
        for field in [per_index, most_failed, spec.at("successPolicy")] {
            field.ensure(!field.is_set(), "needs completionMode: Indexed");
        }
    }
    let rules = spec.at("podFailurePolicy.rules").max_items(MAX_RULES);
    rules.items().take(MAX_RULES).for_each(|rule| failure_rule(rule, spec));
}

fn failure_rule(rule: Field, spec: Field) {
    let action = rule.at("action").required().one_of(&["Count", "FailIndex", "FailJob", "Ignore"]);
    action.ensure(
        action.text() != "FailIndex" || spec.has("backoffLimitPerIndex"),
        "needs backoffLimitPerIndex",
    );
    let triggers = rule.chosen(&["onExitCodes", "onPodConditions"]).count();
    rule.ensure(triggers == 1, "needs exactly one of onExitCodes and onPodConditions");
    for condition in rule.at("onPodConditions").max_items(MAX_RULES).items() {
        condition.at("type").syntax(names::qualified_name);
        condition.at("status").one_of(&["True", "False", "Unknown"]);
    }

    let Some(exit) = rule.at("onExitCodes").present() else { return };
    let operator = exit.at("operator").required().one_of(&["In", "NotIn"]);
    exit.at("containerName").then(|name| {
        let lists = [spec.at("template.spec.containers"), spec.at("template.spec.initContainers")];
        let containers: Seen =
            lists.iter().flat_map(Field::items).map(|c| c.at("name").text()).collect();
        name.ensure(containers.contains(name.text()), "must be one of the template's containers");
    });
    let codes = exit.at("values").max_items(255);
    let mut seen = std::collections::BTreeSet::new();
    for code in codes.items() {
        code.ensure(code.integer() != 0 || operator.text() != "In", "0 is not a failure");
        if !seen.insert(code.integer()) {
            code.duplicate();
        }
    }
    let is_ordered = codes.items().map(|code| code.integer()).is_sorted();
    codes.ensure(!codes.is_empty() && is_ordered, "must list exit codes in rising order");
}

fn success_policy(policy: Field, completions: i64) {
    for rule in policy.at("rules").required().max_items(MAX_RULES).items() {
        let (indexes, count) =
            (rule.at("succeededIndexes").max_bytes(64 << 10), rule.at("succeededCount"));
        if !indexes.is_set() && !count.is_set() {
            rule.missing("give succeededIndexes, succeededCount or both");
        }
        let most = index_list(indexes, completions).unwrap_or(completions);
        count.between(0, most);
    }
}

/// Checks a list of indexes such as `1,3-5`, and counts them if it is given and valid.
pub(super) fn index_list(list: Field, completions: i64) -> Option<i64> {
    let (mut count, mut next) = (0, 0);
    let mut add = |range: &str| {
        let (first, last) =
            range.split_once('-').map_or((range, None), |(first, last)| (first, Some(last)));
        let first: i64 = first.parse().ok()?;
        let last =
            last.map_or(Some(first), |last| last.parse().ok().filter(|last| *last > first))?;
        (first >= next && last < completions)
            .then(|| (count, next) = (count + last - first + 1, last + 1))
    };
    let is_valid = list.is_empty() || list.text().split(',').all(|range| add(range).is_some());
    list.ensure(is_valid, "must list rising indexes below completions, as in 1,3-5");
    (is_valid && list.is_set()).then_some(count)
}
