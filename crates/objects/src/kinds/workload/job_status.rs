//! The rules for a Job's status, which other controllers than ours may write.

use serde_json::Value;

use super::job::is_indexed;
use super::job_policy::index_list;
use crate::meta::Meta;
use crate::validation::{Field, Seen};

pub(super) fn validate(job: Field, old: &Value) {
    let status =
        job.at("status").counts(&["active", "succeeded", "failed", "ready", "terminating"]);
    let mut seen = Seen::new();
    for list in ["uncountedTerminatedPods.succeeded", "uncountedTerminatedPods.failed"] {
        for uid in status.at(list).items() {
            uid.ensure(!uid.is_empty(), "must not be empty").unless_empty().unique(&mut seen);
        }
    }
    let changed = |name: &str| status.at(name).value() != &old["status"][name];
    if status.has("ready") && (changed("ready") || changed("active")) {
        super::at_most(status, &[("ready", "active")]);
    }
    let spec = job.at("spec");
    for (name, allowed) in [
        ("completedIndexes", is_indexed(spec)),
        ("failedIndexes", spec.has("backoffLimitPerIndex")),
    ] {
        if let Some(list) = status.at(name).present().filter(|_| changed(name)) {
            index_list(
                list.ensure(allowed, "this Job does not count such indexes"),
                spec.at("completions").integer(),
            );
        }
    }
    outcome(job);
    only_advances(job, old);
}

/// A Job ends in one way, announces it first, and has no pods left by then.
fn outcome(job: Field) {
    let status = job.at("status");
    let holds = |kind| job.value().condition_holds(kind);
    let (complete, failed) = (holds("Complete"), holds("Failed"));
    let (succeeding, failing) = (holds("SuccessCriteriaMet"), holds("FailureTarget"));
    status
        .at("conditions")
        .ensure(
            !((complete || succeeding) && (failed || failing)),
            "a Job cannot both succeed and fail",
        )
        .ensure(!complete || succeeding, "Complete needs SuccessCriteriaMet")
        .ensure(!failed || failing, "Failed needs FailureTarget");

    let end = status.at("completionTime");
    if complete {
        end.required();
    }
    end.ensure(!end.is_set() || complete, "only a complete Job has one");
    end.ensure(
        !end.is_set() || end.text() >= status.at("startTime").text(),
        "must not precede startTime",
    );
    if complete || failed {
        let never_ran = job.at("spec.suspend").is_true() && job.at("spec.completions").value() == 0;
        if !never_ran {
            status.at("startTime").required();
        }
        for pods in [status.at("active"), status.at("terminating")] {
            pods.ensure(pods.integer() <= 0, "must be 0 in a finished Job");
        }
        let uncounted = status.at("uncountedTerminatedPods");
        uncounted.ensure(uncounted.entries().next().is_none(), "must be empty in a finished Job");
    }
}

fn only_advances(job: Field, old: &Value) {
    let (status, spec) = (job.at("status"), job.at("spec"));
    for kind in ["Failed", "Complete", "FailureTarget", "SuccessCriteriaMet"] {
        let stays = job.value().condition_holds(kind) || !old.condition_holds(kind);
        status.at("conditions").ensure(stays, format_args!("{kind} cannot be taken back"));
    }
    // Shrinking an indexed Job forgets the successes of the indexes that go.
    let is_elastic =
        is_indexed(spec) && spec.at("completions").value() == spec.at("parallelism").value();
    for name in ["failed", "succeeded"].into_iter().filter(|name| *name == "failed" || !is_elastic)
    {
        let count = status.at(name);
        count.ensure(
            count.integer() >= old["status"][name].as_i64().unwrap_or(0),
            "must not decrease",
        );
    }
    if old.has("/status/completionTime") {
        status.at("completionTime").then(|end| _ = end.unchanged(old.at("/status/completionTime")));
    }
    let start = status.at("startTime");
    if old.has("/status/startTime")
        && start.value() != old.at("/status/startTime")
        && !spec.at("suspend").is_true()
    {
        let resumes = old.condition_holds("Suspended") && !job.value().condition_holds("Suspended");
        if !resumes {
            start.missing("can change only while the Job is suspended");
        }
    }
}
