//! A containerd that leaves the machine as it found it.
//!
//! It shares the calling thread's network and sees the mounts made there, so call
//! [`isolation::enter`](crate::isolation::enter) first. Its processes, `/run`, `/var/lib` and
//! cgroups are its own.

mod cgroups;

use std::ffi::{OsStr, OsString};
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use self::cgroups::Cgroups;
use crate::cluster::traces;
use crate::process::{Pid, Process, Signal};
use crate::registry::{Image, Registry};
use crate::{needs, wait};

/// The first process of its namespaces. It starts containerd again if that was killed.
const INIT: &str = "\
    for point in / /proc /run /var /var/lib; do mount --make-slave $point 2>&-; done
    mount -t proc proc /proc && mount -t tmpfs run /run && mount -t tmpfs lib /var/lib || exit
    while containerd --config \"$CONFIG\"; [ $? = 137 ]; do
        while [ -e \"$CONFIG.hold\" ]; do sleep 0.1; done
    done";
/// It serves CRI once it has said both.
const STARTED: [&str; 2] = ["Start streaming server", "successfully booted"];

/// A running containerd. Dropping it ends its containers and removes all that it made.
pub struct Containerd {
    init: Process,
    cgroups: Cgroups,
    programs: PathBuf,
    folder: TempDir,
}

impl Containerd {
    /// Starts one that pulls its pause image from `registry`, which must be open to all. It has no
    /// pod network until something is put in [`cni_folder`](Self::cni_folder).
    pub fn start(registry: &Registry) -> Option<Self> {
        let mounts = |process: &str| fs::read_link(format!("/proc/{process}/ns/mnt")).ok();
        assert_ne!(mounts("thread-self"), mounts(&parent_id().to_string()), "not in isolation");
        let programs = needs::program("containerd")?.parent()?.to_owned();
        let (unshare, plugins) = (needs::program("unshare")?, needs::cni_plugins()?);
        let mut pause = Image::busybox()?;
        pause.config["Cmd"] = json!(["sleep", i32::MAX.to_string()]);
        let pause = registry.push("pause:1", &pause);

        let folder = tempfile::Builder::new().prefix("containerd-").tempdir();
        let folder = folder.expect("a temporary folder");
        let (state, config) = (folder.path().join("state"), folder.path().join("config.toml"));
        for name in ["state", "cni"] {
            fs::create_dir(folder.path().join(name)).expect("the folder is new");
        }
        fs::write(&config, configuration(folder.path(), &plugins, &pause)).expect("a new file");
        // In memory, as `/run/containerd` is on a machine.
        mount("state", &state, "tmpfs", MountFlags::empty(), None).expect("root may mount");
        mount_change("/", MountPropagationFlags::SHARED | MountPropagationFlags::REC)
            .expect("the owner of a mount namespace may share it");

        let cgroups = Cgroups::create(folder.path().file_name()?);
        let mut command = Command::new(unshare);
        command.args(["--mount", "--propagation=unchanged", "--pid", "--fork", "--kill-child"]);
        command.args(["sh", "-c", INIT]).env("CONFIG", config).env("PATH", path(&programs));
        cgroups.confine(command.stdin(Stdio::null()));
        let mut containerd = Self { init: Process::spawn(&mut command), cgroups, programs, folder };
        containerd.init.wait_until("containerd", |init| (starts(init) > 0).then_some(()));
        Some(containerd)
    }

    /// Its CRI socket.
    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("containerd.sock")
    }

    /// The flags by which a Bulkhead node runs its pods on it.
    pub fn node_flags(&self) -> Vec<OsString> {
        vec!["--cri-endpoint".into(), self.socket().into()]
    }

    /// What is `/var/lib/containerd` on a machine.
    pub fn root(&self) -> PathBuf {
        self.folder.path().join("root")
    }

    /// What is `/run/containerd` on a machine.
    pub fn state(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    /// What is `/etc/cni/net.d` on a machine.
    pub fn cni_folder(&self) -> PathBuf {
        self.folder.path().join("cni")
    }

    /// Gives its pods addresses in `subnet`, on a bridge named `cni0`, with no masquerading.
    pub fn add_bridge(&self, subnet: &str) {
        let ipam =
            json!({"type": "host-local", "subnet": subnet, "routes": [{"dst": "0.0.0.0/0"}]});
        let bridge = json!({"type": "bridge", "bridge": "cni0", "isGateway": true, "ipam": ipam});
        let list = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": Value::from([bridge])});
        // containerd takes no notice of a file that is moved here from another folder.
        fs::write(self.cni_folder().join("10-pods.conflist"), list.to_string())
            .expect("the folder is ours");
    }

    /// A command that runs beside it, in its mounts, processes and cgroups, and ends with it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--target={}", self.daemon().as_raw_nonzero()));
        command.args(["--mount", "--pid", "--cgroup"]).arg(program);
        self.cgroups.confine(command.env("PATH", path(&self.programs)).stdin(Stdio::null()));
        command
    }

    /// What `ctr` prints about the containers and images of Kubernetes. It must succeed.
    #[track_caller]
    pub fn ctr(&self, arguments: &[&str]) -> String {
        let mut command = self.command("ctr");
        command.arg("--address").arg(self.socket()).arg("--namespace=k8s.io").args(arguments);
        let finished = Process::spawn(&mut command).finish();
        assert_eq!(finished.code, Some(0), "ctr {arguments:?}: {}", finished.stderr);
        finished.stdout
    }

    /// What it has logged.
    pub fn log(&self) -> String {
        self.init.stderr()
    }

    /// Kills it, does `meanwhile`, and waits for the next one. Its containers keep running.
    pub fn restart(&self, meanwhile: impl FnOnce()) {
        let (before, hold) = (starts(&self.init), self.folder.path().join("config.toml.hold"));
        fs::write(&hold, "").expect("the folder is ours");
        rustix::process::kill_process(self.daemon(), Signal::KILL).expect("it is our descendant");
        meanwhile();
        fs::remove_file(hold).expect("the folder is ours");
        wait::until("the next containerd", || starts(&self.init) > before);
    }

    fn daemon(&self) -> Pid {
        let config = self.folder.path().join("config.toml");
        let find = || traces::processes_with_argument(config.as_os_str()).into_iter().next();
        wait::until_some("containerd's process", find)
    }
}

impl Drop for Containerd {
    fn drop(&mut self) {
        self.init.kill();
        self.cgroups.remove();
        for mount in traces::mounts_under(self.folder.path()).iter().rev() {
            let _ = unmount(mount, UnmountFlags::DETACH);
        }
    }
}

fn starts(init: &Process) -> usize {
    let log = init.stderr();
    STARTED.iter().map(|line| log.matches(line).count()).min().unwrap_or(0)
}

fn path(programs: &Path) -> String {
    format!("{}:{}", programs.display(), env::var("PATH").unwrap_or_default())
}

fn configuration(folder: &Path, plugins: &Path, pause: &str) -> String {
    let (folder, plugins) = (folder.display(), plugins.display());
    // Without `restrict_oom_score_adj` no sandbox starts where `CAP_SYS_RESOURCE` is missing.
    format!(
        r#"version = 2
root = "{folder}/root"
state = "{folder}/state"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
grpc.address = "{folder}/containerd.sock"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
netns_mounts_under_state_dir = true
stats_collect_period = 1
cni = {{ bin_dir = "{plugins}", conf_dir = "{folder}/cni" }}
"#
    )
}
