//! How long to wait before starting again something that should not have ended.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(30);

/// A pause that doubles while runs stay short.
#[derive(Default)]
pub(crate) struct RestartPause(Duration);

impl RestartPause {
    /// The pause after a run of this length.
    pub(crate) fn after(&mut self, run: Duration) -> Duration {
        self.0 = if run > LONGEST { SHORTEST } else { (self.0 * 2).clamp(SHORTEST, LONGEST) };
        self.0
    }
}
