//! What `scripts/package` builds.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use testkit::process::Process;
use testkit::{need, needs};

use crate::BULKHEAD;
use crate::fixtures::{assert_says, succeed};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const NOTICES: &str = "The licences of the dependencies.";
const UNITS: [&str; 4] = ["server", "node", "gate", "guard"];

fn script() -> Command {
    Command::new(format!("{ROOT}/scripts/package"))
}

/// The tarball and the Debian package. A debug binary would take long to compress, so they hold a
/// script that runs it, and that names versions of glibc as a binary does.
fn packages(folder: &Path) -> Option<[PathBuf; 2]> {
    needs::program("dpkg-deb")?;
    let binary = folder.join("a binary");
    let text = format!("#!/bin/sh\nexec '{BULKHEAD}' \"$@\" # GLIBC_2.34 GLIBC_2.9\n");
    // Another process writes it, since no file runs while a fork has it open.
    succeed(Command::new("sh").args(["-c", r#"printf %s "$1" >"$0""#]).arg(&binary).arg(text));
    fs::set_permissions(&binary, Permissions::from_mode(0o755)).unwrap();
    fs::write(folder.join("notices"), NOTICES).unwrap();
    let flags = ["--binary", "a binary", "--notices", "notices", "--output", "the packages"];
    let printed = succeed(script().args(flags).current_dir(folder));
    Some(Vec::from_iter(printed.lines().map(PathBuf::from)).try_into().unwrap())
}

/// `folder` holds what both packages have, for a machine that has it at `prefix`.
fn assert_installed(folder: &Path, prefix: &str) {
    let read = |path: &str| fs::read_to_string(folder.join(path)).expect(path);
    assert_says(&succeed(Command::new(folder.join("bin/bulkhead")).arg("--help")), &["Examples:"]);
    for unit in UNITS {
        let text = read(&format!("lib/systemd/system/bulkhead-{unit}.service"));
        assert_says(
            &text,
            &[&format!("ExecStart={prefix}/bin/bulkhead "), &format!("{unit}.yaml")],
        );
    }
    assert_says(&read("share/bash-completion/completions/bulkhead"), &["who-can"]);
    assert_says(&read("share/doc/bulkhead/docs/install.md"), &["# Install"]);
    assert_says(&read("share/doc/bulkhead/CONTRIBUTING.md"), &["# Contributing"]);
    assert_says(&read("share/doc/bulkhead/LICENSE"), &["Apache License"]);
    assert_eq!(read("share/doc/bulkhead/THIRD-PARTY-NOTICES"), NOTICES);
}

#[test]
fn packages_install_everything_enable_nothing_and_a_purge_keeps_the_data() {
    need!(needs::root());
    let scratch = tempfile::tempdir().unwrap();
    let [tarball, deb] = need!(packages(scratch.path()));

    let local = scratch.path().join("local");
    fs::create_dir(&local).unwrap();
    succeed(
        Command::new("tar").arg("-xf").arg(tarball).arg("--strip-components=1").current_dir(&local),
    );
    assert_installed(&local, "/usr/local");
    assert!(local.join("share/bulkhead/config/server.yaml").exists());

    let fields = succeed(Command::new("dpkg-deb").arg("--field").arg(&deb));
    let version = format!("Version: {}\n", env!("CARGO_PKG_VERSION"));
    assert_says(&fields, &[&version, "libc6 (>= 2.34)", "nftables", "ca-certificates"]);

    let root = scratch.path().join("root");
    fs::create_dir_all(root.join("var/lib/dpkg")).unwrap();
    let dpkg = || {
        let mut command = Command::new("dpkg");
        command.arg(format!("--root={}", root.display())).arg("--log=/dev/null");
        command.args(["--force-depends,script-chrootless,bad-path", "--path-include=/usr/*"]);
        command
    };
    succeed(dpkg().arg("--install").arg(&deb));
    assert_installed(&root.join("usr"), "/usr");
    let node = root.join("etc/bulkhead/node.yaml");
    assert_eq!(node.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!root.join("etc/systemd").exists());

    let data = root.join("var/lib/bulkhead/store/only-copy");
    fs::create_dir_all(&data).unwrap();
    fs::write(&node, "max-pods: 7\n").unwrap();
    succeed(dpkg().arg("--install").arg(&deb));
    assert_eq!(fs::read_to_string(&node).unwrap(), "max-pods: 7\n");

    let purged = succeed(dpkg().args(["--purge", "bulkhead"]));
    assert_says(&purged, &["Keeping /var/lib/bulkhead:", "bulkhead reset"]);
    assert!(data.exists() && !node.exists() && !root.join("usr/bin/bulkhead").exists());
}

#[test]
fn systemd_finds_no_fault_in_the_units() {
    let analyze = need!(needs::program("systemd-analyze"));
    let scratch = tempfile::tempdir().unwrap();
    let units = UNITS.map(|unit| format!("bulkhead-{unit}.service"));
    for unit in &units {
        let text = fs::read_to_string(format!("{ROOT}/packaging/systemd/{unit}")).unwrap();
        fs::write(scratch.path().join(unit), text.replace("/usr/bin/bulkhead", BULKHEAD)).unwrap();
    }
    let paths = units.map(|unit| scratch.path().join(unit));
    let verdict = Process::spawn(Command::new(analyze).arg("verify").args(paths)).finish();
    // An unknown key is only a warning.
    assert!(verdict.code == Some(0) && !verdict.stderr.contains("bulkhead-"), "{}", verdict.stderr);
}

#[test]
fn script_refuses_what_is_not_the_binary() {
    let scratch = tempfile::tempdir().unwrap();
    let flags = ["--binary", "/bin/true", "--output", "packages"];
    let finished = Process::spawn(script().args(flags).current_dir(&scratch)).finish();
    assert_eq!(finished.code, Some(2));
    assert_says(&finished.stderr, &["is not a bulkhead"]);
    assert!(!scratch.path().join("packages").exists());
}
