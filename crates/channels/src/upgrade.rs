//! Agrees with a client on what its connection will speak.

use http::{HeaderMap, HeaderName, HeaderValue, header};
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use crate::link::{Link, Role};
use crate::websocket::{self, Dialect};
use crate::{Io, spdy};

pub(crate) const SPDY: &str = "SPDY/3.1";
pub(crate) const SPDY_VERSION: HeaderName = HeaderName::from_static("x-stream-protocol-version");

/// What a connection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// Exec and attach.
    Command,
    /// Port-forward.
    Forward,
}

/// What a connection speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protocol(pub(crate) Framing);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    Spdy,
    SpdyInWebSocket,
    Channels(Dialect),
}

/// Why a request cannot be upgraded.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(String);

const fn channels(version: u8, base64: bool) -> Framing {
    Framing::Channels(Dialect { version, base64 })
}

impl Service {
    pub(crate) fn name_on_spdy(self) -> &'static str {
        match self {
            Self::Command => "v4.channel.k8s.io",
            Self::Forward => "portforward.k8s.io",
        }
    }

    fn on_websocket(self) -> &'static [(&'static str, Framing)] {
        const COMMAND: &[(&str, Framing)] = &[
            ("v5.channel.k8s.io", channels(5, false)),
            ("v4.channel.k8s.io", channels(4, false)),
            ("v4.base64.channel.k8s.io", channels(4, true)),
            ("channel.k8s.io", channels(1, false)),
            ("base64.channel.k8s.io", channels(1, true)),
        ];
        const FORWARD: &[(&str, Framing)] = &[
            ("SPDY/3.1+portforward.k8s.io", Framing::SpdyInWebSocket),
            ("v4.channel.k8s.io", channels(4, false)),
            ("v4.base64.channel.k8s.io", channels(4, true)),
        ];
        if self == Self::Command { COMMAND } else { FORWARD }
    }
}

impl Protocol {
    /// What the calling sides speak.
    pub const SPDY: Self = Self(Framing::Spdy);

    /// Takes the first protocol in a request's headers that is served, and gives the headers of
    /// the 101.
    pub fn agree(service: Service, asked: &HeaderMap) -> Result<(Self, HeaderMap), Unsupported> {
        let lists = |name, word| items(asked, name).any(|item| item.eq_ignore_ascii_case(word));
        let upgrades_to =
            |word| lists(header::CONNECTION, "upgrade") && lists(header::UPGRADE, word);
        let mut reply = HeaderMap::new();
        reply.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        if upgrades_to("websocket") {
            return Ok((Self(agree_on_websocket(service, asked, &mut reply)?), reply));
        }
        if !upgrades_to(SPDY) {
            return Err(Unsupported(format!("upgrade an HTTP/1.1 request to WebSocket or {SPDY}")));
        }
        let name = service.name_on_spdy();
        if !items(asked, SPDY_VERSION).any(|offered| offered == name) {
            return Err(Unsupported(format!("offer {name} in X-Stream-Protocol-Version")));
        }
        reply.insert(header::UPGRADE, HeaderValue::from_static(SPDY));
        reply.insert(SPDY_VERSION, HeaderValue::from_static(name));
        Ok((Self::SPDY, reply))
    }

    /// Whether the request alone says which streams there are, so that it must name its ports.
    pub fn has_fixed_streams(self) -> bool {
        matches!(self.0, Framing::Channels(_))
    }

    /// The serving side of a connection. It reads nothing until it is started.
    pub(crate) async fn serve(self, io: impl Io) -> Link {
        let wire = match self.0 {
            Framing::Spdy => spdy::wire(io),
            Framing::SpdyInWebSocket => spdy::wire(websocket::bytes(io).await),
            Framing::Channels(dialect) => websocket::wire(io, dialect).await,
        };
        Link::new(wire, Role::Server)
    }
}

fn agree_on_websocket(
    service: Service,
    asked: &HeaderMap,
    reply: &mut HeaderMap,
) -> Result<Framing, Unsupported> {
    let is_current = items(asked, header::SEC_WEBSOCKET_VERSION).any(|version| version == "13");
    let proof = (asked.get(header::SEC_WEBSOCKET_KEY).filter(|_| is_current))
        .and_then(|key| derive_accept_key(key.as_bytes()).try_into().ok())
        .ok_or_else(|| {
            Unsupported("send Sec-WebSocket-Key and Sec-WebSocket-Version: 13".into())
        })?;
    reply.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    reply.insert(header::SEC_WEBSOCKET_ACCEPT, proof);

    let served = service.on_websocket();
    let mut offered = items(asked, header::SEC_WEBSOCKET_PROTOCOL).peekable();
    if offered.peek().is_none() {
        return Ok(channels(1, false));
    }
    let chosen = offered.find_map(|offered| served.iter().find(|(name, _)| *name == offered));
    let (name, framing) = chosen.ok_or_else(|| {
        let names: Vec<_> = served.iter().map(|(name, _)| *name).collect();
        Unsupported(format!("offer one of these in Sec-WebSocket-Protocol: {}", names.join(", ")))
    })?;
    reply.insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(name));
    Ok(*framing)
}

/// A header may be repeated, and each may hold a list.
fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim).filter(|item| !item.is_empty())
}
