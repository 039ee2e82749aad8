//! Brings an image from a registry into the cache.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};

use super::clean_up::Pin;
use super::digest::Digest;
use super::failure::Failure;
use super::layer::Room;
use super::manifest::{self, CONFIGURATION_TYPES, Configuration, Descriptor, Manifest, Platform};
use super::reference::{Reference, Version};
use super::registry::Repository;
use super::{Contents, Images, Resolution, layer};
use crate::host::{blocking, record};
use crate::{Credentials, PullProgress};

const CONCURRENT_LAYERS: usize = 3;
/// Overlayfs stacks no more.
const LAYER_LIMIT: usize = 500;
/// How many indexes are read in search of an image.
const INDEX_LIMIT: usize = 8;

/// One caller's pull of one image.
pub(super) struct Pull<'a> {
    images: &'a Images,
    reference: &'a Reference,
    repository: Repository<'a>,
    progress: &'a PullProgress,
}

impl<'a> Pull<'a> {
    pub(super) async fn run(
        images: &'a Images,
        reference: &'a Reference,
        credentials: Option<&'a Credentials>,
        progress: &'a PullProgress,
    ) -> Result<(Resolution, Pin), Failure> {
        let repository = Repository::new(reference, credentials)?;
        let pull = Self { images, reference, repository, progress };
        let (digest, configuration, layers) = pull.resolve().await?;
        let size = layers.iter().fold(0, |sum, layer| layer.size.saturating_add(sum));
        progress.begin(size);
        let (contents, pin) = pull.fetch(&configuration, layers).await?;
        let user = contents.defaults.user.clone().unwrap_or_default();
        let path = images.contents_path(&configuration);
        blocking(move || record::write(&path, &contents)).await?;
        let private = pull.repository.used_credentials();
        Ok((Resolution { id: configuration, digest, user, size, private }, pin))
    }

    /// The digest that the reference stands for, and this platform's configuration and layers.
    async fn resolve(&self) -> Result<(Digest, Digest, Vec<Descriptor>), Failure> {
        let (digest, mut bytes) = self.repository.manifest(&self.reference.version).await?;
        // The best is last.
        let mut untried = Vec::new();
        for _ in 0..=INDEX_LIMIT {
            match serde_json::from_slice(&bytes)? {
                Manifest { config: Some(config), layers, manifests: None } => {
                    return Ok((digest, configuration(config)?, layers.unwrap_or_default()));
                }
                Manifest { manifests: Some(entries), config: None, .. } => {
                    untried.extend(manifest::candidates(entries).into_iter().rev());
                }
                _ => break,
            }
            let next = untried.pop().ok_or_else(|| {
                Failure::Other(format!("it has no build for linux/{}", manifest::architecture()))
            })?;
            (_, bytes) = self.repository.manifest(&Version::Digest(next)).await?;
        }
        Err(Failure::other("its manifest is neither an OCI image nor a Docker image of schema 2"))
    }

    async fn fetch(
        &self,
        id: &Digest,
        layers: Vec<Descriptor>,
    ) -> Result<(Contents, Pin), Failure> {
        if let Some(odd) = layers.iter().find(|layer| !is_archive(&layer.media_type)) {
            return Err(Failure::Other(format!("a layer has the type {:?}", odd.media_type)));
        }
        let Configuration { platform, config, rootfs } =
            serde_json::from_slice(&self.repository.document(id).await?)?;
        if !platform.runs_here() {
            let (Platform { os, architecture, .. }, own) = (platform, manifest::architecture());
            return Err(Failure::Other(format!("it is for {os}/{architecture}, not linux/{own}")));
        }
        if let Some(odd) = rootfs.kind.filter(|kind| kind != "layers") {
            return Err(Failure::Other(format!("its root file system has the type {odd:?}")));
        }
        let diff_ids = rootfs.diff_ids.unwrap_or_default();
        if diff_ids.len() != layers.len() {
            return Err(Failure::other("its manifest and configuration disagree on its layers"));
        }
        if layers.len() > LAYER_LIMIT {
            return Err(Failure::Other(format!("it has more than {LAYER_LIMIT} layers")));
        }
        let pin = self.images.pins.hold(diff_ids.iter().chain([id]).cloned().collect()).await;
        stream::iter(layers.into_iter().zip(diff_ids.clone()))
            .map(|(blob, diff_id)| self.fetch_layer(blob, diff_id))
            .buffer_unordered(CONCURRENT_LAYERS)
            .try_collect::<()>()
            .await?;
        Ok((Contents { defaults: config.unwrap_or_default(), layers: diff_ids }, pin))
    }

    /// Anyone can write a digest into a manifest, so naming a cached layer is not enough to get
    /// it. A receipt says who has shown the bytes: this repository, or one open to all.
    async fn fetch_layer(&self, blob: Descriptor, diff_id: Digest) -> Result<(), Failure> {
        let receipts = self.images.receipts_path(&diff_id);
        let receipt =
            |origin: &str| receipts.join(Digest::of(format!("{origin} {}", blob.digest)).hex());
        let (public, private) = (receipt(""), receipt(&self.reference.name()));
        let folder = self.images.layer_path(&diff_id);
        // By repository too, or one that stalls would hold up every image that shares the layer.
        let _turn = self.images.downloads.lock(private.clone()).await;
        if folder.exists() && (public.exists() || private.exists()) {
            self.progress.advance(blob.size);
            return Ok(());
        }
        let about = |error| Failure::Other(format!("layer {}: {error}", blob.digest));
        let (incoming, most) = (self.images.layout.incoming(), self.images.max_layer_bytes);
        Room::in_folder(&incoming, most)?.take(blob.size).map_err(about)?;
        let file = tempfile::tempfile_in(&incoming)?;
        let target = tokio::fs::File::from_std(file.try_clone()?);
        self.repository.download(&blob, target, self.progress).await?;
        let receipt = if self.repository.used_credentials() { private } else { public };
        blocking(move || {
            install(file, &diff_id, &incoming, &folder, most)?;
            fs::create_dir_all(receipts)?;
            fs::write(receipt, "")
        })
        .await
        .map_err(about)
    }
}

/// A layer gets its name only when it is whole, verified and on disk.
fn install(
    mut blob: File,
    diff_id: &Digest,
    incoming: &Path,
    folder: &Path,
    max_bytes: u64,
) -> io::Result<()> {
    let draft = record::Draft::new(incoming)?;
    blob.rewind()?;
    layer::unpack(blob, diff_id, draft.path(), Room::in_folder(incoming, max_bytes)?)?;
    rustix::fs::syncfs(File::open(draft.path())?)?;
    draft.publish(folder)
}

/// Registries also hold charts, signatures and the like, whose manifests look like an image's.
fn configuration(Descriptor { media_type, digest, .. }: Descriptor) -> Result<Digest, Failure> {
    if media_type.is_empty() || CONFIGURATION_TYPES.contains(&media_type.as_str()) {
        return Ok(digest);
    }
    Err(Failure::Other(format!("it is no container image, but of the type {media_type:?}")))
}

fn is_archive(media_type: &str) -> bool {
    [".tar", ".tar+gzip", ".tar+zstd", ".tar.gzip", ".tar.zstd"]
        .iter()
        .any(|ending| media_type.ends_with(ending))
}
