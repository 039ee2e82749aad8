//! A data folder that is known to be Bulkhead's, and that nothing is using.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use node::remains::{self, Inventory, Remains, mounts};
use rustix::fs::{XattrFlags, getxattr, setxattr};

use super::contents::{Contents, Shape};
use super::place::Place;
use crate::kubeconfig::Kubeconfig;
use crate::terminal::shell_word;
use crate::up::refuse_strangers;

/// Set on a folder that stays for the sake of others' files. It only lets a second run say that
/// there is nothing to do, and never that something may go.
const WAS_RESET: &str = "user.bulkhead.reset";

pub(super) struct Target {
    pub(super) root: PathBuf,
    pub(super) contents: Contents,
    pub(super) node: Option<(Remains, Inventory)>,
    place: Place,
    _locks: Vec<File>,
}

impl Target {
    /// `None` if there is nothing to remove. Changes nothing.
    pub(super) async fn take(given: &Path) -> Result<Option<Self>> {
        const UNCHANGED: &str = " (nothing was changed)";
        let refusal = |error: String| anyhow!("{}{UNCHANGED}", error.trim_end_matches(UNCHANGED));
        Self::inspect(given).await.map_err(|error| refusal(error.to_string()))
    }

    async fn inspect(given: &Path) -> Result<Option<Self>> {
        let Some(root) = resolve(given)? else { return Ok(None) };
        let place = Place::of(&root);
        let mut locks = vec![lock(&root)?];
        let contents = Contents::of(&root).map_err(unreadable(&root))?;
        if !is_bulkheads(&root, &contents) {
            let is_empty = contents.own.is_empty() && contents.others.is_empty();
            ensure!(
                is_empty || getxattr(&root, WAS_RESET, &mut [0; 1]).is_ok(),
                "{} is not the data folder of `bulkhead up` or `join`; check --data-dir",
                root.display()
            );
            return Ok(None);
        }
        refuse_strangers(&root)?;
        place.refuse_exposure()?;
        place.refuse_replacement()?;
        if contents.has("store") {
            locks.push(lock(&root.join("store"))?);
        }
        refuse_links_to_pods(&root, &contents)?;
        let node = if contents.has("node/lock") { Some(take_node(&root).await?) } else { None };
        let is_undone = |point: &Path| node.as_ref().is_some_and(|it| it.0.owns_mount(point));
        refuse_mounts(&root, &contents, is_undone)?;
        Ok(Some(Self { root, contents, node, place, _locks: locks }))
    }

    pub(super) async fn remove(&self) -> Result<()> {
        let root = &self.root;
        self.place.refuse_replacement()?;
        if let Some((remains, _)) = &self.node {
            let shim = runtime::shim::Command::own_binary([crate::SHIM]);
            remains.clear(shim).await.map_err(|error| {
                anyhow!(
                    "cannot remove all of the pods of {}: {error}; its files are kept, so mend \
                     that and run this again",
                    root.display()
                )
            })?;
        }
        // The question and the pods may have taken long, so the folder is looked at again.
        self.place.refuse_replacement()?;
        let contents = Contents::of(root).map_err(unreadable(root))?;
        refuse_mounts(root, &contents, |_| false)?;
        for (path, shape) in &contents.own {
            let path = root.join(path);
            remove(&path, *shape).map_err(|error| {
                anyhow!("cannot remove {}: {error}; mend that, and run this again", path.display())
            })?;
        }
        // It stays if it is a mount point, has others' files, or is in a folder of another user's.
        if fs::remove_dir(root).is_err() && !contents.others.is_empty() {
            let _ = setxattr(root, WAS_RESET, b"1", XattrFlags::empty());
        }
        Ok(())
    }
}

/// The canonical path of a folder that exists, and is not itself a link.
fn resolve(given: &Path) -> Result<Option<PathBuf>> {
    // A final slash would lead through a link.
    let given: PathBuf = given.components().collect();
    let found = match given.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        found => found.map_err(unreadable(&given))?,
    };
    let name = given.display();
    ensure!(
        !found.is_symlink(),
        "{name} is a link, and reset follows none; give the folder itself as --data-dir"
    );
    ensure!(found.is_dir(), "{name} is not a folder; check --data-dir");
    Ok(Some(given.canonicalize().map_err(unreadable(&given))?))
}

fn lock(folder: &Path) -> Result<File> {
    let file = File::open(folder).map_err(unreadable(folder))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(in_use(folder)),
        Err(TryLockError::Error(error)) => Err(unreadable(folder)(error)),
    }
}

/// Names alone prove little, and a copy of `admin.kubeconfig` may be anywhere. The guard's folder
/// has keys too, on which a stock API server depends.
fn is_bulkheads(root: &Path, contents: &Contents) -> bool {
    let read = |name| contents.has(name).then(|| fs::read(root.join(name)).ok()).flatten();
    let is_key = |name| read(name).is_some_and(|it| it.starts_with(b"-----BEGIN PRIVATE KEY-----"));
    let node = read("node.kubeconfig").and_then(|bytes| Kubeconfig::parse(&bytes));
    let is_joined = node.is_some_and(|it| {
        let certificate = authority::Peer::from_pem(it.credential.certificate_pem.as_bytes());
        // Only Bulkhead puts an Enrolment's uid there.
        certificate.is_ok_and(|it| !it.uid.is_empty())
    });
    let has_agent = contents.has("node/lock") && root.join("node/volumes/id.json").exists();
    let has_store = contents.has("store/acknowledged") && contents.has("admin.kubeconfig");
    (is_key("keys/token.keys") || is_key("join.key") || is_joined || has_agent || has_store)
        && !root.join("guard.yaml").exists()
}

/// Any other link just stays. Behind these, pods would run on with nothing left to stop them by.
fn refuse_links_to_pods(root: &Path, contents: &Contents) -> Result<()> {
    let records = remains::RECORDS.map(|name| Path::new("node").join(name));
    let leads_to_pods = |path: &&PathBuf| *path == "node" || records.contains(path);
    let mut paths = contents.others.iter().filter(leads_to_pods).map(|path| root.join(path));
    match paths.find(|path| path.is_symlink()) {
        Some(link) => bail!(
            "{} is a link, and reset follows none; start the node, stop its pods with Ctrl-C, \
             remove the link, and run this again",
            link.display()
        ),
        None => Ok(()),
    }
}

async fn take_node(root: &Path) -> Result<(Remains, Inventory)> {
    let folder = root.join("node");
    ensure!(
        rustix::process::geteuid().is_root(),
        "a node has run in {}, and only root can remove what it made; {}",
        root.display(),
        through_sudo(root)
    );
    let remains = Remains::lock(&folder).map_err(unreadable(&folder))?;
    let remains = remains.ok_or_else(|| in_use(&folder))?;
    refuse_stranded_pods(root, &remains)?;
    let inventory = remains.survey().await.map_err(unreadable(&folder))?;
    Ok((remains, inventory))
}

fn refuse_stranded_pods(root: &Path, remains: &Remains) -> Result<()> {
    let Some(former) = remains.stranded_at().map_err(unreadable(root))? else { return Ok(()) };
    let former = former.parent().unwrap_or(former);
    let remedy = match former.exists() {
        false => "move it back there, and reset it there",
        true => {
            "a node that runs there on containerd removes them, and then you can delete \
             node/runtime/cri/socket.json from this folder and run this again"
        }
    };
    bail!(
        "{} was moved, and containerd knows its pods by the path {}; {remedy}",
        root.display(),
        former.display()
    )
}

fn refuse_mounts(
    root: &Path,
    contents: &Contents,
    is_undone: impl Fn(&Path) -> bool,
) -> Result<()> {
    let points = mounts::below(root).map_err(|error| anyhow!("cannot list the mounts: {error}"))?;
    let is_reached = |point: &Path| point.strip_prefix(root).is_ok_and(|it| contents.reaches(it));
    match points.iter().find(|point| is_reached(point) && !is_undone(point)) {
        Some(point) => bail!(
            "something is mounted on {}, and reset enters no mount; unmount it, which keeps its \
             files, and run this again",
            point.display()
        ),
        None => Ok(()),
    }
}

fn remove(path: &Path, shape: Shape) -> io::Result<()> {
    match shape {
        Shape::File | Shape::Link => fs::remove_file(path),
        Shape::Tree => runtime::remove_tree(path),
        Shape::Folder => match fs::remove_dir(path) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
            removed => removed,
        },
    }
}

fn in_use(folder: &Path) -> anyhow::Error {
    anyhow!("Bulkhead is running in {}; stop it or its service first", folder.display())
}

fn unreadable(folder: &Path) -> impl Fn(io::Error) -> anyhow::Error {
    move |error| match error.kind() {
        ErrorKind::PermissionDenied => {
            anyhow!("cannot read all of {}; {}", folder.display(), through_sudo(folder))
        }
        _ => anyhow!("cannot read {}: {error}", folder.display()),
    }
}

/// Root's usual folder is another, so the command names this one.
fn through_sudo(folder: &Path) -> String {
    format!("run: sudo bulkhead reset --data-dir {}", shell_word(&folder.to_string_lossy()))
}
