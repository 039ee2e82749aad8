//! AppArmor profiles.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::host::{if_present, set};
use crate::{AppArmor, Error, Result, Security, Step};

/// A changed profile needs a new name, since a loaded one is not loaded again.
const DEFAULT_NAME: &str = "bulkhead-default-1";
const DEFAULT_PROFILE: &str = include_str!("default.apparmor");
const PARSERS: [&str; 2] = ["/usr/sbin/apparmor_parser", "/sbin/apparmor_parser"];

/// Has the profile apply to every program that this process or its children execute from now on.
pub(super) fn confine_programs(security: &Security) -> Result<()> {
    let enabled = require_enabled();
    let parser = || PARSERS.into_iter().map(Path::new).find(|path| path.exists());
    let refuse = |reason: String| Err(Error::InvalidSpec(reason));
    match &security.apparmor {
        AppArmor::Unconfined => Ok(()),
        AppArmor::WhereAvailable if enabled.is_err() || parser().is_none() => Ok(()),
        _ if enabled.is_err() => enabled,
        AppArmor::Localhost(name) if choose(name)? => Ok(()),
        AppArmor::Localhost(name) => {
            refuse(format!("the AppArmor profile {name:?} is not loaded on this node: load it"))
        }
        _ if security.privileged || choose(DEFAULT_NAME)? => Ok(()),
        _ => match parser().map(load_default).transpose().step("load the AppArmor profile")? {
            Some(()) if choose(DEFAULT_NAME)? => Ok(()),
            _ => refuse("the default AppArmor profile needs apparmor_parser on the node".into()),
        },
    }
}

pub(crate) fn require_enabled() -> Result<()> {
    let answer = fs::read("/sys/module/apparmor/parameters/enabled").unwrap_or_default();
    let reason = "AppArmor is not enabled on this node: remove the profile, or use another node";
    if answer.starts_with(b"Y") { Ok(()) } else { Err(Error::InvalidSpec(reason.to_owned())) }
}

/// False if no such profile is loaded.
fn choose(name: &str) -> Result<bool> {
    // To the kernel these name no profile, a stack of them, or one in another namespace.
    let name = name.trim();
    if name == "unconfined" || name.starts_with([':', '=']) || name.contains(['&', '\0']) {
        return Ok(false);
    }
    let chosen = if_present(set("/proc/thread-self/attr/apparmor/exec", format!("exec {name}")));
    Ok(chosen.step(format!("apply the AppArmor profile {name:?}"))?.is_some())
}

fn load_default(parser: &Path) -> io::Result<()> {
    let mut command = Command::new(parser);
    command.args(["--replace", "--skip-cache", "--quiet"]);
    let mut parser =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let profile = DEFAULT_PROFILE.replace("NAME", DEFAULT_NAME);
    let sent = parser.stdin.take().map_or(Ok(()), |mut input| input.write_all(profile.as_bytes()));
    let ended = parser.wait_with_output()?;
    if ended.status.success() {
        return sent;
    }
    let complaint = str::from_utf8(&ended.stderr).unwrap_or_default().lines().last();
    Err(io::Error::other(complaint.unwrap_or("apparmor_parser failed").to_owned()))
}
