//! Real etcd, of one member or several.
//!
//! Call [`isolation::enter`](crate::isolation::enter) first.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::needs;
use crate::process::{Finished, Process};
use crate::stock::{Keys, free_ports};

/// How a cluster is started.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// How many members it has.
    pub members: usize,
    /// Whether it serves HTTPS, and demands a certificate from [`Etcd::certificate`].
    pub tls: bool,
    /// More flags for each member.
    pub flags: &'a [&'a str],
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { members: 1, tls: false, flags: &[] }
    }
}

/// An etcd cluster. Dropping it kills it. Every user's password is [`Etcd::PASSWORD`].
pub struct Etcd {
    members: Vec<Member>,
    etcdctl: PathBuf,
    tls: bool,
    authenticates: bool,
    keys: Keys,
}

struct Member {
    process: Process,
    command: Command,
    url: String,
    health_port: u16,
}

impl Etcd {
    /// The password of root and of every tenant.
    pub const PASSWORD: &str = "open-sesame";

    /// Starts a cluster with authentication off, and waits until it serves.
    pub fn start(options: Options<'_>) -> Option<Self> {
        let (program, etcdctl) = (needs::program("etcd")?, needs::program("etcdctl")?);
        let keys = Keys::new();
        let ports = free_ports::<15>();
        let ports = &ports.as_chunks::<3>().0[..options.members];
        let plain = |port: u16| format!("http://127.0.0.1:{port}");
        let peers = ports.iter().map(|[_, peer, _]| format!("{peer}={}", plain(*peer)));
        let peers = peers.collect::<Vec<_>>().join(",");
        let start = |&[client, peer, health_port]: &[u16; 3]| {
            let url = format!("http{}://127.0.0.1:{client}", if options.tls { "s" } else { "" });
            let mut command = Command::new(&program);
            command.env_clear().current_dir(keys.folder()).stdin(Stdio::null());
            command.args(["--name", &peer.to_string(), "--initial-cluster", &peers]);
            command.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
            command.args(["--listen-peer-urls", &plain(peer)]);
            command.args(["--initial-advertise-peer-urls", &plain(peer)]);
            command.args(["--listen-metrics-urls", &plain(health_port), "--bcrypt-cost=4"]);
            if options.tls {
                command.args(["--cert-file=serving.crt", "--key-file=serving.key"]);
                command.args(["--trusted-ca-file=ca.crt", "--client-cert-auth"]);
            }
            let process = Process::spawn(command.args(options.flags));
            Member { process, command, url, health_port }
        };
        let mut members: Vec<_> = ports.iter().map(start).collect();
        members.iter_mut().for_each(Member::wait_until_healthy);
        Some(Self { members, etcdctl, tls: options.tls, authenticates: false, keys })
    }

    /// The members' client URLs.
    pub fn endpoints(&self) -> Vec<String> {
        self.members.iter().map(|member| member.url.clone()).collect()
    }

    /// The authority that signs the members' certificates and their clients'.
    pub fn ca_file(&self) -> PathBuf {
        self.keys.folder().join("ca.crt")
    }

    /// The files of a new client certificate for `user`, and of its key.
    pub fn certificate(&self, user: &str) -> [PathBuf; 2] {
        self.keys.client_files(user)
    }

    /// Adds root, and turns authentication on.
    pub fn enable_authentication(&mut self) {
        self.etcdctl_ok(&["user", "add", &format!("root:{}", Self::PASSWORD)]);
        self.etcdctl_ok(&["auth", "enable"]);
        self.authenticates = true;
    }

    /// Adds a user, with a role of the same name that may read and write under `prefix`.
    pub fn add_tenant(&self, user: &str, prefix: &str) {
        self.etcdctl_ok(&["user", "add", &format!("{user}:{}", Self::PASSWORD)]);
        self.etcdctl_ok(&["role", "add", user]);
        self.etcdctl_ok(&["role", "grant-permission", user, "--prefix", "readwrite", prefix]);
        self.etcdctl_ok(&["user", "grant-role", user, user]);
    }

    /// Runs etcdctl as root.
    pub fn etcdctl(&self, arguments: &[&str]) -> Finished {
        let mut command = Command::new(&self.etcdctl);
        command
            .env_clear()
            .stdin(Stdio::null())
            .args(["--dial-timeout=1m", "--command-timeout=1m"]);
        command.args(["--endpoints", &self.endpoints().join(",")]);
        if self.tls {
            let [certificate, key] = self.certificate("root");
            command.arg("--cacert").arg(self.ca_file());
            command.arg("--cert").arg(certificate).arg("--key").arg(key);
        } else if self.authenticates {
            command.args(["--user", &format!("root:{}", Self::PASSWORD)]);
        }
        Process::spawn(command.args(arguments)).finish()
    }

    /// Runs etcdctl as root, and returns its output. Fails the test unless it succeeds.
    #[track_caller]
    pub fn etcdctl_ok(&self, arguments: &[&str]) -> String {
        let finished = self.etcdctl(arguments);
        assert_eq!(finished.code, Some(0), "etcdctl {arguments:?}: {}", finished.stderr);
        finished.stdout
    }

    /// How many calls of a `method`, such as `Compact`, a member has taken since it started.
    pub fn calls(&self, member: usize, method: &str) -> u32 {
        let page = get(self.members[member].health_port, "/metrics").expect("the member runs");
        let series = format!("grpc_server_started_total{{grpc_method=\"{method}\"");
        let line = page.lines().find(|line| line.starts_with(&series));
        line.and_then(|line| line.rsplit(' ').next()?.parse().ok()).expect("etcd counts its calls")
    }

    /// A member's process.
    pub fn process(&self, member: usize) -> &Process {
        &self.members[member].process
    }

    /// A member's process, to signal it.
    pub fn process_mut(&mut self, member: usize) -> &mut Process {
        &mut self.members[member].process
    }

    /// Kills a member without warning.
    pub fn kill(&mut self, member: usize) {
        self.members[member].process.kill();
    }

    /// Starts a member again on its data, and waits until it serves, which takes a majority.
    pub fn restart(&mut self, member: usize) {
        self.kill(member);
        let member = &mut self.members[member];
        member.process = Process::spawn(&mut member.command);
        member.wait_until_healthy();
    }
}

impl Member {
    fn wait_until_healthy(&mut self) {
        let port = self.health_port;
        let is_healthy = || get(port, "/health")?.contains(r#""health":"true""#).then_some(());
        self.process.wait_until("etcd", |_| is_healthy());
    }
}

fn get(port: u16, path: &str) -> Option<String> {
    let mut connection = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()?;
    connection.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
    let mut reply = String::new();
    connection.read_to_string(&mut reply).ok()?;
    Some(reply)
}
