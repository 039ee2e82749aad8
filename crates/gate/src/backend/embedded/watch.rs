//! etcd's watch protocol, on the embedded store.
//!
//! All the watches of a stream share one cursor, which goes back for a watch that starts in the
//! past. So a report of progress is true of every one of them, and a slow client holds no queue.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use futures::{StreamExt, stream};
use prost::Message;
use store::etcd::proto::{
    Event, EventType, FilterType, WatchAction, WatchCreateRequest, WatchRequest, WatchResponse,
};
use store::{Engine, Error, Events, Revision, Span};
use tokio::sync::mpsc;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use super::MemberId;
use crate::Limits;
use crate::backend::{NO_WATCH, WatchStream};
use crate::status::{Fault, Result, refused};

pub(super) fn open(
    engine: Engine,
    member: MemberId,
    limits: Limits,
    first: WatchCreateRequest,
) -> Result<WatchStream> {
    let (sender, requests) = mpsc::channel(1);
    let mut ticks =
        interval_at(Instant::now() + limits.progress_interval, limits.progress_interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut session = Session {
        cursor: engine.events(engine.revision().map_err(refused)?),
        engine,
        member,
        fragment_bytes: limits.request_bytes,
        requests,
        ticks,
        watches: BTreeMap::new(),
        next_id: 0,
        progress_due: None,
        outbox: VecDeque::new(),
    };
    session.take(WatchAction::Create(first))?;
    let responses = stream::try_unfold(session, |mut session| async {
        Ok(Some((session.next().await?, session)))
    });
    Ok((sender, responses.boxed()))
}

struct Session {
    engine: Engine,
    member: MemberId,
    fragment_bytes: usize,
    requests: mpsc::Receiver<WatchRequest>,
    ticks: Interval,
    cursor: Events,
    watches: BTreeMap<i64, Watch>,
    next_id: i64,
    /// The client has asked to hear when all its watches have reached this.
    progress_due: Option<Revision>,
    outbox: VecDeque<WatchResponse>,
}

struct Watch {
    request: WatchCreateRequest,
    span: Span,
    /// It has had, or does not want, every event up to here.
    after: Revision,
    /// Whether it has had no event since the last tick.
    quiet: bool,
}

impl Session {
    async fn next(&mut self) -> Result<WatchResponse> {
        loop {
            self.report_progress();
            if let Some(response) = self.outbox.pop_front() {
                return Ok(response);
            }
            let wanted = |key: &[u8]| self.watches.values().any(|watch| watch.span.contains(key));
            tokio::select! {
                request = self.requests.recv() => {
                    if let Some(action) = request.ok_or(Fault::Stopped)?.action {
                        self.take(action)?;
                    }
                }
                events = self.cursor.next(wanted), if !self.watches.is_empty() => match events {
                    Ok(events) => self.deliver(&events),
                    Err(Error::Compacted { oldest, .. }) => self.cancel_before(oldest)?,
                    Err(error) => return Err(refused(error)),
                },
                _ = self.ticks.tick() => self.notify_quiet_watches(),
            }
        }
    }

    fn take(&mut self, action: WatchAction) -> Result<()> {
        let newest = self.engine.revision().map_err(refused)?;
        match action {
            WatchAction::Create(request) => {
                let response = match self.create(request, newest) {
                    Ok(id) => self.response(id, newest),
                    Err(reason) => WatchResponse {
                        canceled: true,
                        cancel_reason: reason.into(),
                        ..self.response(NO_WATCH, newest)
                    },
                };
                self.outbox.push_back(WatchResponse { created: true, ..response });
            }
            WatchAction::Cancel(request) => {
                if self.watches.remove(&request.watch_id).is_some() {
                    let response = self.response(request.watch_id, newest);
                    self.outbox.push_back(WatchResponse { canceled: true, ..response });
                }
            }
            WatchAction::Progress(_) => {
                self.progress_due = Some(newest).filter(|_| !self.watches.is_empty());
            }
        }
        Ok(())
    }

    fn create(
        &mut self,
        request: WatchCreateRequest,
        newest: Revision,
    ) -> Result<i64, &'static str> {
        let span = Span::new(&request.key, &request.range_end);
        if span.is_empty() {
            return Err("mvcc: watcher range is empty");
        }
        let mut id = request.watch_id;
        if id == 0 {
            while self.watches.contains_key(&self.next_id) {
                self.next_id += 1;
            }
            (id, self.next_id) = (self.next_id, self.next_id + 1);
        } else if self.watches.contains_key(&id) {
            return Err("mvcc: duplicate watch ID provided on the WatchStream");
        }
        let after = match request.start_revision {
            0 => newest,
            start => Revision((start.max(1) - 1).cast_unsigned()),
        };
        if self.watches.is_empty() || after < self.cursor.position() {
            self.cursor = self.engine.events(after.min(newest));
        }
        self.watches.insert(id, Watch { request, span, after, quiet: true });
        Ok(id)
    }

    fn deliver(&mut self, events: &[Event]) {
        let revision = self.cursor.position();
        let empty = self.response(NO_WATCH, revision);
        for (&watch_id, watch) in self.watches.iter_mut().filter(|(_, it)| it.after < revision) {
            watch.after = revision;
            let mut response = WatchResponse { watch_id, ..empty.clone() };
            let mut bytes = 0;
            for event in events.iter().filter_map(|event| watch.view(event)) {
                let size = if watch.request.fragment { event.encoded_len() } else { 0 };
                if bytes > 0 && bytes + size > self.fragment_bytes {
                    let events = mem::take(&mut response.events);
                    self.outbox.push_back(WatchResponse {
                        events,
                        fragment: true,
                        ..response.clone()
                    });
                    bytes = 0;
                }
                bytes += size;
                response.events.push(event);
            }
            if !response.events.is_empty() {
                watch.quiet = false;
                self.outbox.push_back(response);
            }
        }
    }

    /// Ends the watches that need a revision before `oldest`, and goes on with the others.
    fn cancel_before(&mut self, oldest: Revision) -> Result<()> {
        let compact_revision = oldest.0.cast_signed();
        let ended = self.response(NO_WATCH, Revision(0));
        for (watch_id, _) in self.watches.extract_if(.., |_, watch| watch.after.0 + 1 < oldest.0) {
            let ended = ended.clone();
            self.outbox.push_back(WatchResponse {
                watch_id,
                canceled: true,
                compact_revision,
                ..ended
            });
        }
        let newest = self.engine.revision().map_err(refused)?;
        let after = self.watches.values().fold(newest, |least, watch| least.min(watch.after));
        self.cursor = self.engine.events(after);
        Ok(())
    }

    /// A client resumes from a report, so none may be behind what a watch has had.
    fn report_progress(&mut self) {
        let reached = self.reached();
        let level = |due: &mut Revision| {
            *due <= reached && self.watches.values().all(|watch| watch.after <= reached)
        };
        if self.progress_due.take_if(level).is_some() {
            self.outbox.push_back(self.response(NO_WATCH, reached));
        }
    }

    fn notify_quiet_watches(&mut self) {
        let reached = self.reached();
        let report = self.response(NO_WATCH, reached);
        for (&watch_id, watch) in &mut self.watches {
            let was_quiet = mem::replace(&mut watch.quiet, true);
            if was_quiet && watch.request.progress_notify && watch.after <= reached {
                self.outbox.push_back(WatchResponse { watch_id, ..report.clone() });
            }
        }
    }

    /// The first revision has no events, so the cursor never stops at it.
    fn reached(&self) -> Revision {
        self.cursor.position().max(Revision(1))
    }

    fn response(&self, watch_id: i64, revision: Revision) -> WatchResponse {
        WatchResponse { header: self.member.header(revision), watch_id, ..WatchResponse::default() }
    }
}

impl Watch {
    /// The event as this watch is to get it, if it is to.
    fn view(&self, event: &Event) -> Option<Event> {
        let filter = match event.kind() {
            EventType::Put => FilterType::NoPut,
            EventType::Delete => FilterType::NoDelete,
        };
        let kv = event.kv.as_ref().filter(|kv| self.span.contains(&kv.key))?;
        (!self.request.filters.contains(&filter.into())).then(|| Event {
            kind: event.kind,
            kv: Some(kv.clone()),
            prev_kv: event.prev_kv.clone().filter(|_| self.request.prev_kv),
        })
    }
}
