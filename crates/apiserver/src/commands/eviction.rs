//! Deletes a pod, if its disruption budget allows.

use std::iter;

use http::StatusCode;
use jiff::Timestamp;
use objects::edit::Edit;
use objects::meta::Meta;
use objects::pod;
use objects::selector::LabelSelector;
use policy::Resource;
use serde_json::{Value, json};

use super::binding::set_condition;
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::storage::Current;
use crate::verbs::{DeleteOptions, delete_one, in_seconds};

/// How many evicted pods a budget may list before its controller has seen them go.
const MOST_DISRUPTED: usize = 2000;

pub(super) async fn evict(call: &Call, eviction: &Value) -> Result<()> {
    let options = Some(&eviction["deleteOptions"])
        .filter(|options| options.is_object())
        .map_or(json!({}), Value::clone);
    let mut options =
        DeleteOptions::new(options, iter::once("All").filter(|_| call.options.dry_run))?;
    let now = in_seconds(Timestamp::now());
    let pod = loop {
        let pod = call.access.existing()?;
        options.check_preconditions(call.access.target(), &pod.document)?;
        let mut marked = pod.document.clone();
        let message = "Eviction API: evicting";
        set_condition(
            &mut marked,
            json!({
                "type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI", "message": message,
                "lastProbeTime": null, "lastTransitionTime": now,
            }),
        );
        let mark = call.access.approve(Some(&pod), Some(&marked))?;

        // The budget is spent in the transaction that marks the pod, so two evictions cannot share it.
        let charge = charge(call, &pod.document, &now)?;
        let budgets =
            Resource::new("policy", "poddisruptionbudgets").within(call.access.namespace());
        let budgets = call.storage().own("update", budgets)?;
        let spend = charge
            .iter()
            .map(|(old, new)| budgets.approve(Some(old), Some(new)))
            .collect::<Result<Vec<_>>>()?;
        if options.is_dry_run()
            || pod.document.is_terminating()
            || mark.commit_with(&spend, &[]).await?.is_some()
        {
            break pod.document;
        }
    };
    // The mark has changed the version, and only this pod has been paid for.
    options.0.set("/preconditions", json!({"uid": pod.uid()}));
    delete_one(&call.access, pod.name(), &options).await.map(drop)
}

/// The pod's budget, and what it becomes, if evicting the pod costs it anything.
fn charge(call: &Call, pod: &Value, now: &str) -> Result<Option<(Current, Value)>> {
    if pod::is_finished(pod) || pod.is_terminating() || pod.text("/status/phase") == "Pending" {
        return Ok(None);
    }
    let covers = |budget: &Current| {
        LabelSelector::from_value(budget.document.at("/spec/selector"))
            .is_ok_and(|selector| selector.matches(|key| pod.label(key)))
    };
    let budgets = call
        .storage()
        .look_up_all(Resource::new("policy", "poddisruptionbudgets").within(pod.namespace()))?;
    let mut budgets = budgets.into_iter().filter(covers);
    let Some(current) = budgets.next() else { return Ok(None) };
    if budgets.next().is_some() {
        let message =
            "the pod has more than one PodDisruptionBudget; make their selectors disjoint";
        return Err(ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, message));
    }

    let budget = &current.document;
    let count = |field: &str| budget["status"][field].as_i64().unwrap_or(0);
    let is_healthy =
        count("desiredHealthy") > 0 && count("currentHealthy") >= count("desiredHealthy");
    if !pod.condition_holds("Ready")
        && (is_healthy || budget.text("/spec/unhealthyPodEvictionPolicy") == "AlwaysAllow")
    {
        return Ok(None);
    }
    let refuse = |why: String| {
        let error = ApiError::new(
            StatusCode::TOO_MANY_REQUESTS,
            "evicting the pod would violate its disruption budget",
        );
        Err(error.with_cause("DisruptionBudget", "", &format!("budget {:?} {why}", budget.name())))
    };
    if count("observedGeneration") < budget.integer("/metadata/generation").unwrap_or(0) {
        return refuse("has not been counted yet".to_owned());
    }
    if count("disruptionsAllowed") <= 0
        || budget.entries("/status/disruptedPods").count() > MOST_DISRUPTED
    {
        return refuse(format!(
            "needs {} healthy pods and has {}",
            count("desiredHealthy"),
            count("currentHealthy")
        ));
    }
    let mut spent = budget.clone();
    spent.set("/status/disruptionsAllowed", count("disruptionsAllowed") - 1);
    spent.make("/status/disruptedPods")[pod.name()] = now.into();
    if count("disruptionsAllowed") == 1 {
        let condition = json!({
            "type": "DisruptionAllowed",
            "status": "False",
            "reason": "InsufficientPods",
            "message": "",
            "observedGeneration": count("observedGeneration"),
            "lastTransitionTime": now,
        });
        set_condition(&mut spent, condition);
    }
    Ok(Some((current, spent)))
}
