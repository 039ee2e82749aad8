//! Nobody hands out a right that they lack, unless they hold `escalate` or `bind`.

use std::iter;

use objects::meta::Meta;
use serde_json::Value;

use super::{Binding, GROUP, Rule};
use crate::decision::judge;
use crate::{Permit, Request, Resource, State};

/// A rule stands for the product of its lists, so a small role can stand for billions of requests.
const MOST_REQUESTS_CHECKED: usize = 100_000;

/// Each request is made from one rule and held against others, and those can be long too. This is
/// the most [weight](Rule::weight) that one write may have read, while all other writes wait.
const MOST_WEIGHT_READ: usize = 50_000_000;

/// Whether `request` writes a role or a binding.
pub(crate) fn can_escalate(request: &Request) -> bool {
    matches!(request.verb.as_str(), "create" | "update" | "patch")
        && request.resource().is_some_and(|target| target.group == GROUP)
}

pub(crate) fn check_escalation(
    state: &State,
    permit: &Permit,
    old: Option<&Value>,
    new: &Value,
) -> Result<(), String> {
    let Some(target) = permit.request().resource() else { return Ok(()) };
    // Finalizers and owner references may change without the rights that the object gives.
    let same = |old: &Value| {
        ["rules", "aggregationRule", "roleRef", "subjects"].iter().all(|key| old[key] == new[key])
    };
    if old.is_some_and(|old| same(old) && old["metadata"]["labels"] == new["metadata"]["labels"]) {
        return Ok(());
    }
    let author = Author { state, permit, namespace: &target.namespace };
    match target.resource.as_str() {
        "roles" | "clusterroles" => author.may_write_role(target, old, new),
        _ => author.may_bind(&Binding::read(&target.namespace, new.name(), new)),
    }
}

struct Author<'a> {
    state: &'a State,
    permit: &'a Permit,
    namespace: &'a str,
}

impl Author<'_> {
    fn may_write_role(
        &self,
        target: &Resource,
        old: Option<&Value>,
        new: &Value,
    ) -> Result<(), String> {
        if self.may("escalate", &target.resource, &target.name) {
            return Ok(());
        }
        // An aggregation rule can collect any rule at all.
        if old
            .into_iter()
            .chain([new])
            .any(|role| !role.items("/aggregationRule/clusterRoleSelectors").is_empty())
        {
            return Err("aggregating roles takes the escalate verb".to_owned());
        }
        self.holds(&Rule::all_of(new))
    }

    fn may_bind(&self, binding: &Binding) -> Result<(), String> {
        let roles = if binding.role_namespace.is_empty() { "clusterroles" } else { "roles" };
        if self.may("bind", roles, &binding.role) {
            return Ok(());
        }
        let rules = self.state.rbac.role_bound_by(binding);
        self.holds(rules.ok_or("binding a role that does not exist takes the bind verb")?)
    }

    fn may(&self, verb: &str, resource: &str, name: &str) -> bool {
        let request =
            Request::new(verb, Resource::new(GROUP, resource).within(self.namespace).named(name));
        judge(self.state, self.permit.identity(), &request).is_ok()
    }

    fn holds(&self, rules: &[Rule]) -> Result<(), String> {
        let held = super::rules_of(self.state, self.permit.identity(), self.namespace);
        let held: Vec<_> = held.map(|rule| (rule, rule.weight())).collect();
        let requests = rules
            .iter()
            .flat_map(|rule| rule.requests(self.namespace).zip(iter::repeat(rule.weight())));
        let mut read = 0;
        for (count, (request, weight)) in requests.enumerate() {
            if count == MOST_REQUESTS_CHECKED {
                return Err(format!(
                    "its rules make over {count} combinations, which takes escalate or bind"
                ));
            }
            if read > MOST_WEIGHT_READ {
                return Err(
                    "its rules are too long to compare with theirs, which takes escalate or bind"
                        .to_owned(),
                );
            }
            read += weight;
            if !held
                .iter()
                .inspect(|(_, weight)| read += weight)
                .any(|(rule, _)| rule.allows(&request))
            {
                return Err(format!("they cannot {request}"));
            }
        }
        Ok(())
    }
}
