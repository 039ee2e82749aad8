use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use apiserver::{Config, Server};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use store::Embedded;
use tempfile::TempDir;
use testkit::client::Client;
use testkit::{isolation, need, wait};
use tokio::runtime::Runtime;

use super::*;

const NAME: &str = "api.test";

/// A real server, whose clock for renewals is the test's.
struct Running {
    authority: Arc<Authority>,
    address: SocketAddr,
    kubeconfig: PathBuf,
    _server: Server,
    threads: Runtime,
    _folder: TempDir,
}

struct Connection(BufReader<StreamOwned<ClientConnection, TcpStream>>);

fn start() -> Option<(Running, Renewal)> {
    isolation::enter()?;
    let (folder, threads) = (tempfile::tempdir().unwrap(), Runtime::new().unwrap());
    let authority = Arc::new(Authority::create(folder.path().join("keys")).unwrap());
    let kubeconfig = folder.path().join("admin.kubeconfig");
    let (server, address, renewal) = threads.block_on(async {
        let store = Embedded::open(folder.path().join("store"), Default::default()).unwrap();
        let server = Server::start(Config::new(Arc::new(store), authority.clone())).await.unwrap();
        let (endpoint, listener) = Endpoint::bind("127.0.0.1:0".parse().unwrap(), None).unwrap();
        let address = listener.local_addr().unwrap();
        let renewal = Renewal::begin(&authority, &endpoint, &[NAME.into()], &kubeconfig).unwrap();
        server.listen(listener, renewal.serving()).unwrap();
        (server, address, renewal)
    });
    let running =
        Running { authority, address, kubeconfig, _server: server, threads, _folder: folder };
    Some((running, renewal))
}

impl Running {
    /// A whole handshake, which verifies the certificate for the name that was added.
    fn connect(&self) -> Connection {
        let mut roots = RootCertStore::empty();
        let root = CertificateDer::from_pem_slice(self.authority.ca_pem().as_bytes());
        roots.add(root.unwrap()).unwrap();
        #[expect(deprecated, reason = "it is the server's provider too")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ClientConfig::builder_with_provider(provider.into());
        let config = config.with_safe_default_protocol_versions().unwrap();
        let config = config.with_root_certificates(roots).with_no_client_auth();
        let tls = ClientConnection::new(config.into(), NAME.try_into().unwrap()).unwrap();
        let stream = StreamOwned::new(tls, TcpStream::connect(self.address).unwrap());
        let mut connection = Connection(BufReader::new(stream));
        connection.assert_is_answered();
        connection
    }

    fn shown(&self) -> Vec<u8> {
        self.connect().0.get_ref().conn.peer_certificates().unwrap()[0].to_vec()
    }

    fn written(&self) -> Vec<u8> {
        fs::read(&self.kubeconfig).unwrap()
    }
}

impl Connection {
    fn assert_is_answered(&mut self) {
        self.0.get_mut().write_all(b"GET /livez HTTP/1.1\r\nhost: api.test\r\n\r\n").unwrap();
        let lines = self.0.by_ref().lines().map(Result::unwrap);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        assert_eq!(head[0], "HTTP/1.1 200 OK");
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        self.0.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
    }
}

#[test]
fn each_certificate_is_replaced_when_due_and_open_connections_go_on() {
    let (running, mut renewal) = need!(start());
    let mut open = running.connect();
    let admin = Client::from_kubeconfig(&running.kubeconfig);
    let mut watch = admin.watch("/api/v1/namespaces/default/configmaps?watch=1");

    let mut now = Timestamp::now();
    for (minutes, replaced) in [
        (-1, [false, false]),
        (23 * 60, [false, false]),
        (2 * 60, [true, false]),
        (23 * 60, [false, false]),
        (179 * 24 * 60, [true, false]),
        (2 * 24 * 60, [true, true]),
        (1, [false, false]),
        (-10, [true, true]),
    ] {
        let before = (running.shown(), running.written());
        now += SignedDuration::from_mins(minutes);
        renewal.renew_what_is_due(now);
        assert_eq!([running.shown() != before.0, running.written() != before.1], replaced, "{now}");
        open.assert_is_answered();
    }

    let renewed = Client::from_kubeconfig(&running.kubeconfig);
    let later = serde_json::json!({"metadata": {"name": "later"}});
    renewed.post("/api/v1/namespaces/default/configmaps", &later).ok();
    assert!(watch.any(|event| event["object"]["metadata"]["name"] == "later"));
}

#[test]
fn a_renewal_that_fails_holds_up_no_other_and_is_tried_again_unasked() {
    let (running, renewal) = need!(start());
    let first = running.shown();
    fs::remove_file(&running.kubeconfig).unwrap();
    fs::create_dir(&running.kubeconfig).unwrap();

    let later = Timestamp::now() + SignedDuration::from_hours(200 * 24);
    running.threads.spawn(renewal.keep_fresh(move || later, Duration::from_millis(10)));
    wait::until("a new certificate", || running.shown() != first);
    fs::remove_dir(&running.kubeconfig).unwrap();
    wait::until("a new kubeconfig", || running.kubeconfig.exists());
    assert_eq!(Client::from_kubeconfig(&running.kubeconfig).get("/api/v1/secrets").status, 200);
}
