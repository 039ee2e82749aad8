//! Job.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{job_policy, job_status, matches_template, row, wide_columns};
use crate::edit::Edit;
use crate::kind::{Kind, SelectableField, Subresource, Write};
use crate::kinds::pod;
use crate::meta::Meta;
use crate::names;
use crate::table::{Column, format};
use crate::validation::{Field, labels};

const UID_LABEL: &str = "batch.kubernetes.io/controller-uid";

pub(super) fn kind() -> Kind {
    row("batch/v1", "Job", "jobs", "/spec/template")
        .orphaning_by_default()
        .with_field(SelectableField::at("status.successful", "/status/succeeded".to_owned(), "0"))
        .with_columns([
            Column::new("Status", state),
            Column::new("Completions", completions),
            Column::timed("Duration", duration),
            Column::age(),
        ])
        .with_wide_columns(wide_columns("/spec/template", "/spec/selector"))
        .with_defaults(|job| job.each("/spec", defaults))
        .with_preparation(prepare)
        .with_validation(validate)
        .with_subresource(Subresource::status().with_validation(job_status::validate))
}

fn defaults(spec: &mut Value) {
    if !spec.has("/parallelism") {
        spec.fill("/completions", 1);
    }
    spec.fill("/parallelism", 1);
    spec.fill("/backoffLimit", if spec.has("/backoffLimitPerIndex") { i32::MAX } else { 6 });
    spec.fill("/completionMode", "NonIndexed");
    spec.fill("/suspend", false);
    spec.fill("/manualSelector", false);
    spec.fill(
        "/podReplacementPolicy",
        if spec.has("/podFailurePolicy") { "Failed" } else { "TerminatingOrFailed" },
    );
    template_defaults(spec);
}

/// The defaults that a Job's spec gets also as a CronJob's template.
pub(super) fn template_defaults(spec: &mut Value) {
    spec.fill_zero("/podFailurePolicy/rules/*/onPodConditions/*/status", "True");
    spec.each("/template", pod::template_defaults);
}

/// The labels that tie pods to their Job, with their values.
fn identity(job: &Value) -> [(&'static str, &str); 4] {
    let (name, uid) = (job.name(), job.uid());
    [
        ("job-name", name),
        ("batch.kubernetes.io/job-name", name),
        ("controller-uid", uid),
        (UID_LABEL, uid),
    ]
}

fn prepare(job: &mut Value, write: Write) {
    job.each("/spec/template", pod::prepare_template);
    if write.old.is_none() && !job.flag("/spec/manualSelector") {
        let mut labels =
            Map::from_iter(identity(job).map(|(key, value)| (key.to_owned(), value.into())));
        let uid = job.uid().to_owned();
        if let Value::Object(given) = job.extract("/spec/template/metadata/labels") {
            labels.extend(given);
        }
        job.set("/spec/template/metadata/labels", labels);
        let selected = job.make("/spec/selector/matchLabels/batch.kubernetes.io~1controller-uid");
        if selected.is_null() {
            *selected = uid.into();
        }
    }
    if !job.has("/metadata/labels") {
        job.set("/metadata/labels", job.at("/spec/template/metadata/labels").clone());
    }
}

fn validate(job: Field, old: Option<&Value>) {
    let spec = job.at("spec");
    validate_spec(spec);
    labels::selector(spec.at("selector").required());
    matches_template(spec);
    if spec.has("selector") && !spec.at("manualSelector").is_true() {
        has_generated_selector(job);
    }
    if let Some(old) = old {
        validate_change(spec, old);
    }
    if is_indexed(spec) && spec.at("completions").integer() > 0 {
        let last_host = format!("{}-{}", job.value().name(), spec.at("completions").integer() - 1);
        let rule = "with an index appended, must be a host name of at most 63 characters";
        job.at("metadata.name").ensure(names::dns_label(&last_host).is_ok(), rule);
    }
}

pub(super) fn is_indexed(spec: Field) -> bool {
    spec.at("completionMode").text() == "Indexed"
}

fn has_generated_selector(job: Field) {
    const RULE: &str = "is generated; set manualSelector to choose it yourself";
    let identity = identity(job.value());
    for (key, value) in identity {
        let labels = job.at("spec.template.metadata.labels");
        labels.key(key).given().then(|label| _ = label.ensure(label.text() == value, RULE));
    }
    let generated = identity.into_iter().collect();
    let selector = job.at("spec.selector");
    selector.ensure(labels::selects(selector.value(), &generated) != Some(false), RULE);
}

/// The rules for a Job's spec that hold also in a CronJob's template.
pub(super) fn validate_spec(spec: Field) {
    spec.counts(&["parallelism", "completions", "activeDeadlineSeconds", "backoffLimit"]);
    spec.counts(&["ttlSecondsAfterFinished", "backoffLimitPerIndex", "maxFailedIndexes"]);
    spec.at("completionMode").one_of(&["NonIndexed", "Indexed"]);
    spec.at("managedBy").required_if_set().syntax(names::domain_prefixed_path).max_bytes(63);
    let replacements: &[&str] =
        if spec.has("podFailurePolicy") { &["Failed"] } else { &["Failed", "TerminatingOrFailed"] };
    spec.at("podReplacementPolicy").one_of(replacements);
    job_policy::validate(spec);

    pod::validate_template(spec.at("template"));
    let restart = spec.at("template.spec.restartPolicy");
    match restart.text() {
        "Always" => restart.missing("a Job's pods must end: give OnFailure or Never"),
        "OnFailure" => {
            _ = restart
                .ensure(!spec.has("podFailurePolicy"), "must be Never with a podFailurePolicy")
        }
        _ => _ = restart.one_of(&["OnFailure", "Never"]),
    }
}

fn validate_change(spec: Field, old_job: &Value) {
    let old = &old_job["spec"];
    spec.immutable(Some(old), &["selector", "completionMode", "podFailurePolicy", "successPolicy"]);
    spec.immutable(Some(old), &["backoffLimitPerIndex", "managedBy"]);
    let completions = spec.at("completions");
    if !is_indexed(spec) {
        completions.unchanged(&old["completions"]);
    } else if completions.is_set() && completions.value() != &old["completions"] {
        let in_step = completions.value() == spec.at("parallelism").value();
        completions
            .ensure(in_step, "can change only together with parallelism, to the same number");
    }

    let template = spec.at("template");
    if !old.flag("/suspend") || old_job.has("/status/startTime") {
        template.unchanged(&old["template"]);
        return;
    }
    // Until it first runs, a queue may still decide where its pods go.
    let fixed_part = |template: &Value| {
        let mut template = template.clone();
        template.fill("/spec/affinity", Map::new());
        [
            "/metadata/labels",
            "/metadata/annotations",
            "/spec/affinity/nodeAffinity",
            "/spec/nodeSelector",
            "/spec/tolerations",
            "/spec/schedulingGates",
        ]
        .into_iter()
        .for_each(|free| template.remove(free));
        template
    };
    template.holding(&fixed_part(template.value())).unchanged(&fixed_part(&old["template"]));
}

fn state(job: &Value) -> &'static str {
    let holding =
        |types: &[&'static str]| types.iter().copied().find(|kind| job.condition_holds(kind));
    holding(&["Complete", "Failed"])
        .or(job.is_terminating().then_some("Terminating"))
        .or_else(|| holding(&["Suspended", "FailureTarget", "SuccessCriteriaMet"]))
        .unwrap_or("Running")
}

fn completions(job: &Value) -> String {
    let done = job.integer("/status/succeeded").unwrap_or(0);
    match (job.integer("/spec/completions"), job.integer("/spec/parallelism")) {
        (Some(wanted), _) => format!("{done}/{wanted}"),
        (None, Some(parallel @ 2..)) => format!("{done}/1 of {parallel}"),
        (None, _) => format!("{done}/1"),
    }
}

fn duration(job: &Value, now: Timestamp) -> String {
    let end = job.time("/status/completionTime").unwrap_or(now);
    job.time("/status/startTime").map(|start| format::since(Some(start), end)).unwrap_or_default()
}
