//! The `RuntimeDefault` rules.
//!
//! They refuse the calls that reach beyond a container or have a record of kernel bugs, unless the
//! container holds the capability that they exist for.

use libc::*;
use rustix::thread::CapabilitySet as Set;

use super::program::{Condition, Relation, Rule, fail_with};

const NAMESPACE_FLAGS: c_int = CLONE_NEWCGROUP
    | CLONE_NEWIPC
    | CLONE_NEWNET
    | CLONE_NEWNS
    | CLONE_NEWPID
    | CLONE_NEWUSER
    | CLONE_NEWUTS;

/// Calls, by the capabilities of which any one lets them through.
const GUARDED: &[(Set, &[c_long])] = &[
    (Set::empty(), &[SYS_add_key, SYS_keyctl, SYS_request_key, SYS_userfaultfd]),
    (Set::empty(), &[SYS_io_uring_enter, SYS_io_uring_register, SYS_io_uring_setup]),
    (Set::empty(), &[SYS_kexec_file_load, SYS_kexec_load, SYS_swapoff, SYS_swapon]),
    (Set::SYS_ADMIN, &[SYS_fsconfig, SYS_fsmount, SYS_fsopen, SYS_fspick, SYS_open_tree]),
    (Set::SYS_ADMIN, &[SYS_mount, SYS_mount_setattr, SYS_move_mount, SYS_umount2]),
    (Set::SYS_ADMIN, &[SYS_pivot_root, SYS_setns, SYS_unshare, SYS_fanotify_init]),
    (Set::SYS_ADMIN, &[SYS_quotactl, SYS_quotactl_fd, SYS_setdomainname, SYS_sethostname]),
    (Set::SYS_ADMIN.union(Set::BPF), &[SYS_bpf]),
    (Set::SYS_ADMIN.union(Set::PERFMON), &[SYS_perf_event_open]),
    (Set::SYS_ADMIN.union(Set::SYSLOG), &[SYS_syslog]),
    (Set::DAC_READ_SEARCH, &[SYS_open_by_handle_at]),
    (Set::SYS_BOOT, &[SYS_reboot]),
    (Set::SYS_MODULE, &[SYS_delete_module, SYS_finit_module, SYS_init_module]),
    (Set::SYS_NICE, &[SYS_mbind, SYS_migrate_pages, SYS_move_pages, SYS_set_mempolicy]),
    (Set::SYS_PACCT, &[SYS_acct]),
    (Set::SYS_PTRACE, &[SYS_kcmp, SYS_pidfd_getfd, SYS_process_madvise]),
    (Set::SYS_TIME, &[SYS_clock_settime, SYS_settimeofday]),
    (Set::SYS_TTY_CONFIG, &[SYS_vhangup]),
    #[cfg(target_arch = "x86_64")]
    (Set::SYS_RAWIO, &[SYS_ioperm, SYS_iopl]),
    #[cfg(target_arch = "x86_64")]
    (Set::empty(), &[SYS_sysfs, SYS_uselib, SYS_ustat]),
];

/// Whatever these do not refuse is allowed.
pub(super) fn rules(capabilities: Set) -> Vec<Rule> {
    let refuse = |call, error| Rule { call, conditions: Vec::new(), action: fail_with(error) };
    let refuse_if = |call, mask: c_int, relation, value: c_int| {
        let (mask, value) = (u64::from(mask as u32), value as u64);
        let conditions = vec![Condition { argument: 0, mask, relation, value }];
        Rule { conditions, ..refuse(call, EPERM) }
    };
    let guarded = GUARDED.iter().filter(|(keys, _)| !capabilities.intersects(*keys));
    let mut rules: Vec<_> =
        guarded.flat_map(|(_, calls)| *calls).map(|call| refuse(*call, EPERM)).collect();
    if !capabilities.contains(Set::SYS_ADMIN) {
        // A filter cannot read this call's flags. Callers fall back to `clone`.
        rules.push(refuse(SYS_clone3, ENOSYS));
        rules.push(refuse_if(SYS_clone, NAMESPACE_FLAGS, Relation::NotEqual, 0));
    }
    // These sockets lead to the hypervisor, whatever the network namespace.
    rules.push(refuse_if(SYS_socket, !0, Relation::Equal, AF_VSOCK));
    rules
}
