//! The value of `--advertise-address`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use super::arguments::parse_host;

/// A DNS name or an IP address, and a port unless it is the one that the server listens on.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Advertised {
    pub(super) host: String,
    pub(super) port: Option<u16>,
}

impl FromStr for Advertised {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "give one machine's address or name, with or without a port, such as \
                            192.0.2.1 or server-1.example.com:6443";
        let (host, port) = match (text.parse::<SocketAddr>(), text.split_once(':')) {
            (Ok(address), _) => (address.ip().to_string(), Some(address.port())),
            (_, Some((name, port))) if text.parse::<IpAddr>().is_err() => {
                (name.to_owned(), Some(port.parse().or(Err(FORM))?))
            }
            _ => (text.to_owned(), None),
        };
        let host = parse_host(&host).or(Err(FORM))?;
        let is_one = match host.parse::<IpAddr>() {
            Ok(address) => !address.is_unspecified() && !address.is_multicast(),
            // A mistyped address must not pass for a name.
            Err(_) => !host.starts_with('*') && host.contains(char::is_alphabetic),
        };
        (is_one && port != Some(0)).then_some(Self { host, port }).ok_or(FORM)
    }
}

/// The address, if a Service can lead to it. Services are IPv4.
pub(super) fn for_pods(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V4(address) = address.to_canonical() else { return None };
    (!address.is_loopback() && !address.is_link_local()).then_some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_one_machine_and_perhaps_a_port() {
        for (text, host, port) in [
            ("192.0.2.1", "192.0.2.1", None),
            ("192.0.2.1:443", "192.0.2.1", Some(443)),
            ("2001:db8::1", "2001:db8::1", None),
            ("[2001:db8::1]:443", "2001:db8::1", Some(443)),
            ("One.test", "one.test", None),
            ("one.test:443", "one.test", Some(443)),
        ] {
            assert_eq!(text.parse(), Ok(Advertised { host: host.into(), port }));
        }
        let wide = ["0.0.0.0", "[::]:1", "224.0.0.1", "*.test"];
        let broken = ["", ":1", "a:", "a:0", "a:65536", "u@a:1", "https://a", "192.0.2.256"];
        for bad in wide.into_iter().chain(broken) {
            assert!(bad.parse::<Advertised>().is_err(), "{bad}");
        }
    }
}
