//! Which of the machine's addresses is the node's.

use std::net::Ipv4Addr;

use objects::ranges;

/// The [`primary`] address of this machine.
pub fn own() -> Ipv4Addr {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    primary(&read("/proc/net/route"), &read("/proc/net/fib_trie"))
}

/// Every address of this machine at which it takes node ports, its bridge's too.
pub(crate) fn present() -> Vec<Ipv4Addr> {
    local(&std::fs::read_to_string("/proc/net/fib_trie").unwrap_or_default())
}

/// The address on the link of the default route; failing that any other, and at last loopback.
///
/// Takes the texts of `/proc/net/route` and `/proc/net/fib_trie`.
pub fn primary(routes: &str, trie: &str) -> Ipv4Addr {
    let routes: Vec<_> = routes.lines().filter_map(Route::parse).collect();
    let default = routes.iter().filter(|route| route.mask == 0).min_by_key(|route| route.metric);
    let is_on_default_link = |address: &Ipv4Addr| {
        let narrowest =
            routes.iter().filter(|route| route.covers(*address)).max_by_key(|route| route.mask);
        narrowest.zip(default).is_some_and(|(route, default)| route.link == default.link)
    };
    let own = all(trie);
    own.iter()
        .copied()
        .find(is_on_default_link)
        .or(own.first().copied())
        .unwrap_or(Ipv4Addr::LOCALHOST)
}

/// The addresses at which other machines may reach this one, given `/proc/net/fib_trie`.
pub fn all(trie: &str) -> Vec<Ipv4Addr> {
    local(trie).into_iter().filter(|address| !ranges::PODS.contains(address)).collect()
}

fn local(trie: &str) -> Vec<Ipv4Addr> {
    // Each address is on a line of its own, followed by what it is to this machine.
    (trie.lines().zip(trie.lines().skip(1)))
        .filter(|(_, kind)| kind.trim() == "/32 host LOCAL")
        .filter_map(|(line, _)| line.split_whitespace().last()?.parse().ok())
        .filter(|address: &Ipv4Addr| !address.is_loopback() && !address.is_link_local())
        .collect()
}

struct Route<'a> {
    link: &'a str,
    destination: u32,
    mask: u32,
    metric: u32,
}

impl<'a> Route<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [link, destination, _, _, _, _, metric, mask, ..] = fields[..] else { return None };
        let address = |hex| u32::from_str_radix(hex, 16).ok().map(u32::from_be);
        let (destination, mask) = (address(destination)?, address(mask)?);
        Some(Self { link, destination, mask, metric: metric.parse().ok()? })
    }

    fn covers(&self, address: Ipv4Addr) -> bool {
        address.to_bits() & self.mask == self.destination
    }
}
