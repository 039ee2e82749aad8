//! Seeded property tests: whatever is sent, nothing panics, and what is written reads back.
//!
//! `BULKHEAD_FUZZ_CASES` raises the number of cases, and `BULKHEAD_FUZZ_SEED` chooses other ones.

mod documents;
mod inputs;
mod texts;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

pub(crate) fn for_all<S: Strategy>(inputs: S, check: impl Fn(S::Value)) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u32>().unwrap());
    let mut runner = TestRunner::new(Config {
        cases: setting("BULKHEAD_FUZZ_CASES").unwrap_or(400),
        rng_seed: RngSeed::Fixed(setting("BULKHEAD_FUZZ_SEED").unwrap_or(1).into()),
        failure_persistence: None,
        ..Config::default()
    });
    let outcome = runner.run(&inputs, |input| {
        check(input);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
