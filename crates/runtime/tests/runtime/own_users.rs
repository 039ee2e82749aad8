use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use runtime::{Mount, PodIdentity, Runtime, SandboxSpec};
use rustix::mount::{MountFlags, UnmountFlags, unmount};
use testkit::need;

use crate::bench::{Bench, assert_says, mount};

fn pod(uid: &str) -> SandboxSpec {
    let pod = PodIdentity { uid: uid.into(), ..PodIdentity::default() };
    SandboxSpec { pod, own_users: true, hostname: "own".into(), ..SandboxSpec::default() }
}

async fn root_on_node(bench: &Bench) -> u32 {
    let map = bench.output("cat /proc/self/uid_map /proc/self/gid_map").await;
    let numbers: Vec<u32> = map.split_whitespace().map(|word| word.parse().unwrap()).collect();
    assert_eq!(numbers, [0, numbers[1], 65536].repeat(2));
    numbers[1]
}

#[tokio::test]
async fn each_pod_has_a_range_of_its_own_and_keeps_it() {
    let mut bench = need!(Bench::start().await);
    bench.move_to(pod("one")).await.unwrap();
    let (first, root) = (bench.sandbox.clone(), root_on_node(&bench).await);
    assert!(root >= 65536);
    bench.restart().await;
    assert_eq!(root_on_node(&bench).await, root);
    // The same uid points at the same range, which is taken.
    for uid in ["two", "one"] {
        bench.move_to(pod(uid)).await.unwrap();
        assert!(root_on_node(&bench).await.abs_diff(root) >= 65536);
    }
    bench.engine().remove_sandbox(&first).await.unwrap();
    bench.move_to(pod("one")).await.unwrap();
    assert_eq!(root_on_node(&bench).await, root);
}

#[tokio::test]
async fn the_image_and_the_namespaces_belong_to_the_pods_root() {
    let mut bench = need!(Bench::start().await);
    bench.move_to(pod("one")).await.unwrap();
    let script = "set -e; echo more >>/etc/passwd; touch /new /dev/shm/new; chown 5 /new; \
        stat -c %u / . /bin/busybox /dev /dev/shm /new | xargs; ip link set lo mtu 1400; hostname";
    let output = bench.output_with(script, |spec| {
        spec.working_dir = Some("/made/here".into());
        spec.security.add_capabilities = vec!["NET_ADMIN".into()];
    });
    assert_eq!(output.await, "0 0 0 0 0 5\nown\n");
    let privileged = bench.output_with("mknod /dev/made c 60 0", |s| s.security.privileged = true);
    assert_says(&privileged.await, "Operation not permitted");

    let masks = "grep -c ' /proc/' /proc/mounts";
    assert_ne!(bench.output(masks).await, "0\n");
    assert_eq!(bench.output_with(masks, |s| s.security.unmasked_proc = true).await, "0\n");
    assert_says(&bench.refusal(|s| s.security.user = Some(65536)).await, "below 65536");
    let refusal = bench.move_to(SandboxSpec { host_network: true, ..pod("two") }).await;
    assert_says(&refusal.unwrap_err().to_string(), "cannot use the host's");
}

#[tokio::test]
async fn volumes_hold_the_ids_that_the_pod_sees() {
    let mut bench = need!(Bench::start().await);
    bench.move_to(pod("one")).await.unwrap();
    let folders = ["secret", "scratch", "ramfs"].map(|name| bench.scratch.path().join(name));
    folders.iter().for_each(|folder| fs::create_dir(folder).unwrap());
    let [secret, scratch, ramfs] = folders;
    for (folder, kind) in [(&secret, "tmpfs"), (&ramfs, "ramfs")] {
        rustix::mount::mount(kind, folder, kind, MountFlags::empty(), c"mode=755").unwrap();
    }
    fs::write(secret.join("key"), "value\n").unwrap();
    fs::set_permissions(secret.join("key"), Permissions::from_mode(0o440)).unwrap();
    chown(secret.join("key"), None, Some(2000)).unwrap();
    chown(&scratch, Some(1000), None).unwrap();
    let mounts = vec![
        Mount { read_only: true, ..mount(&secret, "/secret") },
        mount(secret.join("key"), "/etc/key"),
        mount(&scratch, "/scratch"),
    ];
    let run = async |groups: Vec<u32>| {
        let script = "cat /secret/key /etc/key 2>&1; touch /scratch/made";
        let adjusted = bench.output_with(script, |spec| {
            spec.mounts = mounts.clone();
            (spec.security.user, spec.security.supplemental_groups) = (Some(1000), groups);
        });
        adjusted.await
    };
    assert_eq!(run(vec![2000]).await, "value\nvalue\n");
    assert_says(&run(vec![]).await, "Permission denied");
    assert_eq!(scratch.join("made").metadata().unwrap().uid(), 1000);

    let remount = bench.output_with("mount -o remount,rw,bind /secret; rm /secret/key", |spec| {
        (spec.mounts, spec.security.privileged) = (mounts.clone(), true);
    });
    assert_says(&remount.await, "Read-only file system");
    let refusal = bench.refusal(|spec| spec.mounts = vec![mount(&ramfs, "/a")]).await;
    assert_says(&refusal, "a file system with id-mapped mounts");
    [secret, ramfs].iter().for_each(|folder| unmount(folder, UnmountFlags::DETACH).unwrap());
}
