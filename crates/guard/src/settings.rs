//! What `guard init` was told.

use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// What the API server asks the guard.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Question {
    Authorize,
    Admit,
    /// Whether a NodeScope is well formed.
    Validate,
}

/// Whether a request outside its scope is refused. The milder comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Audit,
    Enforce,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub mode: Mode,
    pub listen: SocketAddr,
    /// `HOST:PORT`, as the API server dials it.
    pub advertise: String,
    /// A managed API server can be given no certificate. It shows this in the webhook's URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password: Option<String>,
}

impl Settings {
    /// Whether the API server's flags are out of reach, which leaves only admission.
    pub fn is_managed(&self) -> bool {
        self.password.is_some()
    }

    pub fn authorization_url(&self) -> String {
        self.url(Question::Authorize)
    }

    pub(crate) fn url(&self, question: Question) -> String {
        format!("https://{}{}", self.advertise, self.path(question))
    }

    pub(crate) fn path(&self, question: Question) -> String {
        let path = match question {
            Question::Authorize => "/authorize",
            Question::Admit => "/admit",
            Question::Validate => "/validate",
        };
        self.password.as_ref().map_or(path.to_owned(), |password| format!("{path}/{password}"))
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Audit => "audit",
            Self::Enforce => "enforce",
        })
    }
}
