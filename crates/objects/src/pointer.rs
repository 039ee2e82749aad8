//! Taking JSON pointers apart.
//!
//! A write follows hundreds of them. Their steps are a few bytes long, for which a plain loop costs
//! far less than the standard library's searches.

use std::borrow::Cow;

/// The first step, and the pointer that follows it.
pub(crate) fn first_step(pointer: &str) -> Option<(&str, &str)> {
    let steps = pointer.strip_prefix('/')?;
    Some(steps.split_at(steps.bytes().position(|byte| byte == b'/').unwrap_or(steps.len())))
}

/// The pointer to the parent, and the last step.
pub(crate) fn last_step(pointer: &str) -> Option<(&str, &str)> {
    let slash = pointer.bytes().rposition(|byte| byte == b'/')?;
    Some((&pointer[..slash], &pointer[slash + 1..]))
}

pub(crate) fn steps(mut pointer: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let step;
        (step, pointer) = first_step(pointer)?;
        Some(step)
    })
}

pub(crate) fn unescape(step: &str) -> Cow<'_, str> {
    let is_escaped = step.bytes().any(|byte| byte == b'~');
    if is_escaped { step.replace("~1", "/").replace("~0", "~").into() } else { step.into() }
}
