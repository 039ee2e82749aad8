//! The one decision. No I/O.

use std::collections::HashMap;
use std::fmt;

use store::Span;
use store::etcd::proto::PermissionType;

use super::document::{Document, ROOT, User};
use crate::call::{Call, Rule};

/// Something that a request touches.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Read(Span),
    Write(Span),
    /// To see a user, which only that user may.
    User(String),
    /// To see a role, which only its holders may.
    Role(String),
}

/// Why a request is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Denial {
    Anonymous,
    BadToken,
    BadPassword,
    NoSuchUser,
    /// The call itself.
    Call,
    Lacks(Need),
    Reserved(Need),
    /// Authentication is off, and nothing else keeps the network out.
    Unprotected,
}

pub(crate) struct Policy {
    pub(crate) document: Document,
    rights: HashMap<String, Rights>,
}

/// All that a user's roles add up to.
struct Rights {
    root: bool,
    readable: Cover,
    writable: Cover,
    calls: Vec<Call>,
}

/// Spans in order, which neither overlap nor touch.
struct Cover(Vec<Span>);

impl Policy {
    pub(super) fn new(document: Document) -> Self {
        let users = document.users.iter();
        let rights =
            users.map(|(name, user)| (name.clone(), Rights::of(user, &document))).collect();
        Self { document, rights }
    }

    pub(crate) fn is_root(&self, user: &str) -> bool {
        self.rights.get(user).is_some_and(|rights| rights.root)
    }

    /// Decides as if authentication were on.
    pub(crate) fn decide<'a>(
        &self,
        user: Option<&str>,
        call: Call,
        needs: impl IntoIterator<Item = &'a Need>,
    ) -> Result<(), Denial> {
        let user = user.ok_or(Denial::Anonymous)?;
        let rights = self.rights.get(user).ok_or(Denial::NoSuchUser)?;
        match call.rule() {
            _ if rights.root => return Ok(()),
            Rule::Users => {}
            Rule::Granted if rights.calls.contains(&call) => {}
            Rule::Granted | Rule::Root => return Err(Denial::Call),
        }
        let has = |need: &Need| match need {
            Need::Read(span) => rights.readable.includes(span),
            Need::Write(span) => rights.writable.includes(span),
            Need::User(name) => name == user,
            Need::Role(name) => self.document.users[user].roles.contains(name),
        };
        needs.into_iter().find(|need| !has(need)).cloned().map(Denial::Lacks).map_or(Ok(()), Err)
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::new(Document::new())
    }
}

impl Rights {
    fn of(user: &User, document: &Document) -> Self {
        let roles = || user.roles.iter().filter_map(|name| document.roles.get(name));
        let cover = |wanted: PermissionType| {
            let kinds = [wanted, PermissionType::ReadWrite].map(i32::from);
            let held = roles().flat_map(|role| &role.permissions);
            let held = held.filter(|permission| kinds.contains(&permission.perm_type));
            Cover::new(held.map(|held| Span::new(&held.key, &held.range_end)).collect())
        };
        Self {
            root: user.roles.iter().any(|role| role == ROOT),
            readable: cover(PermissionType::Read),
            writable: cover(PermissionType::Write),
            calls: roles().flat_map(|role| &role.calls).filter_map(|it| Call::named(it)).collect(),
        }
    }
}

impl Cover {
    fn new(mut spans: Vec<Span>) -> Self {
        spans.sort();
        spans.dedup_by(|next, kept| {
            let joins = kept.end.as_ref().is_none_or(|end| next.start <= end);
            if joins && !reaches(kept, next) {
                kept.end = next.end.take();
            }
            joins
        });
        Self(spans)
    }

    fn includes(&self, span: &Span) -> bool {
        let before = &self.0[..self.0.partition_point(|held| held.start <= span.start)];
        span.is_empty() || before.last().is_some_and(|held| reaches(held, span))
    }
}

/// Whether `span` ends no sooner than `other`.
fn reaches(span: &Span, other: &Span) -> bool {
    span.end.as_ref().is_none_or(|end| other.end.as_ref().is_some_and(|other| other <= end))
}

impl Need {
    pub(crate) fn span(&self) -> Option<&Span> {
        match self {
            Self::Read(span) | Self::Write(span) => Some(span),
            Self::User(_) | Self::Role(_) => None,
        }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(span) => write!(f, "read {span}"),
            Self::Write(span) => write!(f, "write {span}"),
            Self::User(_) => f.write_str("see another user"),
            Self::Role(_) => f.write_str("see a role that it does not hold"),
        }
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Anonymous => f.write_str("it gave no credential"),
            Self::BadToken => f.write_str("its token is not valid"),
            Self::BadPassword => f.write_str("the name or the password is wrong"),
            Self::NoSuchUser => f.write_str("there is no such user"),
            Self::Call => f.write_str("none of its roles holds the call"),
            Self::Lacks(need) => write!(f, "it may not {need}"),
            Self::Reserved(need) => write!(f, "only the gate may {need}"),
            Self::Unprotected => f.write_str("authentication is off, so only loopback is served"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(text: &'static str) -> Span {
        let (key, range_end) = text.split_once("..").unwrap_or((text, ""));
        Span::new(&key.into(), &range_end.into())
    }

    #[test]
    fn ranges_add_up_but_never_bridge_a_gap() {
        let held = ["m..p", "b..d", "d..f", "c", "h", "n..o", "x..\0", "y..z"];
        let cover = Cover::new(held.map(span).into());
        for allowed in ["b", "b..f", "e", "h", "h..h\0", "m..p", "o", "x..\0", "zz", "g..a"] {
            assert!(cover.includes(&span(allowed)), "{allowed:?}");
        }
        for denied in ["a", "a..c", "f", "b..f\0", "h\0", "h..i", "e..n", "p", "w..\0", "m..\0"] {
            assert!(!cover.includes(&span(denied)), "{denied:?}");
        }
    }
}
