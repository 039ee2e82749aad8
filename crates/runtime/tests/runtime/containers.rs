use std::fs;

use runtime::{ExitCause, Mount, Runtime, SELF_IMAGE, SandboxSpec, Seccomp, Variable, logs};
use rustix::thread::{CapabilitySet, capabilities};
use serde_json::json;
use testkit::need;
use testkit::registry::Image;

use crate::bench::{Bench, IDLE, assert_says, mount, read_log};

#[tokio::test]
async fn a_command_runs_and_its_output_and_status_are_kept() {
    let bench = need!(Bench::start().await);
    let spec = bench.script("echo out $$; echo err >/dev/stderr; exit 3");
    let log = spec.log.path.clone();
    let (exit, _) = bench.run(spec).await;
    assert_eq!((exit.code, exit.cause), (3, ExitCause::Ended));
    let records = fs::read_to_string(log).unwrap();
    assert_says(&records, "Z stdout F out 1\n");
    assert_says(&records, "Z stderr F err\n");
}

#[tokio::test]
async fn the_spec_overrides_the_images_defaults() {
    let mut bench = need!(Bench::start().await);
    let config = json!({
        "Entrypoint": ["sh", "-c", "echo $0 $A $B $PWD"], "Cmd": ["image"],
        "Env": ["A=1", "B=2"], "WorkingDir": "/made/here",
    });
    bench.switch_to(&Image { config, ..bench.busybox.clone() }).await.unwrap();
    assert_eq!(bench.output_with("", |spec| spec.command.clear()).await, "image 1 2 /made/here\n");
    let overridden = bench.output_with("", |spec| {
        (spec.command, spec.args) = (vec![], vec!["spec".into()]);
        spec.env = vec![Variable { name: "B".into(), value: "a=b".into() }];
        spec.working_dir = Some("/tmp".into());
    });
    assert_eq!(overridden.await, "spec 1 a=b /tmp\n");
    assert_eq!(bench.output("echo $0").await, "sh\n");
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_and_leaves_nothing() {
    let bench = need!(Bench::start().await);
    let mount = |source: &str, destination| vec![mount(source, destination)];
    let scratch = bench.scratch.path().to_str().unwrap();
    let nul = vec![Variable { name: "KEY".into(), value: "se\0cret".into() }];
    let profile = Seccomp::Localhost("p.json".into());
    let capability = vec!["FLY".to_owned()];
    for (refusal, reason) in [
        (bench.refusal(|s| s.command = vec!["absent".into()]).await, "its command: No such file"),
        (bench.refusal(|s| s.command = vec!["/etc/passwd".into()]).await, "Permission denied"),
        (bench.refusal(|s| s.mounts = mount("/no/such", "/a")).await, "no such path"),
        (bench.refusal(|s| s.mounts = mount(scratch, "/proc/a")).await, "choose another path"),
        (bench.refusal(|s| s.mounts = mount(scratch, "/etc/passwd")).await, "/etc/passwd"),
        (bench.refusal(|s| s.env = nul).await, "\"KEY\" holds a NUL"),
        (bench.refusal(|s| s.security.seccomp = profile).await, "\"p.json\" cannot be used"),
        (bench.refusal(|s| s.security.add_capabilities = capability).await, "not a capability"),
        (bench.refusal(|s| s.security.user = Some(u32::MAX)).await, "below 2^31"),
        (bench.refusal(|s| s.resources.memory_limit_bytes = Some(0)).await, "above zero"),
        (bench.refusal(|s| s.image.0 = "../layers".into()).await, "does not exist"),
    ] {
        assert_says(&refusal, reason);
    }
    assert_eq!(fs::read_dir(bench.data().join("containers")).unwrap().count(), 0);
}

#[tokio::test]
async fn containers_share_their_own_sandbox_and_no_other() {
    let mut bench = need!(Bench::start().await);
    let links = "for n in net ipc uts; do readlink /proc/self/ns/$n; done";
    bench.launch(bench.script(&format!("echo shared >/dev/shm/note; touch /own; {IDLE}"))).await;
    assert_eq!(bench.output("hostname; cat /dev/shm/*; ls /own 2>&-").await, "pod-one\nshared\n");
    assert_eq!(bench.output("cat /sys/class/net/lo/flags").await, "0x9\n");
    let first = bench.output(links).await;
    assert_eq!(bench.output(links).await, first);

    bench.move_to(SandboxSpec::default()).await.unwrap();
    assert_eq!(bench.output("ls /dev/shm").await, "");
    assert!(bench.output(links).await.lines().all(|link| !first.contains(link)));
}

#[tokio::test]
async fn host_namespaces_are_joined_only_when_asked() {
    let mut bench = need!(Bench::start().await);
    let link = |kind| fs::read_link(format!("/proc/thread-self/ns/{kind}")).unwrap();
    let host = ["net", "ipc", "pid"].map(|kind| format!("{}\n", link(kind).display())).concat();
    let links = "for n in net ipc pid; do readlink /proc/self/ns/$n; done";
    assert!(bench.output(links).await.lines().all(|link| !host.contains(link)));
    let spec =
        SandboxSpec { host_network: true, host_ipc: true, host_pid: true, ..Default::default() };
    bench.move_to(spec).await.unwrap();
    assert_eq!(bench.output(links).await, host);

    // With no PID namespace to take it along, the child is still ended.
    let child = bench.output("sleep 1000 & echo $!").await;
    let command = fs::read(format!("/proc/{}/cmdline", child.trim())).unwrap_or_default();
    assert!(!command.starts_with(b"sleep"));
}

#[tokio::test]
async fn volumes_are_writable_unless_read_only() {
    let bench = need!(Bench::start().await);
    let source = bench.scratch.path().join("a volume");
    fs::create_dir_all(source.join("inner")).unwrap();
    let mounts =
        vec![mount(&source, "/ro/inner"), Mount { read_only: true, ..mount(&source, "/ro") }];
    let script = "exec 2>&1; echo new >/ro/inner/file; cat /ro/file; rm /ro/file";
    let output = bench.output_with(script, |spec| spec.mounts = mounts).await;
    assert!(output.starts_with("new\n"), "{output}");
    assert_says(&output, "Read-only file system");
    assert!(source.join("file").exists());
}

#[tokio::test]
async fn a_container_dies_at_its_memory_limit() {
    let bench = need!(Bench::start().await);
    for (limit, expected) in [(16, (137, ExitCause::OutOfMemory)), (256, (0, ExitCause::Ended))] {
        let mut spec = bench.script("exec dd if=/dev/zero of=/dev/null bs=64M count=1");
        spec.resources.memory_limit_bytes = Some(limit << 20);
        let (exit, _) = bench.run(spec).await;
        assert_eq!((exit.code, exit.cause), expected);
    }
}

#[tokio::test]
async fn the_kernel_kills_by_the_score_asked_for_and_in_version_2_the_whole_container() {
    let bench = need!(Bench::start().await);
    let may_lower = capabilities(None).unwrap().effective.contains(CapabilitySet::SYS_RESOURCE);
    let is_unified = fs::exists("/sys/fs/cgroup/cgroup.controllers").unwrap();
    let own = fs::read_to_string("/proc/self/oom_score_adj").unwrap();
    let score = bench.output_with("cat /proc/1/oom_score_adj", |s| s.security.oom_score_adj = -997);
    assert_eq!(score.await, if may_lower { "-997\n" } else { &own });

    let mut spec = bench.script("dd if=/dev/zero of=/dev/null bs=64M count=1; true");
    spec.resources.memory_limit_bytes = Some(16 << 20);
    assert_eq!(bench.run(spec).await.0.code, if is_unified { 137 } else { 0 });
}

#[tokio::test]
async fn process_and_cpu_limits_hold_and_cannot_be_lifted_from_inside() {
    let bench = need!(Bench::start().await);
    let forks = "for i in $(seq 20); do sleep 1000 & done; echo all";
    assert_eq!(bench.output(forks).await, "all\n");
    assert_says(
        &bench.output_with(forks, |s| s.resources.pids_limit = Some(8)).await,
        "can't fork",
    );

    let quota =
        "cd /sys/fs/cgroup; f=$(ls cpu.max cpu/cpu.cfs_quota_us 2>&-); cat $f; echo 99000 >$f";
    let output = bench.output_with(quota, |s| s.resources.cpu_limit_millis = Some(250)).await;
    assert_says(&output, "25000");
    assert_says(&output, "Read-only file system");
}

#[tokio::test]
async fn the_running_binary_is_an_image() {
    let bench = need!(Bench::start().await);
    let image = bench.engine().image(&format!("{SELF_IMAGE}:any"), None).await.unwrap().unwrap();
    assert_eq!(bench.pull(SELF_IMAGE, None).await.unwrap(), image);
    let mut spec = bench.script("");
    (spec.image, spec.command, spec.args) = (image.id, vec![], vec!["--list".into()]);
    spec.security.user = Some(65534);
    assert_says(&bench.run(spec).await.1, "the_running_binary_is_an_image");
}

#[tokio::test]
async fn logs_rotate_within_their_cap_and_long_lines_stay_whole() {
    let bench = need!(Bench::start().await);
    let mut spec = bench.script("seq 2000");
    (spec.log.max_bytes, spec.log.max_files) = (4096, 3);
    let folder = spec.log.path.parent().unwrap().to_owned();
    let (_, kept) = bench.run(spec).await;
    let sizes: Vec<_> =
        fs::read_dir(folder).unwrap().map(|f| f.unwrap().metadata().unwrap().len()).collect();
    assert!(sizes.len() == 3 && sizes.iter().all(|size| *size <= 4096), "{sizes:?}");
    let all: String = (1..=2000).map(|number| format!("{number}\n")).collect();
    assert!(kept.lines().count() > 150 && all.ends_with(&kept));

    let mut spec = bench.script("seq 2000; head -c 40000 /dev/zero");
    (spec.log.max_bytes, spec.log.max_files) = (4096, 100);
    let container = bench.engine().start_container(&bench.sandbox, spec).await.unwrap();
    bench.engine().wait_container(&container.id).await.unwrap();
    let follow = logs::Options { follow: true, ..logs::Options::default() };
    assert!(read_log(&container.log_path, follow).await == all + &"\0".repeat(40000));
}
