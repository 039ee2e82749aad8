//! The files in `/etc` that the containers of a pod share.

use std::fmt::Write;

use crate::pod::Pod;

/// Their names, in the order of [`contents`].
pub const FILES: [&str; 3] = ["hostname", "hosts", "resolv.conf"];

const LOOPBACK: &str = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";

/// The node's own versions of the files.
#[derive(Debug, Default)]
pub struct Host {
    pub hostname: String,
    pub hosts: String,
    pub resolv_conf: String,
}

impl Host {
    pub(crate) fn read() -> Self {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        Self {
            hostname: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            hosts: read("/etc/hosts"),
            resolv_conf: read("/etc/resolv.conf"),
        }
    }
}

/// What each of [`FILES`] holds.
pub fn contents(pod: &Pod, host: &Host) -> [String; 3] {
    let name = hostname(pod).unwrap_or(&host.hostname);
    [format!("{name}\n"), hosts(pod, host), resolv_conf(pod, host)]
}

/// The pod's host name. On the node's network it has the node's.
pub fn hostname(pod: &Pod) -> Option<&str> {
    let name = pod.spec.hostname.as_deref().filter(|name| !name.is_empty()).unwrap_or(pod.name());
    let name = name[..name.floor_char_boundary(63)].trim_end_matches(['-', '.']);
    (pod.spec.host_network != Some(true)).then_some(name)
}

fn hosts(pod: &Pod, host: &Host) -> String {
    let mut text = match hostname(pod) {
        // The pod has no address, and many programs fail unless their own name resolves.
        Some(name) => format!("{LOOPBACK}127.0.1.1\t{}\n", words([name])),
        None => format!("{}\n", host.hosts.trim_end()),
    };
    for alias in pod.spec.host_aliases.iter().flatten() {
        let _ =
            writeln!(text, "{}\t{}", words([&alias.ip]), words(alias.hostnames.iter().flatten()));
    }
    text
}

/// The node's resolver settings, unless `dnsPolicy` is `None`, with `dnsConfig` on top.
fn resolv_conf(pod: &Pod, host: &Host) -> String {
    let (mut servers, mut searches, mut options) = (Vec::new(), Vec::new(), Vec::new());
    let inherits = pod.spec.dns_policy.as_deref() != Some("None");
    for line in host.resolv_conf.lines().filter(|_| inherits) {
        let mut fields = line.split_whitespace().map(str::to_owned);
        match fields.next().as_deref() {
            Some("nameserver") => servers.extend(fields.next()),
            Some("search") => searches = fields.collect(),
            Some("options") => options.extend(fields),
            _ => {}
        }
    }
    let config = pod.spec.dns_config.clone().unwrap_or_default();
    for (list, more) in [(&mut servers, config.nameservers), (&mut searches, config.searches)] {
        for item in more.unwrap_or_default() {
            if !list.contains(&item) {
                list.push(item);
            }
        }
    }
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

/// Joins values so that each stays one word, and none can begin a line of its own.
fn words(values: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let word = |value: &str| value.replace(|c: char| c.is_whitespace() || c.is_control(), "_");
    values.into_iter().map(|value| word(value.as_ref())).collect::<Vec<_>>().join(" ")
}
