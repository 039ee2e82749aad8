//! The side that is asked for ports.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::io::{AsyncWriteExt, BufReader, copy_buf};
use tokio::time::sleep;

use super::{DATA, ERROR, PORT, REQUEST_ID};
use crate::command::STREAM_TYPE;
use crate::link::{self, Headers, Link, Stream, Writer};
use crate::{Io, Protocol};

/// How many ports a request may name.
pub const MOST_PORTS: usize = 32;

/// Further connections are closed at once.
const MOST_CONNECTIONS: usize = 256;

/// How long the last bytes of a client that has left get to reach the pod.
const GRACE: Duration = Duration::from_secs(5);

/// A client that may ask for connections. Dropping it hangs up.
pub struct Client {
    link: Link,
    /// Those of its request. Unless there are none, it gets no other.
    ports: Vec<u16>,
    /// All its connections, if the protocol has it ask for none later.
    fixed: Option<Vec<Pair>>,
}

struct Pair {
    /// `None` if it is not one that the client may have.
    port: Option<u16>,
    data: Stream,
    errors: Writer,
}

/// `ports` are those that the request names, which are at most [`MOST_PORTS`].
pub async fn accept(io: impl Io, protocol: Protocol, ports: Vec<u16>) -> Client {
    let mut link = protocol.serve(io).await;
    let pair = |(&port, id): (&u16, u32)| {
        let (data, errors) = (link.fixed(id), link.fixed(id + 1).writer);
        data.writer.announce(&port.to_le_bytes());
        errors.announce(&port.to_le_bytes());
        Pair { port: Some(port), data, errors }
    };
    let fixed = protocol
        .has_fixed_streams()
        .then(|| ports.iter().zip((0..).step_by(2)).map(pair).collect());
    link.start();
    Client { link, ports, fixed }
}

impl Client {
    /// Makes the client's connections with `connect`, until it wants no more.
    pub async fn serve<T: Io, F: Future<Output = io::Result<T>>>(
        mut self,
        connect: impl Fn(u16) -> F,
    ) {
        let mut connections = FuturesUnordered::new();
        if let Some(pairs) = self.fixed.take() {
            connections.extend(pairs.into_iter().map(|pair| pair.serve(&connect, false)));
        } else {
            let mut halves = HashMap::new();
            loop {
                tokio::select! {
                    Some(()) = connections.next() => {}
                    arrival = self.link.accept() => {
                        let Some(arrival) = arrival else { break };
                        let pair = self.pair(arrival, &mut halves);
                        let pair = pair.filter(|_| connections.len() < MOST_CONNECTIONS);
                        connections.extend(pair.map(|pair| pair.serve(&connect, true)));
                    }
                }
            }
        }
        connections.count().await;
        self.link.close().await;
    }

    /// Keeps the first stream of a pair until the second comes. One that fits nowhere is closed.
    fn pair(
        &self,
        (headers, stream): (Headers, Stream),
        halves: &mut HashMap<String, (bool, Stream)>,
    ) -> Option<Pair> {
        let [kind, port, id] = [STREAM_TYPE, PORT, REQUEST_ID].map(|it| link::header(&headers, it));
        let is_data = [ERROR, DATA].contains(&kind).then_some(kind == DATA)?;
        let Some((was_data, other)) = halves.remove(id) else {
            halves.insert(id.to_owned(), (is_data, stream));
            return None;
        };
        let (data, errors) = if is_data { (stream, other) } else { (other, stream) };
        let may_have =
            |port: &u16| *port > 0 && (self.ports.is_empty() || self.ports.contains(port));
        let port = port.parse().ok().filter(may_have);
        (is_data != was_data).then_some(Pair { port, data, errors: errors.writer })
    }
}

impl Pair {
    /// Where a client cannot be told that one direction has ended, the pod's end ends both.
    async fn serve<T: Io, F: Future<Output = io::Result<T>>>(
        self,
        connect: &impl Fn(u16) -> F,
        has_half_close: bool,
    ) {
        let Self { port, data: Stream { reader, mut writer, abandoned }, errors } = self;
        let refuse = |error: io::Error| errors.announce(error.to_string().as_bytes());
        let forward = async {
            let port = port.ok_or_else(|| io::Error::other("that port cannot be forwarded"))?;
            let (from_pod, mut to_pod) = tokio::io::split(connect(port).await?);
            let up = async move {
                let _ = copy_buf(&mut buffered(reader), &mut to_pod).await;
                let _ = to_pod.shutdown().await;
            };
            let down = async {
                match copy_buf(&mut buffered(from_pod), &mut writer).await {
                    Ok(_) if has_half_close => writer.shutdown().await.map_err(|_| None),
                    // kubectl gives up all its connections at any error, so a mere reset is none.
                    Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                        Err(Some(error))
                    }
                    _ => Err(None),
                }
            };
            match futures::try_join!(futures::FutureExt::map(up, Ok), down) {
                Err(Some(error)) => Err(error),
                _ => Ok(()),
            }
        };
        tokio::select! {
            outcome = forward => outcome.unwrap_or_else(refuse),
            () = async { abandoned.cancelled().await; sleep(GRACE).await } => {}
        }
    }
}

fn buffered<T: tokio::io::AsyncRead>(source: T) -> BufReader<T> {
    BufReader::with_capacity(32 << 10, source)
}
