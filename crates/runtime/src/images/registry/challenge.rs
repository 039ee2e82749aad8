//! How a registry asks for a token.

use http_auth::{ChallengeParser, ChallengeRef};
use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};

/// A `Bearer` challenge.
pub(super) struct Challenge {
    /// The URL of the token service.
    pub(super) realm: String,
    service: String,
    scopes: String,
}

impl Challenge {
    /// The first among the headers of a 401, each of which may list several.
    pub(super) fn find(headers: &HeaderMap) -> Option<Self> {
        let lists = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|it| it.to_str().ok());
        let mut all = lists.flat_map(ChallengeParser::new).flatten();
        let bearer = all.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
        let [realm, service, scopes] =
            ["realm", "service", "scope"].map(|name| parameter(&bearer, name));
        Some(Self { realm, service, scopes })
    }

    /// What to ask the token service. A mirror may know the `repository` by another name, so the
    /// challenge's own scopes count if it has any.
    pub(super) fn query(&self, repository: &str) -> Vec<(&'static str, String)> {
        let mut scopes = Vec::from_iter(self.scopes.split_whitespace().map(str::to_owned));
        if scopes.is_empty() {
            scopes.push(format!("repository:{repository}:pull"));
        }
        let service = (!self.service.is_empty()).then(|| ("service", self.service.clone()));
        scopes.into_iter().map(|scope| ("scope", scope)).chain(service).collect()
    }
}

fn parameter(challenge: &ChallengeRef<'_>, name: &str) -> String {
    let found = challenge.params.iter().find(|(each, _)| each.eq_ignore_ascii_case(name));
    found.map(|(_, value)| value.to_unescaped()).unwrap_or_default()
}
