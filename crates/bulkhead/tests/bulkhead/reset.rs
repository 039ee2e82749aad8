//! `bulkhead reset`. Every run is in a test's own namespaces, and names its folder or hides the usual ones.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_bind, mount_bind_recursive,
    mount_change, unmount,
};
use serde_json::json;
use testkit::cluster::{Cluster, traces};
use testkit::machines::{Network, Subnet};
use testkit::process::{Process, Signal};
use testkit::terminal::Terminal;
use testkit::{also_on_containerd, containerd as cri, isolation, need, needs, wait};

use crate::BULKHEAD;
use crate::fixtures::{
    Busybox, PODS, Resident, assert_says, files_on_disk, refusal, succeed, wait_for_log,
};

also_on_containerd!(running_pods_leave_no_trace_and_the_hosts_files_stay);

fn asking(folder: &Path) -> Command {
    let mut command = Command::new(BULKHEAD);
    command.arg("reset").arg("--data-dir").arg(folder).stdin(Stdio::null());
    command
}

fn reset(folder: &Path) -> Command {
    let mut command = asking(folder);
    command.arg("--yes");
    command
}

fn put(file: &Path) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, "the user's").unwrap();
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().flatten();
    let mut names = Vec::from_iter(entries.map(|it| it.file_name().into_string().unwrap()));
    names.sort();
    names
}

fn network(nft: &Path) -> (Vec<String>, String, String) {
    let routes = fs::read_to_string("/proc/thread-self/net/route").unwrap();
    (traces::links(), routes, succeed(Command::new(nft).args(["list", "tables"])))
}

/// Ends `up` and its agent, and leaves the pods running.
fn leave_pods(cluster: &mut Cluster) {
    cluster.stop(Signal::TERM);
    wait::until("the agent to exit", || cluster.agents().is_empty());
}

fn copy(folder: &Path, to: &Path) {
    // It cannot read the namespaces that are mounted there, and says so.
    Process::spawn(Command::new("cp").arg("-ax").arg(folder).arg(to)).finish();
}

fn stopped_server() -> Option<Cluster> {
    isolation::enter()?;
    let mut cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    cluster.stop(Signal::TERM);
    Some(cluster)
}

/// A pod that has a claim, a folder of the host's, and a part of that by `subPath`.
fn run_keeper(cluster: &Cluster, busybox: &Busybox, host: &Path) {
    let admin = cluster.admin();
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = json!({"metadata": {"name": "ledger"}, "spec": spec});
    admin.post("/api/v1/namespaces/default/persistentvolumeclaims", &claim).ok();
    let script = format!("ln -s {} /data/link; cat /part/file; echo", host.display());
    let mut pod = busybox.pod("keeper", "own", &script);
    pod["spec"]["volumes"] = json!([
        {"name": "data", "persistentVolumeClaim": {"claimName": "ledger"}},
        {"name": "host", "hostPath": {"path": host}},
        {"name": "scratch", "emptyDir": {}},
    ]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([
        {"name": "data", "mountPath": "/data"},
        {"name": "host", "mountPath": "/host"},
        {"name": "host", "mountPath": "/part", "subPath": "part"},
        {"name": "scratch", "mountPath": "/scratch"},
    ]);
    admin.post(PODS, &pod).ok();
    wait_for_log(&admin, "keeper", "the user's");
}

#[test]
fn running_pods_leave_no_trace_and_the_hosts_files_stay() {
    let busybox = need!(Busybox::in_isolation());
    let nft = need!(needs::program("nft"));
    succeed(Command::new(&nft).arg("add table ip others"));
    let before = network(&nft);
    let mut cluster = Cluster::start(BULKHEAD, &[]);
    let (data, host) = (cluster.data_dir(), cluster.scratch().join("host"));
    let (logs, others_log) = (cluster.scratch().join("log"), "pods/ns_pod_1234/app/0.log");
    [host.join("part/file"), logs.join(others_log)].iter().for_each(|file| put(file));
    let resident = Resident::start(&cluster, &busybox);
    run_keeper(&cluster, &busybox, &host);
    let process = resident.process().unwrap();
    let status = fs::read_to_string(format!("/proc/{}/status", process.as_raw_nonzero())).unwrap();
    let shim = status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim();

    assert_says(&refusal(&mut reset(&data)), &["is running in", "nothing was changed"]);
    leave_pods(&mut cluster);
    let unasked = Process::spawn(&mut asking(&data)).finish();
    assert_eq!(unasked.code, Some(2));
    assert_says(&unasked.stderr, &["--yes"]);
    assert_says(
        &unasked.stdout,
        &["2 pods", "ALL DATA in the local volume of default/ledger", "bulkhead0", "etcd"],
    );
    assert_eq!(resident.process(), Some(process));
    assert_ne!(network(&nft), before);

    if cluster.containerd().is_some() {
        // Its cgroups are mounted over the machine's, so all that are there are this test's.
        let roots = ["/sys/fs/cgroup/pids", "/sys/fs/cgroup"].map(Path::new);
        let root = roots.into_iter().find(|root| root.exists()).unwrap();
        let has_cgroup = || names_in(root).iter().any(|name| name.starts_with("bulkhead-"));
        assert!(has_cgroup());
        succeed(&mut reset(&data));
        assert_eq!((resident.process(), has_cgroup()), (None, false));
    } else {
        resident.assert_wiped_by(&mut cluster, |_| drop(succeed(&mut reset(&data))));
    }
    let is_gone = || fs::read(format!("/proc/{shim}/cmdline")).unwrap_or_default().is_empty();
    wait::until("the shim to end", is_gone);
    assert_eq!(network(&nft), before);
    assert!(!data.exists());
    assert_eq!(Vec::from_iter(files_on_disk(&host).into_keys()), [host.join("part/file")]);
    assert_eq!(Vec::from_iter(files_on_disk(&logs).into_keys()), [logs.join(others_log)]);
    assert_eq!(names_in(&logs.join("containers")), [""; 0]);
    if let Some(containerd) = cluster.containerd() {
        assert_eq!(names_in(&containerd.cni_folder()), [""; 0]);
    }
    assert_says(&succeed(&mut reset(&data)), &["Nothing to remove"]);
}

/// The built-in runtime's alone, since only the mounts matter.
#[test]
fn what_a_pod_has_mounted_in_its_volumes_is_unmounted_and_never_emptied() {
    let busybox = need!(Busybox::in_isolation());
    let mut cluster = Cluster::start(BULKHEAD, &[]);
    let host = cluster.scratch().join("a host's disk");
    for disk in [host.clone(), host.join("part")] {
        fs::create_dir(&disk).unwrap();
        mount("tmpfs", &disk, "tmpfs", MountFlags::empty(), None).unwrap();
        mount_change(&disk, MountPropagationFlags::SHARED).unwrap();
        put(&disk.join("file"));
    }
    Resident::start(&cluster, &busybox);
    leave_pods(&mut cluster);

    // As a privileged pod leaves them through `mountPropagation: Bidirectional`.
    let pods = cluster.data_dir().join("node/pods");
    let volumes = pods.join(&names_in(&pods)[0]).join("volumes");
    for point in [volumes.join("secret"), volumes.join("plain/deep down")] {
        fs::create_dir_all(&point).unwrap();
        mount_bind_recursive(&host, point).unwrap();
    }
    succeed(&mut reset(&cluster.data_dir()));
    assert!(!cluster.data_dir().exists());
    assert_eq!(traces::mounts_under(cluster.scratch()), [host.clone(), host.join("part")]);
    assert!(host.join("file").exists() && host.join("part/file").exists());
}

#[test]
fn another_cluster_keeps_its_pods_and_network_even_from_a_copy_of_its_folder() {
    let busybox = need!(Busybox::in_isolation());
    let nft = need!(needs::program("nft"));
    let mut old = Cluster::start(BULKHEAD, &[]);
    Resident::start(&old, &busybox);
    old.stop(Signal::INT);
    let mut kept = Cluster::start(BULKHEAD, &[]);
    let resident = Resident::start(&kept, &busybox);
    let state = || (resident.process(), network(&nft));
    let before = state();

    assert!(!succeed(&mut reset(&old.data_dir())).contains("bulkhead0"));
    assert_eq!(names_in(&old.scratch().join("log/pods")), [""; 0]);
    leave_pods(&mut kept);
    let [first, second, moved] = ["first", "second", "moved"].map(|name| kept.scratch().join(name));
    [&first, &second].iter().for_each(|to| copy(&kept.data_dir(), to));
    assert_says(&succeed(&mut reset(&first)), &["of which this is a copy"]);
    // It stays a copy when the original has moved, and even in the original's place.
    copy(&second, &first);
    fs::rename(kept.data_dir(), &moved).unwrap();
    assert_says(&succeed(&mut reset(&first)), &["of which this is a copy"]);
    fs::rename(&second, kept.data_dir()).unwrap();
    assert_says(&succeed(&mut reset(&kept.data_dir())), &["of which this is a copy"]);
    fs::rename(&moved, kept.data_dir()).unwrap();

    assert!(!old.data_dir().exists() && !first.exists());
    assert_eq!(state(), before);
    assert_eq!(names_in(&kept.scratch().join("log/pods")).len(), 1);
}

#[test]
fn a_folder_that_was_moved_aside_loses_its_pods_and_its_successor_keeps_the_network() {
    let busybox = need!(Busybox::in_isolation());
    let mut cluster = Cluster::start(BULKHEAD, &[]);
    let resident = Resident::start(&cluster, &busybox);
    leave_pods(&mut cluster);
    let aside = cluster.scratch().join("aside");
    fs::rename(cluster.data_dir(), &aside).unwrap();
    cluster.up();
    cluster.process().wait_for_line("is Ready");

    assert!(resident.process().is_some());
    succeed(&mut reset(&aside));
    assert_eq!((resident.process(), aside.exists()), (None, false));
    assert!(traces::links().contains(&"bulkhead0".to_owned()));
}

#[test]
fn the_logs_of_pods_that_a_copy_has_taken_over_go_only_with_the_copy() {
    let busybox = need!(Busybox::in_isolation());
    let mut old = Cluster::start(BULKHEAD, &[]);
    Resident::start(&old, &busybox);
    old.stop(Signal::INT);
    let logs = old.scratch().join("log");
    let mut new = Cluster::new(BULKHEAD, &[]);
    symlink(&logs, new.scratch().join("log")).unwrap();
    copy(&old.data_dir(), &new.data_dir());
    new.up();
    let pod = logs.join("pods").join(&names_in(&logs.join("pods"))[0]);
    wait::until("the pod's second run", || pod.join("main/1.log").exists());

    succeed(&mut reset(&old.data_dir()));
    assert!(pod.join("main/1.log").exists() && !old.data_dir().exists());
    leave_pods(&mut new);
    succeed(&mut reset(&new.data_dir()));
    assert!(!pod.exists());
}

#[test]
fn a_folder_that_was_moved_while_containerd_has_its_pods_is_refused_until_it_is_back() {
    need!(cri::for_next_cluster());
    let busybox = need!(Busybox::in_isolation());
    let mut cluster = Cluster::start(BULKHEAD, &[]);
    let resident = Resident::start(&cluster, &busybox);
    leave_pods(&mut cluster);
    let (data, aside) = (cluster.data_dir(), cluster.scratch().join("aside"));
    fs::rename(&data, &aside).unwrap();
    assert_says(&refusal(&mut reset(&aside)), &[&format!("{}; move it back", data.display())]);
    assert!(resident.process().is_some());

    fs::rename(&aside, &data).unwrap();
    succeed(&mut reset(&data));
    assert_eq!(resident.process(), None);
}

#[test]
fn a_joined_machine_is_reset_and_told_to_revoke() {
    let network = need!(Network::new(BULKHEAD));
    let cluster = network.up(&["--no-node"]);
    let mut edge = network.machine("edge", Subnet::Near);
    let links = edge.run(traces::links);
    edge.join(&cluster, &[]);
    assert_says(&edge.run(|| refusal(&mut reset(&edge.data_dir()))), &["is running in"]);
    edge.agent().signal(Signal::TERM);
    edge.agent().finish();
    assert_ne!(edge.run(traces::links), links);

    let format = edge.data_dir().join("node/format");
    fs::write(&format, "2").unwrap();
    assert_says(&edge.run(|| refusal(&mut reset(&edge.data_dir()))), &["run a newer release"]);
    fs::write(&format, "1").unwrap();
    assert_says(&edge.run(|| succeed(&mut reset(&edge.data_dir()))), &["bulkhead revoke"]);
    assert!(!edge.data_dir().exists());
    assert_eq!(edge.run(traces::links), links);
}

#[test]
fn at_a_terminal_only_yes_removes_anything() {
    let cluster = need!(stopped_server());
    let before = files_on_disk(&cluster.data_dir());
    for (answer, code) in [("\n", 1), ("y\n", 1), ("\x04", 1), ("yes\n", 0)] {
        assert_eq!(files_on_disk(&cluster.data_dir()), before);
        let mut terminal = Terminal::spawn(asking(&cluster.data_dir()), 40, 200);
        terminal.wait_for("the store, with every object");
        terminal.wait_for("Type yes");
        terminal.type_in(answer);
        assert_eq!(terminal.finish(), Some(code), "{answer:?}");
    }
    assert!(!cluster.data_dir().exists());
}

#[test]
fn others_files_and_links_stay_and_a_second_run_finds_nothing() {
    let cluster = need!(stopped_server());
    let (data, elsewhere) = (cluster.data_dir(), cluster.scratch().join("elsewhere"));
    let others = ["ann.kubeconfig", "keys/notes", "node/pods/list", "store/old/store.db"];
    others.iter().for_each(|name| put(&data.join(name)));
    fs::rename(data.join("audit"), &elsewhere).unwrap();
    symlink(&elsewhere, data.join("audit")).unwrap();

    assert_says(&succeed(&mut reset(&data)), &["keys/notes: not Bulkhead's", "audit: a link"]);
    assert_eq!(
        Vec::from_iter(files_on_disk(&data).into_keys()),
        others.map(|name| data.join(name))
    );
    assert_eq!(names_in(&data.join("audit")), ["audit.log"]);
    assert_says(&succeed(&mut reset(&data)), &["Nothing to remove"]);
}

#[test]
fn a_mount_or_a_link_in_the_way_is_refused_and_a_mounted_data_folder_is_emptied() {
    let cluster = need!(stopped_server());
    let (data, link) = (cluster.data_dir(), cluster.scratch().join("link"));
    let before = files_on_disk(&data);
    symlink(&data, &link).unwrap();
    for path in [link.clone(), link.join("")] {
        assert_says(&refusal(&mut reset(&path)), &["is a link"]);
    }
    symlink(cluster.scratch(), data.join("node")).unwrap();
    assert_says(&refusal(&mut reset(&data)), &["node is a link"]);
    fs::remove_file(data.join("node")).unwrap();
    for part in ["store", "admin.kubeconfig"].map(|name| data.join(name)) {
        mount_bind(&part, &part).unwrap();
        assert_says(&refusal(&mut reset(&data)), &[&format!("mounted on {}", part.display())]);
        unmount(&part, UnmountFlags::DETACH).unwrap();
    }
    assert_eq!(files_on_disk(&data), before);

    mount_bind(&data, &data).unwrap();
    succeed(&mut reset(&data));
    assert_eq!(names_in(&data), [""; 0]);
    assert_says(&succeed(&mut reset(&data)), &["Nothing to remove"]);
}

#[test]
fn a_folder_that_is_not_a_servers_or_a_nodes_is_refused_whole() {
    let cluster = need!(stopped_server());
    let [home, guard] = ["home", "guard"].map(|name| cluster.scratch().join(name));
    for name in ["keys/ca.key", "keys/token.keys", "store/store.db", "node/lock", "node.kubeconfig"]
    {
        put(&home.join(name));
    }
    fs::copy(cluster.kubeconfig(), home.join("admin.kubeconfig")).unwrap();
    succeed(
        Command::new(BULKHEAD)
            .args(["guard", "init", "--listen=127.0.0.1:7443", "--dir"])
            .arg(&guard),
    );

    let before = files_on_disk(cluster.scratch());
    for folder in [home, guard, cluster.scratch().into(), cluster.data_dir().join("store")] {
        assert_says(&refusal(&mut reset(&folder)), &["is not the data folder"]);
    }
    assert_says(&refusal(&mut reset(&cluster.kubeconfig())), &["is not a folder"]);
    assert_eq!(files_on_disk(cluster.scratch()), before);
}

#[test]
fn what_takes_the_folders_place_during_the_question_is_not_removed() {
    let (listed, other) = (need!(stopped_server()), need!(stopped_server()));
    let aside = listed.scratch().join("aside");
    fs::create_dir(other.data_dir().join("node")).unwrap();
    fs::create_dir(listed.data_dir().join("node")).unwrap();
    let files = || [&listed, &other].map(|cluster| files_on_disk(&cluster.data_dir()));
    let before = files();
    for (part, by_link) in
        [("data", false), ("data", true), ("data/store", false), ("data/node", false)]
    {
        let (place, intruder) = (listed.scratch().join(part), other.scratch().join(part));
        let mut terminal = Terminal::spawn(asking(&listed.data_dir()), 40, 200);
        terminal.wait_for("Type yes");
        fs::rename(&place, &aside).unwrap();
        if by_link { symlink(&intruder, &place) } else { fs::rename(&intruder, &place) }.unwrap();
        terminal.type_in("yes\n");
        assert_eq!(terminal.finish(), Some(2), "{part}");
        terminal.wait_for("moved or replaced");
        if by_link { fs::remove_file(&place) } else { fs::rename(&place, &intruder) }.unwrap();
        fs::rename(&aside, &place).unwrap();
        assert_eq!(files(), before, "{part}");
    }
}

#[test]
fn a_folder_that_a_stranger_could_replace_is_refused_and_the_sudo_users_is_not() {
    const ANN: u32 = 4321;
    let cluster = need!(stopped_server());
    let (home, data) = (cluster.scratch().join("home"), cluster.scratch().join("home/share/data"));
    fs::create_dir_all(data.parent().unwrap()).unwrap();
    for (owner, group, mode, is_anns_sudo, complaint) in [
        (ANN, 0, 0o755, false, Some("belongs to another user")),
        (ANN + 1, 0, 0o1755, true, Some("belongs to another user")),
        (0, 0, 0o757, false, Some("other users can write")),
        (ANN, ANN + 1, 0o775, true, Some("other users can write")),
        (0, ANN, 0o1777, false, None),
        (ANN, ANN, 0o775, true, None),
    ] {
        if !data.exists() {
            copy(&cluster.data_dir(), &data);
        }
        chown(&home, Some(owner), Some(group)).unwrap();
        fs::set_permissions(&home, Permissions::from_mode(mode)).unwrap();
        let (mut command, caller) = (reset(&data), if is_anns_sudo { ANN } else { 0 });
        command.envs(["SUDO_UID", "SUDO_GID"].map(|name| (name, caller.to_string())));
        match complaint {
            Some(complaint) => assert_says(&refusal(&mut command), &[complaint]),
            None => drop(succeed(&mut command)),
        }
        assert_eq!(data.exists(), complaint.is_some());
    }
}

#[test]
fn the_usual_folder_is_not_reset_while_a_variable_may_name_another() {
    let cluster = need!(stopped_server());
    mount("tmpfs", "/var/lib", "tmpfs", MountFlags::empty(), c"mode=755").unwrap();
    let usual = Path::new("/var/lib/bulkhead");
    copy(&cluster.data_dir(), usual);
    let unnamed = || {
        let mut command = Command::new(BULKHEAD);
        command.args(["reset", "--yes"]).env_clear();
        command
    };
    for variable in ["BULKHEAD_DATA_DIR", "BULKHEAD_CONFIG"] {
        assert_says(&refusal(unnamed().env(variable, "other")), &[variable, "--data-dir"]);
        succeed(reset(&cluster.data_dir()).env(variable, usual));
    }
    assert!(usual.exists() && !cluster.data_dir().exists());
    succeed(&mut unnamed());
    assert!(!usual.exists());
}
