//! Calls to an etcd cluster, through whichever member answers.

mod connection;
mod failure;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, sleep, timeout};
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;

pub use self::connection::{ConnectError, Connection, Password};
pub use self::failure::Failure;
use super::proto::{AuthenticateRequest, Call, RangeRequest};

/// Longer than etcd's own limit on a request, so that its answer is heard.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough for an election.
const PATIENCE: Duration = Duration::from_secs(5);
/// Between two rounds of the members.
const PAUSE: Duration = Duration::from_millis(50);

/// A connection to an etcd cluster. Clones share it.
///
/// It stays with one member until that fails. It logs in when etcd asks, and again when its token
/// has expired. It never sends a change twice unless it knows that the first had no effect.
#[derive(Clone)]
pub struct Client {
    members: Arc<[Member]>,
    /// Counts the members given up on, and so names the one in use.
    turn: Arc<AtomicUsize>,
    login: Option<Arc<Login>>,
    /// Whether a member that is cut off from the others is to refuse calls and end streams.
    needs_leader: bool,
    timeout: Duration,
    patience: Duration,
}

#[derive(Clone)]
struct Member {
    url: String,
    channel: Channel,
}

struct Login {
    password: Password,
    token: Mutex<Option<Token>>,
}

/// `None` where etcd has authentication off.
type Token = Option<AsciiMetadataValue>;

impl Client {
    /// Reads the connection's files. The first call connects. It needs a Tokio runtime.
    pub fn new(connection: &Connection) -> Result<Self, ConnectError> {
        let channels = connection.endpoints.iter().zip(connection.channels()?);
        let login = |password| Arc::new(Login { password, token: Mutex::default() });
        Ok(Self {
            members: channels.map(|(url, channel)| Member { url: url.clone(), channel }).collect(),
            turn: Arc::default(),
            login: connection.password.clone().map(login),
            needs_leader: true,
            timeout: TIMEOUT,
            patience: PATIENCE,
        })
    }

    /// Gives a member this long to answer.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// Starts no new round of the members after this long.
    #[must_use]
    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    /// Each endpoint, with a client for it alone, as status and defragmentation need.
    pub fn members(&self) -> impl Iterator<Item = (&str, Self)> {
        self.members.iter().map(|member| {
            let (members, turn) = (Arc::from([member.clone()]), Arc::default());
            let patience = Duration::ZERO;
            (&*member.url, Self { members, turn, needs_leader: false, patience, ..self.clone() })
        })
    }

    /// Makes a call that has one response.
    pub async fn call<C: Call>(&self, request: C) -> Result<C::Response, Failure> {
        self.send(request, C::REPEATABLE).await
    }

    /// Makes a call that the caller knows to be harmless twice, such as a transaction that reads.
    pub async fn call_repeatably<C: Call>(&self, request: C) -> Result<C::Response, Failure> {
        self.send(request, true).await
    }

    /// Opens a stream with its `first` request: a watch, a lease's keep-alive or a snapshot.
    /// Dropping the sender ends the requests, which a snapshot waits for.
    ///
    /// The stream ends with its member. It keeps the token that it began with, so etcd may refuse
    /// a watch that is added to it much later.
    pub async fn stream<C: Call>(
        &self,
        first: C,
    ) -> Result<(mpsc::Sender<C>, Streaming<C::Response>), Failure> {
        if self.login.is_some() {
            // A stream reports a stale token too late to start again, so a read tries it first.
            let probe = RangeRequest { count_only: true, ..RangeRequest::key(&[0][..]) };
            if let Err(failure) = self.call(probe).await
                && !failure.says("permission denied")
            {
                return Err(failure);
            }
        }
        let open = |member: Member, token| {
            let (sender, mut receiver) = mpsc::channel(16);
            let rest = stream::poll_fn(move |context| receiver.poll_recv(context));
            let requests = self.request(stream::iter([first.clone()]).chain(rest), token);
            async move {
                let path = PathAndQuery::from_static(C::PATH);
                let mut grpc = member.ready().await?;
                let responses = grpc.streaming(requests, path, ProstCodec::default()).await?;
                Ok((sender, responses.into_inner()))
            }
        };
        self.fail_over(true, open).await
    }

    async fn send<C: Call>(&self, request: C, repeatable: bool) -> Result<C::Response, Failure> {
        let attempt = |member: Member, token| member.unary(self.request(request.clone(), token));
        self.fail_over(repeatable, attempt).await
    }

    fn request<T>(&self, message: T, token: Token) -> Request<T> {
        let mut request = Request::new(message);
        if self.needs_leader {
            request.metadata_mut().insert("hasleader", AsciiMetadataValue::from_static("true"));
        }
        if let Some(token) = token {
            request.metadata_mut().insert("token", token);
        }
        request
    }

    async fn fail_over<T, F: Future<Output = Result<T, Status>>>(
        &self,
        repeatable: bool,
        attempt: impl Fn(Member, Token) -> F,
    ) -> Result<T, Failure> {
        let give_up = Instant::now() + self.patience;
        let mut doubt = None;
        loop {
            let mut last = None;
            for _ in 0..self.members.len() {
                let turn = self.turn.load(Ordering::Relaxed);
                let member = &self.members[turn % self.members.len()];
                let failure = match self.logged_in(member, &attempt).await {
                    done @ (Ok(_) | Err(Failure::Refused(_))) => return done,
                    Err(failure) => failure,
                };
                tracing::debug!(member = member.url, %failure, "trying etcd's next member");
                // Of the calls that fail together, only the first moves on.
                let _ = (self.turn).compare_exchange(
                    turn,
                    turn.wrapping_add(1),
                    Ordering::Relaxed,
                    Ordering::Relaxed,
                );
                match failure {
                    Failure::Unknown(_) if !repeatable => return Err(failure),
                    Failure::Unknown(_) => doubt = Some(failure),
                    _ => last = Some(failure),
                }
            }
            if Instant::now() >= give_up {
                return Err(doubt.or(last).expect("there is a member, and it failed"));
            }
            sleep(PAUSE).await;
        }
    }

    /// One attempt, or a few if etcd turns the token down, which it does before it acts.
    async fn logged_in<T, F: Future<Output = Result<T, Status>>>(
        &self,
        member: &Member,
        attempt: &impl Fn(Member, Token) -> F,
    ) -> Result<T, Failure> {
        let Some(login) = &self.login else {
            return self.timed(member, attempt(member.clone(), None)).await;
        };
        let mut stale = None;
        let mut renewals = 0..3;
        loop {
            let token = self.token(login, member, stale).await?;
            match self.timed(member, attempt(member.clone(), token.clone())).await {
                Err(failure) if failure.wants_new_token() && renewals.next().is_some() => {
                    stale = Some(token);
                }
                result => return result,
            }
        }
    }

    /// The token in use, unless it is the `stale` one. Callers that find it so share one login.
    async fn token(
        &self,
        login: &Login,
        member: &Member,
        stale: Option<Token>,
    ) -> Result<Token, Failure> {
        let mut held = login.token.lock().await;
        if let Some(token) = held.as_ref().filter(|token| Some(*token) != stale.as_ref()) {
            return Ok(token.clone());
        }
        let Password { user: name, password } = login.password.clone();
        let request = self.request(AuthenticateRequest { name, password }, None);
        let token = match self.timed(member, member.clone().unary(request)).await {
            Ok(response) => {
                let unusable = |_| Failure::Refused(Status::internal("etcd's token is not text"));
                let mut token = AsciiMetadataValue::try_from(response.token).map_err(unusable)?;
                token.set_sensitive(true);
                Some(token)
            }
            Err(failure) if failure.says("authentication is not enabled") => None,
            // Whatever became of the login, the call itself was not sent.
            Err(Failure::Unknown(status)) => return Err(Failure::Unreachable(status)),
            Err(failure) => return Err(failure),
        };
        Ok(held.insert(token).clone())
    }

    async fn timed<T>(
        &self,
        member: &Member,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Failure> {
        let (url, limit) = (&member.url, self.timeout);
        let silent = |_| Status::unavailable(format!("{url} gave no answer within {limit:?}"));
        let answer = timeout(limit, call).await.map_err(silent).flatten();
        answer.map_err(|status| Failure::new(url, status))
    }
}

impl Member {
    async fn ready(self) -> Result<Grpc<Channel>, Status> {
        let mut grpc = Grpc::new(self.channel).max_decoding_message_size(usize::MAX);
        grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
        Ok(grpc)
    }

    async fn unary<C: Call>(self, request: Request<C>) -> Result<C::Response, Status> {
        let path = PathAndQuery::from_static(C::PATH);
        Ok(self.ready().await?.unary(request, path, ProstCodec::default()).await?.into_inner())
    }
}
