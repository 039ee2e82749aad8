//! Several byte streams over one connection.
//!
//! Kubernetes' peers ignore SPDY's windows, and WebSocket has none. So all that can hold a sender
//! back is the connection itself, which is not read while one stream's queue is full.

mod driver;
mod stream;

use std::collections::HashMap;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::Sink;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::driver::Driver;
use self::stream::Slot;
pub(crate) use self::stream::Stream;
pub use self::stream::{Reader, Writer};

/// How long either side waits for the other to open, or accept, the streams that are due.
pub(crate) const OPENING_TIMEOUT: Duration = Duration::from_secs(30);

/// How long a peer may take to read the last of the data and hang up. Closing first would answer
/// its next ping with a reset, which discards whatever it has not read.
const LINGER: Duration = Duration::from_secs(600);

/// Data frames that may wait to be sent.
const SEND_QUEUE: usize = 4;

pub(crate) type Id = u32;
pub(crate) type Headers = Vec<(String, String)>;

/// What all protocols have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Frame {
    Open(Id, Headers),
    Accept(Id),
    Data(Id, Bytes),
    /// The sender has no more data.
    End(Id),
    /// The sender has no more data, and takes none.
    Reset(Id),
    /// Odd from a client and even from a server. The other sends it back.
    Ping(u32),
}

/// A connection, as frames.
pub(crate) struct Wire {
    pub(crate) inbound: BoxStream<'static, io::Result<Frame>>,
    pub(crate) outbound: Pin<Box<dyn Sink<Frame, Error = io::Error> + Send>>,
}

/// Only a client opens streams.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Client,
    Server,
}

enum Outgoing {
    /// The permit is the frame's place in the queue.
    Frame(Frame, Option<OwnedSemaphorePermit>),
    Close,
}

struct Shared {
    slots: Mutex<HashMap<Id, Slot>>,
    /// Without a bound of its own, since a stream ends in a destructor. Permits bound it.
    outbox: mpsc::UnboundedSender<Outgoing>,
    room: Arc<Semaphore>,
    /// The peer has hung up, or cannot be written to.
    lost: CancellationToken,
}

impl Shared {
    fn send(&self, frame: Frame, place: Option<OwnedSemaphorePermit>) -> io::Result<()> {
        self.outbox.send(Outgoing::Frame(frame, place)).map_err(|_| lost())
    }
}

/// One side of a connection. Dropping it hangs up at once.
pub(crate) struct Link {
    shared: Arc<Shared>,
    arrivals: mpsc::Receiver<(Headers, Stream)>,
    /// Until the link is started.
    driver: Mutex<Option<Driver>>,
    task: Option<AbortOnDropHandle<()>>,
}

impl Link {
    pub(crate) fn new(wire: Wire, role: Role) -> Self {
        let ((outbox, queued), (arrive, arrivals)) = (mpsc::unbounded_channel(), mpsc::channel(1));
        let shared = Arc::new(Shared {
            slots: Mutex::default(),
            outbox,
            room: Arc::new(Semaphore::new(SEND_QUEUE)),
            lost: CancellationToken::new(),
        });
        let driver = Driver { wire, role, shared: Arc::clone(&shared), queued, arrive };
        Self { shared, arrivals, driver: Mutex::new(Some(driver)), task: None }
    }

    /// A stream that both sides know of without a word. Make all such before starting.
    pub(crate) fn fixed(&self, id: Id) -> Stream {
        Stream::new(&self.shared, id, None)
    }

    pub(crate) fn start(&mut self) {
        if let Some(driver) = self.driver.get_mut().take() {
            self.task = Some(AbortOnDropHandle::new(tokio::spawn(driver.run())));
        }
    }

    /// Asks for the client's `nth` stream. The future waits for the server's consent.
    pub(crate) fn open(
        &self,
        nth: u32,
        headers: &[(&str, &str)],
    ) -> impl Future<Output = io::Result<Stream>> + use<> {
        let (id, (accept, accepted)) = (2 * nth + 1, oneshot::channel());
        let stream = Stream::new(&self.shared, id, Some(accept));
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let sent = self.shared.send(Frame::Open(id, headers), None);
        async move {
            sent?;
            let refused = |_| io::Error::other("the other side did not accept a stream");
            timeout(OPENING_TIMEOUT, accepted).await?.map_err(refused)?;
            Ok(stream)
        }
    }

    /// The next stream that the client opens, unless it has hung up.
    pub(crate) async fn accept(&mut self) -> Option<(Headers, Stream)> {
        self.shared.lost.run_until_cancelled(self.arrivals.recv()).await.flatten()
    }

    /// Refuses any further stream.
    pub(crate) fn seal(&mut self) {
        self.arrivals.close();
        while self.arrivals.try_recv().is_ok() {}
    }

    /// Resolves when the peer is gone. What it sent before can still be read.
    pub(crate) async fn lost(&self) {
        self.shared.lost.cancelled().await;
    }

    /// Sends what is queued, and waits for the peer to hang up. Drop the streams first.
    pub(crate) async fn close(mut self) {
        self.seal();
        let _ = self.shared.outbox.send(Outgoing::Close);
        let _ = timeout(LINGER, self.lost()).await;
    }
}

/// The value of a header, or `""`.
pub(crate) fn header<'a>(headers: &'a Headers, name: &str) -> &'a str {
    let found = headers.iter().find(|(each, _)| each.eq_ignore_ascii_case(name));
    found.map_or("", |(_, value)| value)
}

pub(crate) fn lost() -> io::Error {
    io::Error::new(io::ErrorKind::ConnectionAborted, "the connection was lost")
}
