//! `bulkhead join`: a node of a cluster that runs elsewhere, in the foreground.
//!
//! The first run spends a token on a [`membership`], which later runs find in the data folder. The
//! agent then runs in this process, beside the [`renewal`] of its certificate. Both the first
//! certificate and the later ones come from a [`petition`], whose [`failure`]s say what to do.
//! With `--kubelet` it spends the token for a stock [`kubelet`], and runs nothing.

mod failure;
mod kubelet;
mod membership;
mod petition;
pub(crate) mod renewal;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use authority::invitation::Invitation;
use http::Uri;
use tracing::level_filters::LevelFilter;

use self::membership::Membership;
use crate::configuration::Origins;
use crate::up::{DataFolder, Signals};
use crate::{agent, logging, terminal};

pub(crate) const AFTER_HELP: &str = "\
Ctrl-C stops the pods. After SIGTERM they keep running, and the next start adopts them.

Examples:
  bulkhead join --server https://192.0.2.10:6443 --token \"$TOKEN\"
  bulkhead join      # every later start";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The cluster's server, or several with commas between them [default: those of the last run]
    #[arg(long, value_name = "URL", value_delimiter = ',', value_parser = parse_server)]
    server: Vec<String>,
    /// What `bulkhead invite` printed. Only the first run needs it
    // Parsed later, since clap repeats a value that it refuses.
    #[arg(long, env = "BULKHEAD_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The folder of the node's key, images and containers
    #[arg(long, value_name = "FOLDER", default_value = crate::usual_folders::NODE)]
    data_dir: PathBuf,
    /// Spend the token for a stock kubelet: write its files, print how to start it, and exit
    #[arg(long)]
    kubelet: bool,
    #[command(flatten)]
    settings: node::Settings,
}

pub(crate) fn run(arguments: Arguments, origins: &Origins, log: LevelFilter) -> Result<()> {
    logging::start(log);
    let Arguments { server: servers, token, data_dir, kubelet, settings } = arguments;
    let token = token.filter(|token| !token.trim().is_empty());
    let invitation = token.map(|token| token.parse::<Invitation>()).transpose();
    let invitation = invitation.map_err(|fault| origins.blame("--token", fault))?;
    // A machine that cannot run containers must not spend the token.
    if !kubelet {
        agent::block_on(async { Ok(node::preflight(&settings).await?) })?;
    }
    let folder = DataFolder::lock(&data_dir)?;
    ensure!(
        !folder.admin_kubeconfig().exists(),
        "{} is the data folder of `bulkhead up`; choose another with --data-dir",
        data_dir.display()
    );
    if kubelet {
        return agent::block_on(kubelet::prepare(&folder, servers, invitation));
    }
    ensure!(
        !kubelet::config_file(&folder).exists(),
        "{} is a kubelet's folder; give --kubelet, or choose another with --data-dir",
        data_dir.display()
    );

    agent::block_on(async {
        let mut signals = Signals::new()?;
        let membership = tokio::select! {
            membership = Membership::obtain(&folder, servers, invitation, false) => membership?,
            _ = signals.next() => return Ok(()),
        };
        let (kubeconfig, node_name) = (folder.node_kubeconfig(), membership.node.clone());
        terminal::say(format_args!("Running as node {node_name}."));
        tokio::spawn(membership.warn_of_obstacles());
        tokio::spawn(renewal::keep_fresh(kubeconfig.clone()));
        let agent = agent::Arguments { kubeconfig, data_dir: folder.node(), node_name, settings };
        Ok(node::run(agent.into_config(), signals.next()).await?)
    })
}

pub(crate) fn parse_server(text: &str) -> Result<String, &'static str> {
    let uri = text.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("https"));
    let uri = uri.filter(|uri| uri.path() == "/" && uri.query().is_none());
    let authority = uri.as_ref().and_then(Uri::authority).filter(|it| {
        let after_host = it.as_str().strip_prefix(it.host());
        !it.host().is_empty()
            && (after_host == Some("") || after_host.is_some() && it.port().is_some())
    });
    let authority = authority.ok_or("give https://HOST:PORT, such as https://192.0.2.10:6443")?;
    Ok(format!("https://{authority}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_an_https_host_and_port_and_nothing_else() {
        for good in ["https://a.test", "https://192.0.2.1:6443", "https://[::1]:1"] {
            assert_eq!(parse_server(&format!("{good}/")).as_deref(), Ok(good));
        }
        let paths = ["https://a/api", "https://a?x", "https://u:p@a", "https://a:99999"];
        for bad in ["", "a.test:6443", "http://a.test", "https://:1"].into_iter().chain(paths) {
            assert!(parse_server(bad).is_err(), "{bad}");
        }
    }
}
