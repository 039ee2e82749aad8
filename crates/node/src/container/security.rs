//! Who a container runs as and what it may do. Its own context overrides the pod's.

mod oom;
mod profiles;

use std::path::Path;

use k8s_openapi::api::core::v1::Container;
use runtime::{SandboxSpec, Security};

use crate::pod::{Facts, Pod};

/// A sandbox that is set apart from the node as the pod asks, and has nothing else yet.
pub fn sandbox(pod: &Pod) -> SandboxSpec {
    let sysctls =
        pod.spec.security_context.iter().flat_map(|context| context.sysctls.iter().flatten());
    SandboxSpec {
        share_processes: pod.spec.share_process_namespace == Some(true),
        privileged: pod.containers().any(|(_, container)| {
            container.security_context.as_ref().is_some_and(|own| own.privileged == Some(true))
        }),
        own_users: pod.spec.host_users == Some(false),
        sysctls: sysctls.map(|sysctl| (sysctl.name.clone(), sysctl.value.clone())).collect(),
        ..SandboxSpec::default()
    }
}

/// What the runtime is to enforce, given the `USER` of the container's image.
pub fn of(
    facts: &Facts,
    container: &Container,
    image_user: &str,
    seccomp_profiles: &Path,
) -> Result<Security, String> {
    let pod = &*facts.pod;
    let shared = pod.spec.security_context.clone().unwrap_or_default();
    let own = container.security_context.clone().unwrap_or_default();
    let user = user(pod, container)?;
    if own.run_as_non_root.or(shared.run_as_non_root) == Some(true) {
        check_not_root(user, image_user)?;
    }
    let groups = shared.fs_group.into_iter().chain(shared.supplemental_groups.unwrap_or_default());
    let capabilities = own.capabilities.unwrap_or_default();
    let apparmor =
        own.app_armor_profile.or_else(|| profiles::annotated_apparmor(pod, &container.name));
    Ok(Security {
        user,
        group: own.run_as_group.or(shared.run_as_group).map(id).transpose()?,
        supplemental_groups: groups.map(id).collect::<Result<_, _>>()?,
        ignore_image_groups: shared.supplemental_groups_policy.as_deref() == Some("Strict"),
        add_capabilities: capabilities.add.unwrap_or_default(),
        drop_capabilities: capabilities.drop.unwrap_or_default(),
        privileged: own.privileged == Some(true),
        read_only_root: own.read_only_root_filesystem == Some(true),
        no_new_privileges: own.allow_privilege_escalation == Some(false),
        unmasked_proc: own.proc_mount.as_deref() == Some("Unmasked"),
        seccomp: profiles::seccomp(
            own.seccomp_profile.or(shared.seccomp_profile),
            seccomp_profiles,
        )?,
        apparmor: profiles::apparmor(apparmor.or(shared.app_armor_profile))?,
        selinux: own.se_linux_options.or(shared.se_linux_options).and_then(profiles::selinux),
        oom_score_adj: oom::score(facts, container),
    })
}

/// The group that owns the pod's volumes.
pub(crate) fn fs_group(pod: &Pod) -> Result<Option<u32>, String> {
    pod.spec.security_context.as_ref().and_then(|context| context.fs_group).map(id).transpose()
}

/// The user that every container of the pod is told to run as, if there is one.
pub(crate) fn common_user(pod: &Pod) -> Result<Option<u32>, String> {
    let users = pod.containers().map(|(_, container)| user(pod, container));
    let mut users = users.collect::<Result<Vec<_>, _>>()?;
    users.dedup();
    Ok(if let [only] = users[..] { only } else { None })
}

fn user(pod: &Pod, container: &Container) -> Result<Option<u32>, String> {
    let own = container.security_context.as_ref().and_then(|context| context.run_as_user);
    let shared = pod.spec.security_context.as_ref().and_then(|context| context.run_as_user);
    own.or(shared).map(id).transpose()
}

/// To the kernel 2³²-1 means "leave unchanged", which for a user would be root.
fn id(number: i64) -> Result<u32, String> {
    let id = i32::try_from(number).ok().and_then(|number| u32::try_from(number).ok());
    id.ok_or_else(|| format!("{number} is not a user or group id"))
}

fn check_not_root(user: Option<u32>, image_user: &str) -> Result<(), String> {
    let name = image_user.split(':').next().unwrap_or_default();
    let problem = match (user, name.parse().map(id)) {
        (Some(0), _) => "runAsUser is 0".to_owned(),
        (Some(_), _) | (None, Ok(Ok(1..))) => return Ok(()),
        (None, Ok(Ok(0))) => "the image runs as root".to_owned(),
        (None, _) if name.is_empty() => "the image runs as root".to_owned(),
        (None, _) => format!("the image's user {name:?} is not a number, and could be root"),
    };
    Err(format!("runAsNonRoot is set, but {problem}: set runAsUser to another user"))
}
