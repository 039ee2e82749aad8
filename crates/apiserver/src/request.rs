//! Reading a request: its path, its query and its body.

mod attributes;
mod body;
mod query;
mod route;

pub(crate) use self::attributes::Attributes;
pub(crate) use body::{Strictness, read_body};
pub(crate) use query::Query;
pub(crate) use route::Route;
