//! `bulkhead who-can`: everyone who may make a request, and through what.

use anyhow::Result;
use policy::explanation::Holder;
use policy::rbac::Subject;
use serde::Deserialize;

use super::question::Typed;
use super::{ask_about_others, understood, words};
use crate::client::{self, Outcome};
use crate::terminal;

pub(crate) const AFTER_HELP: &str = "\
Takes an administrator's rights.

Examples:
  bulkhead who-can get secret/db -n shop
  bulkhead who-can create pods -A
  bulkhead who-can get /metrics";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    typed: Typed,
    #[command(flatten)]
    client: client::Options,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    request: String,
    holders: Vec<Holder>,
    held_back: Vec<Holder>,
    incomplete: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Outcome> {
    arguments.client.run(async |client| {
        let question = arguments.typed.resolve(client).await?;
        let answer = ask_about_others(client, "who-can", &question.attributes()).await?;
        client.print(&answer, lines(&understood(client, &answer)?));
        Ok(Outcome::Yes)
    })
}

fn lines(Answer { request, holders, held_back, incomplete }: &Answer) -> Vec<String> {
    let mut lines = vec![format!("These may {request}:"), String::new()];
    lines.extend(table(holders));
    if !held_back.is_empty() {
        lines.extend(["", "These have a role for it, but are held back:", ""].map(str::to_owned));
        lines.extend(table(held_back));
    }
    let is_public = holders.iter().any(|holder| {
        matches!(&holder.subject, Subject::Group { name } if name == policy::group::UNAUTHENTICATED)
    });
    if !is_public {
        let bounded = "A node or a node-scoped pod has this right only if it is listed by name.";
        let webhook = "The authorization webhook may allow others; ask about them with can-i.";
        lines.extend(
            ["", bounded].into_iter().chain(incomplete.then_some(webhook)).map(str::to_owned),
        );
    }
    lines
}

fn table(holders: &[Holder]) -> Vec<String> {
    let rows = holders.iter().flat_map(|Holder { subject, grant, limits, held_back_by }| {
        let (kind, name) = match subject {
            Subject::Group { name } => ("Group", name.clone()),
            Subject::User { name } => ("User", name.clone()),
            Subject::Node { name } => ("Node", name.clone()),
            Subject::Pod { namespace, name } => ("Pod", format!("{namespace}/{name}")),
            Subject::ServiceAccount { namespace, name } => {
                ("ServiceAccount", format!("{namespace}/{name}"))
            }
        };
        // Escaped, so that no name can pass for another.
        let first = [format!("  {kind}"), name.escape_debug().to_string(), words::grant(grant)];
        let bounds = limits.bounds.iter().map(|bound| format!("under {bound}"));
        let conditions = limits.conditions.iter().map(|condition| format!("if {condition}"));
        let obstacle = held_back_by.iter().map(|obstacle| format!("but {}", obstacle.reason));
        let more = bounds.chain(conditions).chain(obstacle);
        [first]
            .into_iter()
            .chain(more.map(|text| [String::new(), String::new(), format!("  {text}")]))
    });
    terminal::table([["  KIND", "NAME", "THROUGH"].map(str::to_owned)].into_iter().chain(rows))
}
