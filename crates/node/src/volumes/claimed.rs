//! Volumes that a pod has through a claim.
//!
//! Nothing is mounted in the pod's folder, so clearing that away cannot reach the data. It holds
//! only an [`Attachment`], by which containers find the volume, also after a reboot with no server.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{
    HostPathVolumeSource, Node, PersistentVolume, PersistentVolumeClaim, Volume,
};
use objects::meta::Meta;
use objects::volumes::local::{self, Folder};
use objects::volumes::{self, Claim};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::store::Store;
use super::{ownership, plain};
use crate::agent::Agent;
use crate::api;
use crate::clean_up::Failure;
use crate::folder::{DataFolder, PodFolder, entries, record};
use crate::pod::Pod;

/// Held while a pod takes a claim that only one may have.
static TAKING: Mutex<()> = Mutex::new(());

/// How one of a pod's volumes leads to its data.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// The claim's uid, if no other pod may have it meanwhile.
    pub exclusive: Option<String>,
    pub source: Source,
    pub read_only: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    /// A folder in the node's store, by its name.
    Stored(String),
    /// A folder that an administrator has given over to the claim.
    Local(PathBuf),
    /// Part of the host, which keeps its owners and labels.
    Host(HostPathVolumeSource),
}

pub(crate) fn is_claimed(volume: &Volume) -> bool {
    volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some()
}

impl Attachment {
    /// The way to `volume` for the pod's `wanted` one, if that is the pod's to have on `node`.
    pub fn of(
        pod: &Pod,
        wanted: &Volume,
        claim: &Claim,
        volume: &Value,
        node: &Value,
    ) -> Result<Self, String> {
        let (rules, name, spec) = (volumes::Volume::read(volume), volume.name(), &volume["spec"]);
        let faults = [
            (wanted.ephemeral.is_some() && claim.owner != pod.metadata.uid, "is another pod's"),
            (!rules.is_held_by(claim), "belongs to another claim"),
            (claim.is_terminating, "has a claim that is being deleted"),
            (!rules.nodes.allows(node), "is on another node"),
            (rules.terms.is_block, "is a block device, which this node cannot give"),
            (spec.has("/mountOptions/0"), "has mountOptions, which this node cannot honour"),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(applies, _)| *applies) {
            return Err(format!("the volume {name} {fault}"));
        }
        let source = if let Some(folder) = Folder::of(volume) {
            Source::Stored(folder.name.into())
        } else if spec.has("/local") {
            Source::Local(spec.text("/local/path").into())
        } else if let Ok(Some(host)) = Option::deserialize(&spec["hostPath"]) {
            Source::Host(host)
        } else {
            let kinds = format!("local, hostPath and those of {}", local::DRIVER);
            return Err(format!(
                "the volume {name} is not of a kind that this node mounts: {kinds}"
            ));
        };
        let asked = wanted.persistent_volume_claim.as_ref().and_then(|it| it.read_only);
        Ok(Self {
            exclusive: claim.is_exclusive().then(|| claim.uid.clone()),
            source,
            read_only: asked == Some(true) || spec.flag("/csi/readOnly"),
        })
    }

    /// The one that has been made for the pod's volume of this name.
    pub(crate) async fn find(folder: &PodFolder, name: &str) -> io::Result<Option<Self>> {
        let file = folder.volume(name)?;
        folder.work(move |_| Ok(record::load(&file))).await
    }

    pub(crate) fn path(&self, store: &Store) -> io::Result<PathBuf> {
        match &self.source {
            Source::Stored(name) => store.data(name),
            Source::Local(path) => Ok(path.clone()),
            Source::Host(host) => Ok(PathBuf::from(&host.path)),
        }
    }

    /// Whether the pod's group and its SELinux label are put on the files.
    pub(crate) fn is_managed(&self) -> bool {
        !matches!(self.source, Source::Host(_))
    }

    /// Checks that the data is there, and writes the attachment to `file`.
    fn make(&self, data: &DataFolder, pod: &Pod, file: &Path) -> io::Result<()> {
        let path = self.path(data.volumes())?;
        match &self.source {
            Source::Host(host) => plain::host_path(host)?,
            _ if path.is_absolute() && path.is_dir() => {}
            _ => return Err(io::Error::other(format!("there is no folder {path:?}"))),
        }
        let _turn = self.exclusive.is_some().then(|| TAKING.lock());
        if self.exclusive.is_some() && self.has_rival(data, pod)? {
            return Err(io::Error::other("its claim is ReadWriteOncePod, and another pod has it"));
        }
        record::save(file, self)
    }

    fn has_rival(&self, data: &DataFolder, pod: &Pod) -> io::Result<bool> {
        for other in data.pods()?.iter().filter(|uid| *uid != pod.uid()) {
            let files = entries(&data.pod(other)?.volumes())?;
            let mut attachments =
                files.iter().filter(|it| it.is_file()).filter_map(|it| record::load::<Self>(it));
            if attachments.any(|theirs| theirs.exclusive == self.exclusive) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Makes a claimed volume ready for the pod's containers.
pub(super) async fn set_up(
    agent: &Arc<Agent>,
    folder: &PodFolder,
    pod: &Arc<Pod>,
    wanted: &Volume,
    group: Option<u32>,
) -> Result<(), Failure> {
    let attachment = match Attachment::find(folder, &wanted.name).await? {
        Some(earlier) => earlier,
        None => resolve(agent, folder, pod, wanted).await?,
    };
    let (agent, pod, file) = (agent.clone(), pod.clone(), folder.volume(&wanted.name)?);
    let prepare = move |_: &PodFolder| {
        attachment.make(&agent.folder, &pod, &file)?;
        let context = pod.spec.security_context.as_ref();
        let policy = context.and_then(|context| context.fs_group_change_policy.as_deref());
        let trusts_root = policy == Some("OnRootMismatch");
        match group.filter(|_| attachment.is_managed() && !attachment.read_only) {
            Some(group) => {
                ownership::share(&attachment.path(agent.folder.volumes())?, group, trusts_root)
            }
            None => Ok(()),
        }
    };
    Ok(folder.work(prepare).await?)
}

/// Asks the server, and makes the folder if it is a new one of the store's.
async fn resolve(
    agent: &Agent,
    folder: &PodFolder,
    pod: &Pod,
    wanted: &Volume,
) -> Result<Attachment, Failure> {
    let get = async |collection: api::Path, what: &str, name: &str| {
        let found = agent.client.get::<Value>(&collection.join(name)).await;
        found.map_err(|error| format!("the {what} {name} cannot be read: {error}"))
    };
    let name = objects::pod::claim_of(pod.name(), &json!(wanted)).unwrap_or_default();
    let claims = api::Path::within::<PersistentVolumeClaim>(pod.namespace());
    let claim = Claim::read(&get(claims, "claim", &name).await?);
    if claim.volume.is_empty() {
        return Err(format!("the claim {name} is not bound yet").into());
    }
    let volume = get(api::Path::all::<PersistentVolume>(), "volume", &claim.volume).await?;
    let node = get(api::Path::all::<Node>(), "node", &agent.machine.name).await?;
    let attachment = Attachment::of(pod, wanted, &claim, &volume, &node)?;
    let store = agent.folder.volumes().clone();
    let provide =
        move |_: &PodFolder| Folder::of(&volume).map_or(Ok(()), |it| store.provide(&it, &claim));
    folder.work(provide).await?;
    Ok(attachment)
}
