//! Things that a test may have to do without: root, a program, the public corpus.
//!
//! Each function returns `None` after reporting the skip, so a test opens with
//! `let kubectl = need!(needs::program("kubectl"));`. With `CI=true` a skip is a failure.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, io, thread};

/// Unwraps what a function of [`needs`](crate::needs) found, or returns from the test.
#[macro_export]
macro_rules! need {
    ($found:expr) => {
        match $found {
            Some(found) => found,
            None => return,
        }
    };
}

/// Reports that the calling test is skipped, and why.
pub fn skip<T>(reason: &str) -> Option<T> {
    assert!(env::var("CI").as_deref() != Ok("true"), "no test may be skipped in CI: {reason}");
    report(reason);
    None
}

fn report(reason: &str) {
    let thread = thread::current();
    let test = thread.name().unwrap_or("a test");
    // Unlike `eprintln!`, this is not captured by the test harness.
    let _ = io::stderr().write_all(format!("skipped {test}: {reason}\n").as_bytes());
}

/// The test needs to run as root.
pub fn root() -> Option<()> {
    if rustix::process::geteuid().is_root() { Some(()) } else { skip("it needs root") }
}

/// The test needs a program: from those that `scripts/test` installs, or else from `PATH`.
pub fn program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    installed_programs()
        .into_iter()
        .chain(env::split_paths(&path))
        .map(|folder| folder.join(name))
        .find(|candidate| candidate.is_file())
        .or_else(|| skip(&format!("it needs {name}, which scripts/test installs")))
}

/// The test needs the folder of the reference CNI plugins, such as `bridge` and `host-local`.
pub fn cni_plugins() -> Option<PathBuf> {
    let installed = installed_programs().map(|programs| programs.with_file_name("cni"));
    (installed.into_iter().chain(["/opt/cni/bin", "/usr/lib/cni"].map(PathBuf::from)))
        .find(|folder| folder.join("bridge").is_file())
        .or_else(|| skip("it needs the CNI plugins, which scripts/test installs"))
}

/// The test needs a folder of public fixtures, which are kept outside the repository. Nothing
/// installs them, so CI too may do without, unless `BULKHEAD_CORPUS` says that they are there.
pub fn corpus(folder: &str) -> Option<PathBuf> {
    if let Some(corpus) = env::var_os("BULKHEAD_CORPUS") {
        let path = Path::new(&corpus).join(folder);
        assert!(path.is_dir(), "BULKHEAD_CORPUS has no folder {folder}");
        return Some(path);
    }
    let usual = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus").join(folder);
    if !usual.is_dir() {
        report(&format!("it needs the corpus folder {folder}; set BULKHEAD_CORPUS to its parent"));
        return None;
    }
    Some(usual)
}

/// Where `scripts/test` puts the programs that it installs.
fn installed_programs() -> Option<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))?;
    Some(cache.join("bulkhead/programs/bin"))
}
