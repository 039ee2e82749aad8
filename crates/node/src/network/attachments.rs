//! Connects pods, and remembers how for later agents.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::{fs, io};

use ipnet::Ipv4Net;
use runtime::{Sandbox, SandboxNetwork};
use serde::{Deserialize, Serialize};

use super::frontends::HostPort;
use super::kernel::veth;
use super::{Network, Subnet, Wiring, cni, gateway};
use crate::folder::{absent_is_fine, child, entries, record};
use crate::pod::Pod;

const FOLDER: &str = "pods";

/// The node's connected pods, by uid.
pub(super) struct Attachments {
    all: BTreeMap<String, Attachment>,
    /// The address given last. Others come first, so that one rests for long before its next pod.
    latest: Option<Ipv4Addr>,
}

/// It is saved before anything is made, so that whatever was made can be undone.
#[derive(Clone, Serialize, Deserialize)]
struct Attachment {
    address: Option<Ipv4Addr>,
    host_ports: Vec<HostPort>,
    by: Means,
}

#[derive(Clone, Serialize, Deserialize)]
enum Means {
    Bridge,
    Plugins(Box<cni::Call>),
    Engine,
}

impl Attachment {
    fn new(pod: &Pod, address: Option<Ipv4Addr>, by: Means) -> Self {
        let host_ports = address.map(|address| HostPort::of(pod, address)).unwrap_or_default();
        Self { address, host_ports, by }
    }
}

impl Attachments {
    pub(super) fn load(folder: &Path) -> Self {
        let read = |path: PathBuf| {
            let uid = path.file_name()?.to_str()?.strip_suffix(".json")?;
            Some((uid.to_owned(), record::load::<Attachment>(&path)?))
        };
        let files = entries(&folder.join(FOLDER)).unwrap_or_default();
        let all: BTreeMap<_, _> = files.into_iter().filter_map(read).collect();
        Self { latest: all.values().filter_map(|it| it.address).max(), all }
    }

    pub(super) fn has(&self, address: Ipv4Addr) -> bool {
        self.all.values().any(|attachment| attachment.address == Some(address))
    }

    /// The pods' addresses, and their host ports.
    pub(super) fn doors(&self) -> (BTreeSet<Ipv4Addr>, Vec<HostPort>) {
        let addresses = self.all.values().filter_map(|it| it.address).collect();
        (addresses, self.all.values().flat_map(|it| it.host_ports.clone()).collect())
    }

    /// The uids of the pods whose addresses are not of this range.
    pub(super) fn outside(&self, range: Ipv4Net) -> Vec<String> {
        let is_outside = |it: &Attachment| it.address.is_some_and(|it| !range.contains(&it));
        self.all.iter().filter(|(_, it)| is_outside(it)).map(|(uid, _)| uid.clone()).collect()
    }

    fn allocate(&mut self, pod: &Pod, range: Ipv4Net) -> Option<Ipv4Addr> {
        let usable = range.hosts().filter(|address| *address != gateway(range));
        let onwards = usable.clone().filter(|address| Some(*address) > self.latest);
        let address = onwards.chain(usable).find(|address| !self.has(*address))?;
        self.latest = Some(address);
        self.all.insert(pod.uid().into(), Attachment::new(pod, self.latest, Means::Bridge));
        self.latest
    }
}

impl Network {
    /// The address of a pod that is connected.
    pub(crate) fn address(&self, uid: &str) -> Option<IpAddr> {
        self.attachments.lock().all.get(uid)?.address.map(IpAddr::V4)
    }

    /// The uids of the pods that are connected.
    pub(crate) fn pods(&self) -> Vec<String> {
        self.attachments.lock().all.keys().cloned().collect()
    }

    /// Connects a new sandbox. After an error too, [`disconnect`](Self::disconnect) cleans up.
    pub(crate) async fn connect(&self, pod: &Pod, sandbox: &Sandbox) -> io::Result<()> {
        let subnet = *self.subnet.borrow();
        match (&sandbox.network, &self.wiring, subnet) {
            (SandboxNetwork::Connected(address), ..) => {
                let address = if let Some(IpAddr::V4(it)) = *address { Some(it) } else { None };
                self.save(pod, Attachment::new(pod, address, Means::Engine)).await
            }
            (SandboxNetwork::Namespace(path), Wiring::Plugins(plugins), _) => {
                let mut call = Box::new(plugins.call(sandbox, subnet.and_then(|it| it.range))?);
                self.save(pod, Attachment::new(pod, None, Means::Plugins(call.clone()))).await?;
                let address = call.add(path).await?;
                self.save(pod, Attachment::new(pod, Some(address), Means::Plugins(call))).await
            }
            (SandboxNetwork::Namespace(path), _, Some(Subnet { range: Some(range), mtu })) => {
                let (ends, path) =
                    ((self.reserve(pod, range).await?, gateway(range)), path.clone());
                self.kernel
                    .ask(async move |netlink| veth::add(netlink, &path, ends, mtu).await)
                    .await
            }
            _ => Ok(()),
        }
    }

    /// Takes a pod's address back. Its `sandboxes` are about to be removed.
    pub(crate) async fn disconnect(&self, uid: &str, sandboxes: &[Sandbox]) -> io::Result<()> {
        let Some(attachment) = self.attachments.lock().all.get(uid).cloned() else { return Ok(()) };
        match (attachment.by, attachment.address) {
            (Means::Bridge, Some(address)) if self.is_ours => {
                self.kernel.ask(async move |netlink| veth::remove(netlink, address).await).await?;
            }
            (Means::Plugins(call), _) => call.delete(sandboxes).await?,
            _ => {}
        }
        let path = self.record(uid)?;
        self.kernel.work(|| absent_is_fine(fs::remove_file(path))).await?;
        self.attachments.lock().all.remove(uid);
        self.changed.notify_one();
        Ok(())
    }

    /// An address that neither a record nor the kernel knows: a record may have been lost.
    async fn reserve(&self, pod: &Pod, range: Ipv4Net) -> io::Result<Ipv4Addr> {
        for _ in range.hosts() {
            let Some(address) = self.attachments.lock().allocate(pod, range) else { break };
            let is_taken = self.kernel.ask(async move |it| Ok(veth::exists(it, address).await));
            if matches!(is_taken.await, Ok(false)) {
                self.save(pod, Attachment::new(pod, Some(address), Means::Bridge)).await?;
                return Ok(address);
            }
            self.attachments.lock().all.remove(pod.uid());
        }
        Err(io::Error::other(format!("every address of the node's range {range} is in use")))
    }

    async fn save(&self, pod: &Pod, attachment: Attachment) -> io::Result<()> {
        let path = self.record(pod.uid())?;
        self.attachments.lock().all.insert(pod.uid().into(), attachment.clone());
        self.changed.notify_one();
        self.kernel.work(move || record::save(&path, &attachment)).await
    }

    fn record(&self, uid: &str) -> io::Result<PathBuf> {
        Ok(child(&self.folder.join(FOLDER), uid)?.with_extension("json"))
    }
}
