//! Finding and reading kubeconfigs, by kubectl's rules.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a server may say nothing, in the middle of an answer or before it.
const SILENCE: Duration = Duration::from_secs(90);

/// The settings of `context` in `file`, or else in the files that `KUBECONFIG` lists, or else in
/// `~/.kube/config`.
pub(crate) async fn find(file: Option<&Path>, context: Option<&str>) -> Result<kube::Config> {
    let files = file.map_or_else(usual_files, |file| Ok(vec![file.to_owned()]))?;
    let mut merged = Kubeconfig::default();
    for file in &files {
        merged = merged.merge(read(file)?)?;
    }
    let source = listed(&files);
    let context = Some(chosen_context(&merged, context, &source)?);
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let config = kube::Config::from_custom_kubeconfig(merged, &options).await;
    let mut config = config.map_err(|error| anyhow!("cannot use {source}: {error}"))?;
    // What is left here came from the environment, where it is meant for the internet.
    config.proxy_url = None;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    config.read_timeout = Some(SILENCE);
    config.default_retry = false;
    Ok(config)
}

/// A client with the certificates and the credential of `config`. It connects when first used.
pub(crate) fn client(config: kube::Config) -> Result<kube::Client> {
    let server = config.cluster_url.clone();
    config.try_into().map_err(|error| anyhow!("cannot use the kubeconfig of {server}: {error}"))
}

fn usual_files() -> Result<Vec<PathBuf>> {
    let places: Vec<_> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => vec![env::home_dir().unwrap_or_default().join(".kube/config")],
    };
    // A file that cannot be looked at is kept, so that reading it says why.
    let present = places.iter().filter(|place| place.try_exists().unwrap_or(true));
    let present: Vec<_> = present.cloned().collect();
    ensure!(
        !present.is_empty(),
        "there is no kubeconfig at {}; give --kubeconfig, or set KUBECONFIG as `bulkhead up` says",
        listed(&places)
    );
    Ok(present)
}

fn read(file: &Path) -> Result<Kubeconfig> {
    let name = file.display();
    Kubeconfig::read_from(file).map_err(|error| match error {
        KubeconfigError::ReadConfig(cause, _) => {
            anyhow!("cannot read the kubeconfig {name}: {cause}")
        }
        // The parser's own message quotes the file, and so perhaps a key.
        KubeconfigError::Parse(cause) => {
            let place = cause.location().map(|place| format!(" at line {}", place.line()));
            anyhow!("{name} is not a kubeconfig: its YAML is wrong{}", place.unwrap_or_default())
        }
        other => anyhow!("{name} is not a kubeconfig: {other}"),
    })
}

fn chosen_context(kubeconfig: &Kubeconfig, wanted: Option<&str>, source: &str) -> Result<String> {
    let names: Vec<_> = kubeconfig.contexts.iter().map(|context| context.name.as_str()).collect();
    ensure!(!names.is_empty(), "{source} has no contexts; give another kubeconfig");
    let choices = names.join(", ");
    let Some(name) = wanted.or(kubeconfig.current_context.as_deref()) else {
        bail!("{source} has no current context; choose one of: {choices}");
    };
    let Some(chosen) = kubeconfig.contexts.iter().find(|context| context.name == name) else {
        bail!("{source} has no context {name:?}; choose one of: {choices}");
    };
    let cluster = chosen.context.as_ref().map(|context| &context.cluster);
    let cluster = kubeconfig.clusters.iter().find(|named| Some(&named.name) == cluster);
    ensure!(
        cluster.and_then(|named| named.cluster.as_ref()?.proxy_url.as_ref()).is_none(),
        "{source} names a proxy-url, and Bulkhead only connects directly; use a context without one"
    );
    Ok(name.to_owned())
}

fn listed(files: &[PathBuf]) -> String {
    files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(", ")
}
