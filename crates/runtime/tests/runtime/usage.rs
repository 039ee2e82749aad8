use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::symlink;
use std::time::Duration;

use runtime::{Error, ExitCause, Resources, Runtime, SandboxSpec, measure_tree};
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};
use testkit::need;

use crate::bench::{Bench, assert_says};

const MIB: u64 = 1 << 20;

fn limited(resources: Resources) -> SandboxSpec {
    SandboxSpec { resources, ..SandboxSpec::default() }
}

#[tokio::test]
async fn usage_is_told_for_each_container_and_for_the_pod() {
    let bench = need!(Bench::start().await);
    let script = "head -c 3145728 /dev/zero >/file; head -c 16777216 /dev/zero >/dev/shm/file; \
        sleep 1000 & echo ready; exec sleep 1000";
    let busy = bench.launch(bench.script(script)).await;
    let quiet = bench.launch(bench.script("echo ready; exec sleep 1000")).await;
    let engine = bench.engine();
    let of_busy = engine.container_usage(&busy.id).await.unwrap();
    let of_quiet = engine.container_usage(&quiet.id).await.unwrap();
    let of_pod = engine.sandbox_usage(&bench.sandbox).await.unwrap();
    assert_eq!([of_busy, of_quiet, of_pod].map(|usage| usage.processes), [2, 1, 3]);
    assert!(of_busy.memory_bytes >= 16 * MIB && of_pod.memory_bytes >= 16 * MIB, "{of_pod:?}");
    assert!(of_quiet.memory_bytes < 16 * MIB, "{of_quiet:?}");
    assert!(!of_busy.cpu.is_zero() && of_pod.cpu >= of_busy.cpu, "{of_pod:?}");
    assert_eq!(engine.disk_usage(&quiet.id).await.unwrap().bytes / MIB, 0);

    engine.stop_container(&busy.id, Duration::ZERO).await.unwrap();
    assert_eq!(engine.disk_usage(&busy.id).await.unwrap().bytes / MIB, 3);
    assert!(matches!(engine.container_usage(&busy.id).await, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn a_pods_limits_hold_for_its_containers_together() {
    let mut bench = need!(Bench::start().await);
    let (memory_limit_bytes, pids_limit) = (Some(32 * MIB), Some(12));
    let resources = Resources {
        memory_limit_bytes,
        pids_limit,
        cpu_limit_millis: Some(4000),
        cpu_request_millis: Some(100),
    };
    bench.move_to(limited(resources)).await.unwrap();
    let (exit, _) =
        bench.run(bench.script("exec dd if=/dev/zero of=/dev/null bs=64M count=1")).await;
    assert_eq!(exit.cause, ExitCause::OutOfMemory);
    let forks = "for i in 1 2 3 4 5 6; do sleep 1000 & done; echo all";
    assert_eq!(bench.output(forks).await, "all\n");
    bench.launch(bench.script(&format!("{forks}; wait"))).await;
    assert_says(&bench.output(forks).await, "can't fork");
}

#[tokio::test]
async fn files_in_memory_are_charged_to_the_pod_up_to_its_limit() {
    let mut bench = need!(Bench::start().await);
    let (other, volume) = (bench.sandbox.clone(), bench.scratch.path().join("volume"));
    fs::create_dir(&volume).unwrap();
    for kind in ["tmpfs", "ramfs"] {
        let resources = Resources { memory_limit_bytes: Some(16 * MIB), ..Resources::default() };
        bench.move_to(limited(resources)).await.unwrap();
        let account = bench.engine().memory_account(&bench.sandbox).await.unwrap();
        let charged = async |id| bench.engine().sandbox_usage(id).await.unwrap().memory_bytes;
        mount(kind, &volume, kind, MountFlags::empty(), c"").unwrap();
        let create = |name| File::create(volume.join(name)).unwrap();
        let (mut large, mut small) = (create("large"), create("small"));

        account.reserve(&[(large.as_fd(), 8 * MIB), (small.as_fd(), 5)]).unwrap();
        large.write_all(&vec![1; 8 << 20]).unwrap();
        small.write_all(b"value").unwrap();
        assert_eq!(fs::read(volume.join("small")).unwrap(), b"value");
        assert!(charged(&bench.sandbox).await >= 8 * MIB, "{kind}");
        assert!(charged(&other).await < MIB);
        let refused = account.reserve(&[(create("more").as_fd(), 16 * MIB)]).unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::OutOfMemory);
        unmount(&volume, UnmountFlags::DETACH).unwrap();
    }
}

#[test]
fn a_tree_is_measured_without_its_links_and_mounts() {
    need!(testkit::isolation::enter());
    let scratch = tempfile::tempdir().unwrap();
    let (tree, outside) = (scratch.path().join("tree"), scratch.path().join("outside"));
    for folder in [&tree.join("a/b"), &tree.join("mounted"), &outside] {
        fs::create_dir_all(folder).unwrap();
    }
    for file in [tree.join("a/b/file"), outside.join("file")] {
        fs::write(file, vec![1; 1 << 20]).unwrap();
    }
    fs::hard_link(tree.join("a/b/file"), tree.join("again")).unwrap();
    symlink(&outside, tree.join("link")).unwrap();
    rustix::mount::mount_bind(&outside, tree.join("mounted")).unwrap();
    let usage = measure_tree(&tree).unwrap();
    unmount(tree.join("mounted"), UnmountFlags::DETACH).unwrap();
    assert_eq!((usage.bytes / MIB, usage.inodes), (1, 6));
    assert_eq!(measure_tree(&tree.join("absent")).unwrap().inodes, 0);
}
