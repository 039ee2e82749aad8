//! What it takes to run a pod again after a reboot with no server. It holds no Secret and no token.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use super::Pod;
use super::history::History;
use crate::folder::{PodFolder, record};
use crate::sources::budget::Sizes;
use crate::sources::{Contents, Data, Key};

/// `None` for one that is known not to exist.
type ConfigMaps<D> = BTreeMap<String, Option<D>>;

/// A pod that has run on this node, and has not ended.
#[derive(Clone, Debug, Default)]
pub(crate) struct Checkpoint {
    pub(crate) pod: Arc<Pod>,
    config_maps: ConfigMaps<Arc<Data>>,
    /// What its Secrets take of the node's budget.
    pub(super) secret_sizes: Sizes,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    pod: Arc<Pod>,
    config_maps: ConfigMaps<BTreeMap<String, ByteString>>,
    secret_sizes: Sizes,
}

impl Checkpoint {
    /// One without its history counts as none: it could run a finished container a second time.
    pub(crate) fn load(folder: &PodFolder) -> Option<Self> {
        let Stored { pod, config_maps, secret_sizes } = record::load(&folder.checkpoint())?;
        let data = |map: BTreeMap<String, ByteString>| {
            Arc::new(map.into_iter().map(|(key, value)| (key, value.0.into())).collect())
        };
        let config_maps =
            config_maps.into_iter().map(|(name, map)| (name, map.map(data))).collect();
        History::load(folder).has_runs().then_some(Self { pod, config_maps, secret_sizes })
    }

    pub(super) fn save(self, folder: &PodFolder) -> io::Result<()> {
        let Self { pod, config_maps, secret_sizes } = self;
        let bytes = |data: Arc<Data>| {
            data.iter()
                .map(|(key, value)| (key.clone(), ByteString(value.expose().into())))
                .collect()
        };
        let config_maps =
            config_maps.into_iter().map(|(name, map)| (name, map.map(bytes))).collect();
        record::save(&folder.checkpoint(), &Stored { pod, config_maps, secret_sizes })
    }

    pub(crate) fn remove(folder: &PodFolder) -> io::Result<()> {
        record::remove(&folder.checkpoint())
    }

    /// The checkpoint that follows `earlier`. Of the `sources` it takes the ConfigMaps alone.
    pub(super) fn after(
        earlier: Option<&Self>,
        pod: Arc<Pod>,
        sources: &Contents,
        secret_sizes: Sizes,
    ) -> Self {
        let mut config_maps =
            earlier.map(|earlier| earlier.config_maps.clone()).unwrap_or_default();
        for source in &sources.0 {
            if let (Key::ConfigMap(name), Ok(data)) = source {
                config_maps.insert(name.clone(), data.clone());
            }
        }
        Self { pod, config_maps, secret_sizes }
    }

    /// Stands in for the ConfigMaps that cannot be read.
    pub(super) fn complete(&self, sources: &mut Contents) {
        for (name, data) in &self.config_maps {
            if let Some(reading @ Err(_)) = sources.0.get_mut(&Key::config_map(name)) {
                *reading = Ok(data.clone());
            }
        }
    }
}

/// A new status or resource version is not worth a write.
impl PartialEq for Checkpoint {
    fn eq(&self, other: &Self) -> bool {
        let ending = |pod: &Pod| (pod.is_deleted(), pod.grace());
        (Arc::ptr_eq(&self.pod, &other.pod) || self.pod.asks_the_same_as(&other.pod))
            && ending(&self.pod) == ending(&other.pod)
            && (&self.config_maps, &self.secret_sizes) == (&other.config_maps, &other.secret_sizes)
    }
}
