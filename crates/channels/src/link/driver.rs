//! The task that moves a link's frames.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::{Sink, SinkExt, TryStreamExt};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;

use super::{Frame, Headers, Id, Outgoing, Role, Shared, Stream, Wire};
use crate::violation;

/// A server that is held up by a full queue does not read, so only writing tells it of a hang-up.
/// This also keeps proxies from closing an idle connection.
const HEARTBEAT: Duration = Duration::from_secs(5);

/// A runtime's streaming server hangs up on an idle connection, so a client breaks a silence of this
/// length. It pings at no other time: a peer that has closed would answer with a reset, and drop
/// what it has yet to send.
const SILENCE: Duration = Duration::from_secs(60);

const MOST_STREAMS: usize = 1024;

/// Answers that may wait to be sent to a peer that does not read.
const REPLY_QUEUE: usize = 256;

pub(super) struct Driver {
    pub(super) wire: Wire,
    pub(super) role: Role,
    pub(super) shared: Arc<Shared>,
    pub(super) queued: mpsc::UnboundedReceiver<Outgoing>,
    pub(super) arrive: mpsc::Sender<(Headers, Stream)>,
}

impl Driver {
    pub(super) async fn run(self) {
        let Self { wire: Wire { mut inbound, outbound }, role, shared, queued, arrive } = self;
        let replies = Arc::new(Semaphore::new(REPLY_QUEUE));
        let mut dispatcher =
            Dispatcher { role, shared: Arc::clone(&shared), arrive, replies, last_opened: 0 };
        let receiving = async {
            loop {
                match timeout(SILENCE, inbound.try_next()).await {
                    Ok(Ok(Some(frame))) => dispatcher.take(frame).await?,
                    Ok(end) => return end.map(drop),
                    Err(_) if role == Role::Client => dispatcher.ping(1),
                    Err(_) => {}
                }
            }
        };
        // A peer that takes no more may still have sent something that has not been read.
        let sending = async {
            if send(outbound, queued, role).await.is_err() {
                shared.lost.cancel();
            }
            std::future::pending().await
        };
        let _ = tokio::select! {
            outcome = receiving => outcome,
            outcome = sending => outcome,
        };
    }
}

async fn send(
    mut outbound: impl Sink<Frame, Error = io::Error> + Unpin,
    mut queued: mpsc::UnboundedReceiver<Outgoing>,
    role: Role,
) -> io::Result<()> {
    loop {
        let next = match role {
            Role::Client => queued.recv().await,
            Role::Server => (timeout(HEARTBEAT, queued.recv()).await)
                .unwrap_or(Some(Outgoing::Frame(Frame::Ping(2), None))),
        };
        let Some(Outgoing::Frame(frame, _place)) = next else { return outbound.close().await };
        outbound.feed(frame).await?;
        if queued.is_empty() {
            outbound.flush().await?;
        }
    }
}

struct Dispatcher {
    role: Role,
    shared: Arc<Shared>,
    arrive: mpsc::Sender<(Headers, Stream)>,
    replies: Arc<Semaphore>,
    last_opened: Id,
}

impl Dispatcher {
    /// Frames for a stream that is not known are dropped: it may have been just now.
    async fn take(&mut self, frame: Frame) -> io::Result<()> {
        let slots = &self.shared.slots;
        match frame {
            Frame::Open(id, headers) => return self.admit(id, headers).await,
            Frame::Accept(id) => slots.lock().get_mut(&id).into_iter().for_each(|it| it.accept()),
            Frame::Data(id, data) => {
                let queue = slots.lock().get(&id).and_then(|slot| slot.queue());
                if let Some(queue) = queue.filter(|_| !data.is_empty()) {
                    let _ = queue.send(data).await;
                }
            }
            Frame::End(id) => slots.lock().get_mut(&id).into_iter().for_each(|it| it.end()),
            Frame::Reset(id) => slots.lock().get_mut(&id).into_iter().for_each(|it| it.reset()),
            Frame::Ping(number) => {
                let is_theirs = (number % 2 == 1) == (self.role == Role::Server);
                if is_theirs {
                    self.ping(number);
                }
            }
        }
        Ok(())
    }

    /// A peer that does not read goes without.
    fn ping(&self, number: u32) {
        if let Ok(place) = Arc::clone(&self.replies).try_acquire_owned() {
            let _ = self.shared.send(Frame::Ping(number), Some(place));
        }
    }

    async fn admit(&mut self, id: Id, headers: Headers) -> io::Result<()> {
        if self.role == Role::Client || id.is_multiple_of(2) || id <= self.last_opened {
            return Err(violation(format!("stream {id} may not be opened")));
        }
        self.last_opened = id;
        let place = Arc::clone(&self.replies).acquire_owned().await.ok();
        let has_room = self.shared.slots.lock().len() < MOST_STREAMS;
        match self.arrive.reserve().await {
            Ok(arrival) if has_room => {
                self.shared.send(Frame::Accept(id), place)?;
                arrival.send((headers, Stream::new(&self.shared, id, None)));
                Ok(())
            }
            _ => self.shared.send(Frame::Reset(id), place),
        }
    }
}

/// However the task ends, its streams learn of it.
impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.shared.lost.cancel();
        self.shared.slots.lock().clear();
    }
}
