//! A Job's own rules for what a failed pod means, and for when it has succeeded.

use jiff::Timestamp;
use objects::meta::Meta;
use serde::Deserialize;
use serde_json::Value;

use super::indexes::Indexes;
use crate::workloads::seconds::after;

/// How a pod ended, or is ending.
#[derive(PartialEq)]
pub(super) struct Ending {
    pub(super) time: Timestamp,
    /// The containers that exited with an error, and their codes.
    errors: Vec<(String, i64)>,
    conditions: Vec<ConditionPattern>,
}

impl Ending {
    pub(super) fn read(pod: &Value) -> Self {
        let lists = ["/status/containerStatuses", "/status/initContainerStatuses"];
        let containers = || lists.iter().flat_map(|list| pod.items(list));
        let error = |container: &Value| {
            let code = container.integer("/state/terminated/exitCode").filter(|code| *code != 0)?;
            Some((container.text("/name").into(), code))
        };
        let grace = pod.integer("/metadata/deletionGracePeriodSeconds").unwrap_or(0);
        let deleted = pod.time("/metadata/deletionTimestamp").map(|end| after(end, -grace));
        let exited = containers().filter_map(|it| it.time("/state/terminated/finishedAt")).max();
        Self {
            time: exited
                .or(deleted)
                .or(pod.time("/metadata/creationTimestamp"))
                .unwrap_or_default(),
            errors: containers().filter_map(error).collect(),
            conditions: Vec::deserialize(pod.at("/status/conditions")).unwrap_or_default(),
        }
    }
}

#[derive(Default, Deserialize, PartialEq)]
pub(super) struct FailurePolicy {
    rules: Option<Vec<FailureRule>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
struct FailureRule {
    action: Consequence,
    on_exit_codes: Option<ExitCodes>,
    on_pod_conditions: Option<Vec<ConditionPattern>>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
pub(super) enum Consequence {
    Count,
    Ignore,
    FailIndex,
    FailJob,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
struct ExitCodes {
    container_name: Option<String>,
    operator: String,
    values: Vec<i64>,
}

#[derive(Deserialize, PartialEq)]
struct ConditionPattern {
    r#type: String,
    status: String,
}

impl FailurePolicy {
    /// What the first rule that matches says.
    pub(super) fn consequence(&self, ending: Option<&Ending>) -> Consequence {
        let matches = |rule: &&FailureRule| ending.is_some_and(|ending| rule.matches(ending));
        self.rules.iter().flatten().find(matches).map_or(Consequence::Count, |rule| rule.action)
    }
}

impl FailureRule {
    fn matches(&self, ending: &Ending) -> bool {
        let by_code = |rule: &ExitCodes| {
            ending.errors.iter().any(|(container, code)| {
                rule.container_name.as_ref().is_none_or(|name| name == container)
                    && rule.values.contains(code) == (rule.operator == "In")
            })
        };
        self.on_exit_codes.as_ref().is_some_and(by_code)
            || self.on_pod_conditions.iter().flatten().any(|it| ending.conditions.contains(it))
    }
}

#[derive(Default, Deserialize, PartialEq)]
pub(super) struct SuccessPolicy {
    rules: Option<Vec<SuccessRule>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
struct SuccessRule {
    succeeded_indexes: Option<String>,
    succeeded_count: Option<i64>,
}

impl SuccessPolicy {
    pub(super) fn is_met(&self, completed: &Indexes, completions: i64) -> bool {
        self.rules.iter().flatten().any(|rule| match &rule.succeeded_indexes {
            None => rule.succeeded_count.is_some_and(|count| completed.len() >= count),
            Some(text) => {
                let named = Indexes::parse(text, completions);
                let shared = named.len() + completed.len() - named.union(completed).len();
                shared > 0 && shared >= rule.succeeded_count.unwrap_or(named.len())
            }
        })
    }
}
