//! A container's folder, and the shim that may still stand behind it.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use jiff::Timestamp;

use crate::host::cgroup::Cgroup;
use crate::host::control::{LiveShim, Order};
use crate::host::layout::container_file::{CGROUP, EXIT, RECORD, UPPER};
use crate::host::layout::{Layout, children};
use crate::host::{blocking, if_present, record};
use crate::{
    Container, ContainerId, DiskUsage, Error, Exit, ExitCause, ImageId, Result, SandboxId, Step,
    Usage, measure_tree, remove_tree,
};

/// How long a shim gets to end its container before the engine does it.
const SHIM_PATIENCE: Duration = Duration::from_secs(15);

pub(super) fn folder(layout: &Layout, id: &ContainerId) -> Result<PathBuf> {
    layout.container(id).ok_or_else(|| Error::NotFound(format!("container {:?}", id.0)))
}

pub(super) fn create(folder: &Path, cgroup: &Cgroup) -> io::Result<()> {
    fs::create_dir(folder)?;
    record::write(&folder.join(CGROUP), cgroup)
}

/// Oldest first.
pub(super) fn list(layout: &Layout) -> Result<Vec<Container>> {
    let mut containers = Vec::new();
    for (folder, mut container) in recorded(layout)? {
        if find_shim(&folder)?.is_none() {
            // It may have been removed meanwhile.
            let Some(exit) = exit(&folder).step("read how a container ended")? else { continue };
            container.exit = Some(exit);
        }
        containers.push(container);
    }
    containers.sort_by_key(|container| container.started_at);
    Ok(containers)
}

pub(super) fn of_sandbox(layout: &Layout, id: &SandboxId) -> Result<Vec<PathBuf>> {
    let members = recorded(layout)?.into_iter().filter(|(_, container)| container.sandbox == *id);
    Ok(members.map(|(folder, _)| folder).collect())
}

pub(super) fn images(layout: &Layout) -> Result<Vec<ImageId>> {
    Ok(recorded(layout)?.into_iter().map(|(_, container)| container.image).collect())
}

pub(super) fn usage(folder: &Path) -> Result<Usage> {
    let cgroup: Option<Cgroup> = record::read(&folder.join(CGROUP)).step("read the container")?;
    let usage = cgroup.map_or(Ok(None), |cgroup| if_present(cgroup.usage()));
    usage.step("read what the container consumes")?.ok_or_else(|| not_running(folder))
}

pub(super) fn disk_usage(folder: &Path) -> Result<DiskUsage> {
    if !folder.join(RECORD).exists() {
        return Err(missing(folder));
    }
    measure_tree(&folder.join(UPPER)).step("measure what the container has written")
}

fn missing(folder: &Path) -> Error {
    Error::NotFound(format!("container {:?}", folder.file_name().unwrap_or_default()))
}

pub(super) fn not_running(folder: &Path) -> Error {
    Error::NotFound(format!("a running container {:?}", folder.file_name().unwrap_or_default()))
}

fn recorded(layout: &Layout) -> Result<Vec<(PathBuf, Container)>> {
    let mut found = Vec::new();
    for folder in children(&layout.containers()).step("list containers")? {
        let container = record::read(&folder.join(RECORD)).step("read a container")?;
        found.extend(container.map(|container| (folder, container)));
    }
    Ok(found)
}

pub(super) fn order(folder: &Path, order: Order) -> Result<()> {
    find_shim(folder)?.map_or(Ok(()), |shim| shim.send(order)).step("signal the container")
}

pub(super) async fn wait(folder: PathBuf) -> Result<Exit> {
    shim_ended(&folder).await?;
    let missing = missing(&folder);
    blocking(move || exit(&folder)).await.step("read how the container ended")?.ok_or(missing)
}

/// Ends all of a container's processes.
pub(super) async fn halt(folder: PathBuf) -> Result<()> {
    order(&folder, Order::Kill)?;
    tokio::time::timeout(SHIM_PATIENCE, shim_ended(&folder)).await.unwrap_or(Ok(()))?;
    blocking(move || remove_cgroups(&folder)).await.step("end the container's processes")
}

/// The record goes first, so that what remains after a crash is seen to be a leftover.
pub(super) fn forget(folder: &Path) -> io::Result<()> {
    if_present(fs::remove_file(folder.join(RECORD)))?;
    remove_tree(folder)
}

fn find_shim(folder: &Path) -> Result<Option<LiveShim>> {
    LiveShim::find(folder).step("reach the container's shim")
}

async fn shim_ended(folder: &Path) -> Result<()> {
    let Some(shim) = find_shim(folder)? else { return Ok(()) };
    shim.ended().await.step("wait for the container's shim")
}

/// How a container without a shim ended, or `None` if there is no such container.
fn exit(folder: &Path) -> io::Result<Option<Exit>> {
    if let Some(exit) = record::read(&folder.join(EXIT))? {
        return Ok(Some(exit));
    }
    // Its shim was killed, or the machine went down. Nothing may run on unwatched.
    remove_cgroups(folder)?;
    if !folder.join(RECORD).exists() {
        return Ok(None);
    }
    let lost = Exit { code: 255, cause: ExitCause::Lost, finished_at: Timestamp::now() };
    if let Err(error) = record::write(&folder.join(EXIT), &lost) {
        tracing::warn!(%error, folder = %folder.display(), "cannot record a container's end");
    }
    Ok(Some(lost))
}

fn remove_cgroups(folder: &Path) -> io::Result<()> {
    let Some(cgroup) = record::read::<Cgroup>(&folder.join(CGROUP))? else { return Ok(()) };
    cgroup.remove()?;
    cgroup.of_shim().remove()
}
