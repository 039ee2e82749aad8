//! Whether containers can get their root file systems.

use std::fs;
use std::path::{Path, PathBuf};

use super::folder::Folder;
use super::verdict::{Check, Verdict};

const CHECK: Check = Check("overlayfs");
const FILE_SYSTEMS: &str = "/proc/filesystems";

pub(super) fn check(folders: &[Folder]) -> Verdict {
    // Asking the kernel for one would load the module.
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let modules = fs::read_to_string(format!("/lib/modules/{release}/modules.dep")).ok();
    let nested = folders.iter().map(|folder| &folder.path).find(|path| is_on_overlay(path));
    match fs::read_to_string(FILE_SYSTEMS) {
        Ok(known) => judge(&known, modules.as_deref(), nested),
        Err(error) => CHECK.unreadable(FILE_SYSTEMS, &error),
    }
}

/// A folder that is yet to be made will be on the file system of the nearest that is there.
fn is_on_overlay(data: &Path) -> bool {
    let nearest = data.join("node/runtime").ancestors().find_map(|it| rustix::fs::statfs(it).ok());
    nearest.is_some_and(|about| about.f_type == libc::OVERLAYFS_SUPER_MAGIC)
}

fn judge(known: &str, modules: Option<&str>, nested: Option<&PathBuf>) -> Verdict {
    let is_loaded = known.split_whitespace().any(|name| name == "overlay");
    match (nested, modules) {
        (Some(folder), _) => CHECK.fault(
            format!("{} is itself on overlayfs, which cannot hold containers", folder.display()),
            "choose a --data-dir on a disk or a volume",
        ),
        _ if is_loaded => CHECK.ok("the kernel has it"),
        (_, Some(modules)) if modules.contains("/overlay.ko") => {
            CHECK.ok("the kernel will load its module")
        }
        (_, Some(_)) => CHECK.fault(
            "the kernel lacks it",
            "install your distribution's kernel modules, or a kernel with CONFIG_OVERLAY_FS",
        ),
        (_, None) => CHECK.warning(
            "it is not loaded, and the running kernel's modules are not in /lib/modules",
            "run `modprobe overlay` on the host; after an upgrade of the kernel, reboot",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::super::verdict::Status::{Fault, Ok, Warning};
    use super::*;

    #[test]
    fn it_must_be_loaded_or_loadable_and_not_hold_the_data_folder() {
        let (with, without) = ("\text4\nnodev\toverlay\n", "\text4\nnodev\tfuse-overlay\n");
        let folder = PathBuf::from("/data");
        for (known, modules, nested, status, saying) in [
            (with, None, None, Ok, "has it"),
            (with, None, Some(&folder), Fault, "/data is itself on overlayfs"),
            (without, Some("kernel/fs/overlayfs/overlay.ko.xz:"), None, Ok, "will load"),
            (without, Some("kernel/fs/xfs/xfs.ko:"), None, Fault, "CONFIG_OVERLAY_FS"),
            (without, None, None, Warning, "modprobe overlay"),
        ] {
            judge(known, modules, nested).assert_is(status, saying);
        }
    }
}
