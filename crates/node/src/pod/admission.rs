//! What the node refuses to run.
//!
//! A pod that asks for a protection or a volume that the node cannot give must not run without it.

use k8s_openapi::api::core::v1::{Container, ResourceRequirements, Volume};
use objects::names;
use serde::Serialize;
use serde_json::{Value, json};

use super::Pod;

const VOLUMES: [&str; 8] = [
    "configMap",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "hostPath",
    "persistentVolumeClaim",
    "projected",
    "secret",
];
const PROJECTIONS: [&str; 4] = ["configMap", "downwardAPI", "secret", "serviceAccountToken"];
const RESOURCES: [&str; 3] = ["cpu", "ephemeral-storage", "memory"];
/// The sysctls by which a pod can affect neither the node nor another pod.
const SAFE_SYSCTLS: [&str; 12] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];

/// Why the pod may not start, naming every field that stands in the way.
pub fn refusal(pod: &Pod) -> Option<String> {
    let mut found = Findings::default();
    found.pod(pod);
    for volume in pod.spec.volumes.iter().flatten() {
        found.volume(volume);
    }
    for (_, container) in pod.containers() {
        found.container(pod, container);
    }
    (!found.0.is_empty()).then(|| {
        let fields = found.0.join(", ");
        format!("this node cannot honour {fields}; change the pod, or run it on another node")
    })
}

#[derive(Default)]
struct Findings(Vec<String>);

impl Findings {
    fn note(&mut self, applies: bool, path: &str, field: &str) {
        if applies {
            self.0.push(format!("{path}.{field}"));
        }
    }

    fn pod(&mut self, Pod { spec, .. }: &Pod) {
        let mut note = |applies, field| self.note(applies, "spec", field);
        note(spec.runtime_class_name.is_some(), "runtimeClassName");
        note(spec.os.as_ref().is_some_and(|os| os.name != "linux"), "os");
        note(spec.resource_claims.iter().flatten().next().is_some(), "resourceClaims");
        note(limited(spec.resources.as_ref()).next().is_some(), "resources.limits");
        for sysctl in
            spec.security_context.iter().flat_map(|context| context.sysctls.iter().flatten())
        {
            let is_it = |safe: &&str| sysctl.name == *safe || sysctl.name == safe.replace('.', "/");
            let field = format!("sysctls{{{}}}", sysctl.name);
            self.note(!SAFE_SYSCTLS.iter().any(is_it), "spec.securityContext", &field);
        }
    }

    fn volume(&mut self, volume: &Volume) {
        let path = format!("spec.volumes{{{}}}", volume.name);
        self.note(names::dns_label(&volume.name).is_err(), &path, "name");
        for kind in fields(volume).filter(|field| field != "name") {
            self.note(!VOLUMES.contains(&kind.as_str()), &path, &kind);
        }
        let sources = volume.projected.iter().flat_map(|volume| volume.sources.iter().flatten());
        for kind in sources.flat_map(fields) {
            self.note(!PROJECTIONS.contains(&kind.as_str()), &path, &format!("projected.{kind}"));
        }
        let medium = volume.empty_dir.as_ref().and_then(|source| source.medium.as_deref());
        self.note(!matches!(medium, None | Some("" | "Memory")), &path, "emptyDir.medium");
    }

    fn container(&mut self, pod: &Pod, container: &Container) {
        let path = pod.field_path(&container.name);
        let mut note = |applies, field: &str| self.note(applies, &path, field);
        note(names::dns_label(&container.name).is_err(), "name");
        note(container.volume_devices.iter().flatten().next().is_some(), "volumeDevices");
        for resource in limited(container.resources.as_ref()) {
            note(!RESOURCES.contains(&resource), &format!("resources.limits.{resource}"));
        }
        let mut sources = container.env.iter().flatten().flat_map(|variable| &variable.value_from);
        note(sources.any(|source| source.file_key_ref.is_some()), "env.valueFrom.fileKeyRef");
        for mount in container.volume_mounts.iter().flatten() {
            let field = |name| format!("volumeMounts{{{}}}.{name}", mount.name);
            let propagates = !matches!(mount.mount_propagation.as_deref(), None | Some("None"));
            note(propagates, &field("mountPropagation"));
            let is_recursive = mount.recursive_read_only.as_deref() == Some("Enabled");
            note(is_recursive, &field("recursiveReadOnly"));
        }
        // In the host's user namespace an unmasked /proc would let root configure the node.
        let proc_mount =
            container.security_context.as_ref().and_then(|own| own.proc_mount.as_deref());
        let may_unmask = proc_mount == Some("Unmasked") && pod.spec.host_users == Some(false);
        note(
            !may_unmask && !matches!(proc_mount, None | Some("Default")),
            "securityContext.procMount",
        );
    }
}

fn limited(resources: Option<&ResourceRequirements>) -> impl Iterator<Item = &str> {
    let limits = resources.and_then(|resources| resources.limits.as_ref());
    limits.into_iter().flatten().map(|(name, _)| name.as_str())
}

/// The fields that are set. Naming the known ones keeps a new kind of volume refused.
fn fields<T: Serialize>(object: &T) -> impl Iterator<Item = String> + use<T> {
    let fields = if let Value::Object(fields) = json!(object) { Some(fields) } else { None };
    fields.into_iter().flatten().map(|(name, _)| name)
}
