//! The verbs, which are the same for every stored kind.

mod delete;
mod read;
mod store;
mod update;
mod watch;

use http::{Response, StatusCode};

pub(crate) use self::delete::{DeleteOptions, delete_one, in_seconds};
pub(crate) use self::read::selectors;
pub(crate) use self::store::{create, random_suffix, stamp, store};
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::reply::{Body, Presenter};

pub(crate) async fn run(call: Call, body: &[u8]) -> Result<Response<Body>> {
    let presenter = Presenter::negotiate(&call)?;
    match call.verb() {
        "get" => read::get(&call, &presenter).await,
        "list" => read::list(&call, presenter).await,
        "watch" => watch::watch(call, presenter).await,
        "create" => {
            let created = create(&call, || call.decode(call.served(), body)).await?;
            note_written(&call, created.name()).await?;
            Ok(created.reply(StatusCode::CREATED, &presenter))
        }
        verb @ ("update" | "patch" | "delete") => {
            let reply = match verb {
                "delete" => delete::delete(&call, &presenter, body).await,
                _ => update::update(&call, &presenter, body).await,
            };
            note_written(&call, &call.access.target().name).await.and(reply)
        }
        "deletecollection" => delete::delete_collection(&call, presenter, body).await,
        verb => Err(ApiError::no_method(verb)),
    }
}

/// The answer to a write shows the object, also after a dry run, and a failed patch can quote it.
async fn note_written(call: &Call, name: &str) -> Result<()> {
    if !call.access.needs_receipts() {
        return Ok(());
    }
    call.access.note_sent(call.access.get_named(name).as_deref()).await
}
