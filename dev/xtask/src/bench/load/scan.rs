//! Finds a few things in JSON text without decoding it.

use std::sync::OnceLock;

use regex::bytes::Regex;

pub(crate) struct Needle(&'static str, OnceLock<Regex>);

static VERSION: Needle = Needle::new(r#""resourceVersion":""#);
static ITEMS: Needle = Needle::new(r#""items":"#);
/// A list's own metadata ends within this many bytes.
const HEAD_BYTES: usize = 1024;

impl Needle {
    pub(crate) const fn new(text: &'static str) -> Self {
        Self(text, OnceLock::new())
    }

    /// The text that follows each occurrence.
    pub(crate) fn after_each<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let literal = || Regex::new(&regex::escape(self.0)).expect("an escaped text is a pattern");
        self.1.get_or_init(literal).find_iter(text).map(|found| &text[found.end()..])
    }

    pub(crate) fn count(&self, text: &[u8]) -> usize {
        self.after_each(text).count()
    }

    /// The numbers that follow it.
    pub(super) fn numbers<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = u64> {
        self.after_each(text).filter_map(|rest| {
            let digits = rest.split(|byte| !byte.is_ascii_digit()).next()?;
            str::from_utf8(digits).ok()?.parse().ok()
        })
    }
}

/// The resource version of an object, or of the one in an event.
pub(super) fn version(text: &[u8]) -> Option<u64> {
    VERSION.numbers(text).next()
}

/// What is kept of a list as it goes by.
#[derive(Default)]
pub(crate) struct Listing {
    head: Vec<u8>,
    /// Too short for a whole needle, but it may hold the beginning of one.
    tail: Vec<u8>,
    versions: usize,
}

impl Listing {
    pub(super) fn take_in(&mut self, chunk: &[u8]) {
        self.head.extend(chunk.iter().take(HEAD_BYTES - self.head.len()));
        self.tail.extend_from_slice(chunk);
        self.versions += VERSION.count(&self.tail);
        self.tail.drain(..self.tail.len().saturating_sub(VERSION.0.len() - 1));
    }

    /// The list's own, which both servers write before the items.
    pub(super) fn version(&self) -> Option<u64> {
        let items = ITEMS.after_each(&self.head).next()?;
        version(&self.head[..self.head.len() - items.len()])
    }

    /// Each has one version, as has the list.
    pub(crate) fn items(&self) -> usize {
        self.versions.saturating_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, chunk_bytes: usize) -> (Option<u64>, usize) {
        let mut listing = Listing::default();
        text.as_bytes().chunks(chunk_bytes).for_each(|chunk| listing.take_in(chunk));
        (listing.version(), listing.items())
    }

    #[test]
    fn a_list_reads_the_same_however_it_is_cut() {
        let items = [r#"{"metadata":{"resourceVersion":"7"}}"#; 40].join(",");
        let list = format!(r#"{{"metadata":{{"resourceVersion":"90"}},"items":[{items}]}}"#);
        for chunk_bytes in 1..100 {
            assert_eq!(read(&list, chunk_bytes), (Some(90), 40));
        }
    }

    #[test]
    fn an_item_s_version_is_not_taken_for_the_list_s() {
        let list = r#"{"items":[{"metadata":{"resourceVersion":"7"}}],"metadata":{"resourceVersion":"9"}}"#;
        assert_eq!(read(list, 1000), (None, 1));
    }
}
