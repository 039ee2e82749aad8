//! Whether keys and Secrets that are in memory can reach a disk.

use std::fs;
use std::path::Path;

use super::verdict::{Check, Verdict};

const CHECK: Check = Check("swap");
const AREAS: &str = "/proc/swaps";

pub(super) fn check() -> Verdict {
    match fs::read_to_string(AREAS) {
        Ok(areas) => judge(&areas, is_encrypted),
        // A kernel that cannot swap has no such file.
        Err(_) if Path::new("/proc/self").exists() => judge("", is_encrypted),
        Err(error) => CHECK.unreadable(AREAS, &error),
    }
}

fn is_encrypted(area: &str) -> bool {
    let uuid =
        area.strip_prefix("/dev/").map(|device| format!("/sys/class/block/{device}/dm/uuid"));
    uuid.is_some_and(|file| fs::read_to_string(file).is_ok_and(|it| it.starts_with("CRYPT-")))
}

fn judge(table: &str, is_encrypted: impl Fn(&str) -> bool) -> Verdict {
    let areas = Vec::from_iter(table.lines().skip(1).filter_map(|it| it.split_whitespace().next()));
    let is_plain = |area: &&str| !area.starts_with("/dev/zram") && !is_encrypted(area);
    match &Vec::from_iter(areas.iter().copied().filter(is_plain))[..] {
        [] if areas.is_empty() => CHECK.ok("there is none"),
        [] => CHECK.ok("all of it is encrypted, or in memory"),
        plain => CHECK.warning(
            format!(
                "keys and Secrets in a process's memory can be written to {}",
                plain.join(", ")
            ),
            "run `swapoff -a` and take it out of /etc/fstab, or make sure that it is encrypted",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::super::verdict::Status::{Ok, Warning};
    use super::*;

    #[test]
    fn only_swap_on_a_plain_disk_is_a_finding() {
        for (areas, status, saying) in [
            (&[][..], Ok, "none"),
            (&["/dev/zram0", "/dev/dm-1"], Ok, "encrypted"),
            (&["/dev/zram0", "/dev/dm-2", "/swapfile"], Warning, "to /dev/dm-2, /swapfile run"),
        ] {
            let rows = String::from_iter(areas.iter().map(|it| format!("{it}  file\t9\t0\t-2\n")));
            let table = format!("Filename\tType\tSize\tUsed\tPriority\n{rows}");
            judge(&table, |area| area == "/dev/dm-1").assert_is(status, saying);
        }
    }
}
