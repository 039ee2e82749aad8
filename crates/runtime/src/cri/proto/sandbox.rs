//! Sandboxes. Times are in nanoseconds since 1970.

use messages::{enumerations, messages};

use super::SecurityProfile;

enumerations! {
    NamespaceMode { Pod = 0, Container = 1, Node = 2 }
    PodSandboxState { Ready = 0, NotReady = 1 }
}

messages! {
    PodSandboxConfig {
        1 metadata: optional PodSandboxMetadata,
        2 hostname: string,
        3 log_directory: string,
        6 labels: map,
        7 annotations: map,
        8 linux: optional LinuxPodSandboxConfig,
    }
    PodSandboxMetadata { 1 name: string, 2 uid: string, 3 namespace: string }
    LinuxPodSandboxConfig {
        1 cgroup_parent: string,
        2 security_context: optional LinuxSandboxSecurityContext,
        3 sysctls: map,
    }
    LinuxSandboxSecurityContext {
        1 namespace_options: optional NamespaceOption,
        4 readonly_rootfs: bool,
        6 privileged: bool,
        9 seccomp: optional SecurityProfile,
    }
    NamespaceOption {
        1 network: enum "NamespaceMode",
        2 pid: enum "NamespaceMode",
        3 ipc: enum "NamespaceMode",
    }

    RunPodSandboxRequest { 1 config: optional PodSandboxConfig }
    RunPodSandboxResponse { 1 pod_sandbox_id: string }
    StopPodSandboxRequest { 1 pod_sandbox_id: string }
    RemovePodSandboxRequest { 1 pod_sandbox_id: string }

    PodSandboxStatusRequest { 1 pod_sandbox_id: string, 2 verbose: bool }
    PodSandboxStatusResponse { 1 status: optional PodSandboxStatus, 2 info: map }
    PodSandboxStatus { 5 network: optional PodSandboxNetworkStatus }
    PodSandboxNetworkStatus { 1 ip: string }

    ListPodSandboxRequest { 1 filter: optional PodSandboxFilter }
    PodSandboxFilter { 1 id: string, 3 label_selector: map }
    ListPodSandboxResponse { 1 items: repeated PodSandbox }
    PodSandbox {
        1 id: string,
        3 state: enum "PodSandboxState",
        4 created_at: i64,
        6 annotations: map,
    }
}
