//! `/livez`, `/readyz` and `/healthz`, and their single checks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::{Response, StatusCode};
use parking_lot::Mutex;
use policy::{Request, Target};

use crate::error::{ApiError, Result};
use crate::reply::{self, Body, TEXT};
use crate::request::Query;
use crate::server::Shared;

const STORE: &str = "store";

/// What `/readyz` asks beyond the other two.
#[derive(Default)]
pub(crate) struct Readiness {
    /// The parts that the cluster is waiting for, and whether each has come up.
    parts: Mutex<Vec<(&'static str, Arc<AtomicBool>)>>,
    is_withdrawn: AtomicBool,
}

/// Keeps `/readyz` failing until [`done`](Self::done) is called.
#[must_use]
pub struct Pending(Arc<AtomicBool>);

impl Pending {
    pub fn done(self) {
        self.0.store(true, Ordering::Release);
    }
}

impl Readiness {
    pub(crate) fn wait_for(&self, part: &'static str) -> Pending {
        let is_up = Arc::default();
        self.parts.lock().push((part, Arc::clone(&is_up)));
        Pending(is_up)
    }

    pub(crate) fn withdraw(&self) {
        self.is_withdrawn.store(true, Ordering::Release);
    }
}

struct Check {
    name: &'static str,
    /// Why it fails.
    trouble: Option<&'static str>,
}

fn checks(server: &Shared, path: &str, has_store: bool) -> Vec<Check> {
    let check = |name, is_up: bool, why| Check { name, trouble: (!is_up).then_some(why) };
    let mut checks = vec![check("ping", true, ""), check(STORE, has_store, "it does not answer")];
    if path == "readyz" {
        let Readiness { parts, is_withdrawn } = &server.readiness;
        for (name, is_up) in parts.lock().iter() {
            checks.push(check(name, is_up.load(Ordering::Acquire), "it has not come up"));
        }
        let is_staying = !is_withdrawn.load(Ordering::Acquire);
        checks.push(check("shutdown", is_staying, "the server is stopping"));
    }
    checks
}

/// Answers for all of a path's checks, or for `only` one. The request has passed the barrier.
pub(super) fn serve(
    server: &Shared,
    path: &str,
    only: Option<&str>,
    query: &Query,
) -> Result<Response<Body>> {
    let mut checks = checks(server, path, true);
    checks.retain(|check| only.is_none_or(|only| only == check.name));
    if checks.is_empty() {
        return Err(ApiError::no_route());
    }
    Ok(report(server, path, &checks, query))
}

/// The path's name, if the request is for one of the three that anyone may ask.
pub(crate) fn probed(request: &Request) -> Option<&str> {
    let Target::Path(path) = &request.target else { return None };
    let path = path.strip_prefix('/')?;
    (request.verb == "get" && matches!(path, "healthz" | "livez" | "readyz")).then_some(path)
}

/// Without the store no credential can be checked, so only what anyone may ask is answered.
pub(crate) fn serve_without_store(
    server: &Shared,
    request: &Request,
    query: &Query,
) -> Option<Response<Body>> {
    probed(request).map(|path| report(server, path, &checks(server, path, false), query))
}

fn report(server: &Shared, path: &str, checks: &[Check], query: &Query) -> Response<Body> {
    let (mut lines, mut code) = (String::new(), StatusCode::OK);
    for &Check { name, trouble } in checks {
        lines += &match trouble {
            _ if query.all("exclude").any(|it| it == name) => format!("[+]{name} excluded: ok\n"),
            None => format!("[+]{name} ok\n"),
            Some(why) => {
                code = code.max(match name {
                    STORE => StatusCode::SERVICE_UNAVAILABLE,
                    _ => StatusCode::INTERNAL_SERVER_ERROR,
                });
                format!("[-]{name} failed: {why}\n")
            }
        };
    }
    // It fails no check, or it would take every server out of service.
    if let Some(trouble) = server.compaction_trouble() {
        lines += &format!("[!]compaction is failing: {trouble}\n");
    }
    let text = match code {
        StatusCode::OK if query.optional_flag("verbose").is_none() => "ok".to_owned(),
        StatusCode::OK => format!("{lines}{path} check passed\n"),
        _ => format!("{lines}{path} check failed\n"),
    };
    reply::whole(code, TEXT, text)
}
