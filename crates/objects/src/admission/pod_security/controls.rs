//! What the baseline and restricted standards demand, and since which version.

use serde_json::Value;

use super::Level::{self, Baseline, Restricted};
use super::Version;
use crate::meta::Meta;
use crate::pod;
use crate::table::format;

/// One demand of a standard.
struct Control {
    level: Level,
    since: Version,
    /// What the pod has to do, worded to follow the names of the parts that do not.
    demand: &'static str,
    scope: Scope,
}

/// What a control looks at, with the test that each such part has to pass.
enum Scope {
    Pod(fn(&Value, Version) -> bool),
    Volumes(fn(&Value) -> bool),
    Containers(fn(&Value) -> bool),
    /// The security contexts of the pod and of each container.
    Contexts(fn(&Value, Version) -> bool),
    /// A field of each container's security context, or else of the pod's.
    Inherited(&'static str, fn(&Value) -> bool),
}

const fn control(level: Level, since: Version, demand: &'static str, scope: Scope) -> Control {
    Control { level, since, demand, scope }
}

const CONTROLS: [Control; 14] = [
    control(
        Baseline,
        0,
        "must not set hostNetwork, hostPID or hostIPC",
        Scope::Pod(has_own_namespaces),
    ),
    control(
        Baseline,
        0,
        "must not be a hostPath volume",
        Scope::Volumes(|volume| !volume.has("/hostPath")),
    ),
    control(Baseline, 0, "must not use a hostPort", Scope::Containers(has_no_host_port)),
    control(
        Baseline,
        34,
        "must not name a host in a probe or hook",
        Scope::Containers(probes_itself),
    ),
    control(
        Baseline,
        0,
        "must not be privileged or a hostProcess",
        Scope::Contexts(is_unprivileged),
    ),
    control(
        Baseline,
        0,
        "must not add capabilities beyond the default set",
        Scope::Contexts(adds_usual_capabilities),
    ),
    control(Baseline, 0, "must not change procMount", Scope::Contexts(masks_proc)),
    control(
        Baseline,
        0,
        "must not have an Unconfined seccomp or AppArmor profile",
        Scope::Contexts(is_confined),
    ),
    control(
        Baseline,
        0,
        "must not lift seccomp or AppArmor by annotation",
        Scope::Pod(is_confined_by_annotations),
    ),
    control(
        Baseline,
        0,
        "must not set an SELinux user, role or unusual type",
        Scope::Contexts(has_usual_selinux),
    ),
    control(Baseline, 0, "must not set unsafe sysctls", Scope::Contexts(sets_safe_sysctls)),
    control(
        Restricted,
        0,
        "must be of a type that does not reach outside the pod",
        Scope::Volumes(is_contained),
    ),
    control(
        Restricted,
        0,
        "must set securityContext.runAsNonRoot=true",
        Scope::Inherited("/runAsNonRoot", |flag| flag == true),
    ),
    control(
        Restricted,
        23,
        "must not set runAsUser=0",
        Scope::Contexts(|context, _| context["runAsUser"] != 0),
    ),
];

/// Controls whose fields a Windows pod cannot set. It is excused from them since 1.25.
const LINUX_CONTROLS: [Control; 3] = [
    control(
        Restricted,
        8,
        "must set securityContext.allowPrivilegeEscalation=false",
        Scope::Containers(cannot_escalate),
    ),
    control(
        Restricted,
        22,
        "must drop capability ALL, and add none but NET_BIND_SERVICE",
        Scope::Containers(drops_capabilities),
    ),
    control(
        Restricted,
        19,
        "must set securityContext.seccompProfile.type to RuntimeDefault or Localhost",
        Scope::Inherited("/seccompProfile/type", is_confining),
    ),
];

/// One phrase for each control that the pod or template does not meet.
pub(super) fn breaches(pod: &Value, level: Level, version: Version) -> Vec<String> {
    let is_excused = pod.text("/spec/os/name") == "windows" && version >= 25;
    let controls = CONTROLS.iter().chain(LINUX_CONTROLS.iter().filter(|_| !is_excused));
    let breach = |control: &Control| {
        let offenders = offenders(pod, &control.scope, version);
        (!offenders.is_empty())
            .then(|| format!("{} {}", format::join(offenders, ", "), control.demand))
    };
    controls
        .filter(|control| control.level <= level && control.since <= version)
        .filter_map(breach)
        .collect()
}

fn offenders(pod: &Value, scope: &Scope, version: Version) -> Vec<String> {
    let named = |noun: &str, part: &Value| format!("{noun} {:?}", part.text("/name"));
    let of_pod = pod.at("/spec/securityContext");
    let failing = |pod_passes: bool, passes: &dyn Fn(&Value) -> bool| {
        let containers = pod::containers(pod).filter(|container| !passes(container));
        let itself = (!pod_passes).then(|| "the pod".to_owned());
        itself
            .into_iter()
            .chain(containers.map(|container| named("container", container)))
            .collect()
    };
    match *scope {
        Scope::Pod(test) => failing(test(pod, version), &|_| true),
        Scope::Containers(test) => failing(true, &test),
        Scope::Contexts(test) => failing(test(of_pod, version), &|container| {
            test(&container["securityContext"], version)
        }),
        Scope::Inherited(field, test) => {
            let inherited = of_pod.at(field);
            failing(inherited.is_null() || test(inherited), &|container| {
                match container["securityContext"].at(field) {
                    Value::Null => !inherited.is_null(),
                    own => test(own),
                }
            })
        }
        Scope::Volumes(test) => {
            let volumes = pod.items("/spec/volumes").iter().filter(|volume| !test(volume));
            volumes.map(|volume| named("volume", volume)).collect()
        }
    }
}

fn has_own_namespaces(pod: &Value, _: Version) -> bool {
    !["/spec/hostNetwork", "/spec/hostPID", "/spec/hostIPC"].iter().any(|field| pod.flag(field))
}

fn has_no_host_port(container: &Value) -> bool {
    !container.items("/ports").iter().any(|port| port.has("/hostPort"))
}

fn probes_itself(container: &Value) -> bool {
    [
        "/livenessProbe",
        "/readinessProbe",
        "/startupProbe",
        "/lifecycle/postStart",
        "/lifecycle/preStop",
    ]
    .map(|handler| container.at(handler))
    .iter()
    .all(|handler| !handler.has("/httpGet/host") && !handler.has("/tcpSocket/host"))
}

fn is_unprivileged(context: &Value, _: Version) -> bool {
    !context.flag("/privileged") && !context.flag("/windowsOptions/hostProcess")
}

fn adds_usual_capabilities(context: &Value, _: Version) -> bool {
    context.texts("/capabilities/add").all(|added| super::BASELINE_CAPABILITIES.contains(&added))
}

fn masks_proc(context: &Value, _: Version) -> bool {
    context.get("procMount").is_none_or(|mount| mount == "Default")
}

fn is_confining(profile_type: &Value) -> bool {
    profile_type == "RuntimeDefault" || profile_type == "Localhost"
}

fn is_confined(context: &Value, version: Version) -> bool {
    let confines =
        |name: &str| context.get(name).is_none_or(|profile| is_confining(&profile["type"]));
    confines("appArmorProfile") && (version < 19 || confines("seccompProfile"))
}

fn is_confined_by_annotations(pod: &Value, version: Version) -> bool {
    pod.entries("/metadata/annotations").all(|(key, profile)| {
        let (domain, profile) = (key.split('/').next().unwrap_or_default(), profile.text(""));
        let applies = domain == "container.apparmor.security.beta.kubernetes.io"
            || (version < 19 && domain.ends_with("seccomp.security.alpha.kubernetes.io"));
        !applies
            || matches!(profile, "" | "runtime/default" | "docker/default")
            || profile.starts_with("localhost/")
    })
}

fn has_usual_selinux(context: &Value, version: Version) -> bool {
    let options = &context["seLinuxOptions"];
    let is_usual = match options.text("/type") {
        "" | "container_t" | "container_init_t" | "container_kvm_t" => true,
        other => other == "container_engine_t" && version >= 31,
    };
    is_usual && !options.has("/user") && !options.has("/role")
}

fn sets_safe_sysctls(context: &Value, version: Version) -> bool {
    const SAFE_SINCE: [(&str, Version); 12] = [
        ("kernel.shm_rmid_forced", 0),
        ("net.ipv4.ip_local_port_range", 0),
        ("net.ipv4.ip_unprivileged_port_start", 0),
        ("net.ipv4.ping_group_range", 0),
        ("net.ipv4.tcp_syncookies", 0),
        ("net.ipv4.ip_local_reserved_ports", 27),
        ("net.ipv4.tcp_fin_timeout", 29),
        ("net.ipv4.tcp_keepalive_intvl", 29),
        ("net.ipv4.tcp_keepalive_probes", 29),
        ("net.ipv4.tcp_keepalive_time", 29),
        ("net.ipv4.tcp_rmem", 32),
        ("net.ipv4.tcp_wmem", 32),
    ];
    let is_safe = |sysctl: &Value| {
        SAFE_SINCE.iter().any(|&(name, since)| sysctl["name"] == name && since <= version)
    };
    context.items("/sysctls").iter().all(is_safe)
}

fn is_contained(volume: &Value) -> bool {
    [
        "configMap",
        "csi",
        "downwardAPI",
        "emptyDir",
        "ephemeral",
        "image",
        "persistentVolumeClaim",
        "projected",
        "secret",
    ]
    .iter()
    .any(|source| volume.get(source).is_some())
}

fn cannot_escalate(container: &Value) -> bool {
    container.at("/securityContext/allowPrivilegeEscalation") == false
}

fn drops_capabilities(container: &Value) -> bool {
    let capabilities = container.at("/securityContext/capabilities");
    capabilities.texts("/drop").any(|dropped| dropped == "ALL")
        && capabilities.texts("/add").all(|added| added == "NET_BIND_SERVICE")
}
