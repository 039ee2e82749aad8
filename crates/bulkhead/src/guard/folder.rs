//! The guard's folder. The API server reads it too, so every file is replaced whole.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use guard::{Roster, Settings, configuration};
use objects::codec::{self, Format};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::up::refuse_strangers;

pub(super) const SETTINGS: &str = "guard.yaml";
pub(super) const KEYS: &str = "keys";
pub(super) const AUTHORIZATION: &str = "authorization.yaml";
pub(super) const AUTHORIZATION_KUBECONFIG: &str = "authorization.kubeconfig";
pub(super) const ADMISSION: &str = "admission.yaml";
pub(super) const ADMISSION_KUBECONFIG: &str = "admission.kubeconfig";
pub(super) const INSTALL: &str = "install.yaml";
const ROSTER: &str = "roster.yaml";

/// The format of the whole folder, as `version` in [`SETTINGS`].
const VERSION: u64 = 1;

/// Its path is absolute and is text, as the API server's files need it.
#[derive(Clone)]
pub(super) struct Folder(String);

impl Folder {
    pub(super) fn at(path: &Path) -> Result<Self> {
        let path: PathBuf = path::absolute(path)?.components().collect();
        refuse_strangers(&path)?;
        let text = path.to_str().with_context(|| {
            format!("{} is not UTF-8, so YAML cannot name it; choose another --dir", path.display())
        })?;
        Ok(Self(text.to_owned()))
    }

    pub(super) fn create(&self) -> Result<()> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        made.map_err(|error| anyhow!("cannot make the folder {}: {error}", self.0))
    }

    /// Keeps `init` and a running guard from undoing each other's writes.
    pub(super) fn lock(&self) -> Result<File> {
        let locked = File::open(&self.0).and_then(|folder| folder.lock().map(|()| folder));
        locked.map_err(|error| anyhow!("cannot lock the folder {}: {error}", self.0))
    }

    pub(super) fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.0)
    }

    pub(super) fn settings(&self) -> Result<Settings> {
        self.read(SETTINGS)?.with_context(|| {
            format!("there is no {}; run `bulkhead guard init` first", self.path(SETTINGS))
        })
    }

    /// There is none until a guard has read the cluster.
    pub(super) fn roster(&self) -> Result<Option<Roster>> {
        self.read(ROSTER)
    }

    /// Saves a running guard's roster, and tells it to the API server, which reloads its file.
    pub(super) fn publish(&self, roster: &Roster) -> Result<()> {
        let _lock = self.lock()?;
        // `init` may have changed the mode, or the format, since this guard started.
        let settings = self.settings()?;
        self.write(ROSTER, roster)?;
        if settings.is_managed() {
            return Ok(());
        }
        self.write(AUTHORIZATION, &self.authorization(&settings, Some(roster))?)
    }

    pub(super) fn authorization(
        &self,
        settings: &Settings,
        roster: Option<&Roster>,
    ) -> Result<Value> {
        let (existing, kubeconfig) =
            (self.read(AUTHORIZATION)?, self.path(AUTHORIZATION_KUBECONFIG));
        Ok(configuration::authorization(existing.as_ref(), settings, roster, &kubeconfig))
    }

    pub(super) fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.path(name);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| anyhow!("cannot read {path}: {error}"))?,
        };
        let damaged = |why: &str| {
            format!("{path} is damaged{why}; mend it, or remove it and run `bulkhead guard init`")
        };
        // The parser's own message could quote a key.
        let mut document = codec::decode(&bytes, Format::Yaml).map_err(|error| {
            anyhow!(damaged(
                &error.line.map_or_else(String::new, |line| format!(" at line {line}"))
            ))
        })?;
        let fields = document.value.as_object_mut().with_context(|| damaged(""))?;
        if name == SETTINGS
            && let Some(version) = fields.remove("version")
        {
            let version =
                version.as_u64().with_context(|| damaged(" (its version is no number)"))?;
            ensure!(
                version <= VERSION,
                "{path} has format version {version}, and this release reads {VERSION}; run a newer \
                 release (nothing was changed)"
            );
        }
        serde_json::from_value(document.value)
            .map_err(|error| anyhow!(damaged(&format!(" ({error})"))))
    }

    /// Leaves a file alone, with its comments, if it says the same already.
    pub(super) fn write(&self, name: &str, document: &impl Serialize) -> Result<()> {
        let mut document = serde_json::to_value(document)?;
        if self.read::<Value>(name).is_ok_and(|old| old.as_ref() == Some(&document)) {
            return Ok(());
        }
        if name == SETTINGS {
            document["version"] = VERSION.into();
        }
        self.write_text(name, &codec::to_yaml(&document))
    }

    pub(super) fn write_text(&self, name: &str, text: &str) -> Result<()> {
        let path = self.path(name);
        authority::write_private(&path, text.as_bytes()).map_err(|error| {
            anyhow!("cannot write {path}: {error}; check its folder's permissions and space")
        })
    }
}
