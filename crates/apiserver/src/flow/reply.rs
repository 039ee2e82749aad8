//! Charges a reply to its caller until the connection has sent it.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::tab::{Loan, Tab};
use super::usage::{Bucket, Stock};
use crate::reply::Body;

/// A list or a watch whose client takes nothing from one sweep to the next is broken off.
pub(super) const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// What the connection keeps for a stream that has something to send.
const OVERHEAD_BYTES: u64 = 2 << 10;
/// Fetching this much counts as one more request.
const FETCHED_BYTES: u64 = 64 << 10;

/// The open lists and watches. Each can hold on to objects that the cluster has since replaced.
#[derive(Default)]
pub(super) struct Replies(Mutex<Vec<Weak<Mutex<Source>>>>);

struct Source {
    /// `None` once it has been broken off.
    body: Option<Body>,
    /// Whether it is the client that waits for the server.
    is_idle: bool,
    has_moved: bool,
}

impl Replies {
    pub(super) fn meter(
        &self,
        body: Body,
        tab: Arc<Tab>,
        loans: Option<[Loan; 2]>,
        is_listing: bool,
    ) -> Body {
        let is_stream = http_body::Body::size_hint(&body).exact().is_none();
        let source = Source { body: Some(body), is_idle: false, has_moved: true };
        let source = Arc::new(Mutex::new(source));
        if is_stream && is_listing {
            let mut open = self.0.lock();
            if open.len() == open.capacity() {
                open.retain(|source| source.strong_count() > 0);
                let left = open.len();
                open.reserve(left);
            }
            open.push(Arc::downgrade(&source));
        }
        Metered { source, is_stream, tab, unclogged: None, uncharged: 0, _loans: loans }
            .boxed_unsync()
    }

    pub(super) fn sweep(&self) {
        let open: Vec<_> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        for source in open {
            let mut source = source.lock();
            if !std::mem::take(&mut source.has_moved) && !source.is_idle {
                source.body = None;
            }
        }
    }
}

struct Metered {
    source: Arc<Mutex<Source>>,
    /// Otherwise all of it is in memory already, and holding it back would only hide that.
    is_stream: bool,
    tab: Arc<Tab>,
    unclogged: Option<BoxFuture<'static, ()>>,
    /// What has been sent, and is too little to count as a request.
    uncharged: u64,
    _loans: Option<[Loan; 2]>,
}

/// Bytes that count as unread for as long as the connection keeps them.
struct Unread {
    bytes: Bytes,
    _loan: Loan,
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Metered {
    fn poll_unclogged(&mut self, context: &mut Context<'_>) -> Poll<()> {
        while self.is_stream && self.tab.is_clogged() {
            let unclogged = || Arc::clone(&self.tab).until_unclogged().boxed();
            ready!(self.unclogged.get_or_insert_with(unclogged).poll_unpin(context));
            self.unclogged = None;
        }
        self.unclogged = None;
        Poll::Ready(())
    }

    fn charge(&mut self, bytes: Bytes) -> Bytes {
        self.uncharged += bytes.len() as u64;
        if self.uncharged >= FETCHED_BYTES {
            self.tab.spend(Bucket::Rate, self.uncharged / FETCHED_BYTES, Instant::now());
            self.uncharged %= FETCHED_BYTES;
        }
        let loan = self.tab.hold(Stock::Unread, OVERHEAD_BYTES + bytes.len() as u64);
        Bytes::from_owner(Unread { bytes, _loan: loan })
    }
}

impl http_body::Body for Metered {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let turn = self.poll_unclogged(context);
        let frame = {
            let mut source = self.source.lock();
            let was_idle = std::mem::take(&mut source.is_idle);
            source.has_moved |= was_idle;
            let Some(body) = &mut source.body else {
                return Poll::Ready(Some(Err(io::Error::other("the client stopped reading"))));
            };
            ready!(turn);
            let frame = Pin::new(body).poll_frame(context);
            (source.is_idle, source.has_moved) = (frame.is_pending(), true);
            frame
        };
        frame.map_ok(|frame| frame.map_data(|bytes| self.charge(bytes)))
    }

    fn is_end_stream(&self) -> bool {
        self.source.lock().body.as_ref().is_some_and(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.source.lock().body.as_ref().map(Body::size_hint).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use futures::{StreamExt, stream};

    use super::*;
    use crate::flow::party::Party;
    use crate::flow::tab::Tabs;
    use crate::flow::{Share, Shares};
    use crate::reply;

    fn tab(unread_bytes: u64) -> Arc<Tab> {
        let share = Share { unread_bytes, ..Shares::default().node };
        Tabs::default().open(Party::default(), &share, Instant::now())
    }

    /// So many chunks of 8 KiB, and then silence.
    fn chunks(count: usize) -> Body {
        let chunks = stream::repeat_with(|| Ok(Bytes::from(vec![0; 8 << 10]))).take(count);
        reply::streamed(reply::JSON, chunks.chain(stream::pending())).into_body()
    }

    fn poll(body: &mut Body) -> Option<io::Result<Frame<Bytes>>> {
        body.frame().now_or_never().flatten()
    }

    #[tokio::test]
    async fn a_callers_streams_make_nothing_while_too_much_is_unread_and_then_go_on() {
        let (replies, tab) = (Replies::default(), tab(50 << 10));
        let [mut one, mut other] =
            [(); 2].map(|()| replies.meter(chunks(9), tab.clone(), None, true));
        let unread: Vec<_> = std::iter::from_fn(|| poll(&mut one)).collect();
        assert_eq!(unread.len(), 3);
        let waiting = tokio::spawn(async move { other.frame().await.is_some() });
        tokio::task::yield_now().await;
        assert!(!waiting.is_finished());
        let whole = reply::whole(http::StatusCode::OK, reply::JSON, "{}").into_body();
        assert!(poll(&mut replies.meter(whole, tab, None, false)).is_some());
        drop(unread);
        assert!(waiting.await.unwrap());
    }

    #[test]
    fn only_a_listing_whose_client_has_stopped_reading_is_broken_off() {
        // Its chunks, whether it is a listing, and whether it is read between the sweeps.
        for (count, is_listing, is_read, survives) in [
            (9, true, false, false),
            (9, true, true, true),
            (0, true, false, true),
            (9, false, false, true),
        ] {
            let replies = Replies::default();
            let mut body = replies.meter(chunks(count), tab(1 << 20), None, is_listing);
            poll(&mut body);
            replies.sweep();
            if is_read {
                poll(&mut body);
            }
            replies.sweep();
            assert_eq!(poll(&mut body).is_none_or(|frame| frame.is_ok()), survives);
        }
    }
}
