//! What the node says about the machine that it runs on.

use std::fs;
use std::net::IpAddr;
use std::path::Path;

use runtime::{Runtime, architecture};
use serde_json::{Value, json};

use super::{Amounts, address};
use crate::Settings;

/// The machine, as measured when the agent started.
#[derive(Debug)]
pub struct Machine {
    /// The node's name.
    pub name: String,
    /// The address by which others reach it.
    pub address: IpAddr,
    /// Its container engine, as `NAME://VERSION`.
    pub runtime: String,
    pub capacity: Amounts,
    /// The part of that which pods may request.
    pub allocatable: Amounts,
}

impl Machine {
    pub(crate) fn measure(
        name: String,
        data_dir: &Path,
        runtime: &dyn Runtime,
        settings: &Settings,
    ) -> Self {
        let system = rustix::system::sysinfo();
        let disk = rustix::fs::statvfs(data_dir);
        let capacity = Amounts {
            processors: std::thread::available_parallelism().map_or(1, |count| count.get() as u64),
            memory: system.totalram as u64 * u64::from(system.mem_unit),
            storage: disk.map_or(0, |disk| disk.f_blocks * disk.f_frsize),
            pods: settings.max_pods.into(),
        };
        let address = settings.network.node_ip.unwrap_or_else(address::own).into();
        let runtime = format!("{}://{}", runtime.name(), runtime.version());
        Self { name, address, runtime, capacity, allocatable: capacity.less_reserves(settings) }
    }

    /// The only labels that a node may give itself.
    pub(super) fn labels(&self) -> Value {
        json!({
            "kubernetes.io/hostname": self.name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": architecture(),
            "beta.kubernetes.io/os": "linux",
            "beta.kubernetes.io/arch": architecture(),
        })
    }

    /// The part of the Node's status that stays the same while the agent runs.
    pub(super) fn status(&self) -> Value {
        let version = env!("CARGO_PKG_VERSION");
        json!({
            "capacity": self.capacity.to_value(),
            "allocatable": self.allocatable.to_value(),
            "addresses": [
                {"type": "InternalIP", "address": self.address},
                {"type": "Hostname", "address": self.name},
            ],
            "nodeInfo": {
                "architecture": architecture(),
                "operatingSystem": "linux",
                "osImage": distribution(),
                "kernelVersion": rustix::system::uname().release().to_string_lossy(),
                "machineID": read("/etc/machine-id"),
                "systemUUID": read("/sys/class/dmi/id/product_uuid"),
                "bootID": read("/proc/sys/kernel/random/boot_id"),
                "containerRuntimeVersion": self.runtime,
                "kubeletVersion": format!("v1.34.0+bulkhead.{version}"),
            },
        })
    }
}

fn distribution() -> String {
    let release = read("/etc/os-release");
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    name.map_or("Linux", |name| name.trim_matches(['"', '\''])).to_owned()
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}
