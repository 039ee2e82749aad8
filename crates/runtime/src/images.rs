//! The image cache: what references meant when they were last pulled, and the layers behind them.

mod clean_up;
mod digest;
mod failure;
mod layer;
mod manifest;
mod own;
mod pull;
mod reference;
mod registry;

use std::collections::HashSet;
use std::path::PathBuf;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::host::layout::Layout;
use crate::host::turns::Turns;
use crate::host::{blocking, record};
use crate::{Credentials, Error, Image, ImageId, PullProgress, Result, SELF_IMAGE, Step};
use clean_up::{Pin, Pins};
pub(crate) use digest::{Digest, hex};
pub(crate) use manifest::Defaults;
pub use manifest::architecture;
use pull::Pull;
pub use reference::registry_and_repository;
pub(crate) use reference::{Reference, Version};

pub(crate) struct Images {
    layout: Layout,
    max_layer_bytes: u64,
    downloads: Turns<PathBuf>,
    pins: Pins,
    /// Which credentials the registry has accepted for which private image. They are kept in
    /// memory alone: on disk, even a hash of a password could be guessed at.
    admitted: Mutex<HashSet<Digest>>,
    own: OnceCell<(Resolution, Unpacked)>,
}

/// What a container is made from.
#[derive(Clone)]
pub(crate) struct Unpacked {
    pub(crate) defaults: Defaults,
    /// The folders to stack, topmost first.
    pub(crate) layers: Vec<PathBuf>,
}

/// The record of a reference.
#[derive(Clone, Serialize, Deserialize)]
struct Resolution {
    id: Digest,
    /// Of the manifest or index that the reference named.
    digest: Digest,
    user: String,
    size: u64,
    private: bool,
}

/// The record of an image, written once all its layers are in place. The time of its file is that
/// of the image's last use.
#[derive(Serialize, Deserialize)]
struct Contents {
    defaults: Defaults,
    /// Lowest first.
    layers: Vec<Digest>,
}

impl Images {
    pub(crate) fn new(layout: Layout, max_layer_bytes: u64) -> Self {
        let (downloads, pins, admitted, own) = Default::default();
        Self { layout, max_layer_bytes, downloads, pins, admitted, own }
    }

    pub(crate) async fn pull(
        &self,
        text: &str,
        login: Option<&Credentials>,
        progress: &PullProgress,
    ) -> Result<Image> {
        let reference: Reference = text.parse()?;
        if reference.name() == SELF_IMAGE {
            return self.own(&reference).await;
        }
        let (resolution, _pin) = Pull::run(self, &reference, login, progress)
            .await
            .map_err(|failure| failure.about(text))?;
        if let Some(login) = login.filter(|_| resolution.private) {
            self.admitted.lock().insert(resolution.admission(&reference, login));
        }
        let image = resolution.image(&reference);
        // From now on the image is also known by its digest.
        let pinned = image.pinned_reference.parse()?;
        let paths = [self.resolution_path(&reference), self.resolution_path(&pinned)];
        let write = move || paths.iter().try_for_each(|path| record::write(path, &resolution));
        blocking(write).await.step("record the image")?;
        Ok(image)
    }

    pub(crate) async fn find(
        &self,
        text: &str,
        login: Option<&Credentials>,
    ) -> Result<Option<Image>> {
        let reference: Reference = text.parse()?;
        if reference.name() == SELF_IMAGE {
            return self.own(&reference).await.map(Some);
        }
        // A damaged record is a miss, which the next pull mends.
        let Ok(Some(resolution)) = record::read::<Resolution>(&self.resolution_path(&reference))
        else {
            return Ok(None);
        };
        let admitted =
            |login| self.admitted.lock().contains(&resolution.admission(&reference, login));
        let allowed = !resolution.private || login.is_some_and(admitted);
        let image = resolution.image(&reference);
        Ok((allowed && self.for_container(&image.id).await.is_ok()).then_some(image))
    }

    /// Counts as a use of the image, which stays for as long as the pin does.
    pub(crate) async fn for_container(&self, id: &ImageId) -> Result<(Unpacked, Pin)> {
        let pin = self.pins.hold(id.0.parse().into_iter().collect()).await;
        Ok((self.unpacked(id)?, pin))
    }

    fn unpacked(&self, id: &ImageId) -> Result<Unpacked> {
        let missing = || Error::NotFound(format!("image {:?}", id.0));
        let digest: Digest = id.0.parse().map_err(|_| missing())?;
        if let Some((_, unpacked)) = self.own.get().filter(|(own, _)| own.id == digest) {
            return Ok(unpacked.clone());
        }
        let contents =
            record::read(&self.contents_path(&digest)).step("read the image's record")?;
        let Contents { defaults, layers: digests } = contents.ok_or_else(missing)?;
        self.note_use(id);
        let mut layers = Vec::new();
        for folder in digests.iter().rev().map(|diff_id| self.layer_path(diff_id)) {
            // Overlayfs refuses a folder twice, and takes no notice of an opaque root.
            if layers.contains(&folder) {
                continue;
            }
            let hides_the_rest = layer::is_opaque(&folder);
            layers.push(folder);
            if hides_the_rest {
                break;
            }
        }
        let whole = layers.iter().all(|folder| folder.exists());
        whole.then_some(Unpacked { defaults, layers }).ok_or_else(missing)
    }

    async fn own(&self, reference: &Reference) -> Result<Image> {
        let layout = self.layout.clone();
        let built = self.own.get_or_try_init(|| blocking(move || own::build(&layout))).await;
        Ok(built.step("make an image of the running binary")?.0.image(reference))
    }

    fn resolution_path(&self, reference: &Reference) -> PathBuf {
        self.layout.references().join(Digest::of(reference.to_string()).hex())
    }

    fn contents_path(&self, id: &Digest) -> PathBuf {
        self.layout.images().join(id.hex())
    }

    fn layer_path(&self, diff_id: &Digest) -> PathBuf {
        self.layout.layers().join(diff_id.hex())
    }

    fn receipts_path(&self, diff_id: &Digest) -> PathBuf {
        self.layout.receipts().join(diff_id.hex())
    }
}

impl Resolution {
    fn image(&self, reference: &Reference) -> Image {
        Image {
            id: ImageId(self.id.to_string()),
            pinned_reference: format!("{}@{}", reference.name(), self.digest),
            user: self.user.clone(),
            size: self.size,
        }
    }

    fn admission(&self, reference: &Reference, login: &Credentials) -> Digest {
        let Credentials { username, password } = login;
        Digest::of(format!("{} {} {username:?} {password:?}", reference.name(), self.digest))
    }
}
