//! What a stream's query asks for.

use std::num::NonZeroU16;

use channels::Protocol;
use channels::command::Streams;
use channels::forward::MOST_PORTS;

use crate::error::{ApiError, Result};
use crate::request::Query;

/// Also gives the query for the node, written anew from what has been checked.
pub(super) fn command(query: &Query, is_exec: bool) -> Result<(Streams, String)> {
    let [stdin, stdout, stderr, tty] =
        ["stdin", "stdout", "stderr", "tty"].map(|it| query.flag(it));
    let stderr = stderr && !tty;
    if !(stdin || stdout || stderr) {
        return Err(ApiError::bad_request("ask for at least one of stdin, stdout and stderr"));
    }
    let mut options = form_urlencoded::Serializer::new(String::new());
    let flags = [("input", stdin), ("output", stdout), ("error", stderr), ("tty", tty)];
    options.extend_pairs(flags.iter().filter(|(_, is_set)| *is_set).map(|(name, _)| (name, "1")));
    if is_exec {
        if query.text("command").is_empty() {
            return Err(ApiError::bad_request("give the command to run"));
        }
        options.extend_pairs(query.all("command").map(|word| ("command", word)));
    }
    Ok((Streams { stdin, stdout, stderr, tty }, options.finish()))
}

pub(super) fn ports(query: &Query, protocol: Protocol) -> Result<Vec<u16>> {
    let port = |text: &str| {
        let invalid = |_| ApiError::bad_request(format!("{text:?} is not a port from 1 to 65535"));
        text.parse().map(NonZeroU16::get).map_err(invalid)
    };
    let ports = query.all("ports").flat_map(|list| list.split(',')).map(port);
    let ports = ports.collect::<Result<Vec<_>>>()?;
    if ports.len() > MOST_PORTS || ports.is_empty() && protocol.has_fixed_streams() {
        return Err(ApiError::bad_request(format!("list 1 to {MOST_PORTS} ports in `ports`")));
    }
    Ok(ports)
}
