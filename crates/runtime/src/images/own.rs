//! The image that is made from the running binary.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_int, c_void};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::manifest::Defaults;
use super::{Resolution, Unpacked};
use crate::host::layout::Layout;
use crate::host::program::Program;
use crate::host::record::Draft;
use crate::host::root::{Root, path_of};

const NAME: &str = "bulkhead";

/// Builds the image, unless this binary's is there already.
pub(super) fn build(layout: &Layout) -> io::Result<(Resolution, Unpacked)> {
    let program = Program::open(Path::new(Program::RUNNING))?;
    let id = program.identity().clone();
    let copy = program.install(layout)?;
    let folder = copy.with_extension("root");
    let libraries = loaded_libraries();
    if !folder.exists() {
        let draft = Draft::new(&layout.incoming())?;
        fs::hard_link(&copy, draft.path().join(NAME))?;
        let root = Root::open(draft.path())?;
        libraries.iter().try_for_each(|library| copy_library(Path::new(library), &root))?;
        draft.publish(&folder)?;
    }
    // The image has no loader cache to say where they are.
    let search: BTreeSet<_> =
        libraries.iter().filter_map(|path| Some(path.rsplit_once('/')?.0)).collect();
    let defaults = Defaults {
        entrypoint: Some(vec![format!("/{NAME}")]),
        env: Some(vec![format!("LD_LIBRARY_PATH={}", Vec::from_iter(search).join(":"))]),
        ..Defaults::default()
    };
    let size = fs::metadata(copy)?.len();
    let resolution =
        Resolution { digest: id.clone(), id, user: String::new(), size, private: false };
    Ok((resolution, Unpacked { defaults, layers: vec![folder] }))
}

fn copy_library(library: &Path, root: &Root) -> io::Result<()> {
    let Some((folder, name)) = library.parent().zip(library.file_name()) else { return Ok(()) };
    let folder = root.make_folder(folder)?;
    let mut copy = File::create(path_of(&folder).join(name))?;
    io::copy(&mut File::open(library)?, &mut copy)?;
    copy.set_permissions(Permissions::from_mode(0o755))
}

/// The loader and the shared libraries of this process, by the paths that they were asked for.
#[allow(unsafe_code)]
fn loaded_libraries() -> Vec<String> {
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record, and `found` is the vector lent below.
        let (name, found) = unsafe { ((*object).dlpi_name, &mut *found.cast::<Vec<String>>()) };
        if !name.is_null() {
            // SAFETY: a name is a C string that lasts for this call.
            found.push(unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned());
        }
        0
    }

    let mut found = Vec::<String>::new();
    // SAFETY: `visit` uses `found` as the type that it is, and only during this call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    // The first is the program, and the kernel's own library has no path.
    found.into_iter().skip(1).filter(|name| name.starts_with('/')).collect()
}
