//! `Warning` headers, which kubectl prints.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, header};
use parking_lot::Mutex;
use policy::Denial;

use crate::limits::WARNING_BYTES;

/// The warnings of one request. Clones share them, so they reach the client even with an error.
#[derive(Clone, Default)]
pub(crate) struct Warnings(Arc<Mutex<Noted>>);

#[derive(Default)]
struct Noted {
    texts: Vec<String>,
    findings: Vec<Denial>,
}

impl Warnings {
    /// Adds warnings while there is room. A write that is retried does not repeat its own.
    pub(crate) fn extend(&self, more: impl IntoIterator<Item = String>) {
        let warnings = &mut self.0.lock().texts;
        for mut warning in more {
            let room = WARNING_BYTES.saturating_sub(warnings.iter().map(String::len).sum());
            if room == 0 {
                break;
            }
            if !warnings.contains(&warning) {
                warning.truncate(warning.ceil_char_boundary(room));
                warnings.push(warning);
            }
        }
    }

    /// Records, and warns of, what a NodeScope in Audit mode would have refused.
    pub(crate) fn note(&self, findings: impl IntoIterator<Item = Denial>) {
        for finding in findings {
            self.extend([format!("Enforce would refuse this: {finding}")]);
            let known = &mut self.0.lock().findings;
            if !known.iter().any(|known| known.refusal == finding.refusal) {
                known.push(finding);
            }
        }
    }

    pub(crate) fn findings(&self) -> Vec<Denial> {
        self.0.lock().findings.clone()
    }

    pub(crate) fn write_to(&self, headers: &mut HeaderMap) {
        for warning in &self.0.lock().texts {
            // They quote users' text, and end up on a terminal.
            let text =
                warning.replace('\\', "\\\\").replace('"', "\\\"").replace(char::is_control, " ");
            if let Ok(value) = HeaderValue::from_bytes(format!("299 - \"{text}\"").as_bytes()) {
                headers.append(header::WARNING, value);
            }
        }
    }
}
