//! The authority, through its public interface.
#![cfg(test)]

mod certificates;
mod enrolment;
mod folder;
mod requests;
mod sealing;
mod tokens;

use std::fs;
use std::path::PathBuf;

use authority::{Authority, Keepers};
use tempfile::TempDir;

/// A key folder that goes away with the test.
struct Keys {
    folder: PathBuf,
    _parent: TempDir,
}

impl Keys {
    fn create() -> (Self, Authority) {
        let parent = TempDir::new().unwrap();
        let folder = parent.path().join("data/keys");
        let authority = Authority::create(&folder).unwrap();
        (Self { folder, _parent: parent }, authority)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.folder.join(name)).unwrap()
    }

    fn keepers(&self, given: &[&str]) -> Keepers {
        Keepers::new(given.iter().map(|it| it.parse().unwrap()).collect(), &self.folder)
    }

    /// Puts the key of `newer` in front of ours, as a rotation would.
    fn rotate(&self, name: &str, newer: &Self) -> Authority {
        fs::write(self.folder.join(name), [newer.read(name), self.read(name)].concat()).unwrap();
        Authority::open(&self.folder).unwrap()
    }
}
