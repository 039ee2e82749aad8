//! An OCI registry on loopback, inside the test's process, for images that the test builds.

mod image;
mod server;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::oneshot;

pub use image::{Blob, Image, Layer, digest};
use server::Contents;

/// The user that a guarded registry accepts.
pub const USERNAME: &str = "tester";
/// That user's password.
pub const PASSWORD: &str = "registry-test-password";

/// What a registry asks of its clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Nothing.
    Open,
    /// [`USERNAME`] and [`PASSWORD`] on every request.
    Basic,
    /// A token, which it gives for [`USERNAME`] and [`PASSWORD`].
    Token,
    /// A token, which it gives to anyone, as public registries do.
    AnonymousToken,
}

/// A running registry. It stops when dropped.
pub struct Registry {
    address: SocketAddr,
    contents: Arc<Mutex<Contents>>,
    /// One for each network that it serves in.
    stops: Mutex<Vec<oneshot::Sender<()>>>,
}

impl Registry {
    /// Serves on a free port in the calling thread's network, from a thread of its own.
    pub fn start(access: Access) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("loopback is up");
        let address = listener.local_addr().expect("a bound socket has an address");
        let contents = Arc::new(Mutex::new(Contents::new(access, address)));
        let registry = Self { address, contents, stops: Mutex::default() };
        registry.serve(listener);
        registry
    }

    /// Serves at the same address in the calling thread's network too, which is another one.
    pub(crate) fn serve_here(&self) {
        self.serve(TcpListener::bind(self.address).expect("a new network has the port free"));
    }

    fn serve(&self, listener: TcpListener) {
        let (stop, stopped) = oneshot::channel();
        let contents = self.contents.clone();
        thread::spawn(move || server::run(listener, &contents, stopped));
        self.stops.lock().expect("the registry does not panic").push(stop);
    }

    /// Where it listens, which is also its name in references and pull secrets.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Stores an image as `repository:tag` and returns the reference to pull it by.
    pub fn push(&self, name: &str, image: &Image) -> String {
        self.tag(name, self.store(name, image))
    }

    /// Stores a multi-platform index of images and returns the reference to pull it by.
    pub fn push_index(&self, name: &str, images: &[&Image]) -> String {
        let entry = |image: &&Image| {
            let mut descriptor = self.store(name, image).descriptor();
            descriptor["platform"] = json!({"os": "linux", "architecture": image.architecture});
            descriptor
        };
        let media_type = "application/vnd.oci.image.index.v1+json";
        let manifests: Vec<Value> = images.iter().map(entry).collect();
        let index = json!({"schemaVersion": 2, "mediaType": media_type, "manifests": manifests});
        self.tag(name, Blob::json(media_type, &index))
    }

    /// Stores any manifest or index, with more `blobs`, and returns the reference to pull it by.
    pub fn push_manifest(&self, name: &str, manifest: &Blob, blobs: &[Blob]) -> String {
        for blob in blobs {
            let path = format!("/v2/{}/blobs/{}", split(name).0, blob.digest);
            self.contents().paths.insert(path, blob.clone());
        }
        self.tag(name, manifest.clone())
    }

    /// Has its challenges name this one first, in the same header.
    pub fn also_offer(&self, challenge: &str) {
        self.contents().other_challenges = format!("{challenge}, ");
    }

    /// Serves other bytes wherever the blob or manifest with this digest is asked for.
    pub fn substitute(&self, digest: &str, bytes: impl Into<Bytes>) {
        self.contents().substitutes.insert(digest.to_owned(), bytes.into());
    }

    /// Serves the blob or manifest with this digest faithfully again.
    pub fn restore(&self, digest: &str) {
        self.contents().substitutes.remove(digest);
    }

    /// How many times the blob or manifest with this digest was sent.
    pub fn downloads(&self, digest: &str) -> usize {
        self.contents().downloads.get(digest).copied().unwrap_or(0)
    }

    /// Sends whoever may read `path` on to `location`.
    pub fn redirect(&self, path: &str, location: &str) {
        self.contents().redirects.insert(path.to_owned(), location.to_owned());
    }

    /// Whether any request has carried a login or a token.
    pub fn saw_credentials(&self) -> bool {
        self.contents().saw_credentials
    }

    fn store(&self, name: &str, image: &Image) -> Blob {
        let (repository, _) = split(name);
        let manifest = image.manifest();
        let layers = image.layers.iter().map(|layer| layer.blob.clone());
        let mut contents = self.contents();
        for blob in layers.chain([image.configuration()]) {
            contents.paths.insert(format!("/v2/{repository}/blobs/{}", blob.digest), blob);
        }
        let path = format!("/v2/{repository}/manifests/{}", manifest.digest);
        contents.paths.insert(path, manifest.clone());
        manifest
    }

    fn tag(&self, name: &str, manifest: Blob) -> String {
        let (repository, tag) = split(name);
        for version in [tag, &manifest.digest] {
            let path = format!("/v2/{repository}/manifests/{version}");
            self.contents().paths.insert(path, manifest.clone());
        }
        format!("{}/{repository}:{tag}", self.address)
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().expect("the registry does not panic")
    }
}

fn split(name: &str) -> (&str, &str) {
    name.split_once(':').unwrap_or((name, "latest"))
}
