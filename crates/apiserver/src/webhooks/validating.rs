//! Validating webhooks, which are asked side by side.

use futures::future::join_all;

use super::review::Phase;
use super::{Admission, Change};
use crate::error::Result;

impl Admission<'_> {
    /// Waits for all, so that the caller gets every warning, and always the same refusal.
    pub(super) async fn validate(&self, change: Change<'_>) -> Result<()> {
        let mut due = Vec::new();
        for hook in self.configured.validating() {
            due.extend(self.invocation(hook, change).await?);
        }
        let answers = join_all(due.iter().map(|due| self.ask(due, Phase::Validating))).await;
        answers.into_iter().try_for_each(|answer| answer.map(drop))
    }
}
