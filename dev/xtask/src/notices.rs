//! Prints the third-party notices that a copy of the binary must carry.
//!
//! [`shipped`] asks Cargo which crates go into it, [`licence`] says under which terms each may be
//! taken, and [`texts`] finds what those terms want reproduced.

mod licence;
mod shipped;
mod texts;

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};

use anyhow::{Result, ensure};

const PREFACE: &str = "\
Third-party notices for Bulkhead

Bulkhead's schemas and default roles are derived from Kubernetes, copyright The Kubernetes Authors.
It is linked with the Rust standard library, copyright The Rust Project Contributors. Both are used
under the Apache License 2.0, of which LICENSE is a copy. SQLite and the time zone database are in
the public domain.

The crates below are linked into Bulkhead, or used to build it. None is modified, and the source of
each is published on crates.io under its name and version. Each line gives the licence that is
taken where there is a choice, and the numbers of the crate's notices, which follow the list.
";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The platform that the binary is built for.
    #[arg(long, value_name = "TRIPLE", default_value = "host-tuple")]
    target: String,
}

pub(crate) fn print(arguments: &Arguments) -> Result<()> {
    let (mut list, mut notices, mut refusals) = (String::new(), Notices::default(), String::new());
    for shipped in shipped::crates(&arguments.target)? {
        match licence::choose(&shipped) {
            Ok(terms) => {
                let texts = texts::of(&shipped, &terms)?;
                let numbers = BTreeSet::from_iter(texts.iter().map(|text| notices.number(text)));
                let terms = Vec::from_iter(terms.iter().map(ToString::to_string)).join(" AND ");
                list += &format!("{shipped}: {terms} {:?}\n", Vec::from_iter(numbers));
            }
            Err(why) => refusals += &format!("  {shipped} {why}\n"),
        }
    }
    ensure!(
        refusals.is_empty(),
        "these crates may not go into the binary:\n{refusals}Do without them, or read their terms \
         and add to a list in dev/xtask/src/notices/licence.rs"
    );
    Ok(write!(io::stdout(), "{PREFACE}\n{list}{}", notices.printed)?)
}

/// Most crates have the same few texts, so each is printed once.
#[derive(Default)]
struct Notices {
    /// By their words, since copies differ in layout.
    numbers: HashMap<String, usize>,
    printed: String,
}

impl Notices {
    fn number(&mut self, text: &str) -> usize {
        let (words, next) = (Vec::from_iter(text.split_whitespace()), self.numbers.len() + 1);
        *self.numbers.entry(words.join(" ")).or_insert_with(|| {
            self.printed += &format!("\n{:=^80}\n\n", format!(" Notice {next} "));
            self.printed.extend(text.trim_end().lines().flat_map(|line| [line, "\n"]));
            next
        })
    }
}
