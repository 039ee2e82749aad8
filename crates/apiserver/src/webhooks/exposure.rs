//! Receipts for the Secrets that a webhook's pod is sent, so that revoking its node lists them.

use std::collections::BTreeSet;

use parking_lot::Mutex;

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
    name: &'a str,
}

impl<'a> Exposure<'a> {
    pub(super) fn new(access: &'a Access) -> Self {
        Self { access, enrolments: Mutex::default() }
    }

    /// What a call about the object `name` gives away, if that is a Secret.
    pub(super) fn of(&'a self, name: &'a str) -> Option<Carried<'a>> {
        self.access.served().is("", "secrets").then_some(Carried { exposure: self, name })
    }

    pub(super) fn enrolments(&self) -> Vec<String> {
        self.enrolments.lock().iter().cloned().collect()
    }
}

impl Carried<'_> {
    /// Stores a receipt for the Secret's present data. Its new data gets one as it is stored.
    pub(super) async fn note_sent_to(self, enrolment: &str) -> Result<()> {
        self.exposure.enrolments.lock().insert(enrolment.to_owned());
        self.exposure.access.note_sent_to(enrolment, self.name).await
    }
}
