//! The folder of a stock program, with its certificates. They owe nothing to Bulkhead's own code.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
    PKCS_ECDSA_P256_SHA256,
};
use serde_json::json;
use tempfile::TempDir;

const SOUND: &str = "the certificate's parameters are sound";

/// A folder with `ca.crt`, `ca.key`, `serving.crt`, `serving.key`, `tokens.key` and `tokens.pub`.
pub(crate) struct Keys {
    authority: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

impl Keys {
    pub(crate) fn new() -> Self {
        let mut parameters = named("stock-ca", "tests", &[]);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(parameters, new_key()).expect(SOUND);
        let keys = Self { authority, folder: TempDir::new().expect("a temporary folder") };
        let [certificate, key] = keys.issue(&named("stock", "tests", &["127.0.0.1", "localhost"]));
        let tokens = new_key();
        keys.write("ca.crt", &keys.authority.pem());
        keys.write("ca.key", &keys.authority.key().serialize_pem());
        keys.write("serving.crt", &certificate);
        keys.write("serving.key", &key);
        keys.write("tokens.key", &tokens.serialize_pem());
        keys.write("tokens.pub", &tokens.public_key_pem());
        keys
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs `program` in the folder, serving HTTPS on a loopback port.
    pub(super) fn serving_command(&self, program: &Path, port: u16) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.folder()).stdin(Stdio::null());
        command.args(["--bind-address=127.0.0.1", &format!("--secure-port={port}")]);
        command.args(["--tls-cert-file=serving.crt", "--tls-private-key-file=serving.key"]);
        command
    }

    /// Writes a kubeconfig for the server on `port`.
    pub(super) fn kubeconfig(&self, port: u16, user: &str, group: &str) -> PathBuf {
        let encode = |pem: String| BASE64_STANDARD.encode(pem);
        let [certificate, key] = self.issue(&named(user, group, &[])).map(encode);
        let cluster = json!({
            "server": format!("https://127.0.0.1:{port}"),
            "certificate-authority-data": encode(self.authority.pem()),
        });
        let credential = json!({"client-certificate-data": certificate, "client-key-data": key});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "stock",
            "contexts": [{"name": "stock", "context": {"cluster": "stock", "user": user}}],
            "clusters": [{"name": "stock", "cluster": cluster}],
            "users": [{"name": user, "user": credential}],
        });
        // kubectl reads a ':' in KUBECONFIG as the end of a path.
        let name = format!("{user}.{group}.kubeconfig").replace([':', '/'], "_");
        self.write(&name, &kubeconfig.to_string())
    }

    /// Writes a client certificate for `user`, and its key.
    pub(crate) fn client_files(&self, user: &str) -> [PathBuf; 2] {
        let [certificate, key] = self.issue(&named(user, "tests", &[]));
        [self.write(&format!("{user}.crt"), &certificate), self.write(&format!("{user}.key"), &key)]
    }

    /// A certificate and its key.
    fn issue(&self, parameters: &CertificateParams) -> [String; 2] {
        let key = new_key();
        [parameters.signed_by(&key, &self.authority).expect(SOUND).pem(), key.serialize_pem()]
    }

    fn write(&self, name: &str, contents: &str) -> PathBuf {
        let path = self.folder().join(name);
        fs::write(&path, contents).expect("room on the disk");
        path
    }
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).expect("the system has random numbers")
}

fn named(name: &str, group: &str, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<_> = hosts.iter().map(|host| (*host).to_owned()).collect();
    let mut parameters = CertificateParams::new(hosts).expect(SOUND);
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::OrganizationName, group);
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters
}
