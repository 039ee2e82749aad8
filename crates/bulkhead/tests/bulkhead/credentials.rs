//! Certificates that tests ask a running cluster for.

use std::fs;
use std::path::{Path, PathBuf};

use authority::certificate::OwnKey;
use authority::{Credential, Peer};
use base64::prelude::{BASE64_STANDARD, Engine};
use objects::codec::{self, Format};
use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::cluster::Cluster;

pub(crate) const ENROLMENTS: &str = "/apis/bulkhead.dev/v1/enrolments";

/// A certificate for an enrolled node, which lasts ten minutes.
pub(crate) fn of_node(admin: &Client, node: &str) -> Credential {
    let key = OwnKey::generate().unwrap();
    let request = json!({"spec": {"request": key.request().unwrap(), "expirationSeconds": 600}});
    let issued = admin.post(&format!("{ENROLMENTS}/{node}/certificate"), &request).ok();
    key.certified_by(issued.text("/status/certificate").to_owned())
}

/// A client of `cluster` that shows `credential`.
pub(crate) fn holder(cluster: &Cluster, credential: &Credential) -> Client {
    Client::from_kubeconfig(&kubeconfig(cluster, "holder.kubeconfig", user(credential)))
}

/// Writes a kubeconfig for another `user` than the administrator into the scratch folder.
pub(crate) fn kubeconfig(cluster: &Cluster, file: &str, user: Value) -> PathBuf {
    let path = cluster.scratch().join(file);
    fs::copy(cluster.kubeconfig(), &path).unwrap();
    set_user(&path, user);
    path
}

/// The entry of a kubeconfig's user who shows `credential`.
pub(crate) fn user(credential: &Credential) -> Value {
    json!({
        "client-certificate-data": BASE64_STANDARD.encode(&credential.certificate_pem),
        "client-key-data": BASE64_STANDARD.encode(credential.key_pem.expose()),
    })
}

pub(crate) fn put_into(kubeconfig: &Path, credential: &Credential) {
    set_user(kubeconfig, user(credential));
}

pub(crate) fn set_user(kubeconfig: &Path, user: Value) {
    let mut document = read(kubeconfig);
    document["users"][0]["user"] = user;
    fs::write(kubeconfig, document.to_string()).unwrap();
}

pub(crate) fn certificate_in(kubeconfig: &Path) -> Peer {
    let embedded = read(kubeconfig).text("/users/0/user/client-certificate-data").to_owned();
    Peer::from_pem(&BASE64_STANDARD.decode(embedded).unwrap()).unwrap()
}

pub(crate) fn serial(credential: &Credential) -> String {
    Peer::from_pem(credential.certificate_pem.as_bytes()).unwrap().serial
}

fn read(kubeconfig: &Path) -> Value {
    codec::decode(&fs::read(kubeconfig).unwrap(), Format::Yaml).unwrap().value
}
