//! What a reset will remove and what it will leave, in words.

use node::network::{BRIDGE, TUNNEL};
use node::remains::Inventory;

use super::target::Target;

/// What a person should know of an entry of the data folder.
const MEANINGS: [(&str, &str); 6] = [
    ("node", "the node's images and records"),
    ("store", "the store, with every object and Secret of the cluster"),
    ("keys", "the cluster's keys"),
    ("audit", "the audit log"),
    ("pki", "the kubelet's certificates"),
    ("replaced-", "what a restore set aside"),
];

pub(super) fn of(target: &Target) -> Vec<String> {
    let item = |text: String| format!("  - {text}");
    let mut lines = vec![format!("Resetting {} removes:", target.root.display())];
    lines.extend(target.node.iter().flat_map(|(_, node)| of_node(node)).map(item));
    lines.extend(files(target).map(item));
    lines.push("It leaves:".into());
    lines.extend(left(target).into_iter().map(item));
    lines
}

fn of_node(node: &Inventory) -> Vec<String> {
    let mut lines = Vec::new();
    if node.pods > 0 && node.original.is_none() {
        let pods = if node.pods == 1 { "1 pod".into() } else { format!("{} pods", node.pods) };
        lines.push(format!("the containers, shims, mounts and cgroups of {pods}"));
        lines.extend(node.log_roots.iter().map(|root| format!("their logs in {}", root.display())));
    }
    if node.has_network {
        lines.push(format!(
            "the pod network: the links {BRIDGE} and {TUNNEL}, their routes, and the nftables table"
        ));
    }
    lines.extend(node.volumes.iter().map(|(folder, claim)| {
        let claim = claim.as_deref().unwrap_or("no known claim");
        format!("ALL DATA in the local volume of {claim}: {}", folder.display())
    }));
    lines
}

fn files(Target { contents, .. }: &Target) -> impl Iterator<Item = String> {
    let outermost = contents.own.iter().filter(|(path, _)| path.components().count() == 1);
    let entries = outermost.map(|(path, _)| {
        let name = path.to_string_lossy();
        let is_it = |start: &str| name == start || start.ends_with('-') && name.starts_with(start);
        match MEANINGS.iter().find(|(start, _)| is_it(start)) {
            Some((_, meaning)) => format!("{name}/: {meaning}"),
            None => name.into_owned(),
        }
    });
    let sealing = "keys/sealing.keys: no backup of this cluster opens without a copy of it";
    entries.chain(contents.has("keys/sealing.keys").then(|| sealing.to_owned()))
}

fn left(Target { root, contents, node, .. }: &Target) -> Vec<String> {
    let other = |path| {
        let path = root.join(path);
        let why = if path.is_symlink() { "a link, and what it leads to" } else { "not Bulkhead's" };
        format!("{}: {why}", path.display())
    };
    let mut lines = Vec::from_iter(contents.others.iter().map(other));
    if let Some((_, node)) = node {
        lines.push("the files of hostPath volumes, and the images that containerd holds".into());
        lines.extend(node.original.iter().map(|original| {
            format!("the pods, logs and network of {}, of which this is a copy", original.display())
        }));
    }
    if contents.has("kubelet.yaml") {
        lines.push("the kubelet and its pods: stop them yourself".into());
    }
    if contents.has("node.kubeconfig") && !contents.has("keys") {
        lines.push("this node's place in its cluster: end that with `bulkhead revoke NODE`".into());
    }
    if contents.has("keys") && !contents.has("store") {
        lines.push(
            "the cluster's objects in etcd, which no server can open without a copy of these keys"
                .into(),
        );
    }
    lines.push("other clusters on this machine, and any data in etcd".into());
    lines
}
