//! A machine's place in a cluster: found in its data folder, or got for an invitation.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use authority::Peer;
use authority::certificate::OwnKey;
use authority::invitation::Invitation;
use policy::Identity;
use serde_json::json;

use super::failure::Failure;
use super::petition::Petition;
use crate::kubeconfig::{Kubeconfig, certified};
use crate::terminal;
use crate::up::DataFolder;

/// A node's kubeconfig, with what its certificate says.
pub(super) struct Membership {
    pub(super) node: String,
    pub(super) certificate: Peer,
    pub(super) kubeconfig: Kubeconfig,
}

impl Membership {
    pub(super) fn read(path: &Path) -> Result<Option<Self>> {
        let Some(kubeconfig) = Kubeconfig::read(path)? else { return Ok(None) };
        let found = Self::of(kubeconfig).with_context(|| {
            format!(
                "{} holds no node's certificate; move it away, and join with a token",
                path.display()
            )
        });
        found.map(Some)
    }

    fn of(kubeconfig: Kubeconfig) -> Option<Self> {
        let certificate = Peer::from_pem(kubeconfig.credential.certificate_pem.as_bytes()).ok()?;
        let identity = Identity::new(&certificate.subject.name, &certificate.subject.groups);
        Some(Self { node: identity.as_node()?.to_owned(), certificate, kubeconfig })
    }

    /// Leaves the folder with a kubeconfig for the agent. One that is there is replaced only by the
    /// same node's next certificate, and only once that has arrived.
    pub(super) async fn obtain(
        folder: &DataFolder,
        servers: Vec<String>,
        invitation: Option<Invitation>,
        is_kubelet: bool,
    ) -> Result<Self> {
        let path = folder.node_kubeconfig();
        let known = Self::read(&path)?;
        let servers = match &known {
            Some(known) if servers.is_empty() => known.kubeconfig.servers.clone(),
            _ => servers,
        };
        // A service's unit may keep the token that it was first started with.
        let is_new =
            |new: &Invitation| known.as_ref().is_none_or(|it| it.certificate.uid != new.enrolment);
        let invitation = invitation.filter(is_new);
        match (known, invitation) {
            (None, None) => bail!(
                "this machine has joined no cluster with {}; give --server, and --token from `bulkhead invite`",
                path.parent().unwrap_or(&path).display()
            ),
            (Some(mut known), None) => {
                if known.kubeconfig.servers != servers {
                    known.kubeconfig.servers = servers;
                    known.refuse_hopeless_servers().await?;
                    known.kubeconfig.write(&path)?;
                }
                Ok(known)
            }
            (Some(known), Some(new))
                if (&known.node, &known.kubeconfig.ca_pem) != (&new.node, &new.ca_pem) =>
            {
                bail!(
                    "{} is node {}'s, and the token is for another node or cluster; choose another --data-dir",
                    path.display(),
                    known.node
                )
            }
            (_, Some(invitation)) => Self::spend(invitation, servers, &path, is_kubelet).await,
        }
    }

    /// A petition under the node's present certificate.
    pub(super) fn petition(&self) -> Petition<'_> {
        let Kubeconfig { servers, ca_pem, credential, .. } = &self.kubeconfig;
        Petition {
            servers,
            ca_pem,
            node: &self.node,
            user: certified(credential),
            is_kubelet: false,
        }
    }

    /// A wrong `--server` must not replace the right ones. One that is only down may.
    async fn refuse_hopeless_servers(&self) -> Result<()> {
        let petition = self.petition();
        let mut hopeless = petition.obstacles().await;
        hopeless.retain(|(_, failure)| !failure.may_pass());
        match hopeless.first().filter(|_| hopeless.len() == petition.servers.len()) {
            Some((server, failure)) => bail!("{server} {failure}"),
            None => Ok(()),
        }
    }

    /// The agent runs its pods whatever the servers do, and says itself when they are away. This
    /// names what else is wrong, such as the clock of a machine that has just been switched on.
    pub(super) async fn warn_of_obstacles(self) {
        for (server, failure) in self.petition().obstacles().await {
            if !matches!(failure, Failure::Unreachable(_)) {
                terminal::warning(format_args!("still trying: {server} {failure}"));
            }
        }
    }

    async fn spend(
        invitation: Invitation,
        servers: Vec<String>,
        path: &Path,
        is_kubelet: bool,
    ) -> Result<Self> {
        ensure!(!servers.is_empty(), "the first start needs the cluster's address; give --server");
        let key_file = path.with_file_name("join.key");
        let key = lasting_key(&key_file)?;
        let user = json!({"token": invitation.to_token().expose()});
        let Invitation { node, ca_pem, .. } = invitation;
        let petition =
            Petition { servers: &servers, ca_pem: &ca_pem, node: &node, user, is_kubelet };
        let credential = petition.press(&key).await?;

        let kubeconfig =
            Kubeconfig { servers, ca_pem, user: Identity::node(&node).name, credential };
        let joined = Self::of(kubeconfig).context("the server sent no node's certificate")?;
        joined.kubeconfig.write(path)?;
        // The next invitation must not be spent on a key that a thief may have by then.
        fs::remove_file(&key_file)
            .map_err(|error| anyhow!("cannot remove {}: {error}", key_file.display()))?;
        terminal::say(format_args!("Joined the cluster as {node}. The token is spent."));
        Ok(joined)
    }
}

/// The key is on disk before the token is spent on it, so a run that is cut short can ask again.
fn lasting_key(path: &Path) -> Result<OwnKey> {
    let name = path.display();
    match fs::read_to_string(path) {
        Ok(pem) => OwnKey::from_pem(&pem).with_context(|| format!("{name} is damaged; delete it")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let key = OwnKey::generate()?;
            let written = authority::write_private(path, key.to_pem().expose().as_bytes());
            written.map(|()| key).map_err(|error| anyhow!("cannot write {name}: {error}"))
        }
        Err(error) => Err(anyhow!("cannot read {name}: {error}")),
    }
}
