//! Gates on either store, and clients that wait for their answers.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::Bytes;
use gate::admin::{GrantRequest, Role};
use gate::{Config, Gate, Limits, Storage};
use store::etcd::proto::*;
use store::etcd::{Client, Connection, Password};
use store::{Embedded, Options};
use tempfile::TempDir;
use testkit::etcd::{self, Etcd};
use testkit::{isolation, need, wait};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::mpsc;
use tonic::client::Grpc;
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};
use tonic_prost::ProstCodec;

pub(crate) type Refusal = (Code, String);

pub(crate) fn denied() -> Refusal {
    (Code::PermissionDenied, "etcdserver: permission denied".into())
}

/// One gate on the embedded store, or two in front of etcd.
pub(crate) struct Site {
    gates: Vec<Gate>,
    pub(crate) etcd: Option<Etcd>,
    runtime: Runtime,
    _store: Option<(Embedded, TempDir)>,
}

/// The defaults, with passwords that are quick to check.
pub(crate) fn config() -> Config {
    Config { limits: Limits { bcrypt_cost: 4, ..Limits::default() }, ..Config::default() }
}

pub(crate) fn in_both_modes(config: impl Fn() -> Config, test: impl Fn(&Site)) {
    need!(isolation::enter());
    test(&Site::embedded(config(), u64::MAX));
    test(&need!(Site::in_front(&config, etcd::Options::default())));
}

impl Site {
    pub(crate) fn embedded(config: Config, quota_bytes: u64) -> Self {
        let folder = TempDir::new().unwrap();
        let store = Embedded::open(&folder, Options::keeping_history()).unwrap();
        let storage =
            Storage::Embedded { engine: store.engine(), name: "test".into(), quota_bytes };
        let mut site = Self::new(None, Some((store, folder)));
        site.start(config, storage);
        site
    }

    pub(crate) fn in_front(
        config: impl Fn() -> Config,
        options: etcd::Options<'_>,
    ) -> Option<Self> {
        let mut etcd = Etcd::start(options)?;
        etcd.enable_authentication();
        let connection = connection(etcd.endpoints(), Some("root"));
        let mut site = Self::new(Some(etcd), None);
        for _ in 0..2 {
            site.start(config(), Storage::Etcd(connection.clone()));
        }
        Some(site)
    }

    fn new(etcd: Option<Etcd>, store: Option<(Embedded, TempDir)>) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { gates: Vec::new(), etcd, runtime, _store: store }
    }

    fn start(&mut self, config: Config, storage: Storage) {
        let gate = self.runtime.block_on(async { Gate::bind(config)?.serve(storage).await });
        self.gates.push(gate.unwrap());
    }

    pub(crate) fn stop_first_gate(&mut self) {
        self.runtime.block_on(self.gates.remove(0).stop());
    }

    /// Root uses the first gate, and everyone else the last.
    pub(crate) fn user(&self, name: Option<&str>) -> User {
        let gate = if name == Some("root") { self.gates.first() } else { self.gates.last() };
        self.connect(&connection(vec![gate.unwrap().urls()[0].to_string()], name))
    }

    pub(crate) fn connect(&self, connection: &Connection) -> User {
        let _inside = self.runtime.enter();
        let client = Client::new(connection).unwrap().with_timeout(wait::PATIENCE);
        User { client, runtime: self.runtime.handle().clone() }
    }

    /// Turns authentication on, and returns root.
    pub(crate) fn root(&self) -> User {
        let root = self.user(Some("root"));
        self.tenant(&root, "root", Role::default());
        root.ok(AuthEnableRequest {});
        root
    }

    /// Adds a user, with a role of the same name.
    pub(crate) fn tenant(&self, root: &User, name: &str, rights: Role) -> User {
        let password = Etcd::PASSWORD.into();
        root.ok(AuthUserAddRequest { name: name.into(), password, ..Default::default() });
        root.ok(AuthRoleAddRequest { name: name.into() });
        root.ok(GrantRequest { role: name.into(), rights });
        root.ok(AuthUserGrantRoleRequest { user: name.into(), role: name.into() });
        self.user(Some(name))
    }

    /// How a call ends that shows this token, and does not log in again.
    pub(crate) fn status_with_token(&self, token: &str) -> Code {
        let mut request = tonic::Request::new(StatusRequest {});
        request.metadata_mut().insert("token", token.parse().unwrap());
        let url = self.gates[0].urls()[0].to_string();
        let status = async {
            let mut grpc = Grpc::new(Channel::from_shared(url).unwrap().connect_lazy());
            grpc.ready().await.unwrap();
            let codec = ProstCodec::<StatusRequest, StatusResponse>::default();
            grpc.unary(request, StatusRequest::PATH.parse().unwrap(), codec).await
        };
        self.runtime.block_on(status).map_or_else(|status| status.code(), |_| Code::Ok)
    }

    /// Each gate's answer to a request in HTTP/1.0.
    pub(crate) fn http(&self, request: &str) -> Vec<String> {
        let read = |gate: &Gate| {
            let mut connection = TcpStream::connect(gate.urls()[0].address).unwrap();
            connection.write_all(request.as_bytes()).unwrap();
            let mut page = String::new();
            connection.read_to_string(&mut page).unwrap();
            page
        };
        self.gates.iter().map(read).collect()
    }

    /// A metric of each gate.
    pub(crate) fn metric(&self, name: &str) -> Vec<u64> {
        let name = format!("bulkhead_gate_{name} ");
        let read = |page: &String| {
            page.lines().find_map(|line| line.strip_prefix(&name)?.parse().ok()).unwrap_or(0)
        };
        self.http("GET /metrics HTTP/1.0\r\n\r\n").iter().map(read).collect()
    }
}

pub(crate) fn connection(endpoints: Vec<String>, user: Option<&str>) -> Connection {
    let password = user.map(|user| Password { user: user.into(), password: Etcd::PASSWORD.into() });
    Connection { endpoints, password, ..Connection::default() }
}

pub(crate) struct User {
    client: Client,
    runtime: Handle,
}

impl User {
    pub(crate) fn call<C: Call>(&self, request: C) -> Result<C::Response, Refusal> {
        self.runtime.block_on(self.client.call(request)).map_err(refusal)
    }

    #[track_caller]
    pub(crate) fn ok<C: Call>(&self, request: C) -> C::Response {
        self.call(request).unwrap()
    }

    pub(crate) fn refusal<C: Call>(&self, request: C) -> Option<Refusal> {
        self.call(request).err()
    }

    /// Returns the revision.
    #[track_caller]
    pub(crate) fn put(&self, key: impl Into<Bytes>, value: impl Into<Bytes>) -> i64 {
        self.ok(PutRequest::new(key, value)).header.unwrap().revision
    }

    pub(crate) fn stream<C: Call>(&self, first: C) -> Result<Stream<C>, Refusal> {
        let (requests, responses) =
            self.runtime.block_on(self.client.stream(first)).map_err(refusal)?;
        Ok(Stream { requests, responses, runtime: self.runtime.clone() })
    }

    /// Returns the stream, and the answer to its first watch.
    pub(crate) fn watch(
        &self,
        create: WatchCreateRequest,
    ) -> (Stream<WatchRequest>, WatchResponse) {
        let mut stream = self.stream(WatchAction::Create(create).into()).unwrap();
        let created = stream.next().unwrap();
        (stream, created)
    }
}

pub(crate) struct Stream<C: Call> {
    requests: mpsc::Sender<C>,
    responses: Streaming<C::Response>,
    runtime: Handle,
}

impl<C: Call> Stream<C> {
    pub(crate) fn send(&self, request: impl Into<C>) {
        assert!(self.requests.blocking_send(request.into()).is_ok());
    }

    pub(crate) fn next(&mut self) -> Result<C::Response, Refusal> {
        let next = async { tokio::time::timeout(wait::PATIENCE, self.responses.message()).await };
        let next = self.runtime.block_on(next).expect("the stream is silent");
        next.map_err(refusal).map(|response| response.expect("the stream has ended"))
    }
}

fn refusal(status: impl Into<Status>) -> Refusal {
    let status = status.into();
    (status.code(), status.message().into())
}

pub(crate) fn may(kind: PermissionType, prefix: &'static str) -> Permission {
    let key = if prefix.is_empty() { "\0" } else { prefix };
    Permission { perm_type: kind.into(), key: key.into(), range_end: prefix_end(prefix.as_bytes()) }
}

pub(crate) fn owning(prefix: &'static str) -> Role {
    Role { permissions: vec![may(PermissionType::ReadWrite, prefix)], calls: Vec::new() }
}

pub(crate) fn calls(calls: &[&str]) -> Role {
    Role { permissions: Vec::new(), calls: calls.iter().map(|call| (*call).into()).collect() }
}

pub(crate) fn watching(prefix: &'static str) -> WatchCreateRequest {
    let range_end = prefix_end(prefix.as_bytes());
    WatchCreateRequest { key: prefix.into(), range_end, ..Default::default() }
}

pub(crate) fn deleting(prefix: &'static str) -> DeleteRangeRequest {
    DeleteRangeRequest {
        key: prefix.into(),
        range_end: prefix_end(prefix.as_bytes()),
        prev_kv: false,
    }
}

pub(crate) fn then(steps: impl IntoIterator<Item = Operation>) -> TxnRequest {
    TxnRequest { success: steps.into_iter().map(Into::into).collect(), ..Default::default() }
}

pub(crate) fn keys(response: &WatchResponse) -> Vec<Bytes> {
    response.events.iter().map(|event| event.kv.clone().unwrap().key).collect()
}
