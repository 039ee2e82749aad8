//! `bulkhead keys`: the keys that seal Secrets.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use objects::meta::Meta;
use policy::operations::KEYS;
use serde_json::{Value, json};

use crate::client::{self, Client, Outcome};
use crate::terminal;

pub(crate) const AFTER_HELP: &str = "\
Examples:
  bulkhead keys status
  bulkhead keys add /media/key/sealing.keys
  bulkhead keys rotate";

const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    client: client::Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Seal every Secret with a new data key, under the server's first sealing key, while it runs
    #[command(after_help = "\
Examples:
  bulkhead keys rotate")]
    Rotate,
    /// Show the data keys, and the sealing key that each is under
    #[command(after_help = "\
Examples:
  bulkhead keys status
  bulkhead keys status -o json")]
    Status,
    /// Put a new sealing key first in a file on this machine, which is made if there is none
    #[command(after_help = "\
Examples:
  bulkhead keys add /media/key/sealing.keys")]
    Add {
        /// The file, for `up --sealing-key`
        file: PathBuf,
    },
}

pub(crate) fn run(arguments: &Arguments) -> Result<Outcome> {
    match &arguments.command {
        Command::Rotate => arguments.client.run(rotate),
        Command::Status => arguments.client.run(status),
        Command::Add { file } => add(&arguments.client, file),
    }
    .map(|()| Outcome::Yes)
}

async fn rotate(client: &Client) -> Result<()> {
    let mut state = client.create(KEYS, &json!({})).await?;
    while state.flag("/rotating") {
        if let Some(setback) = state["setback"].as_str() {
            bail!("the rotation has begun, and is held up: {setback}; the server keeps trying");
        }
        tokio::time::sleep(POLL).await;
        state = client.get(KEYS).await.map_err(|error| {
            anyhow!("the rotation has begun, and any server that runs will finish it, but {error}")
        })?;
    }
    let (key, sealing_key) = (state.text("/keys/0/id"), state.text("/keys/0/wrappedBy"));
    client.print(
        &state,
        [format!("Every Secret is sealed with data key {key}, under {sealing_key}.")],
    );
    Ok(())
}

async fn status(client: &Client) -> Result<()> {
    let state = client.get(KEYS).await?;
    let row = |(index, key): (usize, &Value)| {
        let role = if index == 0 { "current" } else { "being replaced" };
        [key.text("/id"), role, key.text("/created"), key.text("/wrappedBy")].map(str::to_owned)
    };
    let head = ["DATA KEY", "STATE", "CREATED", "SEALING KEY"].map(str::to_owned);
    let rows = state.items("/keys").iter().enumerate().map(row);
    state["setback"].as_str().into_iter().for_each(terminal::warning);
    client.print(&state, terminal::table([head].into_iter().chain(rows)));
    Ok(())
}

fn add(options: &client::Options, file: &Path) -> Result<()> {
    let (id, file) = (authority::add_sealing_key(file)?.to_string(), file.display().to_string());
    let lines = [
        format!("File key {id} is now the first in {file}. Keep a copy away from this machine."),
        "A cluster that uses the file takes the key up at its next `bulkhead keys rotate`.".into(),
    ];
    options.output.print(&json!({"id": id, "file": file}), lines);
    Ok(())
}
