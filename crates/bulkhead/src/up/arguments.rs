//! The flags of `up`, and their defaults.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::Ipv4Net;
use jiff::SignedDuration;
use objects::{names, ranges};

pub(crate) const AFTER_HELP: &str = "\
Ctrl-C stops the pods. After SIGTERM they keep running, and the next start adopts them.

Examples:
  bulkhead up --example
  bulkhead up --apply manifests/
  bulkhead up --config /etc/bulkhead/server.yaml
  bulkhead up --no-node --data-dir ./cluster --listen 127.0.0.1:0";

/// A node's name is also the value of its hostname label.
const LONGEST_NODE_NAME: usize = 63;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    pub(super) location: super::Location,
    /// Where the API server listens; port 0 takes any free port
    #[arg(long, value_name = "ADDR:PORT", default_value = "127.0.0.1:6443")]
    #[arg(value_parser = parse_address)]
    pub(super) listen: SocketAddr,
    /// Where pods and other servers reach this one [default: where it listens]
    #[arg(long, value_name = "HOST[:PORT]")]
    pub(super) advertise_address: Option<super::advertised::Advertised>,
    /// Another DNS name or IP address by which nodes and clients reach the server; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = parse_host)]
    pub(super) tls_san: Vec<String>,
    /// The name of the local node [default: the host name]
    #[arg(long, value_name = "NAME", value_parser = parse_node_name)]
    node_name: Option<String>,
    /// Apply a file of manifests, the .yaml, .yml and .json files in a folder, or - for standard input; may be repeated
    #[arg(long, value_name = "PATH")]
    pub(super) apply: Vec<PathBuf>,
    /// Apply the built-in example: a pod, the Secret that it uses, and one that its node is refused
    #[arg(long)]
    pub(super) example: bool,
    /// Run no local node, and so nothing as root
    #[arg(long)]
    pub(super) no_node: bool,
    /// Run no controllers and no scheduler
    #[arg(long)]
    pub(super) no_controllers: bool,
    /// How long a node may be silent before it counts as unreachable; agents report every 10 s
    #[arg(long, value_name = "SECONDS", default_value_t = 50)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=86_400))]
    pub(super) node_grace: u64,
    /// The addresses of pods, of which each node gets a /24; a /11 serves 8,192 nodes
    #[arg(long, value_name = "CIDR", default_value_t = ranges::PODS, value_parser = parse_pod_range)]
    pub(super) pod_range: Ipv4Net,
    /// Multiply what each node, pod and user may use of the server before it gets 429
    #[arg(long, value_name = "FACTOR", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=100))]
    pub(super) share_scale: u64,
    /// How long to go on serving after a signal, with /readyz failing, so that a load balancer can move on
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    #[arg(value_parser = clap::value_parser!(u64).range(0..=3600))]
    pub(super) shutdown_delay: u64,
    /// How long the embedded store keeps what has been replaced or deleted
    #[arg(long, value_name = "DURATION", default_value = "5m", conflicts_with = "etcd_endpoints")]
    #[arg(value_parser = parse_history)]
    pub(super) store_history: Duration,
    #[command(flatten)]
    pub(super) access: super::access::Arguments,
    #[command(flatten)]
    pub(super) node: node::Settings,
    #[command(flatten)]
    pub(super) sharing: super::sharing::Arguments,
}

impl Arguments {
    pub(super) fn node_name(&self) -> String {
        self.node_name.clone().unwrap_or_else(host_name)
    }
}

/// This machine's name, as a valid name for a node or in a certificate.
pub(super) fn host_name() -> String {
    made_valid(&rustix::system::uname().nodename().to_string_lossy())
}

fn made_valid(host: &str) -> String {
    let replace = |character: char| match character.to_ascii_lowercase() {
        kept @ ('a'..='z' | '0'..='9' | '.') => kept,
        _ => '-',
    };
    let replaced: String = host.chars().map(replace).take(LONGEST_NODE_NAME).collect();
    let labels = replaced.split('.').map(|label| label.trim_matches('-'));
    let labels: Vec<_> = labels.filter(|label| !label.is_empty()).collect();
    if labels.is_empty() { "localhost".to_owned() } else { labels.join(".") }
}

pub(crate) fn parse_node_name(name: &str) -> Result<String, String> {
    names::node_name(name).map(|()| name.to_owned()).map_err(|rule| format!("a node's name {rule}"))
}

pub(super) fn parse_host(text: &str) -> Result<String, &'static str> {
    let name = text.to_ascii_lowercase();
    let is_host = name.parse::<IpAddr>().is_ok()
        || names::dns_subdomain(name.strip_prefix("*.").unwrap_or(&name)).is_ok();
    is_host.then_some(name).ok_or("give a DNS name or an IP address, without a port")
}

fn parse_history(text: &str) -> Result<Duration, &'static str> {
    let allowed = SignedDuration::from_millis(10)..=SignedDuration::from_hours(24);
    let age = text.parse().ok().filter(|age| allowed.contains(age));
    age.map(SignedDuration::unsigned_abs).ok_or("give a time from 10ms to 24h, such as 30s or 5m")
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let loopback = text.strip_prefix("localhost:").map(|port| format!("127.0.0.1:{port}"));
    let address = loopback.as_deref().unwrap_or(text).parse();
    address
        .or(Err("give an IP address and a port, such as 127.0.0.1:6443, 0.0.0.0:6443 or [::1]:0"))
}

fn parse_pod_range(text: &str) -> Result<Ipv4Net, String> {
    let range: Ipv4Net = text.parse().or(Err("give an IPv4 range, such as 10.224.0.0/11"))?;
    let (first, prefix) = (range.network(), range.prefix_len());
    let overlaps = |other: &Ipv4Net| range.contains(other) || other.contains(&range);
    let special = ["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3"];
    if range.addr() != first {
        Err(format!("the range starts at {first}; give {first}/{prefix}"))
    } else if prefix > ranges::NODE_PREFIX {
        Err(format!("each node takes a /{}; give a range at least that wide", ranges::NODE_PREFIX))
    } else if overlaps(&ranges::SERVICES) {
        Err(format!("it overlaps {}, which is for Services", ranges::SERVICES))
    } else if let Some(it) = special.iter().find(|it| it.parse().is_ok_and(|it| overlaps(&it))) {
        Err(format!("it overlaps {it}, in which no pod can have an address"))
    } else {
        Ok(range)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_range_must_hold_a_node_and_only_usable_addresses() {
        for good in ["10.244.0.0/16", "10.224.0.0/11", "100.64.0.0/10", "192.168.7.0/24"] {
            assert_eq!(parse_pod_range(good).unwrap().to_string(), good);
        }
        for (bad, why) in [
            ("fd00::/48", "IPv4"),
            ("10.244.0.0/11", "give 10.224.0.0/11"),
            ("10.244.0.0/25", "/24"),
            ("10.0.0.0/8", "Services"),
            ("10.96.4.0/24", "Services"),
            ("169.0.0.0/8", "169.254.0.0/16"),
        ] {
            assert!(parse_pod_range(bad).unwrap_err().contains(why), "{bad}");
        }
    }

    #[test]
    fn history_is_a_time_within_bounds() {
        assert_eq!(parse_history("1m 30s"), Ok(Duration::from_secs(90)));
        for text in ["0s", "-5m", "25h", "5", ""] {
            assert!(parse_history(text).is_err(), "{text}");
        }
    }

    #[test]
    fn any_host_name_becomes_a_valid_node_name() {
        let long = format!("{}.example", "a".repeat(62));
        for (host, node) in [
            ("web-1.example.com", "web-1.example.com"),
            ("Zoë's_Laptop.", "zo--s-laptop"),
            ("(none)", "none"),
            ("a..-b", "a.b"),
            ("", "localhost"),
            (&long, &long[..62]),
        ] {
            assert_eq!(made_valid(host), node);
            assert_eq!(parse_node_name(node).as_deref(), Ok(node));
        }
    }
}
