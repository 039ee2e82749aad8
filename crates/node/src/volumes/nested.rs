//! Mount points inside the agent's own volumes, where the runtime cannot make them: by the time it
//! comes to the inner mount, the outer one is read-only.

use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};

use runtime::Mount;

/// Makes a place for each mount that lies directly in one of the `projected` volumes.
///
/// No container can write to those, so every link in them is the agent's, and stays inside.
pub(crate) fn make_mount_points(mounts: &[Mount], projected: &[PathBuf]) -> io::Result<()> {
    for inner in mounts {
        let around = mounts.iter().filter_map(|outer| Some((outer, within(outer, inner)?)));
        let nearest = around.min_by_key(|(_, path)| path.components().count());
        let Some((outer, path)) = nearest else { continue };
        let place = outer.source.join(path);
        if !projected.contains(&outer.source) || place.exists() {
            continue;
        }
        if inner.source.is_dir() {
            fs::create_dir_all(place)?;
        } else {
            fs::create_dir_all(place.parent().unwrap_or(&outer.source))?;
            File::create_new(place)?;
        }
    }
    Ok(())
}

/// The way down from `outer` to `inner`, if there is one.
fn within<'a>(outer: &Mount, inner: &'a Mount) -> Option<&'a Path> {
    let path = inner.destination.strip_prefix(&outer.destination).ok()?;
    let descends = path.components().all(|part| matches!(part, Component::Normal(_)));
    (descends && path.file_name().is_some()).then_some(path)
}
