//! `bulkhead join --kubelet`: the files with which a stock kubelet is the invited node.
//!
//! The token is spent here, since a kubelet would keep it and could not pin the cluster by it. The
//! kubelet then replaces the first certificate, and gets one to serve with, by its own requests.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Result, anyhow, ensure};
use authority::certificate::OwnKey;
use authority::invitation::Invitation;
use objects::codec;
use objects::meta::Meta;
use serde_json::json;

use super::membership::Membership;
use crate::api::Api;
use crate::up::DataFolder;
use crate::{enrolment, terminal};

/// How long the kubelet goes by the server's word about a token. It would take minutes, and so a
/// revocation would too.
const TRUST: &str = "5s";

pub(super) fn config_file(folder: &DataFolder) -> PathBuf {
    folder.path().join("kubelet.yaml")
}

pub(super) async fn prepare(
    folder: &DataFolder,
    servers: Vec<String>,
    invitation: Option<Invitation>,
) -> Result<()> {
    let Membership { node, certificate, .. } =
        Membership::obtain(folder, servers, invitation, true).await?;
    let (kubeconfig, config) = (folder.node_kubeconfig(), config_file(folder));
    let (clients, keys) = (folder.path().join("kubelet-ca.crt"), folder.path().join("pki"));

    let path = format!("{}?dryRun=All", enrolment::certificate(&node));
    let question = enrolment::certificate_request(&OwnKey::generate()?)?;
    let described =
        Api::direct(&kubeconfig).await?.create(&path, &question).await?.into_object()?;
    let root = described.text("/status/kubeletAuthority");
    ensure!(
        !root.is_empty(),
        "node {node} joined to run Bulkhead's agent; to run a kubelet, revoke it and invite it again"
    );
    write(&clients, root)?;
    clear_earlier_life(&keys, &certificate.uid)?;
    let settings = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": clients}, "webhook": {"cacheTTL": TRUST}},
        "authorization": {"webhook": {"cacheAuthorizedTTL": TRUST, "cacheUnauthorizedTTL": TRUST}},
        "rotateCertificates": true,
        "serverTLSBootstrap": true,
    });
    write(&config, &codec::to_yaml(&settings))?;

    let [config, kubeconfig, keys] = [config, kubeconfig, keys]
        .map(|path| terminal::shell_word(&path.to_string_lossy()).into_owned());
    terminal::say(format_args!(
        "Start the kubelet so, with any settings of your own in a --config-dir:"
    ));
    terminal::say(format_args!(
        "kubelet --hostname-override {node} --config {config} --kubeconfig {kubeconfig} --cert-dir {keys}"
    ));
    Ok(())
}

/// A kubelet prefers the certificates in its folder to its kubeconfig's, even if they are revoked.
fn clear_earlier_life(keys: &Path, enrolment: &str) -> Result<()> {
    let owner = keys.join("enrolment");
    if fs::read_to_string(&owner).is_ok_and(|uid| uid == enrolment) {
        return Ok(());
    }
    let unusable = |error: io::Error| anyhow!("cannot set up {}: {error}", keys.display());
    fs::create_dir_all(keys).map_err(unusable)?;
    for link in ["kubelet-client-current.pem", "kubelet-server-current.pem"] {
        match fs::remove_file(keys.join(link)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(unusable(error)),
            _ => {}
        }
    }
    write(&owner, enrolment)
}

fn write(path: &Path, text: &str) -> Result<()> {
    authority::write_private(path, text.as_bytes())
        .map_err(|error| anyhow!("cannot write {}: {error}", path.display()))
}
