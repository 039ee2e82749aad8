//! Whether something keeps the clock right, by the kernel's word. Certificates and tokens need it.

use std::io;

use super::verdict::{Check, Verdict};

const CHECK: Check = Check("clock");

pub(super) fn check() -> Verdict {
    judge(is_synchronised())
}

#[allow(unsafe_code)]
fn is_synchronised() -> io::Result<bool> {
    // SAFETY: a `timex` is only numbers, and with no mode set the kernel just fills it in.
    match unsafe { libc::adjtimex(&mut std::mem::zeroed()) } {
        -1 => Err(io::Error::last_os_error()),
        state => Ok(state != libc::TIME_ERROR),
    }
}

fn judge(is_synchronised: io::Result<bool>) -> Verdict {
    match is_synchronised {
        Ok(true) => CHECK.ok("it is synchronised"),
        Ok(false) => CHECK.warning(
            "nothing keeps it right, and machines that drift 5 minutes apart refuse new certificates",
            "run `timedatectl set-ntp true`, or install chrony",
        ),
        Err(error) => CHECK.unchecked(
            format!("the kernel does not say whether it is synchronised: {error}"),
            "see `timedatectl` on the host",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::super::verdict::Status;
    use super::*;

    #[test]
    fn a_clock_that_nothing_sets_is_a_finding() {
        judge(Ok(true)).assert_is(Status::Ok, "synchronised");
        judge(Ok(false)).assert_is(Status::Warning, "set-ntp");
        judge(Err(io::ErrorKind::PermissionDenied.into())).assert_is(Status::Unchecked, "denied");
    }
}
