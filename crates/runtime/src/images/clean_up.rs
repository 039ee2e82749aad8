//! Removes the images that nothing uses, and the layers that no image needs.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;

use super::{Contents, Digest, Images, Resolution};
use crate::host::if_present;
use crate::host::layout::{Layout, children};
use crate::host::record::{self, Draft};
use crate::{ImageId, Result, Step, measure_tree, remove_tree};

/// Keeps some images and layers on the node, for as long as it lives.
pub(crate) type Pin = Arc<Vec<Digest>>;

/// It is locked while files are taken away, so nothing can be pinned and vanish.
#[derive(Default)]
pub(super) struct Pins(Mutex<Vec<Weak<Vec<Digest>>>>);

impl Pins {
    pub(super) async fn hold(&self, digests: Vec<Digest>) -> Pin {
        let (pin, mut pins) = (Arc::new(digests), self.0.lock().await);
        pins.retain(|pin| pin.strong_count() > 0);
        pins.push(Arc::downgrade(&pin));
        pin
    }
}

/// An image's record.
struct Cached {
    path: PathBuf,
    last_used: SystemTime,
    layers: Vec<PathBuf>,
    is_needed: bool,
}

impl Images {
    /// See [`Runtime::remove_unused_images`](crate::Runtime::remove_unused_images). This blocks.
    pub(crate) fn remove_unused(
        &self,
        unused_for: Duration,
        bytes: u64,
        in_use: fn(&Layout) -> Result<Vec<ImageId>>,
    ) -> Result<u64> {
        let is_stale = |used: SystemTime| used.elapsed().is_ok_and(|idle| idle >= unused_for);
        let mut freed = 0;
        while freed < bytes {
            let pins = self.pins.0.blocking_lock();
            // Pins come first: a start lets go of its own only once its container is listed.
            let mut needed: Vec<_> =
                pins.iter().filter_map(Weak::upgrade).flat_map(|pin| pin.to_vec()).collect();
            needed
                .extend(in_use(&self.layout)?.iter().filter_map(|id| id.0.parse::<Digest>().ok()));
            let taken = self.take_away(&needed, is_stale).step("remove an unused image")?;
            drop(pins);
            let Some(bin) = taken else { break };
            for layer in children(bin.path()).step("list unused layers")? {
                freed += measure_tree(&layer).step("measure an unused layer")?.bytes;
            }
        }
        Ok(freed)
    }

    pub(crate) fn note_use(&self, id: &ImageId) {
        let Ok(id) = id.0.parse() else { return };
        // At worst the image is pulled again sooner than it had to be.
        let _ = File::open(self.contents_path(&id))
            .and_then(|file| file.set_modified(SystemTime::now()));
    }

    /// Moves the next thing to go into a folder that is deleted when dropped: the layers that pulls
    /// have left unfinished, or else the image that has been unused for longest.
    fn take_away(
        &self,
        needed: &[Digest],
        is_stale: impl Fn(SystemTime) -> bool,
    ) -> io::Result<Option<Draft>> {
        let mut images = self.cached(needed)?;
        let kept = |images: &[Cached]| -> HashSet<_> {
            let pinned = needed.iter().map(|digest| self.layer_path(digest));
            images.iter().flat_map(|image| image.layers.clone()).chain(pinned).collect()
        };
        let (mut doomed, listed) = (children(&self.layout.layers())?, kept(&images));
        doomed.retain(|layer| !listed.contains(layer) && arrival(layer).is_ok_and(&is_stale));
        if doomed.is_empty() {
            let may_go = |image: &Cached| !image.is_needed && is_stale(image.last_used);
            let Some(oldest) = images.iter().position(may_go) else { return Ok(None) };
            let image = images.remove(oldest);
            fs::remove_file(&image.path)?;
            self.forget_dangling_references()?;
            let shared = kept(&images);
            doomed.extend(image.layers.into_iter().filter(|layer| !shared.contains(layer)));
        }
        let bin = Draft::new(&self.layout.incoming())?;
        for (layer, name) in doomed.iter().filter_map(|layer| Some((layer, layer.file_name()?))) {
            if_present(fs::rename(layer, bin.path().join(name)))?;
            remove_tree(&self.layout.receipts().join(name))?;
        }
        // After a power cut, half a layer must not be found under its name.
        File::open(self.layout.layers())?.sync_all()?;
        Ok(Some(bin))
    }

    /// The longest unused first.
    fn cached(&self, needed: &[Digest]) -> io::Result<Vec<Cached>> {
        let mut images = Vec::new();
        for path in children(&self.layout.images())?.into_iter().filter(|path| !is_draft(path)) {
            let is_needed = needed.iter().any(|id| self.contents_path(id) == path);
            let layers = match record::read::<Contents>(&path) {
                Ok(contents) => contents.map(|contents| contents.layers).unwrap_or_default(),
                // Any layer could be one of its own.
                Err(error) if is_needed => return Err(error),
                Err(_) => Vec::new(),
            };
            let layers = layers.iter().map(|diff_id| self.layer_path(diff_id)).collect();
            images.push(Cached {
                last_used: path.metadata()?.modified()?,
                path,
                layers,
                is_needed,
            });
        }
        images.sort_by_key(|image| image.last_used);
        Ok(images)
    }

    fn forget_dangling_references(&self) -> io::Result<()> {
        for path in children(&self.layout.references())?.iter().filter(|path| !is_draft(path)) {
            let found = record::read::<Resolution>(path).ok().flatten();
            if !found.is_some_and(|resolution| self.contents_path(&resolution.id).exists()) {
                if_present(fs::remove_file(path))?;
            }
        }
        Ok(())
    }
}

/// A record that is being written has a name that starts with a dot.
fn is_draft(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// When a layer got its name. Its other times are the archive's.
fn arrival(layer: &Path) -> io::Result<SystemTime> {
    Ok(SystemTime::UNIX_EPOCH + Duration::from_secs(layer.metadata()?.ctime().unsigned_abs()))
}
