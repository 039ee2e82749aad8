//! The node-local folders: made when a pod first needs one, and deleted only on the server's word.
//!
//! A folder that the server does not know is left alone, since a restore can make it forget one.

use std::convert::Infallible;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use http::StatusCode;
use k8s_openapi::api::core::v1::PersistentVolume;
use objects::meta::Meta;
use objects::volumes::Claim;
use objects::volumes::local::{self, Folder};
use runtime::remove_tree;
use serde_json::{Value, json};
use tracing::{info, warn};

use crate::agent::Agent;
use crate::api::{self, Change, Watch};
use crate::backoff::Backoff;
use crate::clean_up::Failure;
use crate::folder::{child, make_private, record};

/// The folder that holds the node's volumes.
#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
    id: String,
}

impl Store {
    /// Makes it if need be. A new one has a new id, and so does not pass for one that has gone.
    pub fn open(root: PathBuf) -> io::Result<Self> {
        make_private(&root)?;
        let file = root.join("id.json");
        if !file.try_exists()? {
            record::save(&file, &format!("{:032x}", fastrand::u128(..)))?;
        }
        let damaged = || {
            let remedy = "put back the store's id, which each of the node's volumes names";
            io::Error::other(format!("{} cannot be read; {remedy}", file.display()))
        };
        Ok(Self { id: record::load(&file).ok_or_else(damaged)?, root })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Where the volume's files are.
    pub fn data(&self, name: &str) -> io::Result<PathBuf> {
        Ok(child(&self.root, name)?.join("data"))
    }

    /// Makes a volume's folder unless it is there, with a note of the claim for whoever finds it.
    pub fn provide(&self, folder: &Folder<'_>, claim: &Claim) -> io::Result<()> {
        if folder.store != self.id {
            return Err(io::Error::other(
                "its folder is in another data folder or on another machine of this name; \
                 bring that back, or delete the claim to start with an empty one",
            ));
        }
        let data = self.data(folder.name)?;
        let note = json!({"namespace": claim.namespace, "name": claim.name, "uid": claim.uid});
        record::save(&data.with_file_name("claim.json"), &note)?;
        if !data.try_exists()? {
            // It gets its name last, so that no crash leaves one that a pod cannot write to.
            let draft = data.with_added_extension("new");
            fs::create_dir_all(&draft)?;
            fs::set_permissions(&draft, Permissions::from_mode(0o777))?;
            fs::rename(draft, &data)?;
            data.ancestors().skip(1).take(2).try_for_each(sync)?;
        }
        Ok(())
    }

    /// Deletes the volume's folder if that is due, and in this store. Says whether it was.
    pub fn discard(&self, volume: &Value) -> io::Result<bool> {
        let is_due = |it: &Folder| it.store == self.id && local::discarding_node(volume).is_some();
        let Some(folder) = Folder::of(volume).filter(is_due) else { return Ok(false) };
        remove_tree(&child(&self.root, folder.name)?)?;
        sync(&self.root).map(|()| true)
    }
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Deletes each released folder of this node, and then its volume.
pub(crate) async fn discard_released(agent: &Agent) -> Infallible {
    let due =
        api::Path::all::<PersistentVolume>().select(local::DISCARD_FIELD, &agent.machine.name);
    let mut watch = Watch::<Value>::new(agent.client.clone(), due);
    let mut backoff = Backoff::default();
    loop {
        let volumes = match watch.next().await {
            Ok(Change::Listed(volumes)) => volumes,
            Ok(Change::Applied(volume)) => vec![volume],
            // The watch of pods reports a lost server.
            Ok(Change::Deleted(_)) | Err(_) => continue,
        };
        let mut has_failed = false;
        for volume in volumes {
            let name = volume.name().to_owned();
            if let Err(error) = discard(agent, volume).await {
                has_failed = true;
                if backoff.is_clear() {
                    warn!(
                        "cannot delete the released volume {name}, and will keep trying: {error}"
                    );
                }
            }
        }
        if has_failed {
            backoff.wait().await;
            watch.restart();
        } else {
            backoff.clear();
        }
    }
}

async fn discard(agent: &Agent, mut volume: Value) -> Result<(), Failure> {
    let (name, store) = (volume.name().to_owned(), agent.folder.volumes().clone());
    let all = api::Path::all::<PersistentVolume>();
    // A watch that catches up tells of the past, and someone may have saved the volume since. One
    // that is being deleted is beyond that, and may be gone.
    if !volume.is_terminating() {
        let due = all.select_named(local::DISCARD_FIELD, &agent.machine.name, &name);
        let due: Value = agent.client.get(&due).await?;
        let Some(present) = due.items("/items").first() else { return Ok(()) };
        volume = present.clone();
    }
    let options = json!({"preconditions": {"uid": volume.uid()}});
    let is_deleted = volume.is_terminating();
    if !tokio::task::spawn_blocking(move || store.discard(&volume)).await?? || is_deleted {
        return Ok(());
    }
    info!("deleted the folder of the released volume {name}");
    match agent.client.delete(&all.join(&name), &options).await {
        // To a node, a volume that has gone is one that it may not reach.
        Err(error) if error.is(StatusCode::FORBIDDEN) => Ok(()),
        deleted => Ok(deleted?),
    }
}
