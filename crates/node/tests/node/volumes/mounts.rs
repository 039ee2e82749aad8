use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::process::Command;

use node::folder::{DataFolder, PodFolder};
use node::volumes::{mount, plain, sub_path};
use rustix::fs::{Mode, OFlags};
use serde_json::{from_value, json};
use tempfile::TempDir;
use testkit::process::Process;
use testkit::{isolation, need, needs};

use super::atomic::{files, write};

async fn pod_folder() -> (TempDir, PodFolder) {
    let root = tempfile::tempdir().unwrap();
    let pod = DataFolder::open(root.path()).await.unwrap().pod("u-1").unwrap();
    (root, pod)
}

fn mounts_under(folder: &Path) -> Vec<String> {
    let all = fs::read_to_string("/proc/thread-self/mounts").unwrap();
    all.lines().filter(|line| line.contains(folder.to_str().unwrap())).map(Into::into).collect()
}

#[tokio::test]
async fn secrets_are_in_memory_that_cannot_swap_and_are_wiped_with_the_pod() {
    need!(isolation::enter());
    let (root, pod) = pod_folder().await;
    let volume = pod.volume("db").unwrap();
    mount::unswappable(&volume).unwrap();
    write(&volume, &files(&[("password", "hunter2")]), None).unwrap();
    mount::unswappable(&volume).unwrap();

    let [line] = &mounts_under(root.path())[..] else { panic!("not mounted exactly once") };
    println!("mounted: {line}");
    assert!(line.contains("noswap") || line.starts_with("ramfs"), "{line}");
    assert!(line.contains("nosuid,nodev"), "{line}");

    // An open folder keeps the file system alive, as a copy of the mount would.
    let held = File::open(&volume).unwrap();
    let is_readable =
        || rustix::fs::openat(&held, "password", OFlags::RDONLY, Mode::empty()).is_ok();
    assert!(is_readable());
    pod.release().unwrap();
    assert!(!is_readable() && !volume.exists());
    assert_eq!(mounts_under(root.path()), [""; 0]);
}

#[tokio::test]
async fn unmounting_loses_memory_and_keeps_the_disk() {
    need!(isolation::enter());
    let (root, pod) = pod_folder().await;
    let [memory, disk] = ["memory", "disk"].map(|name| pod.volume(name).unwrap());
    let limited = from_value(json!({"medium": "Memory", "sizeLimit": "64Ki"})).unwrap();
    plain::empty_dir(&memory, &limited, None).unwrap();
    plain::empty_dir(&disk, &Default::default(), None).unwrap();
    assert!(fs::write(memory.join("file"), [0; 1 << 17]).is_err());
    fs::write(memory.join("file"), [0; 1 << 15]).unwrap();
    fs::write(disk.join("file"), "").unwrap();

    pod.unmount().unwrap();
    assert!(!memory.join("file").exists() && disk.join("file").exists());
    assert_eq!(mounts_under(root.path()), [""; 0]);
}

#[tokio::test]
async fn a_sub_path_may_follow_links_within_its_volume_and_no_others() {
    need!(isolation::enter());
    let (root, pod) = pod_folder().await;
    let (volume, target) = (pod.volume("data").unwrap(), pod.sub_path("app", 0).unwrap());
    let outside = root.path().join("outside");
    fs::create_dir(&outside).unwrap();
    plain::empty_dir(&volume, &Default::default(), None).unwrap();
    fs::write(volume.join("file"), "inside").unwrap();
    symlink("file", volume.join("within")).unwrap();
    symlink(&outside, volume.join("absolute")).unwrap();
    symlink("../../../../outside", volume.join("relative")).unwrap();
    symlink("nothing", volume.join("dangling")).unwrap();

    for path in
        ["absolute", "relative", "relative/new", "dangling", "../data", outside.to_str().unwrap()]
    {
        assert!(sub_path::bind(&volume, Path::new(path), &target).is_err(), "{path}");
    }
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
    assert_eq!(mounts_under(root.path()), [""; 0]);

    sub_path::bind(&volume, Path::new("within"), &target).unwrap();
    assert_eq!(fs::read_to_string(&target).unwrap(), "inside");
    sub_path::bind(&volume, Path::new("new/folder"), &target).unwrap();
    assert_eq!(target.metadata().unwrap().mode() & 0o777, 0o777);
    assert_eq!(mounts_under(root.path()).len(), 1);
    pod.remove().unwrap();
}

#[tokio::test]
async fn removing_a_pod_spares_the_host_files_that_it_had_mounted() {
    need!(isolation::enter());
    let (root, pod) = pod_folder().await;
    let host = root.path().join("host");
    fs::create_dir_all(host.join("part")).unwrap();
    fs::write(host.join("part/precious"), "").unwrap();
    let target = pod.sub_path("app", 0).unwrap();
    sub_path::bind(&host, Path::new("part"), &target).unwrap();
    assert!(target.join("precious").exists());

    pod.remove().unwrap();
    assert!(host.join("part/precious").exists() && !root.path().join("pods/u-1").exists());
}

#[tokio::test]
async fn a_volume_is_removed_however_deep_its_folders_go() {
    need!(isolation::enter());
    let (root, pod) = pod_folder().await;
    for (name, medium, depth) in [("memory", "Memory", 30_000), ("disk", "", 100)] {
        let volume = pod.volume(name).unwrap();
        plain::empty_dir(&volume, &from_value(json!({"medium": medium})).unwrap(), None).unwrap();
        symlink(root.path(), volume.join("link")).unwrap();
        let mut folder = File::open(volume).unwrap();
        for _ in 0..depth {
            rustix::fs::mkdirat(&folder, "d", Mode::RWXU).unwrap();
            folder =
                rustix::fs::openat(folder, "d", OFlags::CLOEXEC, Mode::empty()).unwrap().into();
        }
    }
    pod.remove().unwrap();
    assert!(root.path().join("lock").exists() && !root.path().join("pods/u-1").exists());
}

#[tokio::test]
async fn a_mount_that_the_agent_did_not_make_is_spared_and_the_secrets_still_go() {
    need!(isolation::enter());
    let (root, pod) = pod_folder().await;
    let host = root.path().join("host");
    fs::create_dir(&host).unwrap();
    fs::write(host.join("precious"), "").unwrap();
    let volumes = ["a", "b", "c"].map(|name| pod.volume(name).unwrap());
    for volume in &volumes {
        mount::unswappable(volume).unwrap();
        write(volume, &files(&[("password", "hunter2")]), None).unwrap();
        fs::create_dir(volume.join("foreign")).unwrap();
        rustix::mount::mount_bind(&host, volume.join("foreign")).unwrap();
    }

    let outcome = pod.remove();
    assert!(host.join("precious").exists());
    assert!(volumes.iter().all(|volume| !volume.join("password").exists()));
    assert!(outcome.is_err());
    // What is left was unmounted with its volume, so the next try succeeds.
    pod.remove().unwrap();
}

/// A kernel refuses `noswap` inside a user namespace just as one that lacks the option does.
#[test]
fn where_noswap_is_refused_secrets_are_on_ramfs() {
    let unshare = need!(needs::root().and(needs::program("unshare")));
    let mut inside = Command::new(unshare);
    inside.args(["--user", "--map-root-user"]).arg(std::env::current_exe().unwrap());
    inside.args(["secrets_are_in_memory_that_cannot_swap", "--nocapture"]);
    let finished = Process::spawn(&mut inside).finish();
    assert!(finished.code == Some(0) && finished.stdout.contains("mounted: ramfs"), "{finished:?}");
}
