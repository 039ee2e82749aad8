//! Confinement. An engine ignores what it does not know or has turned off, so that is refused here.

use rustix::thread::CapabilitySet;

use super::{namespaces, text};
use crate::cri::peer::Peer;
use crate::cri::proto::{self, Int64Value, ProfileType, SecurityProfile, SupplementalGroupsPolicy};
use crate::shim::spec::{MASKED, READ_ONLY};
use crate::shim::{apparmor, capabilities, seccomp, selinux};
use crate::validation::require;
use crate::{AppArmor, Result, SandboxSpec, SeLinux, Seccomp, Security};

/// That of the pause process.
pub(super) fn of_sandbox(spec: &SandboxSpec) -> proto::LinuxSandboxSecurityContext {
    proto::LinuxSandboxSecurityContext {
        namespace_options: Some(namespaces(spec)),
        readonly_rootfs: true,
        privileged: spec.privileged,
        seccomp: Some(profile(ProfileType::RuntimeDefault, "")),
    }
}

pub(super) fn of_container(
    security: &Security,
    sandbox: &SandboxSpec,
    image: &proto::Image,
    peer: &Peer,
) -> Result<proto::LinuxContainerSecurityContext> {
    require(!security.ignore_image_groups || peer.has_strict_groups, || {
        let Peer { name, version, .. } = peer;
        format!("{name} {version} ignores supplementalGroupsPolicy: remove it, or use another node")
    })?;
    let groups = match security.ignore_image_groups {
        true => SupplementalGroupsPolicy::Strict,
        false => SupplementalGroupsPolicy::Merge,
    };
    let number = |id: u32| Int64Value { value: id.into() };
    let (run_as_user, run_as_username) = match (security.user, security.group) {
        // A group is taken only with a user.
        (None, Some(_)) if image.username.is_empty() => {
            (Some(image.uid.clone().unwrap_or_default()), String::new())
        }
        (None, Some(_)) => (None, image.username.clone()),
        (user, _) => (user.map(number), String::new()),
    };
    let is_masked = !security.privileged && !security.unmasked_proc;
    let paths = |all: &[&str]| all.iter().filter(|_| is_masked).map(|&path| path.into()).collect();
    Ok(proto::LinuxContainerSecurityContext {
        capabilities: Some(exactly(capabilities::resolve(security)?)),
        privileged: security.privileged,
        namespace_options: Some(namespaces(sandbox)),
        selinux_options: security.selinux.clone().map(|it| label(it, peer)).transpose()?,
        run_as_user,
        run_as_username,
        readonly_rootfs: security.read_only_root,
        supplemental_groups: security.supplemental_groups.iter().map(|&id| id.into()).collect(),
        no_new_privs: security.no_new_privileges,
        run_as_group: security.group.map(number),
        masked_paths: paths(MASKED),
        readonly_paths: paths(READ_ONLY),
        seccomp: Some(seccomp_profile(&security.seccomp)?),
        apparmor: apparmor_profile(&security.apparmor)?,
        supplemental_groups_policy: groups.into(),
    })
}

/// The engine's own defaults are wider than the built-in runtime's.
fn exactly(set: CapabilitySet) -> proto::Capability {
    proto::Capability {
        drop_capabilities: vec!["ALL".to_owned()],
        add_capabilities: set.iter_names().map(|(name, _)| name.to_owned()).collect(),
    }
}

fn seccomp_profile(wanted: &Seccomp) -> Result<SecurityProfile> {
    Ok(match wanted {
        Seccomp::Unconfined => profile(ProfileType::Unconfined, ""),
        Seccomp::RuntimeDefault => profile(ProfileType::RuntimeDefault, ""),
        Seccomp::Localhost(path) => {
            seccomp::require_portable(path)?;
            profile(ProfileType::Localhost, &text(path)?)
        }
    })
}

fn apparmor_profile(wanted: &AppArmor) -> Result<Option<SecurityProfile>> {
    let (kind, name) = match wanted {
        AppArmor::WhereAvailable => return Ok(None),
        AppArmor::Unconfined => return Ok(Some(profile(ProfileType::Unconfined, ""))),
        AppArmor::RuntimeDefault => (ProfileType::RuntimeDefault, ""),
        AppArmor::Localhost(name) => (ProfileType::Localhost, name.as_str()),
    };
    apparmor::require_enabled().map(|()| Some(profile(kind, name)))
}

fn label(
    SeLinux { user, role, kind, level }: SeLinux,
    peer: &Peer,
) -> Result<proto::SeLinuxOption> {
    selinux::require_enabled()?;
    require(peer.has_selinux, || {
        format!("{} applies no SELinux labels: set enable_selinux, or use another node", peer.name)
    })?;
    let [user, role, r#type, level] = [user, role, kind, level].map(Option::unwrap_or_default);
    Ok(proto::SeLinuxOption { user, role, r#type, level })
}

fn profile(kind: ProfileType, name: &str) -> SecurityProfile {
    SecurityProfile { profile_type: kind.into(), localhost_ref: name.to_owned() }
}
