use std::net::Ipv4Addr;

use node::machine::address::primary;

const TRIE: &str = "Main:
  +-- 0.0.0.0/0 3 0 5
     |-- 127.0.0.1
        /32 host LOCAL
     |-- 172.17.0.1
        /32 host LOCAL
     |-- 192.168.1.0
        /24 link UNICAST
     |-- 192.168.1.20
        /32 host LOCAL
";

fn route(link: &str, destination: [u8; 4], mask: [u8; 4], metric: u32) -> String {
    let [destination, mask] = [destination, mask].map(u32::from_ne_bytes);
    format!("{link}\t{destination:08X}\t00000000\t0001\t0\t0\t{metric}\t{mask:08X}\t0\t0\t0\n")
}

#[test]
fn the_nodes_address_is_on_the_link_of_the_best_default_route() {
    let routes = [
        "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\tMTU\n".to_owned(),
        route("br0", [0; 4], [0; 4], 600),
        route("eth0", [0; 4], [0; 4], 100),
        route("br0", [172, 17, 0, 0], [255, 255, 0, 0], 0),
        route("eth0", [192, 168, 1, 0], [255, 255, 255, 0], 0),
    ];
    assert_eq!(primary(&routes.concat(), TRIE), Ipv4Addr::new(192, 168, 1, 20));
}

#[test]
fn without_a_default_route_any_address_does_and_without_one_loopback() {
    assert_eq!(primary("", TRIE), Ipv4Addr::new(172, 17, 0, 1));
    assert_eq!(primary("", ""), Ipv4Addr::LOCALHOST);
}
