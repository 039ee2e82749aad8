//! `/livez`, `/readyz` and `/healthz`. A request that gets this far has passed the store's barrier.

use std::sync::Arc;

use http::{Response, StatusCode};
use parking_lot::Mutex;

use crate::reply::{self, Body, TEXT};

/// The parts that the cluster is waiting for, and whether each has come up.
#[derive(Clone, Default)]
pub(crate) struct Readiness(Arc<Mutex<Vec<(&'static str, bool)>>>);

/// Keeps `/readyz` failing until [`done`](Self::done) is called.
#[must_use]
pub struct Pending {
    readiness: Readiness,
    index: usize,
}

impl Pending {
    pub fn done(self) {
        self.readiness.0.lock()[self.index].1 = true;
    }
}

impl Readiness {
    pub(crate) fn wait_for(&self, part: &'static str) -> Pending {
        let mut parts = self.0.lock();
        parts.push((part, false));
        Pending { readiness: self.clone(), index: parts.len() - 1 }
    }

    /// Trouble with compaction fails no check, or it would take every server out of service.
    pub(super) fn report(
        &self,
        path: &str,
        is_verbose: bool,
        compaction_trouble: Option<String>,
    ) -> Response<Body> {
        let mut checks = vec![("store", true)];
        if path == "readyz" {
            checks.extend(self.0.lock().iter());
        }
        let line = |&(name, is_up): &(&str, bool)| {
            if is_up { format!("[+]{name} ok\n") } else { format!("[-]{name} has not come up\n") }
        };
        let warning = compaction_trouble.map(|it| format!("[!]compaction is failing: {it}\n"));
        let lines: String = checks.iter().map(line).chain(warning).collect();
        match checks.iter().all(|(_, is_up)| *is_up) {
            true if is_verbose => {
                reply::whole(StatusCode::OK, TEXT, format!("{lines}{path} check passed\n"))
            }
            true => reply::whole(StatusCode::OK, TEXT, "ok"),
            false => reply::whole(
                StatusCode::INTERNAL_SERVER_ERROR,
                TEXT,
                format!("{lines}{path} check failed\n"),
            ),
        }
    }
}
