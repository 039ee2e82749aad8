//! SELinux labels.

use std::io;
use std::path::Path;

use rustix::fs::{XattrFlags, lsetxattr};
use rustix::io::Errno;

use super::Request;
use crate::host::layout::sandbox_file::SHARED_MEMORY;
use crate::host::set;
use crate::host::tree::survey_tree;
use crate::{Error, Result, SandboxId, SeLinux, Step};

const CATEGORIES: u32 = 1024;

/// The label of a container's files.
pub(super) struct FileLabel(String);

impl FileLabel {
    /// The mount option that gives it to a whole file system, for `fsconfig`.
    pub(super) fn option(&self) -> String {
        format!("context={}", self.0)
    }

    /// The same, to follow other options of `mount`.
    pub(super) fn suffix(label: Option<&Self>) -> String {
        label.map(|Self(label)| format!(",context=\"{label}\"")).unwrap_or_default()
    }

    fn give_to(&self, tree: &Path) -> io::Result<()> {
        survey_tree(tree, |path, _| {
            match lsetxattr(path, "security.selinux", self.0.as_bytes(), XattrFlags::empty()) {
                // Such a file system has one label, which the node's policy chooses.
                Ok(()) | Err(Errno::NOTSUP) => Ok(()),
                Err(error) => Err(error.into()),
            }
        })
    }
}

pub(crate) fn require_enabled() -> Result<()> {
    if !Path::new("/sys/fs/selinux/enforce").exists() {
        let reason =
            "SELinux is not enabled on this node: remove seLinuxOptions, or use another node";
        return Err(Error::InvalidSpec(reason.to_owned()));
    }
    Ok(())
}

/// Has the label apply to every program that this process or its children execute from now on, and
/// gives the pod's own volumes the label that goes with it.
pub(super) fn confine_programs(request: &Request) -> Result<Option<FileLabel>> {
    let security = &request.spec.security;
    let Some(options) = &security.selinux else { return Ok(None) };
    require_enabled()?;
    if security.privileged {
        return Ok(None);
    }
    let (process, files) = labels(options, &request.container.sandbox)?;
    set("/proc/thread-self/attr/exec", &process).map_err(|error| {
        Error::InvalidSpec(format!(
            "the node's SELinux policy refuses the label {process}: {error}"
        ))
    })?;
    let volumes = request.spec.mounts.iter().filter(|mount| mount.relabel);
    let shared_memory = request.sandbox_folder.join(SHARED_MEMORY);
    let mut trees = volumes.map(|mount| &mount.source).chain([&shared_memory]);
    trees.try_for_each(|tree| files.give_to(tree)).step("give a volume its SELinux label")?;
    Ok(Some(files))
}

fn labels(options: &SeLinux, sandbox: &SandboxId) -> Result<(String, FileLabel)> {
    let part = |asked: &Option<String>, default: &str, marks: &str| {
        let text = asked.as_deref().filter(|text| !text.is_empty()).unwrap_or(default);
        if text.chars().all(|letter| letter.is_ascii_alphanumeric() || marks.contains(letter)) {
            return Ok(text.to_owned());
        }
        Err(Error::InvalidSpec(format!("{text:?} cannot be part of an SELinux label")))
    };
    let user = part(&options.user, "system_u", "_.-")?;
    let role = part(&options.role, "system_r", "_.-")?;
    let kind = part(&options.kind, "container_t", "_.-")?;
    let level = part(&options.level, &level_of(sandbox), "_.-:,")?;
    let files = FileLabel(format!("system_u:object_r:container_file_t:{level}"));
    Ok((format!("{user}:{role}:{kind}:{level}"), files))
}

/// Two categories that follow from the sandbox's random id, and so set it apart from other pods.
fn level_of(SandboxId(id): &SandboxId) -> String {
    let random = u32::from_str_radix(id.get(..8).unwrap_or_default(), 16).unwrap_or_default();
    let first = random % CATEGORIES;
    let second = (first + 1 + random / CATEGORIES % (CATEGORIES - 1)) % CATEGORIES;
    format!("s0:c{},c{}", first.min(second), first.max(second))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_parts_are_filled_in_and_odd_ones_refused() {
        let label = |options, id: &str| labels(&options, &SandboxId(id.into())).map(|both| both.0);
        let kind = |text: &str| SeLinux { kind: Some(text.into()), ..SeLinux::default() };
        assert_eq!(label(kind("a_t"), "00000000").unwrap(), "system_u:system_r:a_t:s0:c0,c1");
        assert_eq!(
            label(kind(""), "000003ff").unwrap(),
            "system_u:system_r:container_t:s0:c0,c1023"
        );
        assert!(label(kind("a_t:s0"), "0").is_err());
        assert!(label(SeLinux { level: Some("s0\",suid".into()), ..kind("") }, "0").is_err());
    }
}
