//! The files in `/etc` that the containers of a pod share.

use std::fmt::Write;
use std::net::{IpAddr, Ipv4Addr};

use crate::network::dns::DOMAIN;
use crate::pod::Pod;

/// Their names, in the order of [`contents`].
pub const FILES: [&str; 3] = ["hostname", "hosts", "resolv.conf"];

const LOOPBACK: &str = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";

/// The node's own versions of the files, and the cluster's name server if it has one.
#[derive(Debug, Default)]
pub struct Host {
    pub hostname: String,
    pub hosts: String,
    pub resolv_conf: String,
    pub name_server: Option<Ipv4Addr>,
}

impl Host {
    pub(crate) fn read(name_server: Option<Ipv4Addr>) -> Self {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        Self {
            hostname: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            hosts: read("/etc/hosts"),
            resolv_conf: read("/etc/resolv.conf"),
            name_server,
        }
    }
}

/// What each of [`FILES`] holds, for a pod with this address of its own.
pub fn contents(pod: &Pod, address: Option<IpAddr>, host: &Host) -> [String; 3] {
    let name = hostname(pod).unwrap_or_else(|| host.hostname.clone());
    [format!("{name}\n"), hosts(pod, address, host), resolv_conf(pod, host)]
}

/// The pod's host name. On the node's network it has the node's.
pub fn hostname(pod: &Pod) -> Option<String> {
    let full = full_name(pod).filter(|_| pod.spec.set_hostname_as_fqdn == Some(true));
    (!pod.is_on_host_network()).then(|| full.unwrap_or_else(|| short_name(pod).to_owned()))
}

fn short_name(pod: &Pod) -> &str {
    let name = pod.spec.hostname.as_deref().filter(|name| !name.is_empty()).unwrap_or(pod.name());
    name[..name.floor_char_boundary(63)].trim_end_matches(['-', '.'])
}

fn full_name(pod: &Pod) -> Option<String> {
    let subdomain = pod.spec.subdomain.as_deref().filter(|name| !name.is_empty())?;
    Some(format!("{}.{subdomain}.{}.svc.{DOMAIN}", short_name(pod), pod.namespace()))
}

fn hosts(pod: &Pod, address: Option<IpAddr>, host: &Host) -> String {
    let mut text = if pod.is_on_host_network() {
        format!("{}\n", host.hosts.trim_end())
    } else {
        // Many programs fail unless their own name resolves, also where a pod has no address.
        let address = address.unwrap_or([127, 0, 1, 1].into());
        let names = words(full_name(pod).as_deref().into_iter().chain([short_name(pod)]));
        format!("{LOOPBACK}{address}\t{names}\n")
    };
    for alias in pod.spec.host_aliases.iter().flatten() {
        let _ =
            writeln!(text, "{}\t{}", words([&alias.ip]), words(alias.hostnames.iter().flatten()));
    }
    text
}

/// What a `resolv.conf` says.
#[derive(Default)]
pub(crate) struct Resolver {
    pub(crate) servers: Vec<String>,
    searches: Vec<String>,
    options: Vec<String>,
}

impl Resolver {
    pub(crate) fn parse(text: &str) -> Self {
        let mut resolver = Self::default();
        for line in text.lines() {
            let mut fields = line.split_whitespace().map(str::to_owned);
            match fields.next().as_deref() {
                Some("nameserver") => resolver.servers.extend(fields.next()),
                Some("search") => resolver.searches = fields.filter(|it| it != ".").collect(),
                Some("options") => resolver.options.extend(fields),
                _ => {}
            }
        }
        resolver
    }

    /// The settings that the pod's `dnsPolicy` asks for.
    fn of_policy(pod: &Pod, host: &Host) -> Self {
        let mut node = Self::parse(&host.resolv_conf);
        let is_apart = !pod.is_on_host_network();
        let wants_cluster = match pod.spec.dns_policy.as_deref() {
            Some("None") => return Self::default(),
            Some("Default") => false,
            Some("ClusterFirstWithHostNet") => true,
            _ => is_apart,
        };
        let Some(server) = host.name_server.map(|it| it.to_string()) else { return node };
        if wants_cluster {
            let own = format!("{}.svc.{DOMAIN}", pod.namespace());
            let mut searches = vec![own, format!("svc.{DOMAIN}"), DOMAIN.to_owned()];
            add_new(&mut searches, node.searches);
            return Self { servers: vec![server], searches, options: vec!["ndots:5".into()] };
        }
        // The node's loopback is out of the pod's reach, but not of the agent's.
        let is_loopback = |text: &String| text.parse::<IpAddr>().is_ok_and(|it| it.is_loopback());
        if is_apart && node.servers.iter().any(is_loopback) {
            node.servers = vec![server];
        }
        node
    }
}

/// The settings of the pod's `dnsPolicy`, with its `dnsConfig` on top.
fn resolv_conf(pod: &Pod, host: &Host) -> String {
    let Resolver { mut servers, mut searches, mut options } = Resolver::of_policy(pod, host);
    let config = pod.spec.dns_config.clone().unwrap_or_default();
    add_new(&mut servers, config.nameservers.unwrap_or_default());
    add_new(&mut searches, config.searches.unwrap_or_default());
    for option in config.options.unwrap_or_default() {
        let name = option.name.unwrap_or_default();
        options.retain(|other| other.split(':').next() != Some(&name));
        options.push(option.value.map_or(name.clone(), |value| format!("{name}:{value}")));
    }

    let mut text = String::new();
    let servers = servers.chunks(1).map(|server| ("nameserver", server));
    for (keyword, values) in servers.chain([("search", &searches[..]), ("options", &options[..])]) {
        if !values.is_empty() {
            let _ = writeln!(text, "{keyword} {}", words(values));
        }
    }
    text
}

fn add_new(list: &mut Vec<String>, more: Vec<String>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

/// Joins values so that each stays one word, and none can begin a line of its own.
fn words(values: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let word = |value: &str| value.replace(|c: char| c.is_whitespace() || c.is_control(), "_");
    values.into_iter().map(|value| word(value.as_ref())).collect::<Vec<_>>().join(" ")
}
