//! A pod's volumes.
//!
//! Whatever comes from the server is worked out by [`projection`], and written by [`atomic`] to
//! memory from [`mount`]. [`plain`] volumes are only made or checked. A [`claimed`] one is a
//! folder in the node's [`store`] or on the host, whose [`ownership`] follows the pod's group.

pub mod atomic;
pub mod claimed;
pub mod mount;
pub(crate) mod nested;
pub mod ownership;
pub mod plain;
pub mod projection;
pub mod store;
pub mod sub_path;
pub mod token;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ProjectedVolumeSource, Volume};
use runtime::{MemoryAccount, SandboxId};

use self::token::Token;
use crate::agent::Agent;
use crate::container::security;
use crate::folder::PodFolder;
use crate::pod::Facts;
use crate::pod::worker::Standing;

/// Begins the name of the volume that the server adds to every pod that does not decline it.
const AUTOMATIC_VOLUME: &str = "kube-api-access-";

/// Makes one pod's volumes and keeps them current.
pub(crate) struct Volumes {
    agent: Arc<Agent>,
    folder: PodFolder,
    /// The sandbox that some of the volumes have been made for, while others are missing.
    pub(crate) unfinished: Option<SandboxId>,
    /// By volume name and path.
    tokens: BTreeMap<(String, String), Token>,
    /// What each volume takes of the pod's [`projection::ROOM`], by name.
    sizes: BTreeMap<String, usize>,
}

/// What the volumes are made from this time.
pub(crate) struct Occasion<'a> {
    pub(crate) facts: &'a Facts,
    pub(crate) account: MemoryAccount,
    pub(crate) standing: Standing,
}

impl Occasion<'_> {
    /// Each watch returns at a time of its own, so a pod's Secret can come before the list of pods.
    fn lacks_server(&self) -> bool {
        self.standing == Standing::Remembered && !self.facts.sources.have_come_from_the_server()
    }
}

impl Volumes {
    pub(crate) fn new(agent: Arc<Agent>, folder: PodFolder) -> Self {
        Self { agent, folder, unfinished: None, tokens: BTreeMap::new(), sizes: BTreeMap::new() }
    }

    /// When the next token is due for renewal.
    pub(crate) fn next_renewal(&self) -> Option<Timestamp> {
        self.tokens.values().map(|token| token.renew_at).min()
    }

    pub(crate) fn forget_tokens(&mut self) {
        self.tokens.clear();
    }

    /// Makes a volume, or brings it up to date.
    pub(crate) async fn set_up(
        &mut self,
        volume: &Volume,
        occasion: &Occasion<'_>,
    ) -> Result<(), String> {
        let (facts, account) = (occasion.facts, occasion.account.clone());
        let path = self.folder.volume(&volume.name).map_err(|error| error.to_string())?;
        let group = security::fs_group(&facts.pod)?;
        let done = if let Some(mut projected) = projection::of(volume) {
            if occasion.lacks_server() && volume.name.starts_with(AUTOMATIC_VOLUME) {
                do_without_tokens(&mut projected, &path);
            }
            let tokens = self.tokens(&volume.name, &projected, facts).await?;
            let others = self.sizes.iter().filter(|(name, _)| **name != volume.name);
            let room = projection::ROOM.saturating_sub(others.map(|(_, size)| size).sum());
            let (files, size) = projection::files(&projected, facts, &tokens, room)?;
            self.sizes.insert(volume.name.clone(), size);
            let write = move |_: &PodFolder| {
                mount::unswappable(&path)?;
                atomic::write(&path, &files, group, &account)
            };
            self.folder.work(write).await
        } else if claimed::is_claimed(volume) {
            let done = claimed::set_up(&self.agent, &self.folder, &facts.pod, volume, group).await;
            done.map_err(std::io::Error::other)
        } else if let Some(source) = volume.host_path.clone() {
            self.folder.work(move |_| plain::host_path(&source)).await
        } else {
            let source = volume.empty_dir.clone().unwrap_or_default();
            self.folder.work(move |_| plain::empty_dir(&path, &source, group)).await
        };
        done.map_err(|error| error.to_string())
    }

    async fn tokens(
        &mut self,
        volume: &str,
        projected: &ProjectedVolumeSource,
        facts: &Facts,
    ) -> Result<projection::Tokens, String> {
        let mut tokens = projection::Tokens::new();
        let sources = projected.sources.iter().flatten();
        for wanted in sources.filter_map(|source| source.service_account_token.as_ref()) {
            let key = (volume.to_owned(), wanted.path.clone());
            let token = match self.tokens.get(&key) {
                Some(token) if Timestamp::now() < token.renew_at => token.clone(),
                _ => token::request(&self.agent, &facts.pod, wanted).await.map_err(|error| {
                    let account = facts.pod.service_account();
                    format!("no token was issued for the service account {account:?}: {error}")
                })?,
            };
            tokens.insert(wanted.path.clone(), token.value.clone());
            self.tokens.insert(key, token);
        }
        Ok(tokens)
    }
}

/// Nearly every pod has a token that it never asked for, and that is of no use while the server is
/// away. So that one does not hold the pod up after a reboot: it is added when the server is back.
fn do_without_tokens(projected: &mut ProjectedVolumeSource, volume: &Path) {
    if let Some(sources) = &mut projected.sources {
        sources.retain(|source| {
            source.service_account_token.as_ref().is_none_or(|it| volume.join(&it.path).exists())
        });
    }
}
