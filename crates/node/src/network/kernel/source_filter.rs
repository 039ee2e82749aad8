//! Lets only a pod's own addresses out of its link.
//!
//! The filter is on the node's end, where no capability of the pod reaches it, and it goes with
//! the link. The table could not do this: it sees neither ARP nor what the bridge switches.

use std::io;
use std::net::Ipv4Addr;

use futures::StreamExt;
use rtnetlink::packet_core::{
    DefaultNla, NLM_F_ACK, NLM_F_CREATE, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload,
};
use rtnetlink::packet_route::RouteNetlinkMessage;
use rtnetlink::packet_route::tc::{
    TcAttribute, TcBpfFlags, TcFilterBpfOption, TcHandle, TcMessage, TcOption,
};

use super::hardware_address;
use super::netlink::{Netlink, Step};

// Classic BPF: the operations, and the verdicts of traffic control.
const LOAD_WORD: u16 = 0x20;
const LOAD_HALF: u16 = 0x28;
const IF_EQUAL: u16 = 0x15;
const RETURN: u16 = 0x06;
const PASS: u32 = 0;
const DROP: u32 = 2;

const TCA_BPF_OPS_LEN: u16 = 4;
const TCA_BPF_OPS: u16 = 5;
const ALL_PROTOCOLS: u16 = 3;

/// An operation, how many to skip if it holds and if it does not, and its operand.
type Instruction = (u16, u8, u8, u32);

/// A program that reads past the end of a frame returns 0, which passes it. The kernel drops such
/// a frame by itself, since it is shorter than its own header.
fn program(address: Ipv4Addr) -> [Instruction; 13] {
    let [first, second, ..] = hardware_address(address);
    let (prefix, address) = (u16::from_be_bytes([first, second]).into(), address.to_bits());
    [
        // The sender's hardware address.
        (LOAD_HALF, 0, 0, 6),
        (IF_EQUAL, 0, 10, prefix),
        (LOAD_WORD, 0, 0, 8),
        (IF_EQUAL, 0, 8, address),
        (LOAD_HALF, 0, 0, 12),
        // IPv4, and its source.
        (IF_EQUAL, 0, 2, 0x0800),
        (LOAD_WORD, 0, 0, 26),
        (IF_EQUAL, 3, 4, address),
        // ARP, and whom it speaks for.
        (IF_EQUAL, 0, 3, 0x0806),
        (LOAD_WORD, 0, 0, 28),
        (IF_EQUAL, 0, 1, address),
        (RETURN, 0, 0, PASS),
        (RETURN, 0, 0, DROP),
    ]
}

pub(super) async fn add(netlink: &Netlink, link: u32, address: Ipv4Addr) -> io::Result<()> {
    let link = link.cast_signed();
    netlink.0.qdisc().add(link).ingress().execute().await.step("add an ingress queue")?;

    let program = program(address);
    let encode = |(operation, yes, no, operand): Instruction| {
        [&operation.to_ne_bytes()[..], &[yes, no], &operand.to_ne_bytes()].concat()
    };
    let length = DefaultNla::new(TCA_BPF_OPS_LEN, (program.len() as u16).to_ne_bytes().into());
    let code = DefaultNla::new(TCA_BPF_OPS, program.into_iter().flat_map(encode).collect());
    let decides = TcOption::Bpf(TcFilterBpfOption::Flags(TcBpfFlags::DirectAction));
    let mut filter = TcMessage::with_index(link);
    filter.header.parent = TcHandle { major: 0xffff, minor: TcHandle::MIN_INGRESS };
    filter.header.info = TcHandle { major: 1, minor: ALL_PROTOCOLS.to_be() }.into();
    filter.attributes = vec![
        TcAttribute::Kind("bpf".into()),
        TcAttribute::Options(vec![TcOption::Other(length), TcOption::Other(code), decides]),
    ];

    let mut request = NetlinkMessage::from(RouteNetlinkMessage::NewTrafficFilter(filter));
    request.header.flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE;
    let answer = netlink.0.clone().request(request).step("add a BPF filter")?.next().await;
    match answer.map(|answer| answer.payload) {
        Some(NetlinkPayload::Error(refusal)) if refusal.code.is_some() => {
            Err(rtnetlink::Error::NetlinkError(refusal)).step("add a BPF filter")
        }
        _ => Ok(()),
    }
}
