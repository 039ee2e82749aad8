//! The network of real pods. The tests' own sockets, made inside the pods, do the talking.

mod across;
mod containerd;
mod lifetime;
mod names;
mod plugins;
mod services;

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{panic, thread};

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::cluster::{Cluster, traces};
use testkit::{needs, wait};

use crate::fixtures::{Busybox, PODS, succeed};

const SERVICES: &str = "/api/v1/namespaces/default/services";
const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
/// Where pods [`serve`], over TCP and UDP.
const PORT: u16 = 8080;
/// How long one try waits. Whatever must work is tried until it does.
const TRY: Duration = Duration::from_millis(500);

/// A cluster in which pods can be made.
struct Stage {
    admin: Client,
    image: String,
    scratch: PathBuf,
}

/// A running pod.
struct Pod {
    name: String,
    address: Ipv4Addr,
    network: File,
}

impl Stage {
    fn new(cluster: &Cluster, busybox: &Busybox) -> Self {
        let admin = cluster.admin();
        admin.wait_for(
            "/api/v1/namespaces/default/serviceaccounts/default",
            "made",
            Value::is_object,
        );
        Self { admin, image: busybox.image.clone(), scratch: cluster.scratch().to_owned() }
    }

    /// Creates a pod, labelled with the part of its name before a dash, that runs `script` and
    /// stays. Its container's `ports` are in the `spec`.
    fn create(&self, name: &str, node: &str, script: &str, mut spec: Value) {
        let script = format!("trap 'exit 0' TERM; {script}; sleep 1000 & wait");
        let command = json!(["sh", "-c", script, self.scratch.join(name)]);
        let ports = spec.as_object_mut().unwrap().remove("ports");
        spec["containers"] =
            json!([{"name": "main", "image": self.image, "command": command, "ports": ports}]);
        spec["nodeName"] = node.into();
        let metadata = json!({"name": name, "labels": {"app": name.split('-').next()}});
        self.admin.post(PODS, &json!({"metadata": metadata, "spec": spec})).ok();
    }

    /// Waits until a pod is Ready.
    #[track_caller]
    fn find(&self, name: &str) -> Pod {
        let is_ready = |pod: &Value| pod.condition_holds("Ready");
        let pod = self.admin.wait_for(&format!("{PODS}/{name}"), "Ready", is_ready);
        let network = wait::until_some("the pod's process", || {
            let pid = traces::processes_with_argument(self.scratch.join(name).as_os_str()).pop()?;
            File::open(format!("/proc/{}/ns/net", pid.as_raw_nonzero())).ok()
        });
        Pod { name: name.into(), address: pod.text("/status/podIP").parse().unwrap(), network }
    }

    /// Pods with these names, nodes and specs, each of which serves.
    #[track_caller]
    fn servers<const N: usize>(&self, pods: [(&str, &str, Value); N]) -> [Pod; N] {
        for (name, node, spec) in &pods {
            self.create(name, node, "true", spec.clone());
        }
        pods.map(|(name, ..)| {
            let pod = self.find(name);
            pod.run(|| serve(name));
            pod
        })
    }

    /// A Service whose port 80 leads to [`PORT`]. Returns its address, and its TCP node port or 0.
    fn service(&self, name: &str, mut spec: Value) -> (Ipv4Addr, u16) {
        let port = |name: &str| json!({"name": name, "protocol": name.to_uppercase(), "port": 80, "targetPort": PORT});
        spec["ports"] = json!([port("tcp"), port("udp")]);
        let made =
            self.admin.post(SERVICES, &json!({"metadata": {"name": name}, "spec": spec})).ok();
        let address = made.text("/spec/clusterIP").parse().unwrap_or(Ipv4Addr::UNSPECIFIED);
        (address, made.integer("/spec/ports/0/nodePort").unwrap_or(0) as u16)
    }

    fn delete(&self, pod: &Pod) {
        let path = format!("{PODS}/{}", pod.name);
        self.admin.delete(&path).ok();
        wait::until("the pod to go", || self.admin.get(&path).status == 404);
    }
}

impl Pod {
    /// Does `work` in the pod's network, where the sockets and processes that it makes stay.
    fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let visit = || {
            rustix::thread::move_into_link_name_space(self.network.as_fd(), None).unwrap();
            work()
        };
        let outcome = thread::scope(|scope| scope.spawn(visit).join());
        outcome.unwrap_or_else(|reason| panic::resume_unwind(reason))
    }

    /// Connects until the answer is that of `server`, having seen the caller at `seen_as`.
    #[track_caller]
    fn reaches(&self, address: (Ipv4Addr, u16), server: &str, seen_as: Ipv4Addr) {
        let (expected, mut latest) = (format!("{server} {seen_as}"), None);
        let found = wait::at_most(wait::PATIENCE, || {
            latest
                .insert(self.run(|| call(address)))
                .as_ref()
                .ok()
                .filter(|it| **it == expected)?;
            Some(())
        });
        assert!(found.is_some(), "{} expected {expected:?} at {address:?}: {latest:?}", self.name);
    }
}

/// Answers each connection and datagram with `name` and the caller's address.
fn serve(name: &str) {
    let address = (Ipv4Addr::UNSPECIFIED, PORT);
    let (tcp, udp) = (TcpListener::bind(address).unwrap(), UdpSocket::bind(address).unwrap());
    let name = name.to_owned();
    let answer = move |caller: SocketAddr| format!("{name} {}", caller.ip());
    let again = answer.clone();
    thread::spawn(move || {
        while let Ok((mut stream, caller)) = tcp.accept() {
            let _ = stream.write_all(answer(caller).as_bytes());
        }
    });
    thread::spawn(move || {
        while let Ok((_, caller)) = udp.recv_from(&mut [0; 64]) {
            let _ = udp.send_to(again(caller).as_bytes(), caller);
        }
    });
}

fn call(address: (Ipv4Addr, u16)) -> io::Result<String> {
    let (mut stream, mut answer) =
        (TcpStream::connect_timeout(&address.into(), TRY)?, String::new());
    stream.set_read_timeout(Some(wait::PATIENCE))?;
    stream.read_to_string(&mut answer).map(|_| answer)
}

/// Calls until somebody answers.
#[track_caller]
fn answer(address: (Ipv4Addr, u16)) -> String {
    wait::until_some(&format!("an answer from {address:?}"), || call(address).ok())
}

fn is_refused<T>(outcome: io::Result<T>) -> bool {
    outcome.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

/// One UDP flow.
fn flow(to: (Ipv4Addr, u16)) -> UdpSocket {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).unwrap();
    socket.connect(to).unwrap();
    socket.set_read_timeout(Some(TRY)).unwrap();
    socket
}

fn exchange(flow: &UdpSocket, message: &[u8]) -> io::Result<Vec<u8>> {
    let mut answer = vec![0; 4096];
    flow.send(message)?;
    let length = flow.recv(&mut answer)?;
    Ok(answer[..length].to_vec())
}

fn delivers(flow: &UdpSocket, inbox: &UdpSocket) -> bool {
    inbox.set_read_timeout(Some(TRY * 4)).unwrap();
    flow.send(b"?").is_ok() && inbox.recv(&mut [0]).is_ok()
}

#[track_caller]
fn await_datagram_from(flow: &UdpSocket, server: &str) {
    wait::until(&format!("a datagram from {server}"), || {
        exchange(flow, b"?").is_ok_and(|answer| answer.starts_with(server.as_bytes()))
    });
}

/// Runs `nft` or `ip` where the calling thread is.
#[track_caller]
fn run(line: &str) -> String {
    let mut words = line.split(' ');
    succeed(Command::new(needs::program(words.next().unwrap()).unwrap()).args(words))
}
