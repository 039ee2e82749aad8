//! Feeds bytes to everything that reads a client's. A panic is a finding.
//!
//! `scripts/fuzz` builds this with libFuzzer. Built as usual, it replays the files that it is given.

#![cfg_attr(fuzzing, no_main)]

mod body;
mod text;

fn examine(bytes: &[u8]) {
    body::examine(bytes);
    if let Ok(text) = str::from_utf8(bytes) {
        text::examine(text);
    }
}

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| examine(bytes));

#[cfg(not(fuzzing))]
fn main() -> std::io::Result<()> {
    std::env::args_os().skip(1).try_for_each(|path| std::fs::read(path).map(|file| examine(&file)))
}
