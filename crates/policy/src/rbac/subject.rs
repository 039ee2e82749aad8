//! Whom a binding names.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Identity;
use crate::identity::account_of;

/// One caller, or a group of them. Bindings name no nodes or pods, but explanations do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(tag = "kind", deny_unknown_fields)]
pub enum Subject {
    Group { name: String },
    User { name: String },
    ServiceAccount { namespace: String, name: String },
    Node { name: String },
    Pod { namespace: String, name: String },
}

impl Subject {
    /// The subject that a user's name stands for.
    pub fn user(name: &str) -> Self {
        match account_of(name) {
            Some((namespace, name)) => {
                Self::ServiceAccount { namespace: namespace.to_owned(), name: name.to_owned() }
            }
            None => Self::User { name: name.to_owned() },
        }
    }

    pub(crate) fn group(name: &str) -> Self {
        Self::Group { name: name.to_owned() }
    }
}

/// Reads as `service account "shop/web"`.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let within = |namespace, name| format!("{namespace}/{name}");
        match self {
            Self::Group { name } => write!(f, "group {name:?}"),
            Self::User { name } => write!(f, "user {name:?}"),
            Self::Node { name } => write!(f, "node {name:?}"),
            Self::Pod { namespace, name } => write!(f, "pod {:?}", within(namespace, name)),
            Self::ServiceAccount { namespace, name } => {
                write!(f, "service account {:?}", within(namespace, name))
            }
        }
    }
}

impl super::Binding {
    /// Each subject, with an identity that is that subject and nothing more.
    pub(crate) fn subjects(&self) -> impl Iterator<Item = (Subject, Identity)> {
        let users = self.users.iter().map(|name| {
            (Subject::user(name), Identity { name: name.clone(), ..Identity::default() })
        });
        let groups = self.groups.iter().map(|name| {
            (Subject::group(name), Identity { groups: vec![name.clone()], ..Identity::default() })
        });
        users.chain(groups)
    }

    /// The subject by which it names `identity`.
    pub(crate) fn subject_for(&self, identity: &Identity) -> Option<Subject> {
        if self.users.binary_search(&identity.name).is_ok() {
            return Some(Subject::user(&identity.name));
        }
        let mut groups = identity.groups.iter();
        groups.find(|group| self.groups.binary_search(group).is_ok()).map(|it| Subject::group(it))
    }
}
