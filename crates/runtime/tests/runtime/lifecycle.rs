use std::ffi::CString;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::join_all;
use runtime::{Container, ContainerId, Error, ExitCause, Runtime, SandboxId, preflight};
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};
use rustix::process::{Pid, Signal, getsid, kill_process};
use serde_json::json;
use testkit::registry::Image;
use testkit::{need, wait};

use crate::bench::{Bench, IDLE, assert_says, cgroups, open, patiently, walk};

const LONG: Duration = Duration::from_secs(100);

/// The parent of the container's first process.
fn shim(container: &Container) -> Pid {
    let members = fs::read_to_string(cgroups(&container.id.0)[0].join("cgroup.procs")).unwrap();
    let parent = |pid| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        Some(status.lines().find_map(|line| line.strip_prefix("PPid:\t"))?.to_owned())
    };
    let outside = members.lines().filter_map(parent).find(|pid| members.lines().all(|m| m != pid));
    Pid::from_raw(outside.unwrap().parse().unwrap()).unwrap()
}

fn mounts(bench: &Bench) -> usize {
    let name = bench.scratch.path().file_name().unwrap().to_str().unwrap();
    fs::read_to_string("/proc/thread-self/mountinfo").unwrap().matches(name).count()
}

#[tokio::test]
async fn stopping_sends_the_images_signal_and_kills_after_the_grace() {
    let mut bench = need!(Bench::start().await);
    let polite = format!("trap 'exit 15' TERM; trap 'exit 10' USR1; {IDLE}");
    let stop = async |bench: &Bench, script: &str, grace| {
        let container = bench.launch(bench.script(script)).await;
        bench.engine().stop_container(&container.id, grace).await.unwrap().code
    };
    assert_eq!(stop(&bench, &polite, LONG).await, 15);
    assert_eq!(stop(&bench, IDLE, Duration::from_millis(20)).await, 137);
    let config = json!({"StopSignal": "SIGUSR1"});
    bench.switch_to(&Image { config, ..bench.busybox.clone() }).await.unwrap();
    assert_eq!(stop(&bench, &polite, LONG).await, 10);
}

#[tokio::test]
async fn a_new_engine_adopts_running_and_ended_containers() {
    let mut bench = need!(Bench::start().await);
    let (ended, _) = bench.run(bench.script("exit 4")).await;
    let running = bench.launch(bench.script(&format!("trap 'exit 5' TERM; {IDLE}"))).await;
    let sandboxes = bench.engine().sandboxes().await.unwrap();
    bench.restart().await;

    assert!(sandboxes[0].ready);
    assert_eq!(bench.engine().sandboxes().await.unwrap(), sandboxes);
    let found = bench.engine().containers().await.unwrap();
    assert_eq!((found.len(), found[0].exit, &found[1]), (2, Some(ended), &running));
    assert_eq!(bench.engine().stop_container(&running.id, LONG).await.unwrap().code, 5);
    assert_eq!(bench.output("hostname").await, "pod-one\n");
}

#[tokio::test]
async fn a_shim_stands_apart_from_the_agent() {
    let bench = need!(Bench::start().await);
    let inheritable = File::create(bench.scratch.path().join("the agent's")).unwrap();
    rustix::io::fcntl_setfd(&inheritable, rustix::io::FdFlags::empty()).unwrap();
    let container = bench.launch(bench.script(IDLE)).await;
    let shim = shim(&container);
    let about = PathBuf::from(format!("/proc/{shim}"));

    assert_eq!(bench.ask(&container, "echo minded").await, "minded\n");
    let parent = format!("PPid:\t{shim}\n");
    wait::until("the shim to reap the minder", || {
        let all = fs::read_dir("/proc").unwrap().flatten();
        let all = all.filter_map(|each| fs::read_to_string(each.path().join("status")).ok());
        all.filter(|status| status.contains(&parent)).count() == 1
    });
    assert_eq!(getsid(Some(shim)).unwrap(), shim);
    assert_eq!(fs::read_dir(about.join("task")).unwrap().count(), 1);
    let held = walk(&about.join("fd")).into_iter().map(|link| fs::read_link(link).unwrap());
    assert!(!held.into_iter().any(|path| path.ends_with("the agent's")));
    let chmod = rustix::fs::chmod(about.join("exe"), rustix::fs::Mode::RWXU);
    assert_eq!(std::io::Error::from(chmod.unwrap_err()).kind(), ErrorKind::ReadOnlyFilesystem);

    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        kill_process(shim, signal).unwrap();
    }
    let exit = bench.engine().stop_container(&container.id, Duration::ZERO).await.unwrap();
    assert_eq!((exit.code, exit.cause), (137, ExitCause::Ended));
}

#[tokio::test]
async fn after_a_crash_of_everything_containers_are_lost_and_sandboxes_not_ready() {
    let mut bench = need!(Bench::start().await);
    let container = bench.launch(bench.script(IDLE)).await;
    kill_process(shim(&container), Signal::KILL).unwrap();
    for name in ["net", "ipc", "uts", "shm"] {
        let path = bench.data().join("sandboxes").join(&bench.sandbox.0).join(name);
        unmount(path, UnmountFlags::DETACH).unwrap();
    }
    let unfinished =
        ["containers/abc", "sandboxes/abc", "incoming/abc"].map(|p| bench.data().join(p));
    unfinished.iter().for_each(|folder| fs::create_dir(folder).unwrap());
    bench.restart().await;

    let exit = patiently(bench.engine().wait_container(&container.id)).await.unwrap();
    assert_eq!((exit.code, exit.cause), (255, ExitCause::Lost));
    assert_eq!(bench.engine().containers().await.unwrap()[0].exit, Some(exit));
    assert_eq!(cgroups(&container.id.0), [] as [PathBuf; 0]);
    assert!(!bench.engine().sandboxes().await.unwrap()[0].ready);
    assert_says(&bench.refusal(|_| {}).await, "lost its namespaces");
    assert!(unfinished.iter().all(|folder| !folder.exists()));
}

#[tokio::test]
async fn tearing_down_leaves_nothing_and_spares_another_engine() {
    let (bench, other) = (need!(Bench::start().await), need!(Bench::another().await));
    let spared = other.launch(other.script(IDLE)).await;
    let containers = join_all((0..3).map(|_| bench.launch(bench.script(IDLE)))).await;
    let cgroups = cgroups(&containers[0].id.0);
    assert!(!cgroups.is_empty() && mounts(&bench) > 0);

    bench.engine().tear_down().await.unwrap();
    assert!(cgroups.iter().all(|cgroup| !cgroup.ancestors().nth(2).unwrap().exists()));
    assert_eq!(mounts(&bench), 0);
    assert!(
        ["containers", "sandboxes"].iter().all(|name| walk(&bench.data().join(name)).is_empty())
    );
    assert_eq!(other.engine().containers().await.unwrap(), [spared]);
}

#[tokio::test]
async fn unknown_ids_cannot_be_waited_for_and_remove_nothing() {
    let bench = need!(Bench::start().await);
    let container = bench.launch(bench.script(IDLE)).await;
    bench.engine().remove_container(&container.id).await.unwrap();
    assert!(container.log_path.exists());
    for id in [&container.id.0, "../layers", ""] {
        let waited = bench.engine().wait_container(&ContainerId(id.into())).await;
        assert!(matches!(waited, Err(Error::NotFound(_))), "{waited:?}");
        bench.engine().remove_container(&ContainerId(id.into())).await.unwrap();
        bench.engine().remove_sandbox(&SandboxId(id.into())).await.unwrap();
    }
    assert_eq!(bench.output("echo intact").await, "intact\n");
}

#[tokio::test]
async fn a_folder_that_is_taken_or_on_overlayfs_is_refused() {
    let bench = need!(Bench::start().await);
    assert_says(&open(&bench.data()).await.err().unwrap().to_string(), "in use by another node");

    let folders = ["one", "two", "merged"].map(|name| bench.scratch.path().join(name));
    folders.iter().for_each(|folder| fs::create_dir(folder).unwrap());
    let [one, two, merged] = folders;
    let options = CString::new(format!("lowerdir={}:{}", one.display(), two.display())).unwrap();
    mount("overlay", &merged, "overlay", MountFlags::empty(), options.as_c_str()).unwrap();
    let refusal = open(&merged).await.err();
    unmount(&merged, UnmountFlags::DETACH).unwrap();
    assert_says(&refusal.unwrap().to_string(), "is on overlayfs");
}

#[test]
fn the_preflight_names_what_is_missing() {
    need!(testkit::isolation::enter());
    preflight().unwrap();
    unmount("/sys/fs/cgroup", UnmountFlags::DETACH).unwrap();
    assert_says(&preflight().unwrap_err().to_string(), "containers need writable cgroups");
}
