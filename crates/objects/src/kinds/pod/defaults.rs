//! The defaults of pods and pod templates.

use serde_json::{Map, Value};

use crate::edit::Edit;
use crate::kinds::storage::claim;
use crate::kinds::{addresses, resources};
use crate::meta::Meta;
use crate::pod::{self, CONTAINER_LISTS};

/// Calls `visit` on each container of a pod spec: init, ordinary and ephemeral.
pub(super) fn each_container(spec: &mut Value, mut visit: impl FnMut(&mut Value)) {
    for list in CONTAINER_LISTS {
        if let Some(list) = spec.get_mut(list) {
            list.each("/*", &mut visit);
        }
    }
}

/// The defaults of a pod: those of a template, and some that would be noise in one.
pub(super) fn pod_defaults(pod: &mut Value) {
    template_defaults(pod);
    pod.each("/spec", |spec| {
        spec.fill("/enableServiceLinks", true);
        if spec.integer("/terminationGracePeriodSeconds").is_some_and(i64::is_negative) {
            spec.set("/terminationGracePeriodSeconds", 1);
        }
        let host_network = spec.flag("/hostNetwork");
        for containers in ["/containers/*", "/initContainers/*"] {
            spec.each(containers, |container| {
                container.each("/resources", request_the_limits);
                if host_network {
                    container.each("/ports/*", publish_on_host);
                }
            });
        }
        pod_level_resources(spec);
    });
    addresses::agree(pod, "/status/podIP", "/status/podIPs", "/ip");
}

/// The defaults of a pod template.
pub(in crate::kinds) fn template_defaults(template: &mut Value) {
    template.each("/spec", |spec| {
        spec.fill("/dnsPolicy", "ClusterFirst");
        spec.fill("/restartPolicy", "Always");
        spec.fill("/schedulerName", "default-scheduler");
        spec.fill("/securityContext", Map::new());
        spec.fill("/terminationGracePeriodSeconds", 30);
        // `serviceAccount` is the older name of the same field.
        if !spec.has("/serviceAccountName") {
            spec.rename("/serviceAccount", "/serviceAccountName");
        }
        spec.set("/serviceAccount", spec.at("/serviceAccountName").clone());
        spec.each("/overhead", resources::round_up);
        spec.each("/resources", resources::round_up_both);
        spec.each("/volumes/*", volume);
        each_container(spec, container);
    });
}

fn container(container: &mut Value) {
    let follows_latest = follows_latest(container.text("/image"));
    container.fill("/imagePullPolicy", if follows_latest { "Always" } else { "IfNotPresent" });
    container.fill("/terminationMessagePath", "/dev/termination-log");
    container.fill("/terminationMessagePolicy", "File");
    container.fill("/ports/*/protocol", "TCP");
    container.fill("/env/*/valueFrom/fieldRef/apiVersion", "v1");
    container.each("/resources", resources::round_up_both);
    container.each("/lifecycle/postStart", handler);
    container.each("/lifecycle/preStop", handler);
    for probe in ["/livenessProbe", "/readinessProbe", "/startupProbe"] {
        container.each(probe, |probe| {
            probe.fill("/timeoutSeconds", 1);
            probe.fill("/periodSeconds", 10);
            probe.fill("/successThreshold", 1);
            probe.fill("/failureThreshold", 3);
            handler(probe);
        });
    }
}

fn handler(handler: &mut Value) {
    handler.fill("/httpGet/path", "/");
    handler.fill("/httpGet/scheme", "HTTP");
    handler.fill("/grpc/service", "");
}

/// Whether a well-formed image reference has the tag `latest`, or neither a tag nor a digest.
fn follows_latest(image: &str) -> bool {
    let (named, digest) = image.split_once('@').map_or((image, None), |(n, d)| (n, Some(d)));
    let tagged = named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (name, tag) = tagged.map_or((named, None), |(name, tag)| (name, Some(tag)));
    let repository = match name.split_once('/') {
        Some((host, path)) if host.contains(|c: char| c == '.' || c == ':' || c.is_uppercase()) => {
            path
        }
        _ => name,
    };
    let is_step = |step: &str| {
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        step.starts_with(plain)
            && step.ends_with(plain)
            && step.chars().all(|c| plain(c) || "._-".contains(c))
    };
    repository.split('/').all(is_step) && tag.map_or(digest.is_none(), |tag| tag == "latest")
}

fn volume(volume: &mut Value) {
    if volume.entries("").all(|(key, _)| key == "name") {
        volume.fill("/emptyDir", Map::new());
    }
    for source in ["/secret", "/configMap", "/downwardAPI", "/projected"] {
        volume.each(source, |source| source.fill("/defaultMode", 0o644));
    }
    volume.fill("/downwardAPI/items/*/fieldRef/apiVersion", "v1");
    volume.fill("/projected/sources/*/downwardAPI/items/*/fieldRef/apiVersion", "v1");
    volume.fill("/projected/sources/*/serviceAccountToken/expirationSeconds", 3600);
    volume.each("/ephemeral/volumeClaimTemplate/spec", claim::spec_defaults);
    driver_defaults(volume);
}

/// The defaults of the sources that both a pod's volumes and PersistentVolumes can have.
pub(in crate::kinds) fn driver_defaults(volume: &mut Value) {
    volume.fill("/hostPath/type", "");
    volume.fill("/iscsi/iscsiInterface", "default");
    volume.fill("/rbd/pool", "rbd");
    volume.fill("/rbd/user", "admin");
    volume.fill("/rbd/keyring", "/etc/ceph/keyring");
    volume.fill("/azureDisk/cachingMode", "ReadWrite");
    volume.fill("/azureDisk/kind", "Shared");
    volume.fill("/azureDisk/fsType", "ext4");
    volume.fill("/azureDisk/readOnly", false);
    volume.fill("/scaleIO/storageMode", "ThinProvisioned");
    volume.fill("/scaleIO/fsType", "xfs");
}

fn request_the_limits(asked: &mut Value) {
    let limits = asked.at("/limits").clone();
    resources::fill_from(asked, "/requests", &limits);
}

fn publish_on_host(port: &mut Value) {
    if let Some(number) = port.integer("/containerPort").filter(|&number| number != 0) {
        port.fill("/hostPort", number);
    }
}

/// A pod with limits of its own requests what its containers do, or else those limits.
fn pod_level_resources(spec: &mut Value) {
    if !spec.has("/resources/limits") && !spec.has("/resources/requests") {
        return;
    }
    let of_containers = |spec: &Value, side, wanted: &dyn Fn(&str) -> bool| {
        let amounts = pod::peak(spec, side).into_iter().filter(|(name, _)| wanted(name));
        amounts.map(|(name, amount)| (name, amount.to_string())).collect::<Value>()
    };
    let huge_pages = of_containers(spec, "limits", &|name| {
        resources::is_huge_pages(name) && spec["resources"]["requests"][name].is_null()
    });
    resources::fill_from(spec, "/resources/limits", &huge_pages);
    if spec.has("/resources/limits") {
        let requests = of_containers(spec, "requests", &|name| matches!(name, "cpu" | "memory"));
        resources::fill_from(spec, "/resources/requests", &requests);
        spec.each("/resources", request_the_limits);
    }
}
