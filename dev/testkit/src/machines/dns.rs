//! The name server of the world outside a cluster.

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{io, thread};

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;

const PORT: u16 = 53;
const TTL: u32 = 30;

/// Answers over UDP and TCP for the names that it was given, and says that no other exists. It
/// stops when dropped.
pub struct Upstream {
    zone: Zone,
    _stop: oneshot::Sender<()>,
}

impl Upstream {
    /// Serves in the calling thread's network, from a thread of its own.
    pub(super) fn start(address: Ipv4Addr) -> Self {
        let udp = UdpSocket::bind((address, PORT)).expect("a new network has the port free");
        let tcp = TcpListener::bind((address, PORT)).expect("a new network has the port free");
        let (zone, (stop, stopped)) = (Zone::default(), oneshot::channel());
        let served = zone.clone();
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build();
            runtime.expect("a runtime can be built").block_on(async {
                tokio::select! {
                    _ = served.serve_udp(udp) => {}
                    _ = served.serve_tcp(tcp) => {}
                    _ = stopped => {}
                }
            });
        });
        Self { zone, _stop: stop }
    }

    /// Gives `name`, which has no final dot, one more address.
    pub fn add(&self, name: &str, address: Ipv4Addr) {
        self.zone.contents().addresses.entry(name.to_owned()).or_default().push(address);
    }

    /// The names that it was asked about, in order and without their final dots.
    pub fn asked(&self) -> Vec<String> {
        self.zone.contents().asked.clone()
    }
}

#[derive(Clone, Default)]
struct Zone(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    addresses: HashMap<String, Vec<Ipv4Addr>>,
    asked: Vec<String>,
}

impl Zone {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().expect("the name server does not panic")
    }

    fn answer(&self, question: &[u8]) -> Option<Vec<u8>> {
        let mut message = Message::from_vec(question).ok()?.into_response();
        message.metadata.recursion_available = true;
        let query = message.queries.first()?.clone();
        let name = query.name().to_ascii().trim_end_matches('.').to_ascii_lowercase();
        let mut contents = self.contents();
        match contents.addresses.get(&name) {
            None => message.metadata.response_code = ResponseCode::NXDomain,
            Some(addresses) if query.query_type() == RecordType::A => {
                message.answers.extend(addresses.iter().map(|address| {
                    Record::from_rdata(query.name().clone(), TTL, RData::A((*address).into()))
                }));
            }
            Some(_) => {}
        }
        contents.asked.push(name);
        message.to_vec().ok()
    }

    async fn serve_udp(&self, socket: UdpSocket) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        let socket = tokio::net::UdpSocket::from_std(socket)?;
        let mut question = [0; 4096];
        loop {
            let (length, client) = socket.recv_from(&mut question).await?;
            if let Some(answer) = self.answer(&question[..length]) {
                // The router has no way back to a pod whose address was not masqueraded.
                let _ = socket.send_to(&answer, client).await;
            }
        }
    }

    async fn serve_tcp(&self, listener: TcpListener) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            tokio::spawn(self.clone().converse(listener.accept().await?.0));
        }
    }

    async fn converse(self, mut stream: TcpStream) -> io::Result<()> {
        loop {
            let mut question = vec![0; stream.read_u16().await?.into()];
            stream.read_exact(&mut question).await?;
            let answer = self.answer(&question).ok_or(io::ErrorKind::InvalidData)?;
            stream.write_u16(answer.len().try_into().map_err(io::Error::other)?).await?;
            stream.write_all(&answer).await?;
        }
    }
}
