//! Each test checks the refusal on a kernel without its module, and the confinement on one with it.
//! `scripts/test-in-guest` provides both modules.

use std::fs;
use std::process::Command;

use runtime::{AppArmor, ContainerSpec, Mount, SandboxSpec, SeLinux};
use testkit::{need, needs};

use crate::bench::{Bench, assert_says, mount};

const LABELS: &str = "cat /proc/1/attr/current /proc/self/attr/current | tr '\\0' '\\n'";

/// A profile goes into the kernel for the whole machine, so only a guest's may be given one.
fn in_guest() -> bool {
    std::env::var_os("BULKHEAD_GUEST").is_some()
}

#[tokio::test]
async fn apparmor_confines_a_container_or_it_does_not_start() {
    let mut bench = need!(Bench::start().await);
    let profile =
        |profile: AppArmor| move |spec: &mut ContainerSpec| spec.security.apparmor = profile;
    let local = |name: &str| profile(AppArmor::Localhost(name.into()));
    if !fs::read("/sys/module/apparmor/parameters/enabled").is_ok_and(|said| said == b"Y\n") {
        assert_says(&bench.refusal(profile(AppArmor::RuntimeDefault)).await, "not enabled");
        assert_says(&bench.refusal(local("any")).await, "AppArmor is not enabled");
        return assert_eq!(
            bench.output_with("echo runs", profile(AppArmor::Unconfined)).await,
            "runs\n"
        );
    }
    let parser = need!(needs::program("apparmor_parser"));
    let script = format!("{LABELS}; mount -t tmpfs none /tmp 2>&-; echo $?");
    for own_users in [true, false] {
        bench.move_to(SandboxSpec { own_users, ..SandboxSpec::default() }).await.unwrap();
        for (apparmor, privileged, label, can_mount) in [
            (AppArmor::WhereAvailable, false, "bulkhead-default-1 (enforce)\n", false),
            (AppArmor::RuntimeDefault, false, "bulkhead-default-1 (enforce)\n", false),
            (AppArmor::WhereAvailable, true, "unconfined\n", true),
            (AppArmor::Unconfined, false, "unconfined\n", true),
        ] {
            let container = bench.idle(|spec| {
                (spec.security.apparmor, spec.security.privileged) = (apparmor, privileged);
                spec.security.add_capabilities = vec!["SYS_ADMIN".into()];
                spec.security.no_new_privileges = own_users;
            });
            let output = bench.ask(&container.await, &script).await;
            assert_eq!(
                output.strip_prefix(&label.repeat(2)).map(|rest| rest == "0\n"),
                Some(can_mount),
                "{output}"
            );
        }
    }
    for name in ["absent", "unconfined", "unconfined//&unconfined"] {
        assert_says(&bench.refusal(local(name)).await, "is not loaded on this node");
    }
    if in_guest() {
        let path = bench.scratch.path().join("profile");
        let text =
            "profile no-groups flags=(attach_disconnected) { file, signal, deny /etc/group r, }";
        fs::write(&path, text).unwrap();
        assert!(Command::new(parser).args(["-rKq"]).arg(path).status().unwrap().success());
        let container = bench.idle(local("no-groups")).await;
        let output = bench.ask(&container, "cat /proc/1/attr/current /etc/group").await;
        assert_eq!(
            output,
            "no-groups (enforce)\ncat: can't open '/etc/group': Permission denied\n"
        );
    }
}

#[tokio::test]
async fn selinux_labels_a_container_and_its_own_volumes_or_it_does_not_start() {
    let bench = need!(Bench::start().await);
    let options = SeLinux { level: Some("s0:c1,c2".into()), ..SeLinux::default() };
    if !fs::exists("/sys/fs/selinux/enforce").unwrap() {
        let refusal = bench.refusal(|spec| spec.security.selinux = Some(options)).await;
        return assert_says(&refusal, "SELinux is not enabled");
    }
    let [own, nodes] = ["own", "nodes"].map(|name| bench.scratch.path().join(name));
    for folder in [&own, &nodes] {
        fs::create_dir_all(folder.join("in")).unwrap();
        fs::write(folder.join("in/file"), "text\n").unwrap();
    }
    let container = bench.idle(|spec| {
        spec.mounts =
            vec![mount(&own, "/own"), Mount { relabel: false, ..mount(&nodes, "/nodes") }];
        spec.security.selinux = Some(options.clone());
    });
    let container = container.await;
    let label = "system_u:system_r:container_t:s0:c1,c2\n";
    assert_eq!(bench.ask(&container, LABELS).await, label.repeat(2));
    let script = "echo new >/new; cp /new /dev/shm; cat /dev/shm/new /own/in/file /nodes/in/file";
    let expected = "new\ntext\ncat: can't open '/nodes/in/file': Permission denied\n";
    assert_eq!(bench.ask(&container, script).await, expected);

    let unknown = Some(SeLinux { kind: Some("absent_t".into()), ..options });
    assert_says(&bench.refusal(|spec| spec.security.selinux = unknown).await, "refuses the label");
}
