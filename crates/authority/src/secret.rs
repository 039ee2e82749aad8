//! Values that must stay out of logs, and where new ones come from.

use std::fmt;

use ring::rand::{self, SystemRandom};
use zeroize::{Zeroize, Zeroizing};

/// A value that cannot be printed by accident, and is wiped when dropped.
#[derive(Clone)]
pub struct Secret<T: Zeroize>(Zeroizing<T>);

/// The contents of a sealed value.
pub type SecretBytes = Secret<Vec<u8>>;

impl<T: Zeroize> From<T> for Secret<T> {
    fn from(value: T) -> Self {
        Self(Zeroizing::new(value))
    }
}

impl<T: Zeroize> Secret<T> {
    /// The value itself.
    pub fn expose(&self) -> &T {
        &self.0
    }
}

impl<T: Zeroize> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// The operating system gave no random bytes, without which nothing can be signed or sealed.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the system's random number generator failed; check that getrandom(2) is allowed")]
pub struct NoRandomness;

pub(crate) fn random<const N: usize>() -> Result<[u8; N], NoRandomness> {
    rand::generate(&SystemRandom::new()).map(rand::Random::expose).map_err(|_| NoRandomness)
}
