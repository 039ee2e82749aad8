//! Writes through a proxy that breaks the connection at the worst moment.

use store::etcd::{Client, Connection};
use store::{Etcd, Store, Txn};
use testkit::need;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use super::Shared;
use crate::etcd_client::as_user;
use crate::fixture::{commit, eventually, everything, find, put};

/// The proxy stops relaying a connection once the client sends this, and hands it to the test.
const MARK: &str = "catch-this-write";

struct Caught {
    client: TcpStream,
    server: TcpStream,
    request: Vec<u8>,
}

/// Relays both ways until the connection ends, or a marked request is caught.
async fn relay(mut client: TcpStream, upstream: String, catch: mpsc::Sender<Caught>) -> Option<()> {
    let mut server = TcpStream::connect(upstream).await.ok()?;
    loop {
        let (mut request, mut answer) = (Vec::with_capacity(1 << 16), Vec::with_capacity(1 << 16));
        let read = tokio::select! {
            read = client.read_buf(&mut request) => read,
            read = server.read_buf(&mut answer) => read,
        };
        read.ok().filter(|bytes| *bytes > 0)?;
        if find(&request, MARK.as_bytes()).is_some() && !catch.is_closed() {
            return catch.send(Caught { client, server, request }).await.ok();
        }
        server.write_all(&request).await.ok()?;
        client.write_all(&answer).await.ok()?;
    }
}

/// A store whose first marked write is caught.
async fn behind_proxy(etcd: &Shared, name: &str) -> (Etcd, impl Future<Output = Caught>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoints = vec![format!("http://{}", listener.local_addr().unwrap())];
    let upstream = etcd.0.endpoints()[0].replace("http://", "");
    let (catch, mut caught) = mpsc::channel(1);
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, upstream.clone(), catch.clone()));
        }
    });
    let client = Client::new(&Connection { endpoints, ..as_user(&etcd.0, "ann") }).unwrap();
    let store = Etcd::open(client, &format!("/ann/{name}")).await.unwrap();
    (store, async move { caught.recv().await.unwrap() })
}

#[tokio::test]
async fn a_write_happens_once_and_is_acknowledged_whichever_half_of_the_call_is_lost() {
    let etcd = need!(Shared::start());

    // It arrives, and is even overwritten, but its answer is lost.
    let (direct, (store, caught)) = (etcd.open("a").await, behind_proxy(&etcd, "a").await);
    let lose_answer = async {
        let Caught { client: _open_until_now, mut server, request } = caught.await;
        server.write_all(&request).await.unwrap();
        eventually("it arrives", async || !everything(&direct).await.is_empty()).await;
        put(&direct, "key", "later").await
    };
    let create = commit(&store, Txn::new().if_absent("key").put("key", MARK));
    let (created, modified) = tokio::join!(create, lose_answer);
    let entry = everything(&direct).await.remove(0);
    assert_eq!((entry.created, entry.modified, entry.version), (created, modified, 2));

    // It is held up until it has been made again and acknowledged, and then arrives after all.
    let (direct, (store, caught)) = (etcd.open("b").await, behind_proxy(&etcd, "b").await);
    let hold_up = async {
        let Caught { server, request, .. } = caught.await;
        (server, request)
    };
    let (written, (mut server, request)) = tokio::join!(put(&store, "key", MARK), hold_up);
    server.write_all(&request).await.unwrap();
    let mut answer = Vec::new();
    while find(&answer, b"meta/fence").is_none() {
        let read = tokio::time::timeout(testkit::wait::PATIENCE, server.read_buf(&mut answer));
        assert!(read.await.expect("the fence turns it down").unwrap() > 0);
    }
    assert_eq!(everything(&direct).await[0].version, 1);
    assert_eq!(direct.barrier().await, Ok(written));
}
