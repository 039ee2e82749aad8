//! Waiting on a condition.

use std::time::{Duration, Instant};

/// How long anything may take. It is generous, since it only decides when a test gives up.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Asks until `probe` has an answer. Fails the test if it never does; `what` follows "waiting for".
#[track_caller]
pub fn until_some<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match at_most(PATIENCE, probe) {
        Some(answer) => answer,
        None => panic!("gave up waiting for {what}"),
    }
}

/// Asks until `holds` says yes. Fails the test if it never does.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    until_some(what, || holds().then_some(()));
}

/// Asks until `probe` has an answer or the time is up.
pub fn at_most<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let answer = probe();
        if answer.is_some() || start.elapsed() > limit {
            return answer;
        }
        // Quick things are noticed quickly, and slow ones are not made slower by the asking.
        let pause = start.elapsed() / 30;
        #[expect(clippy::disallowed_methods, reason = "this is how tests wait on a condition")]
        std::thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}
