//! The flags that say where etcd is, for every command that uses it.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use store::Etcd;
use store::etcd::{self, Client, Password};

/// How to reach etcd, and as whom.
#[derive(clap::Args)]
#[group(id = "etcd-connection")]
#[command(next_help_heading = "etcd")]
pub(crate) struct Connection {
    /// Keep the data in the etcd cluster with these client URLs
    #[arg(long, value_name = "URL,…", value_delimiter = ',')]
    etcd_endpoints: Vec<String>,
    /// The authority that signs etcd's certificates
    #[arg(long, value_name = "FILE", requires = "etcd_endpoints")]
    etcd_cafile: Option<PathBuf>,
    /// A client certificate for etcd, whose common name is the user
    #[arg(long, value_name = "FILE", requires = "etcd_keyfile", requires = "etcd_cafile")]
    etcd_certfile: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, value_name = "FILE", requires = "etcd_certfile")]
    etcd_keyfile: Option<PathBuf>,
    /// Log in to etcd as this user
    #[arg(long, value_name = "NAME", requires = "etcd_password_file", requires = "etcd_endpoints")]
    etcd_user: Option<String>,
    /// A file that holds that user's password
    #[arg(long, value_name = "FILE", requires = "etcd_user")]
    etcd_password_file: Option<PathBuf>,
}

/// Where in etcd a cluster is.
#[derive(clap::Args)]
#[group(id = "etcd-location")]
pub(crate) struct Location {
    #[command(flatten)]
    connection: Connection,
    /// The prefix of the cluster's keys in etcd
    #[arg(long, value_name = "PREFIX", default_value = "/bulkhead/", requires = "etcd_endpoints")]
    #[arg(value_parser = parse_prefix, help_heading = "etcd")]
    etcd_prefix: String,
}

impl Connection {
    /// `None` unless endpoints were given.
    pub(crate) fn connection(&self) -> Result<Option<etcd::Connection>> {
        if self.etcd_endpoints.is_empty() {
            return Ok(None);
        }
        let read = |(user, file): (&String, &PathBuf)| {
            let text = fs::read_to_string(file).map_err(|error| {
                anyhow!("cannot read the etcd password in {}: {error}", file.display())
            })?;
            let password = text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default();
            let password = Some(password.to_owned()).filter(|password| !password.is_empty());
            let password = password
                .with_context(|| format!("the first line of {} is no password", file.display()))?;
            anyhow::Ok(Password { user: user.clone(), password })
        };
        let login = self.etcd_user.as_ref().zip(self.etcd_password_file.as_ref());
        Ok(Some(etcd::Connection {
            endpoints: self.etcd_endpoints.clone(),
            ca_file: self.etcd_cafile.clone(),
            cert_file: self.etcd_certfile.clone(),
            key_file: self.etcd_keyfile.clone(),
            password: login.map(read).transpose()?,
        }))
    }
}

impl Location {
    /// The store there, unless no endpoints were given. Opening it writes nothing.
    pub(crate) async fn open(&self) -> Result<Option<Etcd>> {
        let Some(connection) = self.connection.connection()? else { return Ok(None) };
        Ok(Some(Etcd::open(Client::new(&connection)?, &self.etcd_prefix).await?))
    }
}

/// Messages put the prefix in commands to be pasted, so it holds nothing that a shell would read.
fn parse_prefix(text: &str) -> Result<String, &'static str> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/-_.".contains(letter);
    let is_prefix = text.chars().all(is_plain) && text.contains(char::is_alphanumeric);
    is_prefix.then(|| text.to_owned()).ok_or("give letters, digits and /-_. such as /bulkhead/")
}
