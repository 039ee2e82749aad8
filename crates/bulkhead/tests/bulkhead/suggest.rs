//! `bulkhead scope suggest`.

mod addons;
mod round_trip;

use std::ffi::OsStr;
use std::fs;
use std::process::Command;

use objects::codec;
use serde_json::{Value, json};
use testkit::process::{Finished, Process};

use crate::fixtures::{assert_says, refusal, succeed};

fn command(arguments: &[&dyn AsRef<OsStr>]) -> Command {
    let mut command = Command::new(crate::BULKHEAD);
    command.env_clear().args(["scope", "suggest"]).args(arguments);
    command
}

fn documents(yaml: &str) -> Vec<Value> {
    codec::manifests(yaml.as_bytes()).unwrap().into_iter().map(|it| it.value).collect()
}

fn listing(resource: &str) -> String {
    let extra = json!({policy::extra::NODE_NAME: ["a"]});
    let event = json!({
        "stage": "ResponseComplete", "verb": "list", "requestURI": format!("/api/v1/{resource}"),
        "user": {"username": "system:serviceaccount:ops:agent", "extra": extra},
        "objectRef": {"resource": resource},
    });
    event.to_string()
}

#[test]
fn logs_are_read_however_they_were_saved_and_damaged_lines_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let (file, nodes, pods) = (folder.path().join("audit.log"), listing("nodes"), listing("pods"));
    fs::write(&file, format!("{nodes}\n{pods}\n")).unwrap();
    let plain = succeed(&mut command(&[&"--audit-log", &file]));
    let rule = json!({"apiGroups": [""], "resources": ["nodes", "pods"], "read": "Narrow"});
    assert_eq!(documents(&plain)[0]["spec"]["rules"], json!([rule]));

    let windows = format!("\u{feff}{nodes}\r\n\r\n\u{feff}{pods}");
    let wide = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [wide, windows.into_bytes()] {
        fs::write(&file, bytes).unwrap();
        let mut piped = command(&[&"--audit-log", &"-"]);
        assert_eq!(succeed(piped.stdin(fs::File::open(&file).unwrap())), plain);
    }

    fs::write(&file, format!("\n{}\n{nodes}\n", &pods[..40])).unwrap();
    fs::write(folder.path().join("audit.log.1"), &pods).unwrap();
    let mut whole = command(&[&"--audit-log", &folder.path()]);
    let Finished { code, stdout, stderr } = Process::spawn(&mut whole).finish();
    assert_eq!((code, documents(&stdout)), (Some(0), documents(&plain)));
    assert_says(&stderr, &["audit.log:2: it is cut short", "1 damaged line"]);

    for (bytes, said) in [(&b"{\n}\n"[..], "jq -c"), (b"\x1f\x8b\x08", "zcat"), (b"", "no request")]
    {
        fs::write(&file, bytes).unwrap();
        assert_says(&refusal(&mut command(&[&"--audit-log", &file])), &[said]);
    }
}

#[test]
fn a_broken_role_is_named_with_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("role.yaml");
    let role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nrules: [{verbs: get}]";
    fs::write(&file, format!("\n\n{role}")).unwrap();
    assert_says(&refusal(&mut command(&[&"-f", &folder.path()])), &["role.yaml:3: ", "verbs"]);
}

#[test]
fn every_flag_is_in_the_manual() {
    let help = succeed(&mut command(&[&"--help"]));
    let flags = help.split_whitespace().filter(|word| word.starts_with("--"));
    let flags = Vec::from_iter(flags.filter(|flag| *flag != "--help"));
    assert!(flags.contains(&"--audit-log"));
    assert_says(include_str!("../../../../docs/commands.md"), &flags);
}
