//! The servers that answer for names outside the cluster.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, fs, io};

use hickory_proto::op::{Message, MessageType, ResponseCode};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use super::reply::{Question, Transport};
use super::{LARGEST_DATAGRAM, PORT, read_framed, write_framed};
use crate::container::etc::Resolver;
use crate::network::AGENT_ADDRESS;

/// How long each server has. A pod's resolver gives up after five seconds.
const PATIENCE: Duration = Duration::from_secs(2);

/// Addresses with an optional port, divided by commas. They are asked in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Upstreams(Vec<SocketAddr>);

impl FromStr for Upstreams {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let read = |text: &str| {
            let bare = || text.parse::<IpAddr>().map(|address| (address, PORT).into());
            let parsed = text.parse().or_else(|_| bare());
            parsed.map_err(|_| format!("{text:?} is not like 192.0.2.53 or 192.0.2.53:5353"))
        };
        let items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
        items.map(read).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Upstreams {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&Vec::from_iter(self.0.iter().map(ToString::to_string)).join(","))
    }
}

impl Upstreams {
    /// Read each time, since a machine that moves gets other servers.
    fn of_machine() -> Self {
        let resolver = Resolver::parse(&fs::read_to_string("/etc/resolv.conf").unwrap_or_default());
        let addresses = resolver.servers.iter().filter_map(|text| text.parse::<IpAddr>().ok());
        Self(addresses.map(|address| (address, PORT).into()).collect())
    }
}

/// The answer to a question, from the first of the `chosen` servers or the machine's that has one.
pub(super) async fn complete(chosen: Option<&Upstreams>, question: Box<Question>) -> Vec<u8> {
    let Upstreams(servers) = chosen.cloned().unwrap_or_else(Upstreams::of_machine);
    let mut best = None;
    for server in servers.into_iter().filter(|server| server.ip() != AGENT_ADDRESS) {
        if let Ok(Ok(answer)) = timeout(PATIENCE, ask(server, &question)).await {
            let code = answer.metadata.response_code;
            best = Some(answer);
            if !matches!(code, ResponseCode::ServFail | ResponseCode::Refused) {
                break;
            }
        }
    }
    question.complete(best)
}

async fn ask(server: SocketAddr, question: &Question) -> io::Result<Message> {
    let query = &question.message;
    let bytes = query.to_vec().map_err(io::Error::other)?;
    let read = |bytes: &[u8]| {
        Message::from_vec(bytes).ok().filter(|answer| {
            answer.metadata.message_type == MessageType::Response
                && (answer.metadata.id, &answer.queries) == (query.metadata.id, &query.queries)
        })
    };
    if question.transport == Transport::Tcp {
        let mut stream = TcpStream::connect(server).await?;
        write_framed(&mut stream, &bytes).await?;
        return read(&read_framed(&mut stream).await?).ok_or(io::ErrorKind::InvalidData.into());
    }
    // A socket for each question gives each a port that nobody can guess.
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(&bytes).await?;
    let mut buffer = vec![0; LARGEST_DATAGRAM.into()];
    loop {
        let length = socket.recv(&mut buffer).await?;
        if let Some(answer) = read(&buffer[..length]) {
            return Ok(answer);
        }
    }
}
