//! The documents that describe an image, as far as running it needs them.

use std::env::consts::ARCH;

use serde::{Deserialize, Serialize};

use super::digest::Digest;

/// The `Accept` header for manifests and indexes, in their OCI and Docker forms.
pub(super) const MEDIA_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

/// An index if it has `manifests`; the manifest of one image if it has `config`.
#[derive(Deserialize)]
pub(super) struct Manifest {
    pub(super) manifests: Option<Vec<Descriptor>>,
    pub(super) config: Option<Descriptor>,
    pub(super) layers: Option<Vec<Descriptor>>,
}

/// Points at a blob or another manifest.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Descriptor {
    #[serde(default)]
    pub(super) media_type: String,
    pub(super) digest: Digest,
    pub(super) size: u64,
    pub(super) platform: Option<Platform>,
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

/// The entry of an index for this machine. The lowest variant runs on every processor.
pub(super) fn choose(entries: &[Descriptor]) -> Option<&Descriptor> {
    let fitting = entries.iter().filter_map(|entry| {
        let platform = entry.platform.as_ref().filter(|platform| platform.runs_here())?;
        Some((&platform.variant, entry))
    });
    fitting.min_by_key(|(variant, _)| *variant).map(|(_, entry)| entry)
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
