//! Has the kernel forget UDP flows. This is all of ctnetlink that the agent needs.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::OwnedFd;

use rtnetlink::packet_core::{
    NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NlasIterator,
};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use crate::folder::absent_is_fine;
use crate::network::flows::Flow;

// From linux/netfilter/nfnetlink_conntrack.h.
const GET: u16 = 0x101;
const DELETE: u16 = 0x102;
const TUPLE_ORIGINAL: u16 = 1;
const TUPLE_REPLY: u16 = 2;
const TUPLE_IP: u16 = 1;
const TUPLE_PROTOCOL: u16 = 2;
const IP_SOURCE: u16 = 1;
const IP_DESTINATION: u16 = 2;
const PROTOCOL_NUMBER: u16 = 1;
const PORT_SOURCE: u16 = 2;
const PORT_DESTINATION: u16 = 3;

const UDP: u8 = 17;
/// The length of netlink's header, and netfilter's header for IPv4.
const HEADER: usize = 16;
const OF_IPV4: [u8; 4] = [2, 0, 0, 0];
/// The most that the kernel sends at once.
const BUFFER: usize = 32 << 10;

pub(in crate::network) fn forget(is_stale: impl Fn(Flow) -> bool) -> io::Result<()> {
    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::NETFILTER));
    let socket = rustix::net::socket_with(family, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?;
    let mut stale = Vec::new();
    exchange(&socket, GET, NLM_F_DUMP, &[], |entry| {
        if read(entry).is_some_and(&is_stale) {
            stale.push(entry.to_vec());
        }
    })?;
    // An entry as it was listed names itself. It may have expired since.
    let delete = |entry: &Vec<u8>| exchange(&socket, DELETE, NLM_F_ACK, entry, |_| {});
    stale.iter().map(delete).try_for_each(absent_is_fine)
}

/// Sends a request, and hands `receive` the attributes of each message in the answer.
fn exchange(
    socket: &OwnedFd,
    kind: u16,
    flags: u16,
    attributes: &[u8],
    mut receive: impl FnMut(&[u8]),
) -> io::Result<()> {
    let length = ((HEADER + OF_IPV4.len() + attributes.len()) as u32).to_ne_bytes();
    let (kind, flags) = (kind.to_ne_bytes(), (NLM_F_REQUEST | flags).to_ne_bytes());
    let request = [&length[..], &kind, &flags, &[0; 8], &OF_IPV4, attributes].concat();
    rustix::net::send(socket, &request, SendFlags::empty())?;
    let mut buffer = vec![0; BUFFER];
    loop {
        let (received, _) = rustix::net::recv(socket, &mut buffer[..], RecvFlags::empty())?;
        let mut rest = &buffer[..received];
        while let Some(&[a, b, c, d, e, f, ..]) = rest.first_chunk::<HEADER>() {
            let length = u32::from_ne_bytes([a, b, c, d]) as usize;
            let body = rest.get(HEADER..length).and_then(<[u8]>::split_first_chunk);
            let (first, attributes) = body.ok_or(io::ErrorKind::InvalidData)?;
            match (u16::from_ne_bytes([e, f]), i32::from_ne_bytes(*first)) {
                (NLMSG_DONE | NLMSG_ERROR, 0) => return Ok(()),
                (NLMSG_DONE | NLMSG_ERROR, code) => {
                    return Err(io::Error::from_raw_os_error(-code));
                }
                _ => receive(attributes),
            }
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn read(entry: &[u8]) -> Option<Flow> {
    let end = |tuple, address, port| {
        let tuple = find(entry, tuple)?;
        let (ip, protocol) = (find(tuple, TUPLE_IP)?, find(tuple, TUPLE_PROTOCOL)?);
        let address = Ipv4Addr::from(*find(ip, address)?.first_chunk::<4>()?);
        let port = u16::from_be_bytes(*find(protocol, port)?.first_chunk()?);
        (find(protocol, PROTOCOL_NUMBER)? == [UDP]).then_some(SocketAddrV4::new(address, port))
    };
    Some(Flow {
        sent_to: end(TUPLE_ORIGINAL, IP_DESTINATION, PORT_DESTINATION)?,
        answered_by: end(TUPLE_REPLY, IP_SOURCE, PORT_SOURCE)?,
    })
}

fn find(attributes: &[u8], kind: u16) -> Option<&[u8]> {
    let found = NlasIterator::new(attributes).map_while(Result::ok).find(|it| it.kind() == kind)?;
    let length = found.length().into();
    found.into_inner().get(4..length)
}
