//! Whether pods can be given their cgroups and limits.

use std::fs;

use super::verdict::{Check, Verdict};

const CHECK: Check = Check("cgroups");
const MOUNTS: &str = "/proc/self/mounts";
const ROOT: &str = "/sys/fs/cgroup";

const LIMITS: [&str; 3] = ["cpu", "memory", "pids"];

pub(super) fn check() -> Verdict {
    let offered = fs::read_to_string(format!("{ROOT}/cgroup.controllers")).unwrap_or_default();
    match fs::read(MOUNTS) {
        Ok(mounts) => judge(&String::from_utf8_lossy(&mounts), &offered),
        Err(error) => CHECK.unreadable(MOUNTS, &error),
    }
}

/// `offered` is what the root of version 2 lists as its controllers.
fn judge(mounts: &str, offered: &str) -> Verdict {
    let mounts = Vec::from_iter(mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        Some((fields.next()?, fields.next()?, Vec::from_iter(fields.next()?.split(','))))
    }));
    let unified = mounts.iter().rfind(|(point, ..)| *point == ROOT).filter(|it| it.1 == "cgroup2");
    // The options of the mount that has a controller.
    let home = |controller: &str| match unified {
        Some((.., options)) => {
            offered.split_whitespace().any(|it| it == controller).then_some(options)
        }
        None => (mounts.iter().rev().filter(|it| it.1 == "cgroup").map(|it| &it.2))
            .find(|options| options.contains(&controller)),
    };
    // Version 2 has no controller for devices.
    let needed = Vec::from_iter(LIMITS.into_iter().chain(unified.is_none().then_some("devices")));
    let missing = Vec::from_iter(needed.iter().copied().filter(|name| home(name).is_none()));
    let version = if unified.is_some() { 2 } else { 1 };

    if unified.is_none() && missing == needed {
        CHECK.fault("no cgroups are mounted", format!("mount -t cgroup2 cgroup2 {ROOT}"))
    } else if !missing.is_empty() {
        CHECK.fault(
            format!("version {version} lacks these controllers: {}", missing.join(", ")),
            "boot without cgroup_disable=, and with cgroup_enable=memory if memory is among them; \
             in a container, have its engine delegate them",
        )
    } else if needed.iter().filter_map(|name| home(name)).any(|options| options.contains(&"ro")) {
        CHECK.fault(
            format!("{ROOT} is read-only"),
            "mount it for writing; if this runs in a container, make that one privileged",
        )
    } else {
        CHECK.ok(format!("version {version}, with {}", needed.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::super::verdict::Status::{Fault, Ok};
    use super::*;

    #[test]
    fn either_version_will_do_if_it_is_whole_and_writable() {
        let two = |mode| format!("cgroup2 /sys/fs/cgroup cgroup2 {mode},nsdelegate 0 0\n");
        let one = |mode: &str, names: &str| {
            let line = |name| format!("cgroup /sys/fs/cgroup/{name} cgroup {mode},{name} 0 0\n");
            "tmpfs /sys/fs/cgroup tmpfs ro 0 0\nx /sys/fs/cgroup/unified cgroup2 rw 0 0\n"
                .to_owned()
                + &String::from_iter(names.split(' ').map(line))
        };
        let all = "cpuset cpu io memory pids\n";
        for (mounts, offered, status, saying) in [
            (two("rw"), all, Ok, "version 2"),
            (two("ro") + &two("rw"), all, Ok, "version 2"),
            (two("ro"), all, Fault, "read-only"),
            (two("rw"), "cpuset io pids", Fault, "controllers: cpu, memory"),
            (two("rw"), "", Fault, "version 2 lacks"),
            (one("rw", "cpu,cpuacct memory pids devices"), "", Ok, "version 1"),
            (one("ro", "cpu,cpuacct memory pids devices"), "", Fault, "read-only"),
            (one("rw", "cpuset memory pids"), "", Fault, "controllers: cpu, devices"),
            ("proc /proc proc rw 0 0".into(), "", Fault, "mount -t cgroup2"),
        ] {
            judge(&mounts, offered).assert_is(status, saying);
        }
    }
}
