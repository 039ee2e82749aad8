//! The engine's images: who may use which, and which are this agent's to remove.
//!
//! The engine gives a cached image to anyone who names it. So before a login is first used on a
//! repository, that repository is guarded: from then on a cached image of it goes only to a caller
//! for whom the registry has been asked, unless it is known to need no login.

mod clean_up;

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::client::{Answer, Client};
use super::folder::Folder;
use super::proto::{self, ImageSpec};
use crate::host::{blocking, record};
use crate::images::{Digest, Reference, Version};
use crate::{Credentials, Error, Image, ImageId, Result, SELF_IMAGE, Step};

/// How engines put a registry's 401 or 403, for which CRI has no code.
const DENIALS: [&str; 5] = [
    "unauthorized",
    "403 forbidden",
    "authorization failed",
    "access denied",
    "authentication required",
];

/// The ids of a guarded repository's images that anyone may use.
type Open = HashSet<String>;

pub(super) struct Images {
    client: Client,
    folder: Folder,
    /// Which login the registry has accepted for which image. As a secret, it stays off the disk.
    admitted: Mutex<HashSet<Digest>>,
    /// Held while a repository's record is changed.
    guarding: tokio::sync::Mutex<()>,
}

impl Images {
    pub(super) fn new(client: Client, folder: Folder) -> Self {
        Self { client, folder, admitted: Mutex::default(), guarding: Default::default() }
    }

    pub(super) async fn pull(&self, text: &str, login: Option<&Credentials>) -> Result<Image> {
        let reference = parse(text)?;
        let before = match login {
            Some(_) => self.guard(&reference).await?,
            None => self.all().await?,
        };
        let auth = login.map(|login| proto::AuthConfig {
            username: login.username.clone(),
            password: login.password.clone(),
            // Without it the engine would show the login to its mirrors too.
            server_address: format!("https://{}", reference.authority()),
        });
        let request = proto::PullImageRequest { image: spec(&reference), auth };
        let pulled = self.client.call_within(Duration::MAX, request).await;
        let pulled = pulled.map_err(|failure| failure.into_error(|why| refusal(text, why)))?;
        let image = self.status(pulled.image_ref).await?;
        let image = image.ok_or_else(|| refusal(text, "it was removed at once".to_owned()))?;
        match login {
            Some(login) => drop(self.admitted.lock().insert(admission(&reference, &image, login))),
            None => self.open_to_all(&reference, &image).await?,
        }
        let id = ImageId(image.id.clone());
        if let Some(mark) = self.mark(&id).filter(|_| !before.iter().any(|it| it.id == image.id)) {
            File::create(mark).step("record the image")?;
        }
        self.note_use(&id);
        Ok(described(&reference, image))
    }

    pub(super) async fn find(
        &self,
        text: &str,
        login: Option<&Credentials>,
    ) -> Result<Option<Image>> {
        let reference = parse(text)?;
        let Some(image) = self.status(reference.to_string()).await? else { return Ok(None) };
        // Read second: a guard that was missing then was missing before the image came.
        let is_open = self.open_images(&reference)?.is_none_or(|open| open.contains(&image.id));
        let is_admitted =
            |login| self.admitted.lock().contains(&admission(&reference, &image, login));
        if !is_open && !login.is_some_and(is_admitted) {
            return Ok(None);
        }
        self.note_use(&ImageId(image.id.clone()));
        Ok(Some(described(&reference, image)))
    }

    /// Counts as a use of the image.
    pub(super) async fn for_container(&self, id: &ImageId) -> Result<proto::Image> {
        self.note_use(id);
        let found = self.status(id.0.clone()).await?;
        found.ok_or_else(|| Error::NotFound(format!("image {:?}", id.0)))
    }

    pub(super) fn note_use(&self, id: &ImageId) {
        // At worst the image is pulled again sooner than it had to be.
        let _ = self.mark(id).map(|mark| File::open(mark)?.set_modified(SystemTime::now()));
    }

    /// Leaves open what the repository has so far, such as images that were imported by hand.
    /// Returns all of the engine's images.
    async fn guard(&self, reference: &Reference) -> Result<Vec<proto::Image>> {
        let _turn = self.guarding.lock().await;
        let all = self.all().await?;
        if self.open_images(reference)?.is_none() {
            let is_its = |name: &String| {
                name.parse().is_ok_and(|it: Reference| it.name() == reference.name())
            };
            let present =
                all.iter().filter(|it| it.repo_tags.iter().chain(&it.repo_digests).any(is_its));
            self.record(reference, present.map(|image| image.id.clone()).collect()).await?;
        }
        Ok(all)
    }

    async fn open_to_all(&self, reference: &Reference, image: &proto::Image) -> Result<()> {
        let _turn = self.guarding.lock().await;
        let Some(mut open) = self.open_images(reference)? else { return Ok(()) };
        if open.insert(image.id.clone()) { self.record(reference, open).await } else { Ok(()) }
    }

    /// `None` if the repository is not guarded.
    fn open_images(&self, reference: &Reference) -> Result<Option<Open>> {
        record::read(&self.guard_path(reference)).step("read who may use the image")
    }

    async fn record(&self, reference: &Reference, open: Open) -> Result<()> {
        let path = self.guard_path(reference);
        blocking(move || record::write(&path, &open)).await.step("record who may use the image")
    }

    fn guard_path(&self, reference: &Reference) -> PathBuf {
        self.folder.guarded().join(Digest::of(reference.name()).hex())
    }

    /// The file that says that this agent fetched an image.
    fn mark(&self, id: &ImageId) -> Option<PathBuf> {
        let hex = id.0.trim_start_matches("sha256:");
        let digest: Digest = format!("sha256:{hex}").parse().ok()?;
        Some(self.folder.pulled().join(digest.hex()))
    }

    async fn all(&self) -> Result<Vec<proto::Image>> {
        Ok(self.client.call(proto::ListImagesRequest {}).await.to("list images")?.images)
    }

    async fn status(&self, name: String) -> Result<Option<proto::Image>> {
        let request = proto::ImageStatusRequest { image: spec(name) };
        Ok(self.client.call(request).await.to("look for the image")?.image)
    }
}

/// The engine is only ever given the full name, since it would take a short one for part of an id.
fn parse(text: &str) -> Result<Reference> {
    let reference: Reference = text.parse()?;
    if reference.name() == SELF_IMAGE {
        let reason = "only the built-in runtime has it".to_owned();
        return Err(Error::Pull { reference: text.to_owned(), reason });
    }
    Ok(reference)
}

fn spec(name: impl ToString) -> Option<ImageSpec> {
    Some(ImageSpec { image: name.to_string() })
}

fn refusal(reference: &str, reason: String) -> Error {
    let (words, reference) = (reason.to_lowercase(), reference.to_owned());
    match DENIALS.iter().any(|denial| words.contains(denial)) {
        true => Error::PullDenied { reference },
        false => Error::Pull { reference, reason },
    }
}

fn admission(reference: &Reference, image: &proto::Image, login: &Credentials) -> Digest {
    let Credentials { username, password } = login;
    Digest::of(format!("{} {} {username:?} {password:?}", reference.name(), image.id))
}

fn described(reference: &Reference, image: proto::Image) -> Image {
    let own = format!("{}@", reference.name());
    let pinned_reference = match reference.version {
        Version::Digest(_) => Some(reference.to_string()),
        Version::Tag(_) => image.repo_digests.into_iter().find(|name| name.starts_with(&own)),
    };
    Image {
        pinned_reference: pinned_reference.unwrap_or_else(|| image.id.clone()),
        user: image.uid.map_or(image.username, |uid| uid.value.to_string()),
        size: image.size,
        id: ImageId(image.id),
    }
}
