//! The flags that say where a cluster's state is, which `up` and `restore` share.

use std::path::PathBuf;

use anyhow::Result;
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
        self.data_dir.clone().map_or_else(crate::usual_folders::own, Ok)
    }

    /// Each place that is named must work, even one that is not needed until the next rotation.
    pub(crate) async fn check_sealing_keys(&self) -> Result<()> {
        for keeper in &self.sealing_key {
            keeper.check().await?;
        }
        Ok(())
    }
}
