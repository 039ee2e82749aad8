//! Kubeconfig files that stand alone: the certificates are embedded.

pub(crate) mod issue;

use std::path::Path;
use std::{fs, io};

use anyhow::{Result, anyhow};
use authority::Credential;
use base64::prelude::{BASE64_STANDARD, Engine};
use objects::codec::{self, Format};
use objects::meta::Meta;
use serde_json::{Value, json};

const CLUSTER: &str = "bulkhead";

/// One user's way into one cluster.
pub(crate) struct Kubeconfig {
    /// The servers' `https://` addresses. kubectl takes the first, and an agent any that answers.
    pub(crate) servers: Vec<String>,
    pub(crate) ca_pem: String,
    pub(crate) user: String,
    pub(crate) credential: Credential,
}

impl Kubeconfig {
    /// Reads back what [`write`](Self::write) wrote, if there is such a file.
    pub(crate) fn read(path: &Path) -> Result<Option<Self>> {
        let name = path.display();
        match fs::read(path) {
            Ok(bytes) => Self::parse(&bytes).map(Some).ok_or_else(|| {
                anyhow!("{name} is damaged; restore it, or move it away and join with a new token")
            }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(anyhow!("cannot read {name}: {error}")),
        }
    }

    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let document = codec::decode(bytes, Format::Yaml).ok()?.value;
        let embedded = |pointer| {
            String::from_utf8(BASE64_STANDARD.decode(document.at(pointer).as_str()?).ok()?).ok()
        };
        let servers = document.items("/clusters").iter().map(|it| it.text("/cluster/server"));
        Some(Self {
            servers: servers.map(str::to_owned).collect(),
            ca_pem: embedded("/clusters/0/cluster/certificate-authority-data")?,
            user: document.text("/users/0/name").to_owned(),
            credential: Credential {
                certificate_pem: embedded("/users/0/user/client-certificate-data")?,
                key_pem: embedded("/users/0/user/client-key-data")?.into(),
            },
        })
    }

    /// Replaces `path` with a file that only its owner can read.
    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        let document =
            document(&self.servers, &self.ca_pem, &self.user, certified(&self.credential));
        authority::write_private(path, codec::to_yaml(&document).as_bytes()).map_err(|error| {
            let path = path.display();
            anyhow!("cannot write {path}: {error}; check its folder's permissions and space")
        })
    }
}

/// A kubeconfig for the user `name`, who shows what `user` holds.
pub(crate) fn document(servers: &[String], ca_pem: &str, name: &str, user: Value) -> Value {
    let cluster = |(index, server): (usize, &String)| {
        let name = if index == 0 { CLUSTER.to_owned() } else { format!("{CLUSTER}-{}", index + 1) };
        let ca = BASE64_STANDARD.encode(ca_pem);
        json!({"name": name, "cluster": {"server": server, "certificate-authority-data": ca}})
    };
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": CLUSTER,
        "contexts": [{"name": CLUSTER, "context": {"cluster": CLUSTER, "user": name}}],
        "clusters": Value::from_iter(servers.iter().enumerate().map(cluster)),
        "users": [{"name": name, "user": user}],
    })
}

/// A kubeconfig's user who shows a certificate.
pub(crate) fn certified(credential: &Credential) -> Value {
    json!({
        "client-certificate-data": BASE64_STANDARD.encode(&credential.certificate_pem),
        "client-key-data": BASE64_STANDARD.encode(credential.key_pem.expose()),
    })
}
