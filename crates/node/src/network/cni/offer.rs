//! The configuration by which a CRI runtime's plugins connect pods to the bridge.

use std::path::Path;
use std::{fs, io};

use ipnet::Ipv4Net;
use serde_json::json;

use crate::folder::{absent_is_fine, replace_file};
use crate::network::{BRIDGE, gateway};

/// The file by which a CRI runtime learns of the bridge.
const OFFER: &str = "10-bulkhead.conflist";

/// Has the runtime that reads `folder` connect pods to the bridge, with the standard plugins.
pub(in crate::network) fn offer_bridge(
    folder: &Path,
    range: Ipv4Net,
    mtu: u32,
    data: &Path,
) -> io::Result<()> {
    // Narrower than the pod's own subnet, so that its packets to neighbours pass the node too.
    let halves = range.subnets(range.prefix_len() + 1).into_iter().flatten();
    let via_node = |to: Ipv4Net| json!({"dst": to.to_string(), "gw": gateway(range)});
    let routes: Vec<_> = halves.chain([Ipv4Net::default()]).map(via_node).collect();
    let ranges = json!([[{"subnet": range.to_string(), "gateway": gateway(range)}]]);
    let ipam = json!({
        "type": "host-local",
        "ranges": ranges,
        "routes": routes,
        "dataDir": data.join("leases").to_string_lossy(),
    });
    let plugin =
        json!({"type": "bridge", "bridge": BRIDGE, "mtu": mtu, "hairpinMode": true, "ipam": ipam});
    let config = json!({"cniVersion": "0.4.0", "name": "bulkhead", "plugins": [plugin]});
    replace_file(&folder.join(OFFER), format!("{config:#}\n").as_bytes()).map_err(|error| {
        io::Error::other(format!("cannot write {OFFER} in {}: {error}", folder.display()))
    })
}

pub(in crate::network) fn withdraw_bridge(folder: &Path) -> io::Result<()> {
    absent_is_fine(fs::remove_file(folder.join(OFFER)))
}
