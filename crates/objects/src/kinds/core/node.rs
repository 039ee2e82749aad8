//! Node.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::edit::Edit;
use crate::kind::{Kind, Subresource, Write};
use crate::kinds::{addresses, resources};
use crate::meta::Meta;
use crate::names;
use crate::table::Column;
use crate::table::format::{self, NONE};
use crate::validation::{Field, Seen};

/// What a taint can do to pods that do not tolerate it.
pub(in crate::kinds) const TAINT_EFFECTS: &[&str] =
    &["NoSchedule", "PreferNoSchedule", "NoExecute"];

pub(super) fn kind() -> Kind {
    let info = |name, pointer| Column::text_or(name, pointer, "<unknown>");
    let status = Subresource::status()
        .with_preparation(|node, _, _| node.remove("/status/config"))
        .with_validation(|node, old| validate(node, Some(old)));
    Kind::row("v1", "Node", "nodes")
        .cluster_scoped()
        .short_name("no")
        .created_with_status()
        .selectable_or("spec.unschedulable", "false")
        .with_columns([
            Column::new("Status", readiness),
            Column::new("Roles", roles),
            Column::age(),
            Column::text("Version", "/status/nodeInfo/kubeletVersion"),
        ])
        .with_wide_columns([
            Column::new("Internal-IP", |node| address(node, "InternalIP")),
            Column::new("External-IP", |node| address(node, "ExternalIP")),
            info("OS-Image", "/status/nodeInfo/osImage"),
            info("Kernel-Version", "/status/nodeInfo/kernelVersion"),
            info("Container-Runtime", "/status/nodeInfo/containerRuntimeVersion"),
        ])
        .with_defaults(defaults)
        .with_preparation(prepare)
        .with_validation(validate)
        .with_subresource(status)
}

fn defaults(node: &mut Value) {
    addresses::agree(node, "/spec/podCIDR", "/spec/podCIDRs", "");
    if !node.has("/status/allocatable") {
        node.set("/status/allocatable", node.at("/status/capacity").clone());
    }
    node.each("/status/capacity", resources::round_up);
    node.each("/status/allocatable", resources::round_up);
}

fn prepare(node: &mut Value, _: Write) {
    node.remove("/spec/configSource");
    node.remove("/status/config");
}

fn validate(node: Field, old: Option<&Value>) {
    // The API reports taints as if they were metadata.
    taints(node.at("metadata.taints").holding(node.at("spec.taints").value()));
    for list in ["status.capacity", "status.allocatable"] {
        let list = node.at(list);
        for (name, amount) in list.entries() {
            resources::amount(name, list.at(name).holding(amount.value()));
        }
    }
    node.at("status.nodeInfo.swap.capacity").at_least(1);
    addresses::one_of_each_family(node.at("spec.podCIDRs").each_syntax(names::ip_range));

    let Some(old) = old else { return };
    let mut seen = BTreeSet::new();
    for address in node.at("status.addresses").items() {
        if !seen.insert((address.at("type").text(), address.at("address").text())) {
            address.duplicate();
        }
    }
    for name in ["podCIDRs", "providerID"] {
        let was = &old["spec"][name];
        if !was.is_null() && node.at("spec").at(name).value() != was {
            node.at("spec").at(name).forbidden("cannot change once it is set");
        }
    }
    if node.at("spec.externalID").value() != old.at("/spec/externalID") {
        node.at("spec.externalID").forbidden("cannot change");
    }
}

pub(in crate::kinds) fn taints(taints: Field) {
    let mut seen = BTreeSet::new();
    for taint in taints.items() {
        let key = taint.at("key").syntax(names::qualified_name).text();
        taint.at("value").syntax(names::label_value);
        let effect = taint.at("effect").required().one_of(TAINT_EFFECTS).text();
        if !seen.insert((key, effect)) {
            taint.duplicate();
        }
    }
}

fn readiness(node: &Value) -> String {
    let ready = match node.condition("Ready").map(|ready| ready.text("/status")) {
        Some("True") => "Ready",
        Some(_) => "NotReady",
        None => "Unknown",
    };
    let cordon = if node.flag("/spec/unschedulable") { ",SchedulingDisabled" } else { "" };
    format!("{ready}{cordon}")
}

fn roles(node: &Value) -> String {
    let roles = node.labels().filter_map(|(key, value)| match key {
        "kubernetes.io/role" => Some(value),
        _ => key.strip_prefix("node-role.kubernetes.io/"),
    });
    format::or(format::join(roles.filter(|role| !role.is_empty()).collect::<Seen>(), ","), NONE)
}

fn address(node: &Value, kind: &str) -> String {
    let found = node.items("/status/addresses").iter().find(|found| found.text("/type") == kind);
    found.map_or(NONE, |found| found.text("/address")).to_owned()
}
