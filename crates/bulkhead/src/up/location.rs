//! The flags that say where a cluster's state is, which `up` and `restore` share.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use authority::Keeper;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Location {
    /// The folder of the store, the keys and the kubeconfigs
    /// [default: /var/lib/bulkhead for root, else ~/.local/share/bulkhead]
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// The key that seals Secrets: a file, or a KMS v2 plugin as unix:///PATH. May be repeated: the
    /// first takes new data keys, and all open them [default: keys/sealing.keys in the data folder]
    #[arg(long, value_name = "KEY")]
    pub(crate) sealing_key: Vec<Keeper>,
}

impl Location {
    pub(crate) fn data_dir(&self) -> Result<PathBuf> {
        if let Some(chosen) = &self.data_dir {
            return Ok(chosen.clone());
        }
        if rustix::process::geteuid().is_root() {
            return Ok("/var/lib/bulkhead".into());
        }
        let xdg = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let shared = xdg.or_else(|| Some(env::home_dir()?.join(".local/share")));
        Ok(shared.context("this user has no home folder; give --data-dir")?.join("bulkhead"))
    }

    /// Each place that is named must work, even one that is not needed until the next rotation.
    pub(crate) async fn check_sealing_keys(&self) -> Result<()> {
        for keeper in &self.sealing_key {
            keeper.check().await?;
        }
        Ok(())
    }
}
