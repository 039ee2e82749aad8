//! CronJob.

use jiff::Timestamp;
use serde_json::Value;

use super::{job, row, wide_columns};
use crate::edit::Edit;
use crate::kind::{Kind, Subresource};
use crate::kinds::pod;
use crate::meta::Meta;
use crate::schedule::{self, Schedule};
use crate::table::Column;
use crate::table::format::{self, NONE};
use crate::validation::Field;

const TEMPLATE: &str = "/spec/jobTemplate/spec/template";

/// Its Jobs are named after it, with eleven characters more, and their names become label values.
const MAX_NAME: usize = 52;

pub(super) fn kind() -> Kind {
    let suspended = |cron: &Value| if cron.flag("/spec/suspend") { "True" } else { "False" };
    row("batch/v1", "CronJob", "cronjobs", TEMPLATE)
        .short_name("cj")
        .with_columns([
            Column::text("Schedule", "/spec/schedule"),
            Column::text_or("Timezone", "/spec/timeZone", NONE),
            Column::new("Suspend", suspended).typed("boolean"),
            Column::count("Active", "/status/active"),
            Column::timed("Last Schedule", last_schedule),
            Column::age(),
        ])
        .with_wide_columns(wide_columns(TEMPLATE, "/spec/jobTemplate/spec/selector"))
        .with_defaults(|cron| cron.each("/spec", defaults))
        .with_preparation(|cron, _| cron.each(TEMPLATE, pod::prepare_template))
        .with_validation(validate)
        .with_subresource(Subresource::status())
}

fn defaults(spec: &mut Value) {
    spec.fill("/concurrencyPolicy", "Allow");
    spec.fill("/suspend", false);
    spec.fill("/successfulJobsHistoryLimit", 3);
    spec.fill("/failedJobsHistoryLimit", 1);
    spec.each("/jobTemplate/spec", job::template_defaults);
}

fn validate(cron: Field, _: Option<&Value>) {
    let name = cron.at("metadata.name");
    name.ensure(
        name.text().len() <= MAX_NAME,
        format_args!("must have at most {MAX_NAME} characters"),
    );
    let spec = cron.at("spec");
    spec.at("schedule").required().syntax(|text| Schedule::parse(text).map(drop));
    spec.at("timeZone").syntax(|name| schedule::time_zone(name).map(drop));
    spec.at("concurrencyPolicy").one_of(&["Allow", "Forbid", "Replace"]);
    spec.counts(&[
        "startingDeadlineSeconds",
        "successfulJobsHistoryLimit",
        "failedJobsHistoryLimit",
    ]);

    let job = spec.at("jobTemplate.spec");
    job::validate_spec(job);
    job.at("selector").ensure(!job.has("selector"), "is generated for each Job");
    if job.at("manualSelector").is_true() {
        job.at("manualSelector").unsupported(&["false"]);
    }
}

fn last_schedule(cron: &Value, now: Timestamp) -> String {
    cron.time("/status/lastScheduleTime")
        .map_or_else(|| NONE.to_owned(), |last| format::since(Some(last), now))
}
