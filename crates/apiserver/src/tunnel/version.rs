//! Which agents a server accepts. The tunnel's protocol is where an agent says its version.

use std::ops::RangeInclusive;

use http::HeaderValue;

const PROTOCOL: &str = "bulkhead-tunnel/";

/// Servers are upgraded first, so this must include the version of the previous minor release.
const ACCEPTED: RangeInclusive<u32> = 1..=1;

/// The `Upgrade` header with which to answer an agent that asks for `asked`, or else what to do.
pub(super) fn agree(asked: &str) -> Result<HeaderValue, String> {
    let version = asked.strip_prefix(PROTOCOL).and_then(|version| version.parse::<u32>().ok());
    let version = version.ok_or_else(not_an_agent)?;
    let (release, oldest, newest) = (env!("CARGO_PKG_VERSION"), ACCEPTED.start(), ACCEPTED.end());
    if version > *newest {
        Err(format!(
            "the agent is too new: it speaks {PROTOCOL}{version}, and this server, of Bulkhead \
             {release}, nothing after {PROTOCOL}{newest}; upgrade the servers first, or run \
             {release} on the node"
        ))
    } else if version < *oldest {
        Err(format!(
            "the agent is too old: it speaks {PROTOCOL}{version}, and this server nothing before \
             {PROTOCOL}{oldest}; upgrade the node to Bulkhead {release}"
        ))
    } else {
        HeaderValue::try_from(format!("{PROTOCOL}{version}")).map_err(|_| not_an_agent())
    }
}

pub(super) fn not_an_agent() -> String {
    format!("a tunnel takes an HTTP/1.1 upgrade to {PROTOCOL}{}", ACCEPTED.end())
}
