//! Receipts for the Secrets that a webhook's pod is sent, so that revoking its node lists them.

use std::collections::BTreeSet;

use objects::meta::Meta;
use parking_lot::Mutex;
use serde_json::Value;

use crate::error::Result;
use crate::storage::Access;

/// The nodes that one request has shown a Secret to.
pub(super) struct Exposure<'a> {
    access: &'a Access,
    enrolments: Mutex<BTreeSet<String>>,
}

/// The Secret that one call carries.
#[derive(Clone, Copy)]
pub(super) struct Carried<'a> {
    exposure: &'a Exposure<'a>,
    request: &'a Value,
}

impl<'a> Exposure<'a> {
    pub(super) fn new(access: &'a Access) -> Self {
        Self { access, enrolments: Mutex::default() }
    }

    /// What an `AdmissionRequest` gives away, if it is about a Secret.
    pub(super) fn of(&'a self, request: &'a Value) -> Option<Carried<'a>> {
        self.access.served().is("", "secrets").then_some(Carried { exposure: self, request })
    }

    pub(super) fn enrolments(&self) -> Vec<String> {
        self.enrolments.lock().iter().cloned().collect()
    }
}

impl Carried<'_> {
    /// Stores receipts for the Secret's present and proposed data. What later webhooks make of it,
    /// and the name that it is given, get one as it is stored.
    pub(super) async fn note_sent_to(self, enrolment: &str) -> Result<()> {
        self.exposure.enrolments.lock().insert(enrolment.to_owned());
        let (access, name) = (self.exposure.access, self.request.text("/name"));
        let (old, new) = (&self.request["oldObject"], &self.request["object"]);
        if !old.is_null() {
            access.note_sent_to(enrolment, name).await?;
        }
        if !new.is_null() && (old.is_null() || old["data"] != new["data"]) {
            access.note_proposed_to(enrolment, name, new).await?;
        }
        Ok(())
    }
}
