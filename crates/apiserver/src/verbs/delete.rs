//! Deletion: preconditions, grace periods, finalizers and propagation.

use std::sync::Arc;

use http::{Response, StatusCode};
use jiff::{SignedDuration, Timestamp};
use objects::edit::Edit;
use objects::meta::Meta;
use objects::{custom, kind, pod};
use policy::Resource;
use serde_json::{Value, json};
use store::Revision;

use super::read::selectors;
use crate::call::{Call, is_dry_run};
use crate::catalog::{DEFINITIONS, Served};
use crate::error::{self, ApiError, Result};
use crate::reply::{Body, Presenter};
use crate::storage::{Access, Cursor, Object};
use crate::webhooks::{Admission, conversion};

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";
const DEADLINE: &str = "/metadata/deletionTimestamp";
const GRACE: &str = "/metadata/deletionGracePeriodSeconds";

/// The cluster does not work without these.
const PERMANENT_NAMESPACES: [&str; 3] = ["default", "kube-system", "kube-public"];

/// How many deletions of a collection are in flight, and so can share one sync.
const CONCURRENT_DELETIONS: usize = 32;

/// A valid `DeleteOptions`.
#[derive(Default)]
pub(crate) struct DeleteOptions(pub(crate) Value);

pub(crate) struct Deletion {
    pub(crate) document: Value,
    /// Whether it is gone, rather than waiting for a grace period or a finalizer.
    pub(crate) is_complete: bool,
}

pub(super) async fn delete(
    call: &Call,
    presenter: &Presenter,
    body: &[u8],
) -> Result<Response<Body>> {
    let (options, target) = (DeleteOptions::read(call, body)?, call.access.target());
    let webhooks = Admission::of_deletion(call, &options.0);
    let Deletion { mut document, is_complete } =
        delete_admitted(&call.access, &target.name, &options, webhooks.as_ref()).await?;
    let names_policy = options.0.has("/propagationPolicy") || options.0.has("/orphanDependents");
    if call.served().is("batch", "jobs") && !names_policy {
        let warning = "the Job's pods are left behind; propagationPolicy=Background deletes them";
        call.warnings.extend([warning.to_owned()]);
    }
    if is_complete && !call.served().delete_returns_object {
        let mut status = error::success();
        status["details"] = error::details(&target.group, &target.resource, &target.name);
        status["details"]["uid"] = document.uid().into();
        return Ok(presenter.other(StatusCode::OK, &status));
    }
    if presenter.shows_contents() {
        conversion::show(&call.server, &call.access, &mut document).await?;
    }
    let is_accepted = !is_complete && options.0["orphanDependents"] == false;
    Ok(presenter
        .document(if is_accepted { StatusCode::ACCEPTED } else { StatusCode::OK }, &document))
}

pub(super) async fn delete_collection(
    call: &Call,
    presenter: Presenter,
    body: &[u8],
) -> Result<Response<Body>> {
    let options = DeleteOptions::read(call, body)?;
    let webhooks = Admission::of_deletion(call, &options.0);
    let mut page = call.access.list(&selectors(call)?, &Cursor::default(), None)?;
    page.objects =
        conversion::read::objects(&call.server, &call.access, &presenter, page.objects).await?;
    call.access.note_sent(page.objects.iter().map(Arc::as_ref)).await?;
    for batch in page.objects.chunks(CONCURRENT_DELETIONS) {
        let delete = |object: &Arc<Object>| {
            let (name, options, webhooks) = (object.name().to_owned(), &options, webhooks.as_ref());
            async move { delete_admitted(&call.access, &name, options, webhooks).await }
        };
        let outcomes = futures::future::join_all(batch.iter().map(delete)).await;
        if let Some(error) = outcomes
            .into_iter()
            .filter_map(Result::err)
            .find(|error| error.code != StatusCode::NOT_FOUND)
        {
            return Err(error);
        }
    }
    Ok(presenter.list(&json!({"resourceVersion": page.revision.to_string()}), page.objects))
}

/// Deletes an object, or marks it for deletion if it has a grace period or finalizers.
pub(crate) async fn delete_one(
    access: &Access,
    name: &str,
    options: &DeleteOptions,
) -> Result<Deletion> {
    delete_admitted(access, name, options, None).await
}

/// The same, if `webhooks` allow it of the very version that is deleted.
async fn delete_admitted(
    access: &Access,
    name: &str,
    options: &DeleteOptions,
    webhooks: Option<&Admission<'_>>,
) -> Result<Deletion> {
    let (served, target) = (access.served(), access.target().clone().named(name));
    if served.is("", "namespaces") && PERMANENT_NAMESPACES.contains(&name) {
        return Err(ApiError::forbidden(&target, "the cluster needs this namespace"));
    }
    if served.is("scheduling.k8s.io", "priorityclasses")
        && kind::SYSTEM_PRIORITY_CLASSES.iter().any(|(system, _)| *system == name)
    {
        return Err(ApiError::forbidden(&target, "the cluster needs this class"));
    }
    loop {
        let object = access.get_named(name).ok_or_else(|| ApiError::not_found(&target))?;
        let current = access.read(&object);
        let mut removal = access.approve(Some(&current), None)?;
        options.check_preconditions(&target, &current.document)?;
        if let Some(webhooks) = webhooks {
            webhooks.check_deletion(&current.document).await?;
            removal = access.approve(Some(&current), None)?;
        }

        let marked = mark(served, &current.document, options, Timestamp::now());
        let is_complete = is_released(served, &marked);
        // A node takes a pod's grace period from its last version, so it must see the cut first.
        let is_news =
            marked != current.document && !object.node.is_empty() && !pod::is_finished(&marked);
        if is_complete && served.is("", "pods") && is_news && !options.is_dry_run() {
            let Some(revision) = access.approve(Some(&current), Some(&marked))?.commit().await?
            else {
                continue;
            };
            return finish(access, marked, revision).await;
        }
        let is_unchanged = !is_complete && marked == current.document;
        let write =
            if is_complete { removal } else { access.approve(Some(&current), Some(&marked))? };
        let revision = if options.is_dry_run() || is_unchanged {
            Some(current.seen.revision)
        } else {
            write.commit().await?
        };
        if let Some(revision) = revision {
            // Only a pod shows its deadline when it goes at once.
            let mut document =
                if is_complete && !served.is("", "pods") { current.document } else { marked };
            document.set("/metadata/resourceVersion", revision.to_string());
            return Ok(Deletion { document, is_complete });
        }
    }
}

/// Removes an object that has been marked and released, unless another write has done so.
async fn finish(access: &Access, mut document: Value, mut revision: Revision) -> Result<Deletion> {
    while let Some(object) =
        access.get_named(document.name()).filter(|object| *object.uid == *document.uid())
    {
        if let Some(removed) = access.approve(Some(&access.read(&object)), None)?.commit().await? {
            revision = removed;
        }
    }
    document.set("/metadata/resourceVersion", revision.to_string());
    Ok(Deletion { document, is_complete: true })
}

/// Whether nothing holds back an object that has been marked for deletion.
pub(super) fn is_released(served: &Served, object: &Value) -> bool {
    object.is_terminating()
        && object.integer(GRACE).unwrap_or(0) == 0
        && object.finalizers().next().is_none()
        && (!served.is("", "namespaces") || object.items("/spec/finalizers").is_empty())
}

/// The object with its deadline and its finalizers set for this deletion.
fn mark(served: &Served, old: &Value, options: &DeleteOptions, now: Timestamp) -> Value {
    let mut new = old.clone();
    let asked = options
        .0
        .integer("/gracePeriodSeconds")
        .map(|seconds| if seconds < 0 { 1 } else { seconds });
    let after = |start: Timestamp, seconds| {
        start.saturating_add(SignedDuration::from_secs(seconds)).unwrap_or(start)
    };
    match (old.time(DEADLINE), old.integer(GRACE).unwrap_or(0)) {
        (None, _) => {
            let is_running = served.is("", "pods")
                && !old.text("/spec/nodeName").is_empty()
                && !pod::is_finished(old);
            let grace = asked
                .or(old.integer("/spec/terminationGracePeriodSeconds"))
                .filter(|_| is_running)
                .unwrap_or(0);
            new.set(DEADLINE, in_seconds(after(now, grace)));
            if served.is("", "namespaces") {
                new.set("/status/phase", "Terminating");
            } else if served.is(DEFINITIONS.0, DEFINITIONS.1) {
                if !old.finalizers().any(|finalizer| finalizer == custom::CLEANUP_FINALIZER) {
                    new.push("/metadata/finalizers", custom::CLEANUP_FINALIZER);
                }
            } else {
                new.set(GRACE, grace);
            }
            if let Some(generation) =
                old.integer("/metadata/generation").filter(|&generation| generation > 0)
                && !served.is(DEFINITIONS.0, DEFINITIONS.1)
            {
                new.set("/metadata/generation", generation.saturating_add(1));
            }
        }
        // A grace period under way can only be shortened.
        (Some(deadline), grace) if grace > 0 => {
            let Some(shorter) = asked.filter(|&asked| asked < grace) else { return new };
            let deadline = after(deadline, shorter - grace);
            // If that moment has passed, the node still gets its chance to stop the pod.
            let (deadline, shorter) =
                if deadline < now { (now, shorter.min(1)) } else { (deadline, shorter) };
            new.set(DEADLINE, in_seconds(deadline));
            new.set(GRACE, shorter);
        }
        (Some(_), _) => {}
    }
    set_propagation(served, &mut new, options);
    new
}

/// The garbage collector acts on two finalizers, which the propagation policy sets.
fn set_propagation(served: &Served, object: &mut Value, options: &DeleteOptions) {
    let is_policy = |finalizer: &&str| [ORPHAN, FOREGROUND].contains(finalizer);
    let wanted =
        match (options.0["orphanDependents"].as_bool(), options.0.text("/propagationPolicy")) {
            _ if served.shelf == "core/events" => return,
            (Some(true), _) | (None, "Orphan") => Some(ORPHAN),
            (None, "Foreground") => Some(FOREGROUND),
            (None, "") if object.finalizers().any(|finalizer| is_policy(&finalizer)) => return,
            (None, "") if served.orphans_by_default => Some(ORPHAN),
            _ => None,
        };
    if !object.finalizers().filter(is_policy).eq(wanted) {
        let finalizers: Vec<_> = object
            .finalizers()
            .filter(|finalizer| !is_policy(finalizer))
            .chain(wanted)
            .map(Value::from)
            .collect();
        object.set(
            "/metadata/finalizers",
            Some(finalizers).filter(|finalizers| !finalizers.is_empty()),
        );
    }
}

/// A time as the API writes it.
pub(crate) fn in_seconds(time: Timestamp) -> String {
    format!("{time:.0}")
}

impl DeleteOptions {
    /// From the body or, if there is none, from the query.
    fn read(call: &Call, body: &[u8]) -> Result<Self> {
        let query = &call.query;
        let options = if body.is_empty() {
            json!({
                "gracePeriodSeconds": query.parsed::<i64>("gracePeriodSeconds")?,
                "orphanDependents": query.optional_flag("orphanDependents"),
                "propagationPolicy": query.all("propagationPolicy").next(),
            })
        } else {
            call.parse(body)?.value
        };
        Self::new(options, query.all("dryRun"))
    }

    /// A dry run that is asked for in the query counts even beside a body: better that than a
    /// deletion that was not meant.
    pub(crate) fn new<'a>(
        mut options: Value,
        dry_run: impl Iterator<Item = &'a str>,
    ) -> Result<Self> {
        let kind = kind::body("meta.k8s.io", "v1", "DeleteOptions")
            .ok_or_else(|| ApiError::internal("DeleteOptions has no schema"))?;
        if !matches!(options.text("/kind"), "" | "DeleteOptions") {
            return Err(ApiError::bad_request("the body of a deletion must be a DeleteOptions"));
        }
        kind.schema.conform(&mut options).map_err(|mismatch| {
            ApiError::bad_request(format!("invalid DeleteOptions: {mismatch}"))
        })?;
        dry_run.for_each(|value| options.push("/dryRun", value));
        let fault = kind
            .validate(&options, None, None)
            .into_iter()
            .next()
            .or(is_dry_run(options.texts("/dryRun")).err());
        fault.map_or(Ok(Self(options)), |fault| {
            Err(ApiError::invalid_options("DeleteOptions", fault))
        })
    }

    pub(crate) fn check_preconditions(&self, target: &Resource, object: &Value) -> Result<()> {
        for field in ["uid", "resourceVersion"] {
            let (wanted, actual) = (&self.0["preconditions"][field], &object["metadata"][field]);
            if !wanted.is_null() && wanted != actual {
                return Err(ApiError::conflict(
                    target,
                    format!("Precondition failed: its {field} is {actual}, not {wanted}"),
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        !self.0.items("/dryRun").is_empty()
    }
}
