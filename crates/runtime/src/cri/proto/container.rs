//! Containers, and commands in them. Times are in nanoseconds since 1970.

use messages::{enumerations, messages};

use super::{ImageSpec, Int64Value, NamespaceOption, PodSandboxConfig, UInt64Value};

enumerations! {
    ContainerState { Created = 0, Running = 1, Exited = 2, Unknown = 3 }
    ProfileType { RuntimeDefault = 0, Unconfined = 1, Localhost = 2 }
    SupplementalGroupsPolicy { Merge = 0, Strict = 1 }
}

messages! {
    ContainerConfig {
        1 metadata: optional ContainerMetadata,
        2 image: optional ImageSpec,
        3 command: repeated string,
        4 args: repeated string,
        5 working_dir: string,
        6 envs: repeated KeyValue,
        7 mounts: repeated Mount,
        9 labels: map,
        10 annotations: map,
        11 log_path: string,
        12 stdin: bool,
        13 stdin_once: bool,
        14 tty: bool,
        15 linux: optional LinuxContainerConfig,
    }
    ContainerMetadata { 1 name: string, 2 attempt: u32 }
    KeyValue { 1 key: string, 2 value: string }
    Mount { 1 container_path: string, 2 host_path: string, 3 readonly: bool, 4 selinux_relabel: bool }
    LinuxContainerConfig {
        1 resources: optional LinuxContainerResources,
        2 security_context: optional LinuxContainerSecurityContext,
    }
    LinuxContainerResources {
        1 cpu_period: i64,
        2 cpu_quota: i64,
        3 cpu_shares: i64,
        4 memory_limit_in_bytes: i64,
        5 oom_score_adj: i64,
        10 memory_swap_limit_in_bytes: i64,
    }
    LinuxContainerSecurityContext {
        1 capabilities: optional Capability,
        2 privileged: bool,
        3 namespace_options: optional NamespaceOption,
        4 selinux_options: optional SeLinuxOption,
        5 run_as_user: optional Int64Value,
        6 run_as_username: string,
        7 readonly_rootfs: bool,
        8 supplemental_groups: repeated i64,
        11 no_new_privs: bool,
        12 run_as_group: optional Int64Value,
        13 masked_paths: repeated string,
        14 readonly_paths: repeated string,
        15 seccomp: optional SecurityProfile,
        16 apparmor: optional SecurityProfile,
        17 supplemental_groups_policy: enum "SupplementalGroupsPolicy",
    }
    Capability { 1 add_capabilities: repeated string, 2 drop_capabilities: repeated string }
    SeLinuxOption { 1 user: string, 2 role: string, 3 r#type: string, 4 level: string }
    SecurityProfile { 1 profile_type: enum "ProfileType", 2 localhost_ref: string }

    CreateContainerRequest {
        1 pod_sandbox_id: string,
        2 config: optional ContainerConfig,
        3 sandbox_config: optional PodSandboxConfig,
    }
    CreateContainerResponse { 1 container_id: string }
    StartContainerRequest { 1 container_id: string }
    StopContainerRequest { 1 container_id: string, 2 timeout: i64 }
    RemoveContainerRequest { 1 container_id: string }
    ReopenContainerLogRequest { 1 container_id: string }

    ListContainersRequest { 1 filter: optional ContainerFilter }
    ContainerFilter { 1 id: string, 3 pod_sandbox_id: string, 4 label_selector: map }
    ListContainersResponse { 1 containers: repeated Container }
    Container {
        1 id: string,
        2 pod_sandbox_id: string,
        5 image_ref: string,
        6 state: enum "ContainerState",
        9 annotations: map,
        10 image_id: string,
    }

    ContainerStatusRequest { 1 container_id: string }
    ContainerStatusResponse { 1 status: optional ContainerStatus }
    ContainerStatus { 5 started_at: i64, 6 finished_at: i64, 7 exit_code: i32, 10 reason: string }

    ContainerStatsRequest { 1 container_id: string }
    ContainerStatsResponse { 1 stats: optional ContainerStats }
    ContainerStats { 4 writable_layer: optional FilesystemUsage }
    FilesystemUsage { 3 used_bytes: optional UInt64Value, 4 inodes_used: optional UInt64Value }

    ExecSyncRequest { 1 container_id: string, 2 cmd: repeated string }
    ExecSyncResponse { 1 stdout: bytes, 2 stderr: bytes, 3 exit_code: i32 }
    ExecRequest {
        1 container_id: string,
        2 cmd: repeated string,
        3 tty: bool,
        4 stdin: bool,
        5 stdout: bool,
        6 stderr: bool,
    }
    AttachRequest { 1 container_id: string, 2 stdin: bool, 3 tty: bool, 4 stdout: bool, 5 stderr: bool }
    /// Both `ExecResponse` and `AttachResponse`.
    StreamResponse { 1 url: string }
}
