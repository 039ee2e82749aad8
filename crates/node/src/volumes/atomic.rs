//! Replaces all the files of a volume at once.
//!
//! The files are in a folder named for the time, `..data` links to that folder, and each visible
//! name links through `..data`. Programs that reload their configuration watch for that link.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{
    FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown, fchown, symlink,
};
use std::path::{Component, Path, PathBuf};

use jiff::Timestamp;
use runtime::{MemoryAccount, remove_tree};

use crate::Confidential;
use crate::folder::{absent_is_fine, entries};

const DATA: &str = "..data";
/// How many files are open at one time.
const BATCH: usize = 64;

/// One file of a volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub contents: Confidential,
    pub mode: u32,
    /// Its owner, if not the agent's user.
    pub owner: Option<u32>,
}

/// The files of a volume, by their paths within it.
pub type Files = BTreeMap<PathBuf, File>;

/// Makes `volume` hold exactly `files`, all readable by `group`. Equal files are left untouched.
///
/// The memory that they take is charged to `account`.
pub fn write(
    volume: &Path,
    files: &Files,
    group: Option<u32>,
    account: &MemoryAccount,
) -> io::Result<()> {
    let visible = files.keys().map(|path| first_name(path)).collect::<io::Result<BTreeSet<_>>>()?;
    let data = volume.join(DATA);
    if !holds(&data, files, group).unwrap_or(false) {
        let name = Timestamp::now().strftime("..%Y_%m_%d_%H_%M_%S.%N").to_string();
        share_folder(volume, group)?;
        if let Err(error) = fill(&volume.join(&name), files, group, account) {
            remove_tree(&volume.join(&name))?;
            return Err(error);
        }
        let draft = volume.join("..data_tmp");
        absent_is_fine(fs::remove_file(&draft))?;
        symlink(&name, &draft)?;
        fs::rename(draft, &data)?;
    }
    for name in &visible {
        if volume.join(name).symlink_metadata().is_err() {
            symlink(Path::new(DATA).join(name), volume.join(name))?;
        }
    }
    let current = fs::read_link(&data)?;
    for entry in entries(volume)? {
        let name = entry.file_name().unwrap_or_default();
        if name == DATA || name == current || visible.contains(name) {
            continue;
        }
        // Anything else was made for a subPath or as a mount point, and is in use.
        if entry.is_symlink() || is_reserved(name) {
            remove_tree(&entry)?;
        }
    }
    Ok(())
}

/// The name that shows at the top of the volume. Fails for a path that could leave its folder.
fn first_name(path: &Path) -> io::Result<&OsStr> {
    let mut parts = path.components().filter(|part| *part != Component::CurDir);
    match parts.next() {
        Some(Component::Normal(name))
            if !is_reserved(name) && parts.all(|part| matches!(part, Component::Normal(_))) =>
        {
            Ok(name)
        }
        _ => Err(io::Error::other(format!(
            "{path:?} is not a path within the volume: it must be relative, without \"..\""
        ))),
    }
}

fn is_reserved(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"..")
}

fn fill(
    folder: &Path,
    files: &Files,
    group: Option<u32>,
    account: &MemoryAccount,
) -> io::Result<()> {
    fs::create_dir(folder)?;
    share_folder(folder, group)?;
    for batch in Vec::from_iter(files).chunks(BATCH) {
        let begin =
            |(path, file): &(&PathBuf, &File)| Ok((create(folder, path, group)?, (*file).clone()));
        let batch = batch.iter().map(begin).collect::<io::Result<Vec<_>>>()?;
        // A page is charged to whoever first writes it.
        let lengths =
            batch.iter().map(|(open, file)| (open.as_fd(), file.contents.expose().len() as u64));
        account.reserve(&lengths.collect::<Vec<_>>())?;
        for (open, file) in batch {
            open.write_all_at(file.contents.expose(), 0)?;
            fchown(&open, file.owner, group)?;
            open.set_permissions(Permissions::from_mode(mode(&file, group)))?;
        }
    }
    Ok(())
}

fn create(folder: &Path, relative: &Path, group: Option<u32>) -> io::Result<fs::File> {
    let path = folder.join(relative);
    fs::create_dir_all(path.parent().unwrap_or(folder))?;
    for parent in path.ancestors().skip(1).take_while(|parent| *parent != folder) {
        share_folder(parent, group)?;
    }
    // The pod can reach this folder before it is linked, so the file begins closed to it.
    fs::File::options().write(true).create_new(true).mode(0o600).open(path)
}

fn share_folder(folder: &Path, group: Option<u32>) -> io::Result<()> {
    chown(folder, None, group)?;
    fs::set_permissions(folder, Permissions::from_mode(group.map_or(0o755, |_| 0o2755)))
}

fn mode(file: &File, group: Option<u32>) -> u32 {
    file.mode & 0o777 | group.map_or(0, |_| 0o440)
}

fn holds(folder: &Path, files: &Files, group: Option<u32>) -> io::Result<bool> {
    for (relative, file) in files {
        let path = folder.join(relative);
        if path.metadata()?.mode() & 0o777 != mode(file, group)
            || Confidential::from(fs::read(path)?) != file.contents
        {
            return Ok(false);
        }
    }
    Ok(count_files(folder)? == files.len())
}

fn count_files(folder: &Path) -> io::Result<usize> {
    fs::read_dir(folder)?
        .map(|entry| {
            let entry = entry?;
            if entry.file_type()?.is_dir() { count_files(&entry.path()) } else { Ok(1) }
        })
        .sum()
}
