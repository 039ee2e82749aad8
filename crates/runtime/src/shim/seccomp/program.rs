//! Turns rules about system calls into a classic BPF program.
//!
//! Calls newer than we know, and those of other architectures, appear not to exist.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_LD, BPF_MAXINSNS, BPF_RET,
    BPF_W, ENOSYS, SECCOMP_RET_ERRNO, c_int, c_long, sock_filter,
};

/// The kernel's `AUDIT_ARCH_*` for this build, where the default rules are known to be whole.
const ARCHITECTURE: Option<u32> = match () {
    () if cfg!(target_arch = "x86_64") => Some(0xc000_003e),
    () if cfg!(target_arch = "aarch64") => Some(0xc000_00b7),
    () => None,
};
/// `removexattrat`, from Linux 6.13.
const NEWEST_CALL: u32 = 466;

/// Offsets in `seccomp_data`. An argument has eight bytes, the low four first.
const CALL: u32 = 0;
const CALLER_ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;
pub(super) const ARGUMENT_COUNT: usize = 6;
/// How many instructions [`Condition::test`] makes.
const TEST_LENGTH: usize = 7;

/// A `SECCOMP_RET_*` value.
pub(super) type Action = u32;

pub(super) fn fail_with(error: c_int) -> Action {
    SECCOMP_RET_ERRNO | error as u32
}

pub(super) struct Rule {
    pub(super) call: c_long,
    /// All must hold. There is at most one for each argument.
    pub(super) conditions: Vec<Condition>,
    pub(super) action: Action,
}

/// Whether `argument & mask` stands in some relation to `value`.
#[derive(Clone, Copy)]
pub(super) struct Condition {
    pub(super) argument: u8,
    pub(super) mask: u64,
    pub(super) relation: Relation,
    pub(super) value: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Relation {
    Equal,
    NotEqual,
    Above,
    AtMost,
    AtLeast,
    Below,
}

/// The first rule that fits decides.
pub(super) fn compile(rules: &[Rule], otherwise: Action) -> Result<Vec<sock_filter>, &'static str> {
    let architecture = ARCHITECTURE.ok_or("there is no seccomp for this architecture")?;
    let unknown = instruction(BPF_RET, fail_with(ENOSYS));
    let mut program = vec![load(CALLER_ARCHITECTURE), jump(BPF_JEQ, architecture, 1, 0), unknown];
    // This also covers the x32 numbering, which would otherwise evade every rule.
    program.extend([load(CALL), jump(BPF_JGT, NEWEST_CALL, 0, 1), unknown]);
    for Rule { call, conditions, action } in rules {
        let mut body = Vec::new();
        for (index, condition) in conditions.iter().enumerate() {
            // Failing skips the later conditions and the action.
            body.extend(condition.test(((conditions.len() - index - 1) * TEST_LENGTH + 1) as u8));
        }
        body.push(instruction(BPF_RET, *action));
        body.extend((!conditions.is_empty()).then(|| load(CALL)));
        program.push(jump(BPF_JEQ, *call as u32, 0, body.len() as u8));
        program.extend(body);
    }
    program.push(instruction(BPF_RET, otherwise));
    let fits = program.len() <= BPF_MAXINSNS as usize;
    fits.then_some(program).ok_or("it has more rules than the kernel takes")
}

impl Condition {
    /// Goes on after its last instruction if it holds, and otherwise skips `on_failure` more.
    fn test(self, on_failure: u8) -> [sock_filter; TEST_LENGTH] {
        let (comparison, yes, no) = match self.relation {
            Relation::Equal => (BPF_JEQ, 0, on_failure),
            Relation::NotEqual => (BPF_JEQ, on_failure, 0),
            Relation::Above => (BPF_JGT, 0, on_failure),
            Relation::AtMost => (BPF_JGT, on_failure, 0),
            Relation::AtLeast => (BPF_JGE, 0, on_failure),
            Relation::Below => (BPF_JGE, on_failure, 0),
        };
        let if_higher = if comparison == BPF_JEQ { no } else { yes };
        let (offset, high) =
            (ARGUMENTS + 8 * u32::from(self.argument), |all: u64| (all >> 32) as u32);
        [
            load(offset + 4),
            instruction(BPF_ALU | BPF_AND, high(self.mask)),
            jump(BPF_JGT, high(self.value), if_higher + 4, 0),
            jump(BPF_JEQ, high(self.value), 0, no + 3),
            load(offset),
            instruction(BPF_ALU | BPF_AND, self.mask as u32),
            jump(comparison, self.value as u32, yes, no),
        ]
    }
}

fn load(offset: u32) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn jump(test: u32, operand: u32, skip_if_true: u8, skip_if_false: u8) -> sock_filter {
    sock_filter { jt: skip_if_true, jf: skip_if_false, ..instruction(BPF_JMP | test, operand) }
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
