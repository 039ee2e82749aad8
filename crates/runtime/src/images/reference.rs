//! Image names: `[registry/]repository[:tag][@digest]`.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use super::digest::Digest;
use crate::{Error, Result};

const DOCKER_HUB: &str = "docker.io";

/// The full name without tag or digest, such as `docker.io/library/busybox` for `busybox:1`.
///
/// Pull secrets are matched against it.
pub fn registry_and_repository(reference: &str) -> Result<String> {
    Ok(reference.parse::<Reference>()?.name())
}

/// An image name with its defaults filled in. Every part is safe in a URL.
#[derive(Clone, Debug)]
pub(crate) struct Reference {
    registry: String,
    pub(crate) repository: String,
    pub(crate) version: Version,
}

/// Which image of a repository.
#[derive(Clone, Debug)]
pub(crate) enum Version {
    Tag(String),
    Digest(Digest),
}

impl Reference {
    pub(crate) fn name(&self) -> String {
        format!("{}/{}", self.registry, self.repository)
    }

    /// The host and port that serve the registry.
    pub(crate) fn authority(&self) -> &str {
        if self.registry == DOCKER_HUB { "registry-1.docker.io" } else { &self.registry }
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        let (rest, digest) = match text.split_once('@') {
            Some((rest, digest)) => (rest, Some(digest.parse()?)),
            None => (text, None),
        };
        let (name, tag) =
            rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((rest, "latest"));
        let (registry, path) = match name.split_once('/') {
            Some(("index.docker.io", path)) => (DOCKER_HUB, path),
            Some((host, path)) if host == "localhost" || host.contains(['.', ':']) => (host, path),
            _ => (DOCKER_HUB, name),
        };
        if !is_authority(registry) {
            return Err("its registry must be a host name or address, with an optional port");
        }
        if name.len() > 255 || !path.split('/').all(is_path_component) {
            return Err(
                "its repository must be up to 255 lower-case letters, digits and separators",
            );
        }
        if !is_tag(tag) {
            return Err("its tag must be up to 128 letters, digits, '_', '.' and '-'");
        }
        let official = registry == DOCKER_HUB && !path.contains('/');
        Ok(Self {
            registry: registry.to_ascii_lowercase(),
            repository: if official { format!("library/{path}") } else { path.to_owned() },
            version: digest.map_or_else(|| Version::Tag(tag.to_owned()), Version::Digest),
        })
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).map_err(|reason| Error::InvalidReference {
            reference: text.to_owned(),
            reason: reason.to_owned(),
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.version {
            Version::Tag(tag) => write!(formatter, "{}:{tag}", self.name()),
            Version::Digest(digest) => write!(formatter, "{}@{digest}", self.name()),
        }
    }
}

fn is_authority(text: &str) -> bool {
    let with_port = text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = with_port.map_or(text, |(host, _)| host);
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.split('.').all(|label| is_word(label, "-")),
    }
}

fn is_path_component(text: &str) -> bool {
    let joins = |gap: &str| matches!(gap, "." | "_" | "__") || gap.chars().all(|c| c == '-');
    is_word(text, "._-") && text.split(|c| matches!(c, 'a'..='z' | '0'..='9')).all(joins)
}

/// Letters and digits, with `separators` between them.
fn is_word(text: &str, separators: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || separators.contains(c))
}

fn is_tag(text: &str) -> bool {
    (1..=128).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}
