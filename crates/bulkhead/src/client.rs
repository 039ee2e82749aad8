//! What the commands that talk to a running cluster share: finding it, asking it and answering.

pub(crate) mod config;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use http::StatusCode;
use serde_json::Value;

use crate::api::{Answer, Api};
use crate::terminal;

/// The flags of every client command.
#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Connection and output")]
pub(crate) struct Options {
    /// The cluster's kubeconfig [default: the files in KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The form of the result
    #[arg(long, short, global = true, value_name = "FORMAT", default_value = "text")]
    pub(crate) output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

/// How a command ended, short of an error.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    /// Yes, or done.
    Yes,
    /// No, or a finding.
    No,
}

/// A cluster, as the person at the terminal reaches it.
pub(crate) struct Client {
    pub(crate) api: Api,
    /// The server's address, as the kubeconfig gives it.
    pub(crate) server: String,
    /// The context's namespace, or `default`.
    pub(crate) namespace: String,
    /// How the server is reached and trusted.
    pub(crate) config: kube::Config,
    format: Format,
}

impl Options {
    /// Finds the cluster, and runs `command` against it.
    pub(crate) fn run<T>(&self, command: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let thread = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        thread.block_on(async {
            let config = config::find(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
            let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
            let namespace = config.default_namespace.clone();
            let api = Api::new(config::client(config.clone())?);
            command(&Client { api, server, namespace, config, format: self.output }).await
        })
    }
}

impl Client {
    /// The object at `path`. Any refusal is an error.
    pub(crate) async fn get(&self, path: &str) -> Result<Value> {
        self.heard(self.api.get(path).await)?.into_object()
    }

    /// The reply to a `POST`. Any refusal is an error.
    pub(crate) async fn create(&self, path: &str, object: &Value) -> Result<Value> {
        self.heard(self.api.create(path, object).await)?.into_object()
    }

    /// Shows an answer's warnings, and makes errors of silence, 401 and 403. Other refusals are
    /// left for the command to judge.
    pub(crate) fn heard(&self, answer: Result<Answer>) -> Result<Answer> {
        let server = &self.server;
        let answer = answer.map_err(|error| {
            anyhow!(
                "cannot reach the cluster at {server}: {}; check that it is running, and that \
                 this is its kubeconfig",
                error.root_cause()
            )
        })?;
        answer.warnings.iter().for_each(terminal::warning);
        match answer.status {
            StatusCode::UNAUTHORIZED => bail!(
                "the cluster at {server} does not accept the kubeconfig's credential ({answer}); \
                 ask its administrator for a new one"
            ),
            StatusCode::FORBIDDEN => bail!("the cluster refused: {answer}"),
            _ => Ok(answer),
        }
    }

    /// Prints a command's result: `document` under `-o json`, and otherwise `lines`.
    pub(crate) fn print(&self, document: &Value, lines: impl IntoIterator<Item = String>) {
        self.format.print(document, lines);
    }
}

impl Format {
    pub(crate) fn print(self, document: &Value, lines: impl IntoIterator<Item = String>) {
        match self {
            Self::Text => lines.into_iter().for_each(terminal::say),
            Self::Json => terminal::json(document),
        }
    }
}

impl From<Outcome> for ExitCode {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Yes => Self::SUCCESS,
            Outcome::No => Self::FAILURE,
        }
    }
}
