//! Finds the logins for an image in a pod's pull secrets, or in the node's own Docker configuration.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use runtime::Credentials;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::sources::Data;

/// Logins, by the registry or repositories that each is for.
#[derive(Deserialize)]
pub struct DockerConfig {
    auths: Option<BTreeMap<String, Login>>,
    #[serde(rename = "credsStore")]
    store: Option<IgnoredAny>,
    #[serde(rename = "credHelpers")]
    helpers: Option<IgnoredAny>,
}

/// Go reads these names in any case, and some tools write them as Go spells them.
#[derive(Deserialize)]
struct Login {
    #[serde(alias = "Username")]
    username: Option<String>,
    #[serde(alias = "Password")]
    password: Option<String>,
    /// `username:password` in base64. It overrides the other two.
    #[serde(alias = "Auth")]
    auth: Option<String>,
}

/// The logins in `secret` that are for `repository`. `None` if it is not a Docker configuration.
pub fn matching(secret: &Data, repository: &str) -> Option<Vec<Credentials>> {
    let config = match (secret.get(".dockerconfigjson"), secret.get(".dockercfg")) {
        (Some(current), _) => parse(current.expose()).ok()?,
        (None, legacy) => {
            DockerConfig { auths: parse(legacy?.expose()).ok()?, store: None, helpers: None }
        }
    };
    config.matching(repository).ok()
}

impl DockerConfig {
    /// Reads the file that `docker login` writes. No error repeats a login.
    pub fn read(path: &Path) -> Result<Self, String> {
        let config: Self = parse(&fs::read(path).map_err(|error| error.to_string())?)?;
        let has_logins = !decode(config.auths.iter().flatten())?.is_empty();
        if !has_logins && (config.store.is_some() || config.helpers.is_some()) {
            return Err("it leaves its logins to a credential helper, which the node does not \
                run: put them under \"auths\""
                .to_owned());
        }
        match config.auths {
            Some(_) => Ok(config),
            None => Err("it has no \"auths\": write it with `docker login`".to_owned()),
        }
    }

    /// The logins that are for `repository` (`host[:port]/path`), the most specific first.
    pub fn matching(&self, repository: &str) -> Result<Vec<Credentials>, String> {
        let mut logins: Vec<_> =
            self.auths.iter().flatten().filter(|(scope, _)| covers(scope, repository)).collect();
        logins.sort_by_key(|(scope, _)| {
            let (host, path) = split(scope);
            (Reverse(path.len()), host.contains('*'))
        });
        decode(logins)
    }
}

/// The parser's own message may quote a password.
fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json)).map_err(
        |error| {
            let (line, column) = (error.line(), error.column());
            format!(
                "it is not a Docker configuration in JSON and UTF-8 (line {line}, column {column})"
            )
        },
    )
}

/// An empty entry, which a credential helper leaves, is no login.
fn decode<'a>(
    logins: impl IntoIterator<Item = (&'a String, &'a Login)>,
) -> Result<Vec<Credentials>, String> {
    let mut found = Vec::new();
    for (scope, login) in logins {
        let malformed = || format!("the \"auth\" for {scope:?} is not user:password in base64");
        found.push(login.credentials().ok_or_else(malformed)?);
    }
    found.retain(|login| !login.username.is_empty() || !login.password.is_empty());
    Ok(found)
}

impl Login {
    fn credentials(&self) -> Option<Credentials> {
        let [username, password, mut auth] = [&self.username, &self.password, &self.auth]
            .map(|text| text.clone().unwrap_or_default());
        // `base64` wraps its lines.
        auth.retain(|letter| !letter.is_ascii_whitespace());
        if auth.is_empty() {
            return Some(Credentials { username, password });
        }
        let pair = BASE64_STANDARD_NO_PAD.decode(auth.trim_end_matches('=')).ok()?;
        let (username, password) = str::from_utf8(&pair).ok()?.split_once(':')?;
        Some(Credentials { username: username.to_owned(), password: password.to_owned() })
    }
}

fn covers(scope: &str, repository: &str) -> bool {
    let ((pattern, prefix), (host, path)) =
        (split(scope), repository.split_once('/').unwrap_or_default());
    let ((pattern, wanted_port), (host, port)) = (without_port(pattern), without_port(host));
    let within =
        path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    (prefix.is_empty() || within)
        && wanted_port == port
        && pattern.split('.').count() == host.split('.').count()
        && pattern.split('.').zip(host.split('.')).all(|(pattern, label)| fits(pattern, label))
}

/// The host and path of a key in a Docker configuration, which may be written as an API's URL.
fn split(scope: &str) -> (&str, &str) {
    let scope = scope.split_once("://").map_or(scope, |(_, rest)| rest).trim_end_matches('/');
    let (host, path) = scope.split_once('/').unwrap_or((scope, ""));
    let path = match path.split_once('/').unwrap_or((path, "")) {
        ("v1" | "v2", rest) => rest,
        _ => path,
    };
    let is_hub = matches!(host, "index.docker.io" | "registry-1.docker.io");
    (if is_hub { "docker.io" } else { host }, path)
}

fn without_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':').unwrap_or((host, ""))
}

/// Whether one label of a host name fits a pattern, in which one `*` stands for anything.
fn fits(pattern: &str, label: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => label.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern.eq_ignore_ascii_case(label),
    }
}
