//! When to forget history, and doing so in steps short enough for writes to pass between them.

use std::time::{Duration, Instant};

use super::Options;
use super::log::Log;
use super::writer::Reply;
use crate::{Error, Revision};

/// The revisions compacted in one step. Writes wait for it, so it is little more than a batch
/// holds, which it must be for compaction to keep up.
const STEP: u64 = 320;
/// Until then the store's thread is left to a server that reads everything.
const SETTLED_AFTER: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// Decides what is old, and works it off.
pub(super) struct Compactor {
    options: Options,
    /// A revision that was the newest once, and when it will be old enough.
    ageing: Option<(Revision, Instant)>,
    /// Everything up to here is to be compacted.
    target: Revision,
    /// Whether the file is to shrink afterwards. During a burst, free pages are reused instead.
    shrink: bool,
    /// Set after a failure, so that a full disk is not hammered.
    paused_until: Option<Instant>,
    /// Those who asked for work, and hear when it is done.
    waiting: Vec<(Chore, Reply<Revision>)>,
}

/// Work that is asked for, rather than due.
#[derive(Clone, Copy)]
pub(super) enum Chore {
    Compact(Revision),
    Shrink,
}

impl Compactor {
    pub(super) fn new(options: Options) -> Self {
        // The last process may have died between compacting and shrinking, so one round is due.
        let (target, waiting) = (Revision(0), Vec::new());
        let ageing = Some((target, Instant::now() + SETTLED_AFTER.min(options.history_age)));
        Self { options, ageing, target, shrink: false, paused_until: None, waiting }
    }

    /// Takes a chore on. The reply is the store's revision once it is done.
    pub(super) fn ask(&mut self, log: &Log, chore: Chore, reply: Reply<Revision>) {
        let (oldest, newest) = (self.target.max(log.compacted()), log.newest());
        match chore {
            Chore::Compact(requested) if requested <= oldest => {
                return drop(reply.send(Err(Error::Compacted { requested, oldest })));
            }
            Chore::Compact(requested) if requested > newest => {
                return drop(reply.send(Err(Error::Future { requested, newest })));
            }
            Chore::Compact(through) => self.target = through,
            Chore::Shrink => self.shrink = true,
        }
        self.paused_until = None;
        self.waiting.push((chore, reply));
    }

    /// Does one step if one is due, and says when the next will be. `None` is not before a write.
    pub(super) fn step(&mut self, log: &mut Log) -> Option<Instant> {
        let now = Instant::now();
        if let Some(until) = self.paused_until.filter(|until| *until > now) {
            return Some(until);
        }
        self.aim(log, now);
        let worked = self.work(log);
        let over = |(chore, _): &mut (Chore, _)| match *chore {
            _ if worked.is_err() => true,
            Chore::Compact(through) => log.compacted() >= through,
            Chore::Shrink => !self.shrink,
        };
        for (_, reply) in self.waiting.extract_if(.., over) {
            let _ = reply.send(worked.clone().map(|_| log.newest()));
        }
        match worked {
            Ok(true) => Some(now),
            Ok(false) => self.ageing.map(|(_, due)| due),
            Err(error) => {
                tracing::error!(%error, "the store cannot compact its history; it will try again");
                self.paused_until = Some(now + RETRY_AFTER);
                self.paused_until
            }
        }
    }

    fn aim(&mut self, log: &Log, now: Instant) {
        if let Some((revision, _)) = self.ageing.take_if(|(_, due)| *due <= now) {
            self.target = self.target.max(revision);
            self.shrink = true;
        }
        if self.ageing.is_none() && log.newest() > self.target.max(log.compacted()) {
            self.ageing = now.checked_add(self.options.history_age).map(|due| (log.newest(), due));
        }
        let kept = self.options.history_revisions;
        let surplus = log.newest().0.saturating_sub(kept);
        if surplus >= log.compacted().0 + STEP.min(kept) {
            self.target = self.target.max(Revision(surplus));
        }
    }

    /// Says whether there was anything to do.
    fn work(&mut self, log: &mut Log) -> Result<bool, Error> {
        if log.compacted() < self.target {
            log.compact(self.target.min(Revision(log.compacted().0 + STEP)))?;
        } else if !self.shrink {
            return Ok(false);
        } else if !log.shrink()? {
            log.checkpoint()?;
            self.shrink = false;
        }
        Ok(true)
    }
}
