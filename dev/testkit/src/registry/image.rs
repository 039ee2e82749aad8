//! Images, built in memory.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tar::{EntryType, Header};

use crate::needs;

/// The `sha256:…` digest of some bytes.
pub fn digest(bytes: &[u8]) -> String {
    let sum = ring::digest::digest(&ring::digest::SHA256, bytes);
    sum.as_ref().iter().fold("sha256:".to_owned(), |text, byte| text + &format!("{byte:02x}"))
}

/// Something that a registry serves by digest.
#[derive(Clone, Debug)]
pub struct Blob {
    pub media_type: String,
    pub digest: String,
    pub bytes: Bytes,
}

impl Blob {
    fn new(media_type: &str, bytes: Vec<u8>) -> Self {
        Self { media_type: media_type.to_owned(), digest: digest(&bytes), bytes: bytes.into() }
    }

    /// A document.
    pub fn json(media_type: &str, document: &Value) -> Self {
        Self::new(media_type, document.to_string().into_bytes())
    }

    /// What points at it in a manifest or an index.
    pub fn descriptor(&self) -> Value {
        json!({"mediaType": self.media_type, "digest": self.digest, "size": self.bytes.len()})
    }
}

/// One layer of an image.
#[derive(Clone, Debug)]
pub struct Layer {
    pub blob: Blob,
    /// The digest of the uncompressed archive.
    pub diff_id: String,
}

impl Layer {
    /// A tar archive as it is.
    pub fn plain(archive: &[u8]) -> Self {
        Self::encoded(archive, "", archive.to_vec())
    }

    /// A tar archive, gzipped.
    pub fn gzip(archive: &[u8]) -> Self {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(archive).expect("memory takes every write");
        Self::encoded(archive, "+gzip", encoder.finish().expect("memory takes every write"))
    }

    /// A tar archive that the caller has compressed; `suffix` ends the media type, as `+zstd`.
    pub fn encoded(archive: &[u8], suffix: &str, bytes: Vec<u8>) -> Self {
        let media_type = format!("application/vnd.oci.image.layer.v1.tar{suffix}");
        Self { blob: Blob::new(&media_type, bytes), diff_id: digest(archive) }
    }

    /// Files that anyone may read, by path and text.
    pub fn files(files: &[(&str, &str)]) -> Self {
        let mut archive = Archive(tar::Builder::new(Vec::new()));
        for (path, text) in files {
            archive.add(path, EntryType::Regular, 0o644, text.as_bytes());
        }
        archive.into_layer()
    }
}

/// An image for one platform.
#[derive(Clone, Debug)]
pub struct Image {
    /// As Go names it, such as `amd64`.
    pub architecture: String,
    /// `Env`, `Entrypoint`, `Cmd`, `User`, `WorkingDir` and `StopSignal`.
    pub config: Value,
    /// The lowest first.
    pub layers: Vec<Layer>,
}

impl Image {
    /// An image for this machine's platform.
    pub fn new(layers: Vec<Layer>) -> Self {
        let architecture = match env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        Self { architecture: architecture.to_owned(), config: json!({}), layers }
    }

    /// A shell and its tools, with the users `root` and `nobody`. Skips without a static busybox.
    pub fn busybox() -> Option<Self> {
        static LAYER: OnceLock<Option<Layer>> = OnceLock::new();
        let program = needs::program("busybox")?;
        let Some(layer) = LAYER.get_or_init(|| busybox_layer(&program)) else {
            return needs::skip("it needs a statically linked busybox");
        };
        let config = json!({"Env": ["PATH=/bin"], "Cmd": ["sh"]});
        Some(Self { config, ..Self::new(vec![layer.clone()]) })
    }

    /// With one more program in `/bin`, which may need its loader but no library.
    pub fn with_program(mut self, name: &str) -> Option<Self> {
        let binary = fs::read(needs::program(name)?).expect("the program is readable");
        let mut archive = Archive(tar::Builder::new(Vec::new()));
        archive.add(&format!("bin/{name}"), EntryType::Regular, 0o755, &binary);
        if let Some(loader) = loader_of(&binary) {
            let contents = fs::read(loader).expect("the program's loader is readable");
            archive.add(loader.trim_start_matches('/'), EntryType::Regular, 0o755, &contents);
        }
        self.layers.push(Layer::plain(&archive.0.into_inner().expect("memory takes every write")));
        Some(self)
    }

    /// Its configuration, whose digest is the image's id.
    pub fn configuration(&self) -> Blob {
        let diff_ids: Vec<_> = self.layers.iter().map(|layer| &layer.diff_id).collect();
        let document = json!({
            "os": "linux",
            "architecture": self.architecture,
            "config": self.config,
            "rootfs": {"type": "layers", "diff_ids": diff_ids},
        });
        Blob::json("application/vnd.oci.image.config.v1+json", &document)
    }

    /// Its manifest.
    pub fn manifest(&self) -> Blob {
        let media_type = "application/vnd.oci.image.manifest.v1+json";
        let layers: Vec<_> = self.layers.iter().map(|layer| layer.blob.descriptor()).collect();
        let document = json!({
            "schemaVersion": 2,
            "mediaType": media_type,
            "config": self.configuration().descriptor(),
            "layers": layers,
        });
        Blob::json(media_type, &document)
    }
}

/// A dynamic program names its loader on its first page.
fn loader_of(binary: &[u8]) -> Option<&str> {
    let texts = binary[..binary.len().min(4096)].split(|byte| !byte.is_ascii_graphic());
    let text = texts.filter_map(|text| str::from_utf8(text).ok()).find(|it| it.contains("/ld-"))?;
    Some(&text[text.find('/')?..])
}

fn busybox_layer(program: &Path) -> Option<Layer> {
    let binary = fs::read(program).expect("busybox is readable");
    if loader_of(&binary).is_some() {
        return None;
    }
    let mut archive = Archive(tar::Builder::new(Vec::new()));
    for (folder, mode) in [("bin", 0o755), ("etc", 0o755), ("root", 0o700), ("tmp", 0o1777)] {
        archive.add(folder, EntryType::Directory, mode, &[]);
    }
    archive.add("bin/busybox", EntryType::Regular, 0o755, &binary);
    let users = b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n";
    archive.add("etc/passwd", EntryType::Regular, 0o644, users);
    archive.add("etc/group", EntryType::Regular, 0o644, b"root:x:0:\nnogroup:x:65534:\n");
    let applets = Command::new(program).arg("--list").output().expect("busybox runs").stdout;
    for applet in String::from_utf8_lossy(&applets).lines().filter(|name| *name != "busybox") {
        let mut header = header(EntryType::Symlink, 0o777, 0);
        let link = archive.0.append_link(&mut header, format!("bin/{applet}"), "busybox");
        link.expect("applets have plain names");
    }
    Some(archive.into_layer())
}

struct Archive(tar::Builder<Vec<u8>>);

impl Archive {
    fn add(&mut self, path: &str, kind: EntryType, mode: u32, data: &[u8]) {
        let mut header = header(kind, mode, data.len());
        self.0.append_data(&mut header, path, data).expect("the path is relative");
    }

    fn into_layer(self) -> Layer {
        Layer::gzip(&self.0.into_inner().expect("memory takes every write"))
    }
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header
}
