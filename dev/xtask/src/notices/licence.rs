//! The licences under which a crate may go into the binary.

use spdx::{Expression, LicenseReq, Licensee, ParseMode};

use super::shipped::Crate;

/// In order of preference. None puts terms on Bulkhead's own code.
const ALLOWED: [&str; 9] = [
    "Apache-2.0",
    "MIT",
    "Apache-2.0 WITH LLVM-exception",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "ISC",
    "Unicode-3.0",
    "Zlib",
    // It covers only the crate's own files, and the notices say where their source is.
    "MPL-2.0",
];

/// Crates that name only a file, and the licence that it was found to hold in that version.
const READ_BY_HAND: [(&str, &str); 1] = [("rust-criu 0.6.1", "MIT")];

/// Older crates write `MIT/Apache-2.0`.
const SYNTAX: ParseMode = ParseMode { allow_slash_as_or_operator: true, ..ParseMode::STRICT };

/// The allowed licences that together satisfy a crate's SPDX expression, or what is wrong with it.
pub(super) fn choose(shipped: &Crate) -> Result<Vec<LicenseReq>, String> {
    let read = READ_BY_HAND.into_iter().find(|(name, _)| *name == shipped.to_string());
    let declared = shipped.licence.as_deref().or(read.map(|(_, licence)| licence));
    let declared = declared.ok_or("declares no licence")?;
    let expression = Expression::parse_mode(declared, SYNTAX)
        .map_err(|error| format!("declares {declared:?}, which is not SPDX: {}", error.reason))?;
    let allowed = ALLOWED.map(|name| Licensee::parse(name).expect("the list is SPDX"));
    let chosen = expression.minimized_requirements(&allowed);
    chosen.map_err(|_| format!("is under {declared}, which is not allowed"))
}
