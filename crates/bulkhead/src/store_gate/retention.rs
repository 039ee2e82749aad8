//! etcd's two flags for automatic compaction.

use std::time::Duration;

use anyhow::{Context, Result};
use gate::Retention;

use crate::period;

/// More than kube-apiserver keeps, so that its own compactions come first.
const DEFAULT_AGE: Duration = Duration::from_secs(15 * 60);
const DEFAULT_REVISIONS: u64 = 100_000;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Flags {
    /// Whether --auto-compaction-retention is a time or a number of revisions
    #[arg(long, value_name = "MODE")]
    auto_compaction_mode: Option<Mode>,
    /// How much history to keep: a time such as 30s, 5m or 1 (hour), or a number of revisions; 0
    /// leaves compaction to clients [default: 15m, and on the embedded store at most 100000 revisions]
    #[arg(long, value_name = "AMOUNT")]
    auto_compaction_retention: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    Periodic,
    Revision,
}

impl Flags {
    pub(super) fn retention(&self, embedded: bool) -> Result<Retention> {
        let (age, revisions) = match (self.auto_compaction_mode, &self.auto_compaction_retention) {
            (None, None) => (Some(DEFAULT_AGE), embedded.then_some(DEFAULT_REVISIONS)),
            (Some(Mode::Periodic), None) => (Some(DEFAULT_AGE), None),
            (Some(Mode::Revision), None) => (None, Some(DEFAULT_REVISIONS)),
            (Some(Mode::Revision), Some(text)) => {
                let wrong =
                    || format!("--auto-compaction-retention {text:?} is not a whole number");
                (None, Some(text.parse().ok().with_context(wrong)?))
            }
            (None | Some(Mode::Periodic), Some(text)) => {
                let hours = text.parse::<u32>().map(|hours| Duration::from_hours(hours.into()));
                let advice = "give a time such as 30s, 5m or 1h30m";
                let wrong = || format!("--auto-compaction-retention {text:?}: {advice}");
                (Some(hours.ok().or(period::within(text, ..)).with_context(wrong)?), None)
            }
        };
        Ok(Retention {
            age: age.filter(|age| !age.is_zero()),
            revisions: revisions.filter(|count| *count > 0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retention_is_read_as_etcd_reads_it() {
        let read = |auto_compaction_mode, text: &str| {
            let flags =
                Flags { auto_compaction_mode, auto_compaction_retention: Some(text.into()) };
            flags.retention(true).ok().map(|it| (it.age.map(|age| age.as_secs()), it.revisions))
        };
        assert_eq!(read(None, "2"), Some((Some(7200), None)));
        assert_eq!(read(None, "1m30s"), Some((Some(90), None)));
        assert_eq!(read(Some(Mode::Revision), "2"), Some((None, Some(2))));
        for (mode, off) in [(None, "0"), (None, "0s"), (Some(Mode::Revision), "0")] {
            assert_eq!(read(mode, off), Some((None, None)));
        }
        for (mode, wrong) in
            [(None, "-5m"), (None, ""), (None, "soon"), (Some(Mode::Revision), "5m")]
        {
            assert_eq!(read(mode, wrong), None, "{wrong}");
        }
    }
}
