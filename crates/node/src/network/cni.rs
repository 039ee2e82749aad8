//! The Container Network Interface: running its plugins, and configuring a runtime that does.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ipnet::Ipv4Net;
use objects::meta::Meta;
use objects::names;
use runtime::{PodIdentity, Sandbox, SandboxId, SandboxNetwork};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::process::Command;

use super::kernel::veth::POD_LINK;
use super::{BRIDGE, gateway, program};
use crate::folder::{absent_is_fine, entries, replace_file};

/// The file by which a CRI runtime learns of the bridge.
const OFFER: &str = "10-bulkhead.conflist";

pub(super) struct Plugins {
    config_folder: PathBuf,
    program_folder: PathBuf,
}

/// All that it takes to connect one sandbox, and to undo that whatever is configured by then.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Call {
    program_folder: PathBuf,
    inputs: Vec<Value>,
    sandbox: SandboxId,
    pod: PodIdentity,
    result: Option<Value>,
}

impl Plugins {
    pub(super) fn new(config_folder: PathBuf, program_folder: PathBuf) -> Self {
        Self { config_folder, program_folder }
    }

    /// Reads the first configuration anew, since a DaemonSet may install it at any time.
    pub(super) fn call(&self, sandbox: &Sandbox, range: Option<Ipv4Net>) -> io::Result<Call> {
        let is_config = |path: &PathBuf| {
            path.extension().is_some_and(|it| it == "conflist" || it == "conf" || it == "json")
        };
        let folder = &self.config_folder;
        let path = entries(folder)?.into_iter().filter(is_config).min().ok_or_else(|| {
            io::Error::other(format!("there is no CNI configuration in {}", folder.display()))
        })?;
        let config = serde_json::from_slice(&fs::read(&path)?).map_err(|error| error.to_string());
        let inputs = config
            .and_then(|config| inputs(&config, range))
            .map_err(|why| io::Error::other(format!("{} cannot be used: {why}", path.display())))?;
        let program_folder = self.program_folder.clone();
        // Checked now, since a missing plugin could not undo anything either.
        for name in inputs.iter().map(|input| input.text("/type")) {
            if !program_folder.join(name).is_file() {
                let folder = program_folder.display();
                return Err(io::Error::other(format!("the CNI plugin {name} is not in {folder}")));
            }
        }
        let (sandbox, pod) = (sandbox.id.clone(), sandbox.spec.pod.clone());
        Ok(Call { program_folder, inputs, sandbox, pod, result: None })
    }
}

/// What each plugin of a configuration is given, on a node with this pod `range`.
pub fn inputs(config: &Value, range: Option<Ipv4Net>) -> Result<Vec<Value>, String> {
    let plugins = config["plugins"].as_array().map_or(std::slice::from_ref(config), Vec::as_slice);
    if plugins.is_empty() {
        return Err("it lists no plugin".into());
    }
    let input = |plugin: &Value| {
        let name = plugin.text("/type");
        if name.is_empty() || names::path_segment(name).is_err() {
            return Err(format!("{name:?} is not the name of a plugin"));
        }
        let mut input = plugin.clone();
        for shared in ["name", "cniVersion"] {
            input[shared] = config[shared].clone();
        }
        if plugin.flag("/capabilities/ipRanges") {
            let range = range.ok_or("it needs the node's pod range, and there is none yet")?;
            input["runtimeConfig"] = json!({"ipRanges": [[{"subnet": range.to_string()}]]});
        }
        Ok(input)
    };
    plugins.iter().map(input).collect()
}

/// The first IPv4 address in a plugin's result, of any version.
pub fn address(result: &Value) -> Option<Ipv4Addr> {
    let listed = result.items("/ips").iter().map(|entry| entry.text("/address"));
    let mut all = listed.chain([result.text("/ip4/ip")]);
    all.find_map(|text| text.parse::<Ipv4Net>().ok()).map(|own| own.addr())
}

impl Call {
    pub(super) async fn add(&mut self, namespace: &Path) -> io::Result<Ipv4Addr> {
        for input in &self.inputs {
            self.result = self.run("ADD", input, namespace).await?.or(self.result.take());
        }
        let address = self.result.as_ref().and_then(address);
        address.ok_or_else(|| io::Error::other("the CNI plugins gave it no IPv4 address"))
    }

    pub(super) async fn delete(&self, sandboxes: &[Sandbox]) -> io::Result<()> {
        let own = sandboxes.iter().find(|sandbox| sandbox.id == self.sandbox && sandbox.ready);
        let namespace = match own.map(|sandbox| &sandbox.network) {
            Some(SandboxNetwork::Namespace(path)) => path,
            _ => Path::new(""),
        };
        for input in self.inputs.iter().rev() {
            // A configuration that could not connect the pod must not keep it from a mended one.
            if let (Err(error), Some(_)) = (self.run("DEL", input, namespace).await, &self.result) {
                return Err(error);
            }
        }
        Ok(())
    }

    async fn run(&self, verb: &str, input: &Value, namespace: &Path) -> io::Result<Option<Value>> {
        let name = input.text("/type");
        let failed = |why| io::Error::other(format!("the CNI plugin {name} failed: {why}"));
        let PodIdentity { namespace: pod_namespace, name: pod, uid } = &self.pod;
        let arguments = format!(
            "IgnoreUnknown=1;K8S_POD_NAMESPACE={pod_namespace};K8S_POD_NAME={pod};\
             K8S_POD_INFRA_CONTAINER_ID={};K8S_POD_UID={uid}",
            self.sandbox
        );
        let mut command = Command::new(self.program_folder.join(name));
        command.env("CNI_COMMAND", verb).env("CNI_CONTAINERID", &self.sandbox.0);
        command.env("CNI_NETNS", namespace).env("CNI_IFNAME", POD_LINK);
        command.env("CNI_PATH", &self.program_folder).env("CNI_ARGS", arguments);
        let mut input = input.clone();
        if let Some(result) = &self.result {
            input["prevResult"] = result.clone();
        }
        let output = program::run(&mut command, input.to_string().as_bytes()).await;
        let output = output.map_err(|error| failed(error.to_string()))?;
        let answer = serde_json::from_slice::<Value>(&output.stdout).ok();
        match answer.as_ref().map(|answer| answer.text("/msg")) {
            _ if output.has_succeeded => Ok(answer),
            None | Some("") => Err(failed(output.complaint())),
            Some(message) => Err(failed(message.chars().take(512).collect())),
        }
    }
}

/// Has the runtime that reads `folder` connect pods to the bridge, with the standard plugins.
pub(super) fn offer_bridge(folder: &Path, range: Ipv4Net, mtu: u32, data: &Path) -> io::Result<()> {
    // Narrower than the pod's own subnet, so that its packets to neighbours pass the node too.
    let halves = range.subnets(range.prefix_len() + 1).into_iter().flatten();
    let via_node = |to: Ipv4Net| json!({"dst": to.to_string(), "gw": gateway(range)});
    let routes: Vec<_> = halves.chain([Ipv4Net::default()]).map(via_node).collect();
    let ranges = json!([[{"subnet": range.to_string(), "gateway": gateway(range)}]]);
    let ipam = json!({
        "type": "host-local",
        "ranges": ranges,
        "routes": routes,
        "dataDir": data.join("leases").to_string_lossy(),
    });
    let plugin =
        json!({"type": "bridge", "bridge": BRIDGE, "mtu": mtu, "hairpinMode": true, "ipam": ipam});
    let config = json!({"cniVersion": "0.4.0", "name": "bulkhead", "plugins": [plugin]});
    replace_file(&folder.join(OFFER), format!("{config:#}\n").as_bytes()).map_err(|error| {
        io::Error::other(format!("cannot write {OFFER} in {}: {error}", folder.display()))
    })
}

pub(super) fn withdraw_bridge(folder: &Path) -> io::Result<()> {
    absent_is_fine(fs::remove_file(folder.join(OFFER)))
}
