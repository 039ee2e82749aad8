//! What an operator may choose about the network.

use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use super::dns::Upstreams;
use crate::settings::{absolute, flag};

const HEADING: &str = "Network";

/// The part of a node's [`Settings`](crate::Settings) that is about the network.
#[derive(Clone, Debug, PartialEq, clap::Args)]
pub struct Flags {
    /// The address at which other nodes reach this one [default: that of the default route's link]
    #[arg(long, help_heading = HEADING, value_name = "ADDRESS")]
    pub node_ip: Option<Ipv4Addr>,
    /// Use VXLAN also for nodes on the same subnet, as most clouds require. Set it on every node
    #[arg(long, help_heading = HEADING)]
    pub always_tunnel: bool,
    /// Who answers for names outside the cluster; "" is nobody [default: as in /etc/resolv.conf]
    #[arg(long, help_heading = HEADING, value_name = "LIST", overrides_with = "dns_upstream")]
    pub dns_upstream: Option<Upstreams>,
    /// Connect pods with the CNI plugins that this folder configures, and not to the bridge
    #[arg(long, help_heading = HEADING, value_name = "FOLDER", value_parser = absolute)]
    pub cni_conf_dir: Option<PathBuf>,
    /// Where those plugins are
    #[arg(long, help_heading = HEADING, value_name = "FOLDER", value_parser = absolute)]
    #[arg(default_value = "/opt/cni/bin")]
    pub cni_bin_dir: PathBuf,
    /// Have a CRI runtime connect pods to the bridge, by a file in its CNI configuration folder
    #[arg(long, help_heading = HEADING, value_name = "FOLDER", value_parser = absolute)]
    pub write_cni_config: Option<PathBuf>,
}

impl Flags {
    pub(crate) fn to_arguments(&self) -> Vec<OsString> {
        let Self {
            node_ip,
            always_tunnel,
            dns_upstream,
            cni_conf_dir,
            cni_bin_dir,
            write_cni_config,
        } = self;
        let flags = [
            node_ip.map(|address| flag("node-ip", address.to_string())),
            always_tunnel.then(|| "--always-tunnel".into()),
            dns_upstream.as_ref().map(|list| flag("dns-upstream", list.to_string())),
            cni_conf_dir.as_ref().map(|folder| flag("cni-conf-dir", folder)),
            Some(flag("cni-bin-dir", cni_bin_dir)),
            write_cni_config.as_ref().map(|folder| flag("write-cni-config", folder)),
        ];
        flags.into_iter().flatten().collect()
    }
}
