//! Specs, as the engine is told them.

mod security;

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::peer::Peer;
use super::proto::{self, NamespaceMode, NamespaceOption};
use crate::host::cgroup::limits::{CPU_PERIOD_MICROS, cpu_quota, cpu_shares};
use crate::host::sysctls;
use crate::validation::{self, require};
use crate::{
    ContainerSpec, Error, ImageId, Labels, LogFile, Mount, PodIdentity, Result, SandboxSpec,
    Variable,
};

/// The label that says whose a sandbox or container is.
const OWNER: &str = "bulkhead.dev/owner";
/// The annotation that holds a sandbox's spec, or a container's [`Notes`].
const NOTES: &str = "bulkhead.dev/notes";

/// What is kept of a container's spec. It holds no secret.
#[derive(Serialize, Deserialize)]
pub(super) struct Notes {
    pub(super) pod_uid: String,
    pub(super) name: String,
    pub(super) attempt: u32,
    pub(super) labels: Labels,
    pub(super) image: ImageId,
    pub(super) log: LogFile,
    pub(super) started_at: Timestamp,
}

impl Notes {
    pub(super) fn of(spec: &ContainerSpec, pod: &PodIdentity) -> Self {
        Self {
            pod_uid: pod.uid.clone(),
            name: spec.name.clone(),
            attempt: spec.attempt,
            labels: spec.labels.clone(),
            image: spec.image.clone(),
            log: spec.log.clone(),
            started_at: Timestamp::now(),
        }
    }
}

/// The labels that select what is `owner`'s.
pub(super) fn owned_by(owner: &str) -> Labels {
    [(OWNER.to_owned(), owner.to_owned())].into()
}

pub(super) fn read_notes<T: DeserializeOwned>(annotations: &Labels) -> Option<T> {
    serde_json::from_str(annotations.get(NOTES)?).ok()
}

pub(super) fn sandbox(spec: &SandboxSpec, owner: &str) -> Result<proto::PodSandboxConfig> {
    validation::sandbox(spec)?;
    require(!spec.own_users, || {
        "hostUsers: false needs the built-in runtime: remove it, or use another node".to_owned()
    })?;
    let PodIdentity { namespace, name, uid } = spec.pod.clone();
    let is_plain = !uid.is_empty() && uid.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    require(is_plain, || format!("the uid {uid:?} cannot name a cgroup"))?;
    // The runtime takes a slash for a dot and the reverse, so one setting needs one spelling.
    let swap = |c| match c {
        '/' => '.',
        '.' => '/',
        other => other,
    };
    let dotted = |name| String::from_iter(sysctls::path(name).chars().map(swap));
    let sysctls = sysctls::with_defaults(spec).map(|(name, value)| (dotted(name), value.into()));
    let linux = proto::LinuxPodSandboxConfig {
        cgroup_parent: format!("/{owner}/{uid}"),
        security_context: Some(security::of_sandbox(spec)),
        sysctls: BTreeMap::from_iter(sysctls),
    };
    Ok(proto::PodSandboxConfig {
        metadata: Some(proto::PodSandboxMetadata { name, uid, namespace }),
        // On the host's network the pod has the host's UTS namespace too.
        hostname: if spec.host_network { String::new() } else { spec.hostname.clone() },
        log_directory: text(&spec.log_folder)?,
        labels: labels(&spec.pod, owner),
        annotations: annotations(spec)?,
        linux: Some(linux),
    })
}

pub(super) fn container(
    spec: &ContainerSpec,
    notes: &Notes,
    sandbox: &SandboxSpec,
    image: &proto::Image,
    peer: &Peer,
    owner: &str,
) -> Result<proto::ContainerConfig> {
    validation::container(spec)?;
    let log_path = spec.log.path.strip_prefix(&sandbox.log_folder).map_err(|_| {
        Error::InvalidSpec(format!("the log {:?} is outside its pod's folder", spec.log.path))
    })?;
    let mut labels = labels(&sandbox.pod, owner);
    labels.insert("io.kubernetes.container.name".into(), spec.name.clone());
    let variable = |Variable { name, value }| proto::KeyValue { key: name, value };
    let linux = proto::LinuxContainerConfig {
        resources: Some(resources(spec)?),
        security_context: Some(security::of_container(&spec.security, sandbox, image, peer)?),
    };
    Ok(proto::ContainerConfig {
        metadata: Some(proto::ContainerMetadata { name: spec.name.clone(), attempt: spec.attempt }),
        image: Some(proto::ImageSpec { image: image.id.clone() }),
        command: spec.command.clone(),
        args: spec.args.clone(),
        working_dir: spec.working_dir.as_deref().map(text).transpose()?.unwrap_or_default(),
        envs: spec.env.iter().cloned().map(variable).collect(),
        mounts: spec.mounts.iter().map(mount).collect::<Result<_>>()?,
        labels,
        annotations: annotations(notes)?,
        log_path: text(log_path)?,
        stdin: spec.console.stdin,
        stdin_once: spec.console.stdin_once,
        tty: spec.console.terminal,
        linux: Some(linux),
    })
}

/// The owner's, and those by which `crictl` and monitoring agents know a pod.
fn labels(pod: &PodIdentity, owner: &str) -> Labels {
    let parts = [("name", &pod.name), ("namespace", &pod.namespace), ("uid", &pod.uid)];
    let mut labels = owned_by(owner);
    labels.extend(parts.map(|(part, value)| (format!("io.kubernetes.pod.{part}"), value.clone())));
    labels
}

fn annotations(notes: &impl Serialize) -> Result<Labels> {
    let notes = serde_json::to_string(notes).map_err(|error| Error::InvalidSpec(error.to_string()));
    Ok([(NOTES.to_owned(), notes?)].into())
}

fn namespaces(spec: &SandboxSpec) -> NamespaceOption {
    let node_if = |host, otherwise| i32::from(if host { NamespaceMode::Node } else { otherwise });
    let processes =
        if spec.share_processes { NamespaceMode::Pod } else { NamespaceMode::Container };
    NamespaceOption {
        network: node_if(spec.host_network, NamespaceMode::Pod),
        pid: node_if(spec.host_pid, processes),
        ipc: node_if(spec.host_ipc, NamespaceMode::Pod),
    }
}

/// Zero is no limit.
fn resources(spec: &ContainerSpec) -> Result<proto::LinuxContainerResources> {
    let limits = spec.resources;
    require(limits.pids_limit.is_none(), || {
        "this runtime limits the processes of a pod, and not of one container".to_owned()
    })?;
    let number = |amount: Option<u64>| amount.unwrap_or(0).cast_signed();
    Ok(proto::LinuxContainerResources {
        cpu_period: number(limits.cpu_limit_millis.map(|_| CPU_PERIOD_MICROS)),
        cpu_quota: number(limits.cpu_limit_millis.map(cpu_quota)),
        cpu_shares: number(limits.cpu_request_millis.map(cpu_shares)),
        memory_limit_in_bytes: number(limits.memory_limit_bytes),
        // For memory and swap together.
        memory_swap_limit_in_bytes: number(limits.memory_limit_bytes),
        oom_score_adj: spec.security.oom_score_adj.into(),
    })
}

fn mount(mount: &Mount) -> Result<proto::Mount> {
    Ok(proto::Mount {
        container_path: text(&mount.destination)?,
        host_path: text(&mount.source)?,
        readonly: mount.read_only,
        selinux_relabel: mount.relabel,
    })
}

fn text(path: &Path) -> Result<String> {
    let unfit = || Error::InvalidSpec(format!("{path:?} is not a UTF-8 path"));
    path.to_str().map(str::to_owned).ok_or_else(unfit)
}
