//! Keeps the processes of a cgroup from opening the node's devices.
//!
//! Version 1 takes a list. Version 2 takes a BPF program, which libcontainer does not attach.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use super::Cgroup;
use crate::host::checked;

/// The character devices that may be opened, by major and minor number; `None` is any. Making a
/// node for another device is allowed, and of no use.
const HARMLESS: [(i32, Option<i32>); 9] = [
    (1, Some(3)),    // null
    (1, Some(5)),    // zero
    (1, Some(7)),    // full
    (1, Some(8)),    // random
    (1, Some(9)),    // urandom
    (5, Some(0)),    // tty
    (5, Some(2)),    // ptmx
    (10, Some(200)), // net/tun, which does nothing without NET_ADMIN
    (136, None),     // pts/*
];

// From the kernel's `bpf.h`.
const PROG_LOAD: u32 = 5;
const PROG_ATTACH: u32 = 8;
const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
const ATTACH_TYPE_CGROUP_DEVICE: u32 = 6;
/// Programs on the cgroups above still apply.
const ALLOW_MULTI: u32 = 2;
const ACCESS_MKNOD: i32 = 1;
const CHARACTER_DEVICE: i32 = 2;

const LOAD_WORD: u8 = 0x61;
const SET: u8 = 0xb7;
const SHIFT_RIGHT: u8 = 0x77;
const AND: u8 = 0x57;
const SKIP_UNLESS_EQUAL: u8 = 0x55;
const EXIT: u8 = 0x95;

/// The operation, its registers, an offset and an operand.
#[repr(C)]
struct Instruction(u8, u8, i16, i32);

impl Cgroup {
    pub(crate) fn filter_devices(&self) -> io::Result<()> {
        if self.is_unified() {
            return self.folders().try_for_each(|folder| attach(&File::open(folder)?));
        }
        self.set("devices.deny", "a")?;
        let harmless = HARMLESS.map(|(major, minor)| match minor {
            Some(minor) => format!("c {major}:{minor} rwm"),
            None => format!("c {major}:* rwm"),
        });
        let mut rules =
            ["b *:* m", "c *:* m"].into_iter().chain(harmless.iter().map(|rule| &**rule));
        rules.try_for_each(|rule| self.set("devices.allow", rule))
    }
}

/// Register 1 points at three words: the access above the device's type, and its two numbers.
/// Register 0 holds the verdict.
fn program() -> Vec<Instruction> {
    let (verdict, access, kind, major, minor) = (0, 2, 3, 4, 5);
    let load = |register: u8, offset| Instruction(LOAD_WORD, 1 << 4 | register, offset, 0);
    let apply = |operation, register, operand| Instruction(operation, register, 0, operand);
    let unless = |register, value, skip| Instruction(SKIP_UNLESS_EQUAL, register, skip, value);
    let exit = || Instruction(EXIT, 0, 0, 0);

    let mut list = Vec::new();
    for device in HARMLESS {
        match device {
            (a, Some(b)) => list.extend([unless(major, a, 2), unless(minor, b, 1), exit()]),
            (a, None) => list.extend([unless(major, a, 1), exit()]),
        }
    }
    let mut program = vec![load(access, 0), load(kind, 0), load(major, 4), load(minor, 8)];
    program.extend([apply(SHIFT_RIGHT, access, 16), apply(AND, kind, 0xffff)]);
    program.extend([apply(SET, verdict, 1), unless(access, ACCESS_MKNOD, 1), exit()]);
    program.push(unless(kind, CHARACTER_DEVICE, list.len() as i16));
    program.extend(list);
    program.extend([apply(SET, verdict, 0), exit()]);
    program
}

#[allow(unsafe_code)]
fn attach(cgroup: &File) -> io::Result<()> {
    /// The type, the length, the instructions and the licence.
    #[repr(C)]
    struct Load(u32, u32, u64, u64);

    let (program, licence) = (program(), c"Apache-2.0".as_ptr() as u64);
    let load =
        Load(PROG_TYPE_CGROUP_DEVICE, program.len() as u32, program.as_ptr() as u64, licence);
    // SAFETY: the kernel reads `load` and what it points at, which outlive the call.
    let loaded =
        unsafe { libc::syscall(libc::SYS_bpf, PROG_LOAD, &raw const load, size_of::<Load>()) };
    checked(loaded)?;
    // SAFETY: the call returned a new descriptor.
    let loaded = unsafe { OwnedFd::from_raw_fd(loaded as i32) };
    let (target, program) = (cgroup.as_raw_fd() as u32, loaded.as_raw_fd() as u32);
    let link = [target, program, ATTACH_TYPE_CGROUP_DEVICE, ALLOW_MULTI];
    // SAFETY: the kernel reads `link`, which outlives the call.
    checked(unsafe {
        libc::syscall(libc::SYS_bpf, PROG_ATTACH, &raw const link, size_of_val(&link))
    })
}
