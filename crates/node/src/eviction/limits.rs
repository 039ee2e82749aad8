//! A pod's limits on disk space. No I/O.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Container;

use crate::container::resources;
use crate::pod::Pod;
use crate::volumes::plain;

const STORAGE: &str = "ephemeral-storage";

/// What a pod has on the disk.
#[derive(Debug, Default)]
pub struct DiskUse {
    /// The bytes that each container has written to its own file system and its logs.
    pub containers: BTreeMap<String, u64>,
    /// The bytes in each emptyDir that is on the disk.
    pub volumes: BTreeMap<String, u64>,
    /// The bytes in `/etc/hosts` and its like, which the containers share and can write to.
    pub etc: u64,
    pub inodes: u64,
}

impl DiskUse {
    pub(super) fn bytes(&self) -> u64 {
        let parts = self.containers.values().chain(self.volumes.values());
        parts.fold(self.etc, |sum, part| sum.saturating_add(*part))
    }
}

/// Whether there is any reason to measure the pod.
pub fn has_any(pod: &Pod) -> bool {
    volume_limits(pod).next().is_some() || pod.containers().any(|(_, each)| limit(each).is_some())
}

/// The first limit that the pod has broken, in words.
pub fn breach(pod: &Pod, used: &DiskUse) -> Option<String> {
    let volumes = volume_limits(pod).filter_map(|(name, most)| {
        Some((format!("emptyDir {name:?}"), *used.volumes.get(name)?, most))
    });
    let containers = pod.containers().filter_map(|(_, container @ Container { name, .. })| {
        Some((format!("container {name:?}"), *used.containers.get(name)?, limit(container)?))
    });
    let whole = resources::pod_limit(pod, STORAGE);
    let whole = whole.map(|millis| ("the pod".to_owned(), used.bytes(), millis / 1000));
    let (what, bytes, most) =
        volumes.chain(containers).chain(whole).find(|(_, bytes, most)| bytes > most)?;
    let [bytes, most] = [bytes, most].map(resources::size);
    Some(format!("{what} took {bytes} of disk space, and its limit is {most}"))
}

fn limit(container: &Container) -> Option<u64> {
    Some(resources::limit(container, STORAGE).ok()?? / 1000)
}

fn volume_limits(pod: &Pod) -> impl Iterator<Item = (&str, u64)> {
    plain::on_disk(pod).filter_map(|(name, source)| {
        let most = resources::whole(source.size_limit.as_ref()?).ok()?;
        (most > 0).then_some((name, most))
    })
}
