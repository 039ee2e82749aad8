//! The two halves of one of a link's streams.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, PollSemaphore};

use super::{Frame, Id, Shared, lost};

/// Frames that may wait for each stream's reader.
const RECEIVE_QUEUE: usize = 2;

/// The most data in a frame that is sent.
const FRAME_BYTES: usize = 32 << 10;

pub(crate) struct Stream {
    pub(crate) reader: Reader,
    pub(crate) writer: Writer,
    /// The peer has reset the stream, or is gone.
    pub(crate) abandoned: CancellationToken,
}

/// The driver's hold on a stream.
pub(super) struct Slot {
    queue: Option<mpsc::Sender<Bytes>>,
    accept: Option<oneshot::Sender<()>>,
    has_ended: Arc<AtomicBool>,
    abandoned: CancellationToken,
}

/// Keeps a stream's slot for as long as either half lives.
struct Claim {
    id: Id,
    link: Arc<Shared>,
}

impl Stream {
    pub(super) fn new(link: &Arc<Shared>, id: Id, accept: Option<oneshot::Sender<()>>) -> Self {
        let (queue, frames) = mpsc::channel(RECEIVE_QUEUE);
        let (has_ended, abandoned) = (Arc::<AtomicBool>::default(), link.lost.child_token());
        let slot = Slot {
            queue: Some(queue),
            accept,
            has_ended: Arc::clone(&has_ended),
            abandoned: abandoned.clone(),
        };
        link.slots.lock().insert(id, slot);
        let claim = Arc::new(Claim { id, link: Arc::clone(link) });
        Self {
            reader: Reader {
                frames,
                rest: Bytes::new(),
                has_ended,
                _claim: Some(Arc::clone(&claim)),
            },
            writer: Writer {
                claim,
                room: PollSemaphore::new(Arc::clone(&link.room)),
                abandoned: abandoned.clone(),
                has_ended: false,
            },
            abandoned,
        }
    }
}

impl Slot {
    pub(super) fn queue(&self) -> Option<mpsc::Sender<Bytes>> {
        self.queue.clone()
    }

    pub(super) fn accept(&mut self) {
        let _ = self.accept.take().map(|accept| accept.send(()));
    }

    pub(super) fn end(&mut self) {
        self.has_ended.store(true, Ordering::Release);
        self.queue = None;
    }

    /// Kubelets and runtimes end even a successful stream this way, so it is no error to the reader.
    pub(super) fn reset(&mut self) {
        self.end();
        self.accept = None;
        self.abandoned.cancel();
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.link.slots.lock().remove(&self.id);
    }
}

/// What the peer sends on a stream. It fails if the connection ends before the stream does.
/// Once it is dropped, further data is thrown away.
pub struct Reader {
    frames: mpsc::Receiver<Bytes>,
    rest: Bytes,
    has_ended: Arc<AtomicBool>,
    _claim: Option<Arc<Claim>>,
}

impl Reader {
    pub(crate) fn empty() -> Self {
        let (frames, has_ended) = (mpsc::channel(1).1, Arc::new(true.into()));
        Self { frames, rest: Bytes::new(), has_ended, _claim: None }
    }

    /// Is set once the peer has ended the stream, whether or not all of it has been read.
    pub(crate) fn end_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.has_ended)
    }

    /// The first frame, if it has arrived.
    pub(crate) fn take_arrived(&mut self) -> Option<Bytes> {
        self.frames.try_recv().ok()
    }
}

impl AsyncRead for Reader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.rest.is_empty() {
            match ready!(self.frames.poll_recv(context)) {
                Some(frame) => self.rest = frame,
                None if self.has_ended.load(Ordering::Acquire) => {}
                None => return Poll::Ready(Err(lost())),
            }
        }
        let count = self.rest.len().min(buffer.remaining());
        buffer.put_slice(&self.rest.split_to(count));
        Poll::Ready(Ok(()))
    }
}

/// What is sent to the peer on a stream. Shutting it down or dropping it ends the stream.
pub struct Writer {
    claim: Arc<Claim>,
    room: PollSemaphore,
    abandoned: CancellationToken,
    has_ended: bool,
}

impl Writer {
    /// Sends a few bytes, or none, as a frame of their own and without waiting for room.
    pub(crate) fn announce(&self, data: &[u8]) {
        let frame = Frame::Data(self.claim.id, Bytes::copy_from_slice(data));
        let _ = self.claim.link.send(frame, None);
    }

    fn end(&mut self) {
        if !std::mem::replace(&mut self.has_ended, true) {
            let _ = self.claim.link.send(Frame::End(self.claim.id), None);
        }
    }
}

impl AsyncWrite for Writer {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        let place = ready!(self.room.poll_acquire(context));
        if self.has_ended || self.abandoned.is_cancelled() {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        let data = &data[..data.len().min(FRAME_BYTES)];
        let frame = Frame::Data(self.claim.id, Bytes::copy_from_slice(data));
        Poll::Ready(self.claim.link.send(frame, place).map(|()| data.len()))
    }

    /// The link's task sends without being asked.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.end();
        Poll::Ready(Ok(()))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.end();
    }
}
