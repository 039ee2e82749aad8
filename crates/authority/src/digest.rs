//! Short, fixed names for bytes.

/// The SHA-256 of `bytes`, in lower-case hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes.as_ref());
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
