use std::fs;
use std::os::unix::fs::PermissionsExt;

use runtime::{ContainerSpec, Seccomp, Variable};
use serde_json::json;
use testkit::need;
use testkit::registry::Layer;

use crate::bench::{Bench, IDLE, assert_says, walk};

fn names(list: &[&str]) -> Vec<String> {
    list.iter().map(|name| name.to_string()).collect()
}

#[tokio::test]
async fn users_and_groups_come_from_the_image_unless_the_spec_says() {
    let mut bench = need!(Bench::start().await);
    let mut image = bench.busybox.clone();
    image.layers.push(Layer::files(&[
        ("etc/passwd", "app:x:1000:100::/home/app:/bin/sh\n"),
        ("etc/group", "users:x:100:\nextra:x:200:other,app\nops:x:300:\n"),
    ]));
    let who = "echo $(id -u) $(id -G) $HOME >/dev/stdout";
    for (user, expected) in
        [("app:ops", "1000 300 200 /home/app\n"), ("app", "1000 100 200 /home/app\n")]
    {
        image.config["User"] = json!(user);
        bench.switch_to(&image).await.unwrap();
        assert_eq!(bench.output(who).await, expected);
    }
    assert_eq!(bench.output_with(who, |s| s.security.user = Some(7)).await, "7 0 /\n");
    let strict = bench.output_with(who, |spec| {
        spec.security.group = Some(5);
        spec.security.supplemental_groups = vec![6];
        spec.security.ignore_image_groups = true;
    });
    assert_eq!(strict.await, "1000 5 6 /home/app\n");

    image.config["User"] = json!("root");
    bench.switch_to(&image).await.unwrap();
    assert_says(&bench.refusal(|_| {}).await, "has no such user");
}

#[tokio::test]
async fn capabilities_are_few_by_default_and_follow_the_spec() {
    let bench = need!(Bench::start().await);
    let effective = async |adjust: fn(&mut ContainerSpec)| {
        let output = bench.output_with("awk '/CapEff/ {print $2}' /proc/1/status", adjust).await;
        u64::from_str_radix(output.trim(), 16).unwrap()
    };
    let (default, net_raw, mknod) = (0xa004_05fb, 1 << 13, 1 << 27);
    assert_eq!(effective(|_| {}).await, default);
    assert_eq!(effective(|s| s.security.seccomp = Seccomp::RuntimeDefault).await, default);
    assert_eq!(effective(|s| s.security.user = Some(1)).await, 0);
    assert_eq!(
        effective(|s| s.security.drop_capabilities = names(&["CAP_CHOWN"])).await,
        default - 1
    );
    let only_raw = effective(|spec| {
        spec.security.drop_capabilities = names(&["ALL"]);
        spec.security.add_capabilities = names(&["net_raw"]);
    });
    assert_eq!(only_raw.await, net_raw);
    assert_eq!(effective(|s| s.security.privileged = true).await & mknod, mknod);
}

#[tokio::test]
async fn the_kernel_is_masked_and_read_only_unless_privileged() {
    let bench = need!(Bench::start().await);
    let script =
        r#"awk '$2 ~ "^/(sys|proc/sys|sys/firmware)$" {print $2, substr($4, 1, 2)}' /proc/mounts"#;
    assert_eq!(bench.output(script).await, "/sys ro\n/proc/sys ro\n/sys/firmware ro\n");
    assert_eq!(bench.output_with(script, |s| s.security.privileged = true).await, "/sys rw\n");
    let script = "test -c /dev/kmsg; echo $?";
    assert_eq!(bench.output(script).await, "1\n");
    assert_eq!(bench.output_with(script, |s| s.security.privileged = true).await, "0\n");
}

#[tokio::test]
async fn a_device_node_made_inside_opens_only_if_privileged() {
    let bench = need!(Bench::start().await);
    // This number is kept for local use, so no driver answers to it.
    let script = "mknod /dev/made c 60 0 && cat /dev/made";
    assert_says(&bench.output(script).await, "mknod: /dev/made: Operation not permitted");
    assert_says(
        &bench.output_with(script, |s| s.security.privileged = true).await,
        "No such device",
    );
    let with_mknod = |spec: &mut ContainerSpec| spec.security.add_capabilities = names(&["MKNOD"]);
    for device in ["c 60 0", "b 60 0", "b 1 3"] {
        let script = format!("mknod /dev/made {device} && cat /dev/made");
        let output = bench.output_with(&script, with_mknod).await;
        assert_says(&output, "can't open '/dev/made': Operation not permitted");
    }
    let harmless = "mknod /dev/made c 1 5 && head -qc1 /dev/made /dev/urandom /dev/null | wc -c";
    assert_eq!(bench.output_with(harmless, with_mknod).await, "2\n");
}

#[tokio::test]
async fn a_read_only_root_and_no_new_privileges_apply_when_asked() {
    let bench = need!(Bench::start().await);
    let script = "touch /file 2>&-; echo $?; grep NoNewPrivs /proc/1/status";
    assert_eq!(bench.output(script).await, "0\nNoNewPrivs:\t0\n");
    let hardened = bench.output_with(script, |spec| {
        spec.security.read_only_root = true;
        spec.security.no_new_privileges = true;
    });
    assert_eq!(hardened.await, "1\nNoNewPrivs:\t1\n");
}

#[tokio::test]
async fn the_default_filter_refuses_new_namespaces_without_the_capability() {
    let bench = need!(Bench::start().await);
    let script = "unshare -U true 2>&-; echo $?; grep NoNewPrivs /proc/1/status";
    let filtered = |spec: &mut ContainerSpec| spec.security.seccomp = Seccomp::RuntimeDefault;
    assert_eq!(bench.output_with(script, filtered).await, "1\nNoNewPrivs:\t0\n");
    let capable = bench.output_with(script, |spec| {
        filtered(spec);
        spec.security.add_capabilities = names(&["SYS_ADMIN"]);
    });
    assert_eq!(capable.await, "0\nNoNewPrivs:\t0\n");
    assert_eq!(bench.output(script).await, "0\nNoNewPrivs:\t0\n");
}

#[tokio::test]
async fn a_command_inherits_no_descriptor_and_no_ignored_signal() {
    let bench = need!(Bench::start().await);
    let run = async |words: &[&str]| bench.output_with("", |s| s.command = names(words)).await;
    // The fourth is the folder being listed.
    assert_eq!(run(&["ls", "/proc/self/fd"]).await, "0\n1\n2\n3\n");
    assert_eq!(run(&["grep", "SigIgn", "/proc/self/status"]).await, "SigIgn:\t0000000000000000\n");
}

#[tokio::test]
async fn the_environment_and_arguments_rest_in_no_file() {
    let bench = need!(Bench::start().await);
    let mut spec = bench.script(&format!("test $KEY = $0 && {IDLE}"));
    spec.env = vec![Variable { name: "KEY".into(), value: "hunter-two".into() }];
    spec.args = vec!["hunter-two".into()];
    spec.labels.insert("note".into(), "plain-label".into());
    bench.launch(spec).await;
    let files = walk(&bench.data().join("containers"));
    let texts =
        files.iter().filter(|path| path.is_file()).map(|path| fs::read_to_string(path).unwrap());
    let everything: String = texts.collect();
    assert!(everything.contains("plain-label") && !everything.contains("hunter-two"));
    assert_eq!(fs::metadata(bench.data()).unwrap().permissions().mode() & 0o777, 0o700);
}

#[tokio::test]
async fn a_command_that_cannot_run_is_not_quoted_as_it_was_expanded() {
    let bench = need!(Bench::start().await);
    let expanded = |spec: &mut ContainerSpec| spec.command = names(&["login -phunter-two"]);
    assert_says(&bench.refusal(expanded).await, "cannot run its command: No such file");
    let refusal = bench.refusal(|spec| {
        (spec.command, spec.args) = (vec![], names(&["login -phunter-two"]));
        spec.first_word_as_written = Some("login -p$(KEY)".into());
    });
    assert_says(&refusal.await, r#"cannot run "login -p$(KEY)": No such file"#);
}
