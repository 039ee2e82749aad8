//! What one request has borrowed, and its wait for a seat.

use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{Response, StatusCode};
use http_body::Body as _;
use policy::{Identity, Request};
use tokio::time::{Instant, timeout};

use super::party::{Class, Party};
use super::tab::{Loan, Tab};
use super::usage::{Bucket, Excess, Stock};
use super::{Flow, Link};
use crate::authentication::Caller;
use crate::error::{ApiError, Result};
use crate::reply::Body;
use crate::request::read_body;
use crate::storage::Storage;
use crate::{documents, limits};

/// How long a request waits for a seat.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long it keeps one. By then it is waiting for a node or a webhook, which may itself be
/// waiting for a seat.
const SEAT_TIME: Duration = Duration::from_millis(250);
const LONGEST_RETRY_SECONDS: u64 = 10;

/// Storing this much counts as one more request.
const STORED_BYTES: usize = 4 << 10;
/// What a URL grows to once it has been parsed, authorized and noted for the audit log.
const URL_COPIES: usize = 8;
/// What a header takes beyond its text. HTTP/2 can repeat one for a single byte.
const HEADER_BYTES: usize = 96;
/// What a watch of more than one name counts as, for a node and its scoped pods. They need few, and
/// each is woken by every change to its kind.
const BROAD_WATCH: u64 = 16;
/// A caller with this percentage of its unread bytes is not even reading its refusals.
const DEAF: u64 = 200;

/// Whose share a request draws on. There is no tab for those who are held to none.
#[derive(Clone, Default)]
pub(crate) struct Payer {
    pub(super) party: Party,
    pub(super) tab: Option<Arc<Tab>>,
}

impl Payer {
    /// Charges a write as it will be stored, since a short patch can make a large object.
    pub(crate) fn stores(&self, bytes: usize, growth_of_events: impl FnOnce() -> usize) {
        if let Some(tab) = &self.tab {
            let now = Instant::now();
            tab.spend(Bucket::Rate, (bytes / STORED_BYTES) as u64, now);
            tab.spend(Bucket::Events, growth_of_events() as u64, now);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Watch,
    List,
    EventWrite,
    Probe,
    Other,
}

pub(crate) struct Ticket<'a> {
    flow: &'a Flow,
    link: Option<Arc<Link>>,
    source: Option<IpAddr>,
    kind: Kind,
    is_broad_watch: bool,
    head_bytes: u64,
    payer: Payer,
    identity: Option<Arc<Identity>>,
    /// Its place among the open requests, and the bytes of its head.
    loans: Option<[Loan; 2]>,
    body: Option<Loan>,
}

impl<'a> Ticket<'a> {
    pub(crate) fn new(flow: &'a Flow, head: &mut Parts, request: &Request) -> Self {
        let is_event = request.resource().is_some_and(|target| {
            target.resource == "events" && matches!(&*target.group, "" | "events.k8s.io")
        });
        let kind = match &*request.verb {
            "watch" => Kind::Watch,
            "list" => Kind::List,
            "create" | "update" | "patch" if is_event => Kind::EventWrite,
            _ if documents::probed(request).is_some() => Kind::Probe,
            _ => Kind::Other,
        };
        let (link, head_bytes) = (head.extensions.remove::<Arc<Link>>(), bytes_of(head));
        if let Some(link) = &link {
            link.has_asked(head_bytes);
        }
        Self {
            flow,
            link,
            source: head.extensions.get().map(SocketAddr::ip),
            kind,
            head_bytes,
            is_broad_watch: kind == Kind::Watch
                && request.resource().is_some_and(|target| target.name.is_empty()),
            payer: Payer::default(),
            identity: None,
            loans: None,
            body: None,
        }
    }

    /// The kind of caller, for metrics.
    pub(crate) fn class(&self) -> &'static str {
        self.payer.party.class.name()
    }

    /// Charges the request to its connection's owner while it waits for the store, without which
    /// nobody can tell whose it is. A connection that has no owner pays with room in the lobby.
    pub(crate) fn wait_for_store(&mut self) -> Result<Option<[Loan; 2]>> {
        let Some(owner) = self.link.as_ref().and_then(|link| link.owner()) else { return Ok(None) };
        self.payer = owner.clone();
        let Some(tab) = &self.payer.tab else { return Ok(None) };
        tab.check_stock(Stock::Unread).map_err(|it| self.refuse(it))?;
        let borrow = |stock, amount| tab.borrow(stock, amount).map_err(|it| self.refuse(it));
        Ok(Some([borrow(Stock::Requests, 1)?, borrow(Stock::Sent, self.head_bytes)?]))
    }

    /// Charges the request to `caller`, or to its address if its credential was refused.
    pub(crate) fn admit(
        &mut self,
        storage: &Storage,
        caller: Option<&mut Arc<Caller>>,
        head: &Parts,
    ) -> Result<()> {
        self.payer = self.flow.payer(storage, caller.as_deref().map(Arc::as_ref), self.source);
        if let Some(link) = &self.link {
            link.has_found_payer(self.head_bytes);
        }
        if let Some(caller) = caller.filter(|_| self.payer.tab.is_some()) {
            self.identity = Some(Arc::clone(&caller.identity));
            if !head.method.is_safe() {
                Arc::make_mut(caller).payer = self.payer.clone();
            }
        }
        match self.borrow(storage) {
            Ok(loans) => self.loans = loans,
            // A load balancer has the address of all its clients, and takes a 429 for an outage.
            // The answer costs no more than the refusal would.
            Err(_) if self.kind == Kind::Probe && self.payer.party.class == Class::Stranger => {
                self.slow_down();
            }
            Err(excess) => return Err(self.refuse(excess)),
        }
        Ok(())
    }

    fn borrow(&self, storage: &Storage) -> Result<Option<[Loan; 2]>, Excess> {
        self.link.iter().try_for_each(|link| link.claim(&self.payer))?;
        let Some(tab) = &self.payer.tab else { return Ok(None) };
        let now = Instant::now();
        tab.check(Bucket::Rate, now)?;
        self.check_room(tab)?;
        let stock = if self.kind == Kind::Watch { Stock::Watches } else { Stock::Requests };
        let is_confined = |it: &Arc<Identity>| {
            it.as_node().is_some() || storage.with_policy(|state| state.is_scoped(it))
        };
        let is_dear = self.is_broad_watch && self.identity.as_ref().is_some_and(is_confined);
        let count = if is_dear { BROAD_WATCH } else { 1 };
        let loans = [tab.borrow(stock, count)?, tab.borrow(Stock::Sent, self.head_bytes)?];
        tab.spend(Bucket::Rate, 1, now);
        Ok(Some(loans))
    }

    /// These are charged afterwards, so the requests ahead in the queue can have used them up.
    fn check_room(&self, tab: &Tab) -> Result<(), Excess> {
        if self.kind == Kind::EventWrite {
            tab.check(Bucket::Events, Instant::now())?;
        }
        tab.check_stock(Stock::Unread)
    }

    /// Reads a body, which is charged in full before it comes. The sender holds no seat meanwhile.
    pub(crate) async fn read(&mut self, body: Body) -> Result<Bytes> {
        let most = limits::BODY_BYTES as u64;
        if let Some(tab) = self.payer.tab.as_ref().filter(|_| !body.is_end_stream()) {
            let bytes = body.size_hint().upper().map_or(most, |bytes| bytes.min(most));
            self.body = Some(tab.borrow(Stock::Sent, bytes).map_err(|it| self.refuse(it))?);
        }
        read_body(body).await
    }

    /// Lets returning nodes go before a controller's list, if that `is_long`.
    pub(crate) async fn give_way(&self, is_long: impl FnOnce() -> bool) {
        match (self.payer.party.class, self.kind) {
            (Class::Node, Kind::Watch) => self.flow.rush.note_return(),
            (Class::Controller, Kind::List) if is_long() => self.flow.rush.until_lull().await,
            _ => {}
        }
    }

    /// Does `work` once it is the caller's turn. Rights may have changed by then.
    pub(crate) async fn in_turn<T>(
        &self,
        mut work: Pin<&mut impl Future<Output = Result<T>>>,
    ) -> Result<T> {
        let Some(tab) = &self.payer.tab else { return work.await };
        let path = self.payer.party.path();
        let turn = async { (tab.take_seats().await, self.flow.seats.take(path).await) };
        let seats = timeout(PATIENCE, turn).await.map_err(|_| self.refuse(Excess::Queue))?;
        // Writes wait for the store anyway, and the rest costs no more than queueing it would.
        if self.kind == Kind::List {
            seats.1.settle().await;
        }
        self.check_room(tab).map_err(|excess| self.refuse(excess))?;
        if let Ok(done) = timeout(SEAT_TIME, work.as_mut()).await {
            return done;
        }
        drop(seats);
        work.await
    }

    /// Hands what has been borrowed to the reply, which gives it back as it is read.
    pub(crate) fn attach(self, response: Response<Body>) -> Response<Body> {
        let Some(tab) = self.payer.tab else { return response };
        let is_listing = matches!(self.kind, Kind::List | Kind::Watch);
        response.map(|body| self.flow.replies.meter(body, tab, self.loans, is_listing))
    }

    fn slow_down(&self) {
        let Some(link) = &self.link else { return };
        link.was_refused();
        if self.payer.tab.as_ref().is_some_and(|tab| tab.is_past(Stock::Unread, DEAF)) {
            link.close();
        }
    }

    fn refuse(&self, excess: Excess) -> ApiError {
        let (limit, what) = excess.words();
        self.flow.metrics.count_refusal(self.class(), limit);
        self.slow_down();
        // Anyone can be many strangers, and must not fill the log.
        if let (Some(tab), Some(identity)) = (&self.payer.tab, &self.identity)
            && self.payer.party.class != Class::Stranger
            && tab.is_notice_due(Instant::now())
        {
            let (user, node) = (identity.name.as_str(), identity.host());
            tracing::warn!(user, node, limit, "answering 429 to a caller that {what}");
        }
        let seconds = match excess {
            Excess::Empty(_, wait) => LONGEST_RETRY_SECONDS.min(wait.as_secs() + 1),
            Excess::Full(_) | Excess::Queue => 1,
        };
        let message = format!("this caller {what}; try again in {seconds} s");
        ApiError::new(StatusCode::TOO_MANY_REQUESTS, message).retriable_after(seconds)
    }
}

fn bytes_of(head: &Parts) -> u64 {
    let url = head.uri.path_and_query().map_or(0, |url| url.as_str().len());
    let headers =
        head.headers.iter().map(|(name, value)| HEADER_BYTES + name.as_str().len() + value.len());
    (URL_COPIES * url + headers.sum::<usize>()) as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::{Share, Shares};
    use crate::metrics::FlowMetrics;

    #[test]
    fn requests_that_wait_for_the_store_count_against_their_connections_owner() {
        let flow = Flow::new(Shares::default(), FlowMetrics::default());
        let [own, other] = [1, 2].map(|member| {
            let party = Party { class: Class::Node, household: None, member };
            let share = Share { requests: 2, ..Shares::default().node };
            let tab = Some(flow.tabs.lock().open(party, &share, Instant::now()));
            let link = flow.link(IpAddr::from([192, 0, 2, 1]));
            link.belongs_to(&Payer { party, tab });
            link
        });
        let wait = |link: &Arc<Link>| {
            let (mut head, ()) = http::Request::new(()).into_parts();
            head.extensions.insert(Arc::clone(link));
            let request = Request::new("get", policy::Resource::new("", "pods"));
            Ticket::new(&flow, &mut head, &request).wait_for_store().map_err(|it| it.code)
        };
        let [first, second, third] = [(); 3].map(|()| wait(&own));
        assert!(first.is_ok() && second.is_ok() && wait(&other).is_ok());
        assert_eq!(third.err(), Some(StatusCode::TOO_MANY_REQUESTS));
        drop(first);
        assert!(wait(&own).is_ok());
        let _unread = own.owner().unwrap().tab.as_ref().unwrap().hold(Stock::Unread, 65 << 20);
        assert!(wait(&own).is_err());
    }

    #[test]
    fn empty_headers_count_for_the_room_that_they_take() {
        let (mut head, ()) = http::Request::new(()).into_parts();
        for _ in 0..1000 {
            head.headers.append("a", http::HeaderValue::from_static(""));
        }
        assert!(bytes_of(&head) > 1000 * size_of::<http::HeaderValue>() as u64);
    }
}
