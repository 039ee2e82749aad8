//! Which files a secret, configMap, downwardAPI or projected volume holds. No I/O.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    ConfigMapProjection, DownwardAPIProjection, DownwardAPIVolumeFile, KeyToPath,
    ProjectedVolumeSource, SecretProjection, Volume, VolumeProjection,
};

use super::atomic::{File, Files};
use crate::Confidential;
use crate::container::{downward, security};
use crate::pod::{Facts, Pod};
use crate::sources::budget::Sizes;
use crate::sources::{self, Contents, Key};

const DEFAULT_MODE: i32 = 0o644;
/// The least that a file or folder takes in memory.
const PAGE: usize = 4096;

/// The most that one pod's volumes of these kinds may hold. They are in memory, the pod may have no
/// limit, and a short spec can name one large value thousands of times.
pub const ROOM: usize = 64 << 20;

/// Service account tokens, by their path in the volume.
pub type Tokens = BTreeMap<String, Confidential>;

/// The volume as a projected one, of which the other three kinds are special cases.
pub fn of(volume: &Volume) -> Option<ProjectedVolumeSource> {
    let mut only = VolumeProjection::default();
    let default_mode = if let Some(secret) = volume.secret.clone() {
        let name = secret.secret_name.unwrap_or_default();
        only.secret =
            Some(SecretProjection { name, items: secret.items, optional: secret.optional });
        secret.default_mode
    } else if let Some(map) = volume.config_map.clone() {
        let (name, items, optional) = (map.name, map.items, map.optional);
        only.config_map = Some(ConfigMapProjection { name, items, optional });
        map.default_mode
    } else if let Some(downward) = volume.downward_api.clone() {
        only.downward_api = Some(DownwardAPIProjection { items: downward.items });
        downward.default_mode
    } else {
        return volume.projected.clone();
    };
    Some(ProjectedVolumeSource { default_mode, sources: Some(vec![only]) })
}

/// The volume's files, and how much of `room` they take. Where two sources give the same path, the
/// later one wins.
pub fn files(
    volume: &ProjectedVolumeSource,
    facts: &Facts,
    tokens: &Tokens,
    room: usize,
) -> Result<(Files, usize), String> {
    let default_mode = volume.default_mode.unwrap_or(DEFAULT_MODE);
    let mut projection = Projection { facts, default_mode, files: Files::new(), room };
    for source in volume.sources.iter().flatten() {
        if let Some(SecretProjection { name, items, optional }) = &source.secret {
            projection.add_keys(&Key::secret(name), items.as_deref(), *optional)?;
        }
        if let Some(ConfigMapProjection { name, items, optional }) = &source.config_map {
            projection.add_keys(&Key::config_map(name), items.as_deref(), *optional)?;
        }
        for item in source.downward_api.iter().flat_map(|api| api.items.iter().flatten()) {
            projection.add_field(item)?;
        }
        if let Some(token) = &source.service_account_token {
            let value = tokens.get(&token.path).ok_or("its token has not been issued")?;
            projection.add_token(&token.path, value)?;
        }
    }
    Ok((projection.files, room - projection.room))
}

/// The memory that each of the pod's Secrets takes on the node: that of its files, which are made
/// of whole pages, or else of the copy that the agent keeps for variables and pulls.
pub fn secret_sizes(pod: &Pod, sources: &Contents) -> Sizes {
    let pages = |bytes: usize| bytes.max(1).next_multiple_of(PAGE) as u64;
    let mut sizes = Sizes::new();
    let volumes = pod.spec.volumes.iter().flatten().filter_map(of);
    let mounted = volumes.flat_map(|volume| volume.sources).flatten().filter_map(|it| it.secret);
    for SecretProjection { name, items, .. } in mounted {
        let Ok(Some(data)) = sources.all(&Key::secret(&name), None) else { continue };
        let values: Vec<_> = match items.as_deref().unwrap_or_default() {
            [] => data.values().collect(),
            items => items.iter().filter_map(|item| data.get(&item.key)).collect(),
        };
        *sizes.entry(name).or_default() +=
            values.iter().map(|it| pages(it.expose().len())).sum::<u64>();
    }
    for source in &sources.0 {
        if let (Key::Secret(name), Ok(Some(data))) = source {
            let size = sizes.entry(name.clone()).or_default();
            *size = pages(sources::bytes_in(data)).max(*size);
        }
    }
    sizes
}

struct Projection<'a> {
    facts: &'a Facts,
    default_mode: i32,
    files: Files,
    room: usize,
}

impl Projection<'_> {
    fn add(
        &mut self,
        path: &str,
        contents: Confidential,
        mode: Option<i32>,
        owner: Option<u32>,
    ) -> Result<(), String> {
        let size = contents.expose().len() + PAGE * path.split('/').count();
        self.room = self.room.checked_sub(size).ok_or_else(|| {
            format!("the pod's projected files come to more than {} MiB: mount fewer", ROOM >> 20)
        })?;
        let mode = mode.unwrap_or(self.default_mode).cast_unsigned();
        self.files.insert(path.into(), File { contents, mode, owner });
        Ok(())
    }

    fn add_keys(
        &mut self,
        source: &Key,
        items: Option<&[KeyToPath]>,
        optional: Option<bool>,
    ) -> Result<(), String> {
        let sources = &self.facts.sources;
        let items = items.unwrap_or_default();
        if items.is_empty() {
            for (key, value) in sources.all(source, optional)?.into_iter().flatten() {
                self.add(key, value.clone(), None, None)?;
            }
        }
        for item in items {
            if let Some(value) = sources.one(source, &item.key, optional)? {
                self.add(&item.path, value.clone(), item.mode, None)?;
            }
        }
        Ok(())
    }

    fn add_field(&mut self, item: &DownwardAPIVolumeFile) -> Result<(), String> {
        let text = match (&item.field_ref, &item.resource_field_ref) {
            (Some(field), _) => downward::field(self.facts, &field.field_path)?,
            (None, Some(resource)) => downward::resource(self.facts, resource, "")?,
            (None, None) => return Err(format!("the item {:?} names no field", item.path)),
        };
        self.add(&item.path, text.into(), item.mode, None)
    }

    /// A token is closed to other users whenever it is known who must read it.
    fn add_token(&mut self, path: &str, token: &Confidential) -> Result<(), String> {
        let owner = security::common_user(&self.facts.pod)?;
        let reader_is_known = owner.is_some() || security::fs_group(&self.facts.pod)?.is_some();
        self.add(path, token.clone(), reader_is_known.then_some(0o600), owner)
    }
}
