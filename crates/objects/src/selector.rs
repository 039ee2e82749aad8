//! Label and field selectors, as they appear in queries and in objects.

mod field;
mod label;

pub use field::{FieldSelector, Term};
pub use label::LabelSelector;

/// The longest selector that is parsed, in bytes. It bounds what matching one object can cost.
pub const MAX_LENGTH: usize = 16 * 1024;

/// Why a selector is refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

fn check_length(text: &str) -> Result<(), Error> {
    if text.len() > MAX_LENGTH {
        return Err(Error(format!("a selector may be at most {MAX_LENGTH} bytes long")));
    }
    Ok(())
}
