//! Takes a container from a request to a running command.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use libcontainer::container::Container;
use libcontainer::container::builder::ContainerBuilder;
use libcontainer::error::LibcontainerError;
use libcontainer::syscall::syscall::SyscallType;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::Pid;

use super::attach::Gallery;
use super::devices::Witness;
use super::exec::Entrance;
use super::executor::{Executor, Plan, failure};
use super::process::Process;
use super::rootfs::Stage;
use super::stdio::Stdio;
use super::supervisor::Supervisor;
use super::{
    Request, SHIM_OOM_SCORE_ADJ, adjust_oom_score, apparmor, capabilities, seccomp, selinux, spec,
};
use crate::host::cgroup::Cgroup;
use crate::host::control::Orders;
use crate::host::ids::IdRange;
use crate::host::layout::container_file::{EXEC, RECORD};
use crate::host::root::{Root, path_of};
use crate::host::{handover, record};
use crate::logs::Writer;
use crate::{Error, Result, Step};

/// After an error, whatever was made is the engine's to remove.
pub(super) fn start(mut request: Request) -> Result<Supervisor> {
    let orders = Orders::create(&request.folder).step("make the control pipe")?;
    let listener = handover::listen(&request.folder, EXEC).step("make the socket for commands")?;
    let gallery = Gallery::open(&request.folder, request.spec.console);
    let mut gallery = gallery.step("make the socket for attaching")?;
    leave_the_agents_cgroup(&request.cgroup).step("give the shim a cgroup")?;
    make_cgroup(&request).step("limit the container")?;
    let security = request.spec.security.clone();
    let capabilities = capabilities::resolve(&security)?;
    let filter = seccomp::filter(&security, capabilities)?;
    apparmor::confine_programs(&security)?;
    let label = selinux::confine_programs(&request)?;

    let stage = Stage::enter(&mut request, label.as_ref()).step("mount the image")?;
    let (request, root) = (&request, stage.root());
    let witness = Witness::in_new_dev(&root, request, label.as_ref()).step("mount /dev")?;
    let image = Root::open(&root).step("open the image")?;
    let process = Process::resolve(request, &image.on_behalf_of(IdRange::on_node(request.ids, 0)))?;
    let plan =
        Plan { process, filter, capabilities, no_new_privileges: security.no_new_privileges };
    let config = spec::describe(request, &plan, &root, &witness, label.as_ref());
    let config = config.step("list the node's devices")?.to_string();
    fs::write(stage.bundle().join("config.json"), config).step("write the runtime spec")?;

    let log = Writer::create(request.spec.log.clone()).step("create the log")?;
    let (reports, reports_end) = io::pipe().step("make a pipe")?;
    let owner = IdRange::on_node(request.ids, plan.process.user.uid);
    let (stdio, theirs, courier) =
        Stdio::new(request.spec.console, owner).step("give the container its streams")?;
    let executor = Executor::new(plan.clone(), reports_end, courier);

    let diagnosis = Diagnosis::collect(&request.cgroup, &witness).step("collect diagnostics")?;
    let mut container = create(request, stage.bundle(), executor, theirs)
        .map_err(|error| diagnosis.explain(&error))?;
    witness.dismiss().step("tidy /dev")?;
    let pid = container.pid().and_then(|pid| Pid::from_raw(pid.as_raw()));
    let pid = pid.ok_or_else(|| Error::Start("it has no process".to_owned()))?;
    adjust_oom_score(pid, security.oom_score_adj);
    adjust_oom_score("self", SHIM_OOM_SCORE_ADJ);
    // Recorded first, so that no command ever runs without the next agent learning of it.
    record::write(&request.folder.join(RECORD), &request.container).step("record the container")?;
    container.start().map_err(|error| diagnosis.explain(&error))?;
    if let Some(reason) = failure(reports).step("learn whether the command runs")? {
        return Err(Error::Start(reason));
    }
    stage.leave().step("leave the container's mounts")?;

    let entrance = Entrance {
        listener,
        plan,
        cgroup: request.cgroup.clone(),
        has_own_users: request.ids.is_some(),
        oom_score_adj: security.oom_score_adj,
    };
    let folder = request.folder.clone();
    let outputs = stdio.share_with(&mut gallery).step("take the container's terminal")?;
    Ok(Supervisor { folder, pid, orders, outputs, log, entrance, gallery, minders: Vec::new() })
}

/// A service manager kills the whole cgroup of a service that it restarts.
fn leave_the_agents_cgroup(container: &Cgroup) -> io::Result<()> {
    if !container.is_unified() {
        return Ok(());
    }
    let own = container.of_shim();
    own.create()?;
    own.door()?.enter()
}

/// Libcontainer only puts the container in it.
fn make_cgroup(request: &Request) -> io::Result<()> {
    request.cgroup.create()?;
    request.cgroup.limit(request.spec.resources)?;
    request.cgroup.perish_together()?;
    if request.has_all_devices() { Ok(()) } else { request.cgroup.filter_devices() }
}

fn create(
    request: &Request,
    bundle: &Path,
    executor: Executor,
    [stdin, stdout, stderr]: [OwnedFd; 3],
) -> Result<Container, LibcontainerError> {
    ContainerBuilder::new(request.container.id.0.clone(), SyscallType::Linux)
        .with_root_path(bundle)?
        .with_executor(executor)
        .with_stdin(stdin)
        .with_stdout(stdout)
        .with_stderr(stderr)
        .as_init(bundle)
        .with_systemd(false)
        .build()
}

/// Libcontainer's errors lose their cause on the way out of the child, but its log has it.
struct Diagnosis<'a> {
    log: Arc<File>,
    cgroup: &'a Cgroup,
    witness: &'a Witness,
}

impl<'a> Diagnosis<'a> {
    fn collect(cgroup: &'a Cgroup, witness: &'a Witness) -> io::Result<Self> {
        let log = Arc::new(File::from(memfd_create("diagnosis", MemfdFlags::CLOEXEC)?));
        let format = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
        let subscriber = format.with_max_level(tracing::Level::ERROR).with_writer(log.clone());
        subscriber.try_init().map_err(io::Error::other)?;
        Ok(Self { log, cgroup, witness })
    }

    fn explain(&self, error: &LibcontainerError) -> Error {
        if self.cgroup.saw_oom_kill() {
            return Error::Start("its memory limit is too low for it to start".to_owned());
        }
        let log = fs::read_to_string(path_of(&self.log)).unwrap_or_default();
        if self.witness.is_named_in(&log) {
            let reason = "a volume's mount path leads to / or /dev: choose another path";
            return Error::InvalidSpec(reason.to_owned());
        }
        Error::Start(
            log.lines().next().map_or_else(|| error.to_string(), |line| line.trim().into()),
        )
    }
}
