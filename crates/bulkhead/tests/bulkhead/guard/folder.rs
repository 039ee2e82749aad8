//! `guard init`, and what `guard run` says of a folder that it cannot use.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use objects::codec::{self, Format};
use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::process::Process;

use super::Guard;
use crate::fixtures::{assert_says, files_on_disk, refusal};

const LISTEN: &str = "127.0.0.1:7443";

fn read(guard: &Guard, name: &str) -> Value {
    codec::decode(&fs::read(guard.path(name)).unwrap(), Format::Yaml).unwrap().value
}

#[test]
fn second_init_changes_nothing_and_keeps_the_mode() {
    let guard = Guard::on(LISTEN);
    assert_says(&guard.init(&[]), &["audit mode", "--authorization-config='", r"guard'\''s"]);
    guard.init(&["--mode", "enforce"]);
    let before = files_on_disk(&guard.path(""));
    assert_says(&guard.init(&[]), &["enforce mode"]);
    assert_eq!(files_on_disk(&guard.path("")), before);
    for file in before.keys() {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
}

#[test]
fn change_of_mode_keeps_the_keys_and_what_others_have_added() {
    let guard = Guard::on(LISTEN);
    guard.init(&["--mode", "enforce"]);
    let lists = [
        ("authorization.yaml", "/authorizers"),
        ("admission.yaml", "/plugins"),
        ("admission.kubeconfig", "/users"),
    ];
    for (name, list) in lists {
        let mut file = read(&guard, name);
        file.push(list, json!({"name": "theirs"}));
        fs::write(guard.path(name), file.to_string()).unwrap();
    }
    let credential = read(&guard, "authorization.kubeconfig");
    guard.init(&["--mode", "audit"]);

    let names = lists.map(|(name, list)| {
        Vec::from_iter(read(&guard, name).items(list).iter().map(|it| it.text("/name"))).join(" ")
    });
    let expected = [
        "others.guard.bulkhead.dev node rbac theirs",
        "ValidatingAdmissionWebhook theirs",
        "127.0.0.1:7443 theirs",
    ];
    assert_eq!(names, expected);
    assert_eq!(read(&guard, "authorization.kubeconfig"), credential);

    fs::remove_dir_all(guard.path("keys")).unwrap();
    guard.init(&[]);
    assert_ne!(read(&guard, "authorization.kubeconfig")["users"], credential["users"]);
}

#[test]
fn advertised_address_is_kept_until_the_guard_moves() {
    let mut guard = Guard::on("0.0.0.0:7443");
    guard.init(&["--advertise", "guard.example.com:443"]);
    guard.init(&["--mode", "enforce"]);
    assert_eq!(read(&guard, "guard.yaml")["advertise"], "guard.example.com:443");
    guard.listen = LISTEN.to_owned();
    guard.init(&[]);
    assert_eq!(read(&guard, "guard.yaml")["advertise"], LISTEN);
}

#[test]
fn bad_input_is_explained_and_loses_nothing() {
    for (listen, flags, expected) in [
        ("127.0.0.1:0", &[][..], "a fixed port"),
        ("0.0.0.0:7443", &[], "give --advertise"),
        (LISTEN, &["--advertise", "a/b@c:1"], "give a host and a port"),
        (LISTEN, &["--mode", "strict"], "give audit or enforce"),
    ] {
        let guard = Guard::on(listen);
        let finished = Process::spawn(&mut guard.init_command(flags)).finish();
        assert_eq!(finished.code, Some(2));
        assert_says(&finished.stderr, &[expected]);
        assert!(!guard.path("").exists());
    }

    let guard = Guard::on(LISTEN);
    assert_says(&refusal(&mut guard.command("run")), &["run `bulkhead guard init` first"]);
    fs::create_dir(guard.path("")).unwrap();
    let refuses = |name: &str, contents: &str, flags: &[&str], expected: &str| {
        fs::write(guard.path(name), contents).unwrap();
        let before = files_on_disk(&guard.path(""));
        assert_says(&refusal(&mut guard.init_command(flags)), &[expected]);
        assert_eq!(files_on_disk(&guard.path("")), before);
        fs::remove_file(guard.path(name)).unwrap();
    };
    refuses("admission.yaml", "kind: theirs", &[], "admission.yaml is there already");
    guard.init(&[]);
    refuses("authorization.yaml", "a: [", &["--mode", "enforce"], "authorization.yaml is damaged");
    refuses("notes", "", &["--managed"], "set up without --managed");
    refuses("keys/ca.key", "", &["--mode", "enforce"], "ca.key is damaged");
}
