//! The seccomp and AppArmor profiles and the SELinux label that a container asks for.

use std::path::{Component, Path};

use k8s_openapi::api::core::v1::{AppArmorProfile, SELinuxOptions, SeccompProfile};
use runtime::{AppArmor, SeLinux, Seccomp};

use crate::pod::Pod;

const APPARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

pub(super) fn seccomp(profile: Option<SeccompProfile>, folder: &Path) -> Result<Seccomp, String> {
    let Some(SeccompProfile { type_, localhost_profile }) = profile else {
        return Ok(Seccomp::Unconfined);
    };
    let name = localhost_profile.unwrap_or_default();
    let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    match type_.as_str() {
        "Unconfined" => Ok(Seccomp::Unconfined),
        "RuntimeDefault" => Ok(Seccomp::RuntimeDefault),
        "Localhost" if !name.is_empty() && Path::new(&name).components().all(stays_inside) => {
            Ok(Seccomp::Localhost(folder.join(name)))
        }
        "Localhost" => Err(format!("{name:?} is not a path among the node's seccomp profiles")),
        other => Err(format!("this node has no seccomp profile of type {other:?}")),
    }
}

pub(super) fn apparmor(profile: Option<AppArmorProfile>) -> Result<AppArmor, String> {
    let Some(AppArmorProfile { type_, localhost_profile }) = profile else {
        return Ok(AppArmor::WhereAvailable);
    };
    match (type_.as_str(), localhost_profile) {
        ("Unconfined", _) => Ok(AppArmor::Unconfined),
        ("RuntimeDefault", _) => Ok(AppArmor::RuntimeDefault),
        ("Localhost", Some(name)) if !name.is_empty() => Ok(AppArmor::Localhost(name)),
        (other, _) => Err(format!("{other:?} does not name an AppArmor profile")),
    }
}

/// The profile of a container in the form that came before the field.
pub(super) fn annotated_apparmor(pod: &Pod, container: &str) -> Option<AppArmorProfile> {
    let value =
        pod.metadata.annotations.as_ref()?.get(&format!("{APPARMOR_ANNOTATION}{container}"))?;
    let (kind, name) = match (value.as_str(), value.strip_prefix("localhost/")) {
        (_, Some(name)) => ("Localhost", Some(name.to_owned())),
        ("", _) => return None,
        ("runtime/default", _) => ("RuntimeDefault", None),
        ("unconfined", _) => ("Unconfined", None),
        (other, _) => (other, None),
    };
    Some(AppArmorProfile { type_: kind.to_owned(), localhost_profile: name })
}

/// Options that say nothing ask for no label.
pub(super) fn selinux(options: SELinuxOptions) -> Option<SeLinux> {
    let SELinuxOptions { user, role, type_, level } = options;
    let [user, role, kind, level] =
        [user, role, type_, level].map(|part| part.filter(|text| !text.is_empty()));
    Some(SeLinux { user, role, kind, level }).filter(|label| *label != SeLinux::default())
}
