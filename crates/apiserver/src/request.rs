//! Reading a request: its path, its query and its body.

mod body;
mod query;
mod route;

pub(crate) use body::{Strictness, read_body};
pub(crate) use query::Query;
pub(crate) use route::Route;
