//! The rules for security contexts, host namespaces and operating systems.

use crate::meta::Meta;
use crate::names;
use crate::pod::CONTAINER_LISTS;
use crate::validation::{Field, Seen};

const MAX_ID: i64 = i32::MAX as i64;
const PROFILE_TYPES: &[&str] = &["Localhost", "RuntimeDefault", "Unconfined"];

/// The fields of a security context, a pod's or a container's, that mean nothing on Windows.
const LINUX_ONLY: &[&str] = &[
    "allowPrivilegeEscalation",
    "appArmorProfile",
    "capabilities",
    "fsGroup",
    "fsGroupChangePolicy",
    "privileged",
    "procMount",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsUser",
    "seLinuxChangePolicy",
    "seLinuxOptions",
    "seccompProfile",
    "supplementalGroups",
    "supplementalGroupsPolicy",
    "sysctls",
];

pub(super) fn of_pod(spec: Field) {
    let context = spec.at("securityContext");
    common(context, spec);
    context.at("fsGroup").between(0, MAX_ID);
    context.at("supplementalGroups").items().for_each(|group| _ = group.between(0, MAX_ID));
    context.at("fsGroupChangePolicy").one_of(&["OnRootMismatch", "Always"]);
    context.at("supplementalGroupsPolicy").one_of(&["Merge", "Strict"]);
    context.at("seLinuxChangePolicy").one_of(&["Recursive"]);
    sysctls(context.at("sysctls"), spec);

    let shared = spec.at("shareProcessNamespace").value();
    let shared = spec.at("securityContext.shareProcessNamespace").holding(shared);
    shared.ensure(!(shared.is_true() && spec.has("hostPID")), "cannot be set with hostPID");
    if has_own_users(spec) {
        for name in ["hostNetwork", "hostPID", "hostIPC"] {
            spec.at(name).absent("cannot be set with hostUsers: false");
        }
        each_container(spec, |container| {
            container.at("volumeDevices").absent("cannot be used with hostUsers: false");
        });
    }
    spec.at("os").then(|os| {
        os.holding(os.at("name").required().value()).one_of(&["linux", "windows"]);
    });
    if spec.at("os.name").text() == "windows" {
        for name in ["hostUsers", "hostPID", "hostIPC", "shareProcessNamespace"] {
            spec.at(name).absent("a Windows pod cannot have this");
        }
    }
    host_processes(spec);
}

pub(super) fn of_container(context: Field, spec: Field) {
    if !context.is_set() {
        return;
    }
    common(context, spec);
    let proc_mount = context.at("procMount").one_of(&["Default", "Unmasked"]);
    proc_mount
        .ensure(proc_mount.text() != "Unmasked" || has_own_users(spec), "needs hostUsers: false");
    if context.at("allowPrivilegeEscalation").value() == false {
        let is_admin =
            context.value().texts("/capabilities/add").any(|name| name == "CAP_SYS_ADMIN");
        context.ensure(
            !is_admin && !context.at("privileged").is_true(),
            "allowPrivilegeEscalation cannot be false with privileged or CAP_SYS_ADMIN",
        );
    }
}

fn has_own_users(spec: Field) -> bool {
    spec.at("hostUsers").value() == false
}

fn each_container(spec: Field, mut visit: impl FnMut(Field)) {
    CONTAINER_LISTS.iter().for_each(|list| spec.at(list).items().for_each(&mut visit));
}

fn common(context: Field, spec: Field) {
    context.at("runAsUser").between(0, MAX_ID);
    context.at("runAsGroup").between(0, MAX_ID);
    context.at("seccompProfile").then(seccomp);
    context.at("appArmorProfile").then(app_armor);
    context.at("windowsOptions").then(windows_options);
    match spec.at("os.name").text() {
        "linux" => _ = context.at("windowsOptions").absent("a Linux pod cannot have this"),
        "windows" => {
            LINUX_ONLY
                .iter()
                .for_each(|name| _ = context.at(name).absent("a Windows pod cannot have this"));
        }
        _ => {}
    }
}

fn seccomp(profile: Field) {
    let file = profile.at("localhostProfile");
    match profile.at("type").required().one_of(PROFILE_TYPES).text() {
        "Localhost" if !file.is_set() => file.missing("the type Localhost needs it"),
        "Localhost" => _ = file.syntax(names::descending_path),
        _ => _ = file.ensure(!file.is_set(), "only the type Localhost takes it"),
    }
}

fn app_armor(profile: Field) {
    let name = profile.at("localhostProfile");
    match profile.at("type").required().one_of(PROFILE_TYPES).text() {
        "Localhost" => {
            name.required().max_bytes(4095);
            name.ensure(name.text().trim() == name.text(), "must not start or end with a space");
        }
        "RuntimeDefault" | "Unconfined" => {
            _ = name.ensure(!name.is_set(), "only the type Localhost takes it")
        }
        _ => {}
    }
}

fn windows_options(options: Field) {
    options.at("gmsaCredentialSpecName").syntax(names::dns_subdomain);
    options.at("gmsaCredentialSpec").then(|credential| {
        let fits = (1..=64 << 10).contains(&credential.text().len());
        credential
            .holding(&serde_json::Value::Null)
            .ensure(fits, "must have from 1 byte to 64 KiB");
    });
    options.at("runAsUserName").then(|account| {
        let (domain, user) = account.text().split_once('\\').unwrap_or(("", account.text()));
        let is_valid = domain.len() < 256
            && user.len() <= 104
            && !user.trim_matches(['.', ' ']).is_empty()
            && !user.contains(|c: char| c.is_control() || "\"/\\:;|=,+*?<>@[]".contains(c));
        account.ensure(is_valid, "must be a Windows account, as USER or DOMAIN\\USER");
    });
}

fn sysctls(sysctls: Field, spec: Field) {
    const OF_IPC: [&str; 4] = ["kernel.sem", "kernel.shm", "kernel.msg", "fs.mqueue."];
    let mut seen = Seen::new();
    for sysctl in sysctls.items() {
        let name = sysctl.at("name").required().syntax(names::sysctl_name).unique(&mut seen);
        let dotted = name.text().replace('/', ".");
        let of_host = (spec.has("hostNetwork") && dotted.starts_with("net."))
            || (spec.has("hostIPC") && OF_IPC.iter().any(|prefix| dotted.starts_with(prefix)));
        name.ensure(!of_host, "would change the host, whose namespace the pod shares");
    }
}

/// Windows host processes: all of a pod's containers or none, and only on the host's network.
fn host_processes(spec: Field) {
    const FIELD: &str = "securityContext.windowsOptions.hostProcess";
    let of_pod = spec.at(FIELD);
    let (mut all, mut any) = (true, false);
    each_container(spec, |container| {
        let own = container.at(FIELD);
        own.ensure(
            !own.is_set() || !of_pod.is_set() || own.value() == of_pod.value(),
            "must be the pod's",
        );
        let is_host_process = if own.is_set() { own.is_true() } else { of_pod.is_true() };
        all &= is_host_process;
        any |= is_host_process;
    });
    if any {
        spec.ensure(all, "either all containers are host processes, or none is");
        spec.at("hostNetwork").ensure(spec.has("hostNetwork"), "host processes need it");
    }
}
