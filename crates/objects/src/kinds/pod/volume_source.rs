//! The rules for where a volume's contents come from, in a pod or in a PersistentVolume.

use super::projection;
use crate::kinds::storage::{claim, driver_name};
use crate::names;
use crate::validation::{Field, metadata};

/// What holds the volume.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::kinds) enum Holder {
    Pod,
    PersistentVolume,
}

/// Each source, with the fields that it cannot do without. Of two sources, the later is refused.
const SOURCES: [(&str, &[&str]); 30] = [
    ("emptyDir", &[]),
    ("hostPath", &["path"]),
    ("gitRepo", &["repository"]),
    ("gcePersistentDisk", &["pdName"]),
    ("awsElasticBlockStore", &["volumeID"]),
    ("secret", &[]),
    ("nfs", &["server", "path"]),
    ("iscsi", &["targetPortal", "iqn"]),
    ("glusterfs", &["endpoints", "path"]),
    ("flocker", &[]),
    ("persistentVolumeClaim", &["claimName"]),
    ("rbd", &["monitors", "image"]),
    ("cinder", &["volumeID"]),
    ("cephfs", &["monitors"]),
    ("quobyte", &["registry", "volume"]),
    ("downwardAPI", &[]),
    ("fc", &[]),
    ("flexVolume", &["driver"]),
    ("configMap", &[]),
    ("azureFile", &["secretName", "shareName"]),
    ("vsphereVolume", &["volumePath"]),
    ("photonPersistentDisk", &["pdID"]),
    ("portworxVolume", &["volumeID"]),
    ("azureDisk", &["diskName", "diskURI"]),
    ("storageos", &["volumeName"]),
    ("projected", &[]),
    ("scaleIO", &["gateway", "system", "volumeName"]),
    ("local", &["path"]),
    ("csi", &[]),
    ("ephemeral", &["volumeClaimTemplate"]),
];

const HOST_PATH_TYPES: &[&str] = &[
    "",
    "DirectoryOrCreate",
    "Directory",
    "FileOrCreate",
    "File",
    "Socket",
    "CharDevice",
    "BlockDevice",
];

/// The volume has exactly one source, and that is valid.
pub(in crate::kinds) fn source(volume: Field, holder: Holder) {
    let mut given = SOURCES.iter().filter(|(name, _)| volume.has(name));
    let Some(&(name, required)) = given.next() else {
        return volume.missing("give a source of a supported type");
    };
    given.for_each(|(other, _)| {
        volume.at(other).forbidden(format_args!("cannot be given with {name}"))
    });

    let reported_as = if name == "gcePersistentDisk" { "persistentDisk" } else { name };
    let source = volume.at(reported_as).holding(volume.at(name).value()).requires(required);
    match name {
        "secret" => projection::keys(source, "secretName"),
        "configMap" => projection::keys(source, "name"),
        "downwardAPI" => projection::downward_api(source),
        "projected" => projection::projected(source),
        "emptyDir" if source.at("sizeLimit").text().starts_with('-') => {
            source.at("sizeLimit").forbidden("must not be negative");
        }
        "hostPath" | "local" => {
            source.at("path").syntax(names::path_without_backsteps);
            source.at("type").one_of(HOST_PATH_TYPES);
        }
        "gitRepo" => _ = source.at("directory").syntax(names::descending_path),
        "ephemeral" => _ = source.at("volumeClaimTemplate").then(claim_template),
        "csi" => csi(source, holder),
        _ => legacy_driver(name, source),
    }
}

fn claim_template(template: Field) {
    let metadata = template.at("metadata");
    metadata::labels_and_annotations(metadata);
    for (name, _) in
        metadata.entries().filter(|(name, _)| !matches!(*name, "labels" | "annotations"))
    {
        metadata.at(name).absent("a claim's template has only labels and annotations");
    }
    claim::validate_spec(template.at("spec"));
}

fn csi(source: Field, holder: Holder) {
    driver_name(source.at("driver"));
    if holder == Holder::Pod {
        source.at("nodePublishSecretRef").then(|secret| {
            let name = secret.at("name").required();
            source.at("name").holding(name.value()).syntax(names::dns_subdomain);
        });
        return;
    }
    source.at("volumeHandle").required();
    for name in [
        "controllerPublishSecretRef",
        "controllerExpandSecretRef",
        "nodePublishSecretRef",
        "nodeExpandSecretRef",
    ] {
        source.at(name).then(|secret| {
            secret.at("name").required().syntax(names::dns_subdomain);
            secret.at("namespace").required().syntax(names::dns_label);
        });
    }
}

/// Drivers that were once built into Kubernetes.
fn legacy_driver(name: &str, source: Field) {
    match name {
        "nfs" => {
            _ = source
                .at("path")
                .ensure(source.at("path").text().starts_with('/'), "must be absolute")
        }
        "gcePersistentDisk" | "awsElasticBlockStore" => _ = source.at("partition").between(0, 255),
        "iscsi" => {
            for name in [source.at("iqn").unless_empty(), source.at("initiatorName")] {
                let is_known =
                    ["iqn.", "eui.", "naa."].iter().any(|form| name.text().starts_with(form));
                name.ensure(!name.is_set() || is_known, "must start with iqn., eui. or naa.");
            }
            source.at("lun").between(0, 255);
            if source.has("chapAuthDiscovery") || source.has("chapAuthSession") {
                source.at("secretRef").required();
            }
        }
        "fc" => match (source.has("targetWWNs"), source.has("wwids")) {
            (false, false) => source.at("targetWWNs").missing("give these or wwids"),
            (true, both) => {
                source.at("targetWWNs").ensure(!both, "cannot be given with wwids");
                source.at("lun").required().between(0, 255);
            }
            (false, true) => {}
        },
        "flocker" => match source.chosen(&["datasetName", "datasetUUID"]).count() {
            0 => source.missing("give datasetName or datasetUUID"),
            count => {
                _ = source.ensure(count == 1, "datasetName and datasetUUID exclude each other")
            }
        },
        "flexVolume" => {
            for (key, option) in source.at("options").entries() {
                let domain = format!(".{}", key.split('/').next().unwrap_or(key).to_lowercase());
                let is_reserved = domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io");
                option
                    .holding(&serde_json::Value::Null)
                    .ensure(!is_reserved, "this domain is reserved");
            }
        }
        "azureDisk" => {
            source.at("cachingMode").one_of(&["None", "ReadOnly", "ReadWrite"]);
            source.at("kind").one_of(&["Shared", "Dedicated", "Managed"]);
        }
        "cinder" | "storageos" => {
            _ = source.at("secretRef").then(|secret| _ = secret.at("name").required())
        }
        _ => {}
    }
}
