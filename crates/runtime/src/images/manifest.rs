//! The documents that describe an image, as far as running it needs them.

use std::env::consts::ARCH;

use serde::{Deserialize, Serialize};

use super::digest::Digest;

/// Those of manifests and indexes, in their OCI and Docker forms.
pub(super) const MEDIA_TYPES: [&str; 4] = [
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
];

/// Those of an image's configuration. Old releases of Docker wrote the last.
pub(super) const CONFIGURATION_TYPES: [&str; 3] = [
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
    "application/octet-stream",
];

/// An index if it has `manifests`; the manifest of one image if it has `config`.
#[derive(Deserialize)]
pub(super) struct Manifest {
    pub(super) manifests: Option<Vec<Entry>>,
    pub(super) config: Option<Descriptor>,
    pub(super) layers: Option<Vec<Descriptor>>,
}

/// Points at a blob.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Descriptor {
    #[serde(default)]
    pub(super) media_type: String,
    pub(super) digest: Digest,
    pub(super) size: u64,
}

/// What an index lists. One that means nothing here must not spoil the others, so its digest is
/// not parsed yet.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    media_type: Option<String>,
    digest: String,
    platform: Option<Platform>,
}

/// This machine's architecture by Go's name, which is what labels and images use.
pub fn architecture() -> &'static str {
    match ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        "loongarch64" => "loong64",
        same => same,
    }
}

/// What an image was built for.
#[derive(Clone, Deserialize)]
pub(super) struct Platform {
    pub(super) os: String,
    pub(super) architecture: String,
    variant: Option<String>,
}

impl Platform {
    pub(super) fn runs_here(&self) -> bool {
        self.os == "linux" && self.architecture == architecture()
    }
}

/// The entries of an index that may serve this machine, the best first. The lowest variant runs on
/// every processor, and an entry that names no platform may be another index.
pub(super) fn candidates(mut entries: Vec<Entry>) -> Vec<Digest> {
    entries.retain(|entry| {
        entry.media_type.as_deref().is_none_or(|kind| MEDIA_TYPES.contains(&kind))
            && entry.platform.as_ref().is_none_or(Platform::runs_here)
    });
    entries.sort_by_key(|entry| match &entry.platform {
        Some(platform) => (false, platform.variant.clone()),
        None => (true, None),
    });
    entries.iter().filter_map(|entry| entry.digest.parse().ok()).collect()
}

/// The blob whose digest is the image's id.
#[derive(Deserialize)]
pub(super) struct Configuration {
    #[serde(flatten)]
    pub(super) platform: Platform,
    pub(super) config: Option<Defaults>,
    pub(super) rootfs: RootFs,
}

/// The digests of the uncompressed layers, lowest first.
#[derive(Deserialize)]
pub(super) struct RootFs {
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    pub(super) diff_ids: Option<Vec<Digest>>,
}

/// How an image wants to be run.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Defaults {
    pub(crate) user: Option<String>,
    pub(crate) env: Option<Vec<String>>,
    pub(crate) entrypoint: Option<Vec<String>>,
    pub(crate) cmd: Option<Vec<String>>,
    pub(crate) working_dir: Option<String>,
    pub(crate) stop_signal: Option<String>,
}
