//! `bulkhead store`, with stock clients.

mod etcdctl;
mod kubernetes;
mod listening;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use testkit::etcd::Etcd;
use testkit::gate::Gate;
use testkit::needs;
use testkit::process::{Finished, Process};

use crate::BULKHEAD;

const ANY_PORT: &str = "--listen-client-urls=http://127.0.0.1:0";
const ANY_TLS_PORT: &str = "--listen-client-urls=https://127.0.0.1:0";

/// etcdctl and `bulkhead store`, with the flags that both take to connect.
#[derive(Clone)]
pub(crate) struct Shell {
    etcdctl: PathBuf,
    flags: Vec<String>,
}

impl Shell {
    pub(crate) fn at(gate: &Gate) -> Option<Self> {
        let flags = vec![format!("--endpoints={}", gate.url)];
        Some(Self { etcdctl: needs::program("etcdctl")?, flags })
    }

    fn with(&self, flags: impl IntoIterator<Item = String>) -> Self {
        Self { flags: self.flags.iter().cloned().chain(flags).collect(), ..self.clone() }
    }

    pub(crate) fn as_user(&self, login: &str) -> Self {
        self.with([format!("--user={login}")])
    }

    fn certified(&self, etcd: &Etcd, user: &str) -> Self {
        self.with(files(["cacert", "cert", "key"], etcd, user))
    }

    /// The line starts with `etcdctl` or `store`, and its words hold no spaces.
    fn spawn(&self, line: &str) -> Process {
        let (mut command, words) = match line.strip_prefix("etcdctl ") {
            Some(rest) => (
                Command::new(&self.etcdctl),
                format!("--dial-timeout=1m --command-timeout=1m {rest}"),
            ),
            None => (Command::new(BULKHEAD), line.into()),
        };
        Process::spawn(
            command.env_clear().stdin(Stdio::null()).args(words.split(' ')).args(&self.flags),
        )
    }

    /// Returns both outputs.
    #[track_caller]
    pub(crate) fn expect(&self, line: &str, status: i32) -> String {
        let Finished { code, stdout, stderr } = self.spawn(line).finish();
        assert_eq!(code, Some(status), "{line}: {stdout}{stderr}");
        stdout + &stderr
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> String {
        self.expect(line, 0)
    }

    /// With a role of the same name.
    pub(crate) fn add_user(&self, name: &str) {
        self.run(&format!("etcdctl user add {name}:{name}-password"));
        self.run(&format!("etcdctl role add {name}"));
        self.run(&format!("etcdctl user grant-role {name} {name}"));
    }
}

/// Flags of these names for the authority of `etcd`, and a certificate and key from it.
fn files(names: [&str; 3], etcd: &Etcd, user: &str) -> Vec<String> {
    let paths = [etcd.ca_file()].into_iter().chain(etcd.certificate(user));
    names.iter().zip(paths).map(|(name, path)| format!("--{name}={}", path.display())).collect()
}

/// Flags that have a gate serve with the certificate of `etcd`.
fn serving_like(etcd: &Etcd) -> Vec<String> {
    let file = |name| etcd.ca_file().with_file_name(name).display().to_string();
    vec![
        format!("--cert-file={}", file("serving.crt")),
        format!("--key-file={}", file("serving.key")),
    ]
}

fn start(flags: &[&str], more: &[String]) -> Gate {
    Gate::start(BULKHEAD, &Vec::from_iter(flags.iter().copied().chain(more.iter().map(|it| &**it))))
}
