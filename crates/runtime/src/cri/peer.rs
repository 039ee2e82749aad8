//! Which engine is behind the socket, and what it can do.

use serde_json::Value;

use super::client::{Client, Failure};
use super::proto::{StatusRequest, StatusResponse, VersionRequest, VersionResponse};
use crate::{Error, Result};

#[derive(Debug, Default)]
pub(super) struct Peer {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) has_selinux: bool,
    pub(super) has_strict_groups: bool,
}

impl Peer {
    /// Refuses an engine under which pods would not be held to their limits.
    pub(super) async fn meet(client: &Client) -> Result<Self> {
        let socket = client.socket.display();
        let unfit = |why: &str| Error::Unavailable(format!("the runtime at {socket} {why}"));
        let failed = |failure| match failure {
            Failure::Unanswered(why) => {
                unfit(&format!("does not answer ({why}): start it, or correct --cri-endpoint"))
            }
            Failure::NotFound(why) | Failure::Refused(why) => unfit(&format!(
                "does not serve CRI v1 ({why}): use containerd 1.6 or newer, with its cri plugin on"
            )),
        };
        let version = client.call(VersionRequest {}).await.map_err(failed)?;
        let status = client.call(StatusRequest { verbose: true }).await.map_err(failed)?;
        Self::read(version, &status).map_err(unfit)
    }

    fn read(version: VersionResponse, status: &StatusResponse) -> Result<Self, &'static str> {
        // containerd shows its configuration. CRI's own call for the cgroup driver is no use: 1.6
        // lacks it, and later releases guess systemd wherever that runs and none is configured.
        let config = status.info.get("config").and_then(|text| serde_json::from_str(text).ok());
        let config: Value = config.unwrap_or_default();
        let runtimes = &config["containerd"];
        let runtime = &runtimes["runtimes"][runtimes["defaultRuntimeName"].as_str().unwrap_or("")];
        if runtime["options"]["SystemdCgroup"] == true || config["systemdCgroup"] == true {
            return Err("leaves cgroups to systemd, where the agent cannot set a pod's limits: \
                 set SystemdCgroup = false in its configuration");
        }
        if config["disableCgroup"] == true {
            return Err("would ignore limits: set disable_cgroup = false in its configuration");
        }
        Ok(Self {
            name: version.runtime_name,
            version: version.runtime_version.trim_start_matches('v').to_owned(),
            has_selinux: config["enableSelinux"] == true,
            has_strict_groups: status
                .features
                .as_ref()
                .is_some_and(|it| it.supplemental_groups_policy),
        })
    }
}
