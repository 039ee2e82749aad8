//! Counts what one quota covers.
//!
//! Admission charges a quota in the transaction that stores the object. So lists made after the
//! quota was read hold every object that it was charged for, and a later charge fails the write.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use objects::admission::quota::{self, Usage};
use objects::meta::Meta;
use objects::quantity::Quantity;
use serde_json::{Value, json};

use super::{QUOTAS, Quota};
use crate::control::{Action, Api, Failure, Key, Patch, Resource};
use crate::discovery::qualified;

pub(super) struct Recount {
    pub(super) key: Key,
    pub(super) limited: BTreeSet<String>,
    /// Those of `limited` that are served.
    pub(super) resources: Vec<Resource>,
}

impl Action for Recount {
    async fn perform(&self, api: &Api) -> Result<(), Failure> {
        let live = api.get(QUOTAS, &self.key).await?;
        // Otherwise news is on its way.
        let Some(quota) = live.filter(|live| Quota::of(live).limited == self.limited) else {
            return Ok(());
        };
        let (mut tally, now) = (Tally::new(&quota, &self.resources), Timestamp::now());
        for &resource in &self.resources {
            let count = |object: &Value| tally.count(resource, object, now);
            if is_weighed(resource) {
                api.each(resource, &self.key.namespace, count).await?;
            } else {
                api.each_metadata(resource, &self.key.namespace, count).await?;
            }
        }
        if let Some(patch) = tally.into_patch() {
            api.patch(QUOTAS, &self.key, Some("status"), &Patch::Merge(patch)).await?;
        }
        Ok(())
    }
}

impl fmt::Display for Recount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "recount ResourceQuota {}", self.key)
    }
}

struct Tally<'a> {
    quota: &'a Value,
    used: Usage,
}

impl<'a> Tally<'a> {
    /// An item that none of `resources` counts for stays unknown, rather than zero.
    fn new(quota: &'a Value, resources: &[Resource]) -> Self {
        let is_known = |item: &str| {
            resources.iter().any(|of| counted_by(item) == Some(&qualified(of.plural, of.group)))
        };
        let items = quota.entries("/spec/hard").filter(|(item, _)| is_known(item));
        Self { quota, used: items.map(|(item, _)| (item.clone(), Quantity::ZERO)).collect() }
    }

    fn count(&mut self, resource: Resource, object: &Value, now: Timestamp) {
        if quota::covers(self.quota, named(resource), object) {
            for (item, amount) in usage(resource, object, now) {
                self.used.entry(item).and_modify(|used| *used += amount);
            }
        }
    }

    /// Nothing if the status is right as it is.
    fn into_patch(self) -> Option<Value> {
        let Self { quota, used } = self;
        let amounts = |list| -> Usage {
            let entries = quota.entries(list);
            entries
                .filter_map(|(item, it)| Some((item.clone(), Quantity::from_value(it).ok()?)))
                .collect()
        };
        let hard = amounts("/spec/hard");
        if (&hard, &used) == (&amounts("/status/hard"), &amounts("/status/used")) {
            return None;
        }
        let replacing = |list, new: Usage| {
            let cleared = quota.entries(list).map(|(item, _)| (item.clone(), Value::Null));
            let set = new.into_iter().map(|(item, amount)| (item, amount.to_string().into()));
            Value::from_iter(cleared.chain(set))
        };
        Some(json!({
            "metadata": {"resourceVersion": quota.resource_version()},
            "status": {"hard": replacing("/status/hard", hard), "used": replacing("/status/used", used)},
        }))
    }
}

/// The resource, as `plural.group`, whose objects count for an item of `spec.hard`.
pub(super) fn counted_by(item: &str) -> Option<&str> {
    let opens_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| item.starts_with(prefix));
    match item {
        _ if opens_with(&["count/"]) => item.strip_prefix("count/"),
        _ if item.contains(".storageclass.storage.k8s.io/") => Some(Resource::CLAIMS.plural),
        "persistentvolumeclaims" | "requests.storage" => Some(Resource::CLAIMS.plural),
        "services" | "services.loadbalancers" | "services.nodeports" => Some("services"),
        "configmaps" | "replicationcontrollers" | "resourcequotas" | "secrets" => Some(item),
        "pods" | "cpu" | "memory" | "ephemeral-storage" => Some("pods"),
        _ => opens_with(&["requests.", "limits.", "hugepages-"]).then_some("pods"),
    }
}

/// Whether what an object counts for depends on more than its metadata.
pub(super) fn is_weighed(resource: Resource) -> bool {
    [Resource::PODS, Resource::SERVICES, Resource::CLAIMS].contains(&resource)
}

pub(super) fn usage(resource: Resource, object: &Value, now: Timestamp) -> Usage {
    quota::usage(named(resource), object, now)
}

fn named(Resource { group, plural, .. }: Resource) -> quota::Resource<'static> {
    quota::Resource { group, plural }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_that_an_object_counts_for_leads_back_to_its_resource() {
        let amounts = json!({"cpu": "1", "ephemeral-storage": "1", "hugepages-2Mi": "2Mi", "a.test/gpu": "1"});
        let container = json!({"resources": {"requests": amounts, "limits": amounts}});
        let object = json!({"spec": {"containers": [container], "storageClassName": "fast"}});
        let weighed = [Resource::PODS, Resource::SERVICES, Resource::CLAIMS];
        for resource in weighed.into_iter().chain([Resource::SECRETS, Resource::JOBS, QUOTAS]) {
            for item in usage(resource, &object, Timestamp::UNIX_EPOCH).keys() {
                let name = qualified(resource.plural, resource.group);
                assert_eq!(counted_by(item), Some(&*name), "{item}");
            }
        }
    }

    #[test]
    fn the_status_is_replaced_at_the_version_read_unless_it_is_right() {
        let hard = json!({"pods": "5", "count/x.test": "1"});
        let recount = |status: Value| {
            let spec = json!({"hard": hard, "scopes": ["NotTerminating"]});
            let quota =
                json!({"metadata": {"resourceVersion": "7"}, "spec": spec, "status": status});
            let mut tally = Tally::new(&quota, &[Resource::PODS]);
            let out_of_scope = json!({"spec": {"activeDeadlineSeconds": 1}});
            for pod in [json!({}), json!({"status": {"phase": "Failed"}}), out_of_scope] {
                tally.count(Resource::PODS, &pod, Timestamp::UNIX_EPOCH);
            }
            tally.into_patch()
        };
        assert_eq!(recount(json!({"hard": hard, "used": {"pods": "1"}})), None);
        let status = json!({"hard": hard, "used": {"pods": "1", "cpu": null}});
        assert_eq!(
            recount(json!({"hard": hard, "used": {"pods": "3", "cpu": "1"}})),
            Some(json!({"metadata": {"resourceVersion": "7"}, "status": status}))
        );
    }
}
