//! The one thread that touches the database.

use std::fs::File;
use std::iter;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::Options;
use super::compaction::{Chore, Compactor};
use super::folder::{Folder, Mark};
use super::log::Log;
use super::watch::{Audience, Feeds, Source};
use crate::{Error, Revision};

/// The most requests taken in one round, and so the most transactions that share a sync.
const BATCH: usize = 256;
/// The least time between two searches for leases that have ended, so a full disk is not hammered.
const EXPIRY_PAUSE: Duration = Duration::from_millis(100);

pub(super) type Reply<T> = oneshot::Sender<Result<T, Error>>;

pub(super) enum Request {
    /// Runs at once, and so sees only what is durable.
    Read(Box<dyn FnOnce(&mut Log) + Send>),
    Write(Box<dyn Job>),
    Follow(Audience, Revision, Reply<Source>),
    Chore(Chore, Reply<Revision>),
    Copy(Reply<File>),
    Close(Reply<()>),
}

/// A part of a batch.
pub(super) trait Job: Send {
    /// An error fails the whole batch.
    fn run(&mut self, log: &mut Log) -> Result<(), Error>;
    fn answer(self: Box<Self>, batch: Result<(), Error>);
}

struct Pending<W, T> {
    work: Option<W>,
    outcome: Result<T, Error>,
    reply: Reply<T>,
}

impl<W: FnOnce(&mut Log) -> Result<T, Error> + Send, T: Send> Job for Pending<W, T> {
    fn run(&mut self, log: &mut Log) -> Result<(), Error> {
        if let Some(work) = self.work.take() {
            self.outcome = Ok(work(log)?);
        }
        Ok(())
    }

    fn answer(self: Box<Self>, batch: Result<(), Error>) {
        let _ = self.reply.send(batch.and(self.outcome));
    }
}

/// The way to the writer from other threads.
#[derive(Clone)]
pub(super) struct Handle {
    requests: mpsc::Sender<Request>,
    newest: Weak<AtomicU64>,
}

impl Handle {
    /// If the writer is gone, the reply is dropped unanswered.
    pub(super) fn send<T>(
        &self,
        request: impl FnOnce(Reply<T>) -> Request,
    ) -> oneshot::Receiver<Result<T, Error>> {
        let (reply, answer) = oneshot::channel();
        let _ = self.requests.send(request(reply));
        answer
    }

    pub(super) async fn ask<T>(
        &self,
        request: impl FnOnce(Reply<T>) -> Request,
    ) -> Result<T, Error> {
        self.send(request).await.unwrap_or(Err(Error::Closed))
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Log) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.ask(|reply| Request::Read(Box::new(|log| drop(reply.send(work(log)))))).await
    }

    /// Answers once what `work` wrote, and all that it saw, is durable.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Log) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (work, outcome) = (Some(work), Err(Error::Closed));
        self.ask(|reply| Request::Write(Box::new(Pending { work, outcome, reply }))).await
    }

    pub(super) fn newest(&self) -> Result<Revision, Error> {
        let newest = self.newest.upgrade().ok_or(Error::Closed)?;
        Ok(Revision(newest.load(Ordering::Acquire)))
    }
}

pub(super) struct Writer {
    log: Log,
    mark: Mark,
    compactor: Compactor,
    requests: mpsc::Receiver<Request>,
    newest: Arc<AtomicU64>,
    feeds: Feeds,
    no_expiry_before: Instant,
    /// Last, so that the lock outlives the database.
    folder: Folder,
}

impl Writer {
    pub(super) fn new(log: Log, mark: Mark, folder: Folder, options: &Options) -> (Self, Handle) {
        let (sender, requests) = mpsc::channel();
        let newest = Arc::new(AtomicU64::new(log.newest().0));
        let handle = Handle { requests: sender, newest: Arc::downgrade(&newest) };
        let feeds = Feeds::new(options.watch_buffer.max(1));
        let (compactor, no_expiry_before) = (Compactor::new(options.clone()), Instant::now());
        (Self { log, mark, compactor, requests, newest, feeds, no_expiry_before, folder }, handle)
    }

    pub(super) fn run(self) {
        // By the time of the reply, the folder has been unlocked.
        if let Some((reply, result)) = self.serve() {
            let _ = reply.send(result);
        }
    }

    fn serve(mut self) -> Option<(Reply<()>, Result<(), Error>)> {
        loop {
            let due = [self.expire_leases(), self.compactor.step(&mut self.log)];
            let first = match due.into_iter().flatten().min() {
                Some(due) => {
                    self.requests.recv_timeout(due.saturating_duration_since(Instant::now()))
                }
                None => self.requests.recv().map_err(RecvTimeoutError::from),
            };
            match first {
                Ok(first) => {
                    if let Some(closer) = self.round(first) {
                        return Some((closer, self.log.close()));
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return None,
            }
        }
    }

    /// Serves all that queued up during the last sync. Returns the request to close, if one came.
    fn round(&mut self, first: Request) -> Option<Reply<()>> {
        let (mut jobs, mut closer) = (Vec::new(), None);
        for request in iter::once(first).chain(self.requests.try_iter()).take(BATCH) {
            match request {
                Request::Read(work) => work(&mut self.log),
                Request::Write(job) => jobs.push(job),
                Request::Follow(audience, after, reply) => {
                    let _ = reply.send(self.feeds.follow(&self.log, audience, after));
                }
                Request::Chore(chore, reply) => self.compactor.ask(&self.log, chore, reply),
                Request::Copy(reply) => {
                    let copy = self.log.checkpoint().map(|()| self.folder.copy_database());
                    let failed = |error: std::io::Error| Error::Storage(error.to_string());
                    let _ = reply.send(copy.and_then(|copy| copy.map_err(failed)));
                }
                Request::Close(reply) => {
                    closer = Some(reply);
                    break;
                }
            }
        }
        if !jobs.is_empty() {
            let result = self.commit(|log| jobs.iter_mut().try_for_each(|job| job.run(log)));
            jobs.into_iter().for_each(|job| job.answer(result.clone()));
        }
        closer
    }

    fn commit(&mut self, work: impl FnOnce(&mut Log) -> Result<(), Error>) -> Result<(), Error> {
        let records = self.log.batch(work);
        let records =
            records.inspect_err(|error| tracing::error!(%error, "the store failed to commit"))?;
        self.mark.advance(self.log.newest());
        self.newest.store(self.log.newest().0, Ordering::Release);
        records.into_iter().for_each(|record| self.feeds.publish(&self.log, record));
        Ok(())
    }

    /// Revokes the leases whose time is up, and says when to look again.
    fn expire_leases(&mut self) -> Option<Instant> {
        let due = self.log.leases().queue().next()?.0.max(self.no_expiry_before);
        let now = Instant::now();
        if due > now {
            return Some(due);
        }
        let ended = self.log.leases().queue().take_while(|(deadline, _)| *deadline <= now);
        let ended = Vec::from_iter(ended.take(BATCH));
        let _ = self.commit(|log| ended.iter().try_for_each(|(_, id)| log.revoke(*id).map(drop)));
        self.no_expiry_before = now + EXPIRY_PAUSE;
        Some(self.no_expiry_before)
    }
}
