//! What CSI drivers say about themselves, their nodes, their capacity and their attachments.

use std::collections::BTreeMap;

use serde_json::Value;

use super::driver_name;
use crate::edit::Edit;
use crate::kind::{Kind, Subresource};
use crate::kinds::body::token_lifetime;
use crate::kinds::resources;
use crate::meta::Meta;
use crate::names;
use crate::table::Column;
use crate::table::format::{self, NONE};
use crate::validation::{Field, Seen, labels};

pub(super) fn kinds() -> [Kind; 4] {
    [driver(), node(), capacity(), attachment()]
}

fn row(kind: &str, plural: &str) -> Kind {
    Kind::row("storage.k8s.io/v1", kind, plural).updated_only_by_version()
}

fn driver() -> Kind {
    let audiences = |driver: &Value| match driver.items("/spec/tokenRequests") {
        [] => "<unset>".to_owned(),
        requests => format::join(requests.iter().map(|request| request.text("/audience")), ","),
    };
    let modes = |driver: &Value| {
        format::or(format::join(driver.texts("/spec/volumeLifecycleModes"), ","), NONE)
    };
    row("CSIDriver", "csidrivers")
        .cluster_scoped()
        .returned_by_delete()
        .with_columns([
            Column::flag("AttachRequired", "/spec/attachRequired"),
            Column::flag("PodInfoOnMount", "/spec/podInfoOnMount"),
            Column::flag("StorageCapacity", "/spec/storageCapacity"),
            Column::new("TokenRequests", audiences),
            Column::flag("RequiresRepublish", "/spec/requiresRepublish"),
            Column::new("Modes", modes),
            Column::age(),
        ])
        .with_defaults(|driver| {
            driver.fill("/spec/attachRequired", true);
            for flag in [
                "/spec/podInfoOnMount",
                "/spec/storageCapacity",
                "/spec/requiresRepublish",
                "/spec/seLinuxMount",
            ] {
                driver.fill(flag, false);
            }
            driver.fill("/spec/fsGroupPolicy", "ReadWriteOnceWithFSType");
            driver.fill("/spec/volumeLifecycleModes", ["Persistent"]);
        })
        .with_preparation(|driver, write| {
            driver.remove("/spec/nodeAllocatableUpdatePeriodSeconds");
            // Unlike other kinds, it has no generation until its first change.
            if let Some(old) = write.old.filter(|old| old["spec"] != driver["spec"]) {
                crate::kind::next_generation(driver, old);
            }
        })
        .with_validation(validate_driver)
}

fn validate_driver(driver: Field, old: Option<&Value>) {
    let spec = driver.at("spec");
    spec.at("fsGroupPolicy").one_of(&["ReadWriteOnceWithFSType", "File", "None"]);
    let modes = spec.at("volumeLifecycleModes");
    modes
        .items()
        .for_each(|mode| _ = modes.holding(mode.value()).one_of(&["Persistent", "Ephemeral"]));
    let mut audiences = Seen::new();
    for request in spec.at("tokenRequests").items() {
        request.at("audience").unique(&mut audiences);
        token_lifetime(request.at("expirationSeconds"));
    }
    driver.immutable(old, &["spec.volumeLifecycleModes"]);
    if let Some(old) = old {
        // The API misspells this path.
        spec.at("attachedRequired")
            .holding(spec.at("attachRequired").value())
            .unchanged(old.at("/spec/attachRequired"));
    }
}

fn node() -> Kind {
    row("CSINode", "csinodes")
        .cluster_scoped()
        .returned_by_delete()
        .with_columns([Column::count("Drivers", "/spec/drivers"), Column::age()])
        .with_validation(|node, old| {
            let before = old.into_iter().flat_map(|old| old.items("/spec/drivers"));
            let before: BTreeMap<_, _> =
                before.map(|driver| (driver.text("/name"), driver)).collect();
            let (drivers, mut seen) = (node.at("spec.drivers"), Seen::new());
            for driver in drivers.items() {
                if let Some(before) = before.get(driver.at("name").text()) {
                    drivers.holding(driver.value()).unchanged(before);
                }
                driver_name(driver.at("name").unique(&mut seen));
                let id = driver.at("nodeID").required();
                id.ensure(id.text().len() <= 256, "must have at most 256 bytes");
                driver.at("allocatable.count").at_least(0);
                let mut keys = Seen::new();
                for key in driver.at("topologyKeys").items() {
                    driver
                        .holding(key.value())
                        .required()
                        .or_empty()
                        .unique(&mut keys)
                        .syntax(names::qualified_name);
                }
            }
        })
}

fn capacity() -> Kind {
    row("CSIStorageCapacity", "csistoragecapacities").with_validation(|capacity, old| {
        labels::selector(capacity.at("nodeTopology"));
        capacity.at("storageClassName").syntax(names::dns_subdomain);
        resources::not_negative(capacity.at("capacity"));
        capacity.immutable(old, &["nodeTopology", "storageClassName"]);
    })
}

fn attachment() -> Kind {
    let mut attacher = Column::text("Attacher", "/spec/attacher");
    attacher.format = "name".to_owned();
    row("VolumeAttachment", "volumeattachments")
        .cluster_scoped()
        .returned_by_delete()
        .with_columns([
            attacher,
            Column::text("PV", "/spec/source/persistentVolumeName"),
            Column::text("Node", "/spec/nodeName"),
            Column::flag("Attached", "/status/attached"),
            Column::age(),
        ])
        .with_validation(validate_attachment)
        .with_subresource(Subresource::status_alone())
}

fn validate_attachment(attachment: Field, old: Option<&Value>) {
    attachment.immutable(old, &["spec"]);
    let spec = attachment.at("spec");
    driver_name(spec.at("attacher"));
    spec.at("nodeName").syntax(names::dns_subdomain);
    let source = spec.at("source");
    source.at("persistentVolumeName").required_if_set().syntax(names::dns_subdomain);
    match source.chosen(&["persistentVolumeName", "inlineVolumeSpec"]).count() {
        0 => source.missing("give persistentVolumeName or inlineVolumeSpec"),
        1 => {}
        _ => source.forbidden("persistentVolumeName and inlineVolumeSpec exclude each other"),
    }
}
