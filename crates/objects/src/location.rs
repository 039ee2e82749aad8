//! Where a walk over a document has got to. It lives on the stack and is spelled out only when
//! something is reported, so walking a good document allocates nothing.

use std::fmt;

/// The most places that one walk reports.
const MAX_FINDINGS: usize = 100;
/// Keys are cut to this many characters, so that a report stays small however long they are.
pub(crate) const MAX_KEY_LENGTH: usize = 320;

/// Prints as `spec.containers[0].name`.
#[derive(Clone, Copy)]
pub(crate) enum Location<'a> {
    Root,
    Key(&'a Location<'a>, &'a str),
    Index(&'a Location<'a>, usize),
}

impl<'a> Location<'a> {
    pub(crate) fn key(&'a self, key: &'a str) -> Self {
        Self::Key(self, key)
    }

    pub(crate) fn index(&'a self, index: usize) -> Self {
        Self::Index(self, index)
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Key(Self::Root, key) => write!(out, "{key:.MAX_KEY_LENGTH$}"),
            Self::Key(parent, key) => write!(out, "{parent}.{key:.MAX_KEY_LENGTH$}"),
            Self::Index(parent, index) => write!(out, "{parent}[{index}]"),
        }
    }
}

/// The first places at which a walk found something, such as an unknown field.
#[derive(Default)]
pub(crate) struct Findings(Vec<String>);

impl Findings {
    pub(crate) fn note(&mut self, at: &Location<'_>) {
        if self.0.len() < MAX_FINDINGS {
            self.0.push(at.to_string());
        }
    }

    pub(crate) fn into_paths(self) -> Vec<String> {
        self.0
    }
}
