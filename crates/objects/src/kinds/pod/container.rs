//! The rules for containers: ordinary, init and ephemeral.

use std::collections::BTreeSet;

use super::volume::{self, Volumes};
use super::{environment, probe, requirements, security};
use crate::kinds::PROTOCOLS;
use crate::names;
use crate::pod::is_sidecar;
use crate::validation::{Field, Seen};

const PROBES_AND_HOOKS: [&str; 4] =
    ["lifecycle", "livenessProbe", "readinessProbe", "startupProbe"];

pub(super) fn validate_all(spec: Field, volumes: &Volumes) {
    let claims: Seen =
        spec.at("resourceClaims").items().map(|claim| claim.at("name").text()).collect();
    let mut names = Seen::new();
    let validate = |container: Field| common(container, spec, volumes, &claims);

    let containers = spec.at("containers").required();
    let mut host_ports = BTreeSet::new();
    for container in containers.items() {
        validate(container);
        container.at("name").unique(&mut names);

        probe::validate_all(container, spec);
        free_host_ports(container, &mut host_ports);
        on_host_network(container, spec);
    }

    for container in spec.at("initContainers").items() {
        validate(container);
        container.at("name").unique(&mut names);

        // Init containers run one at a time, so they may share ports.
        free_host_ports(container, &mut BTreeSet::new());
        if is_sidecar(container.value()) {
            probe::validate_all(container, spec);
        } else {
            for name in PROBES_AND_HOOKS {
                container.at(name).absent("an init container needs restartPolicy: Always for this");
            }
        }
    }

    let targets = if spec.has("ephemeralContainers") { names.clone() } else { Seen::new() };
    for container in spec.at("ephemeralContainers").items() {
        validate(container);
        container.at("name").unique(&mut names);
        ephemeral(container, &targets);
    }
}

fn common(container: Field, spec: Field, volumes: &Volumes, claims: &Seen) {
    container.at("name").required().syntax(names::dns_label);
    container.at("image").required();
    container.at("imagePullPolicy").required().one_of(&["Always", "IfNotPresent", "Never"]);
    container.at("terminationMessagePolicy").required().one_of(&["File", "FallbackToLogsOnError"]);
    ports(container.at("ports"));
    environment::validate(container);
    volume::validate_uses(container, volumes);
    requirements::of_container(container, spec, claims);
    security::of_container(container.at("securityContext"), spec);
}

/// Templates may hold a blank image, for something else to fill in; a pod may not.
pub(super) fn image_is_trimmed(container: Field) {
    let image = container.at("image");
    image.ensure(image.text().trim() == image.text(), "must not start or end with a space");
}

fn ephemeral(container: Field, targets: &Seen) {
    const WHY: &str = "an ephemeral container cannot have this";
    image_is_trimmed(container);
    if let Some(target) = container.at("targetContainerName").present()
        && !targets.contains(target.text())
    {
        target.not_found("container");
    }
    for name in PROBES_AND_HOOKS.into_iter().chain(["ports", "resizePolicy", "restartPolicy"]) {
        container.at(name).absent(WHY);
    }
    if container.at("resources").entries().next().is_some() {
        container.at("resources").forbidden(WHY);
    }
    for mount in container.at("volumeMounts").items() {
        mount.at("subPath").absent(WHY);
        mount.at("subPathExpr").absent(WHY);
    }
}

fn ports(ports: Field) {
    let mut names = Seen::new();
    for port in ports.items() {
        let name = port.at("name");
        if name.passes(|name| _ = name.syntax(names::port_name)) {
            name.unique(&mut names);
        }
        port.at("containerPort").required_number().port();
        port.at("hostPort").port();
        port.at("protocol").required().one_of(PROTOCOLS);
    }
}

fn free_host_ports<'v>(container: Field<'v, '_>, taken: &mut BTreeSet<(&'v str, &'v str, i64)>) {
    for port in container.at("ports").items() {
        let (protocol, address) = (port.at("protocol").text(), port.at("hostIP").text());
        if let Some(number) = port.at("hostPort").present()
            && !taken.insert((protocol, address, number.integer()))
        {
            number.duplicate();
        }
    }
}

fn on_host_network(container: Field, spec: Field) {
    for port in container.at("ports").items().filter(|_| spec.at("hostNetwork").is_true()) {
        port.at("hostPort").then(|host| {
            let is_same = host.value() == port.at("containerPort").value();
            host.ensure(is_same, "must equal containerPort on the host's network");
        });
    }
}
