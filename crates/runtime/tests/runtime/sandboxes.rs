use std::fs;
use std::net::{Ipv4Addr, TcpListener};

use runtime::{Error, Runtime, SandboxSpec};
use rustix::process::{Pid, Signal, kill_process};
use testkit::need;
use tokio::io::AsyncReadExt;

use crate::bench::{Bench, assert_says, cgroups, patiently};

fn with_sysctls(list: &[(&str, &str)]) -> SandboxSpec {
    let sysctls = list.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    SandboxSpec { sysctls, ..SandboxSpec::default() }
}

#[tokio::test]
async fn a_connection_starts_in_its_own_sandboxs_network() {
    let mut bench = need!(Bench::start().await);
    let on_host = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let (host, pod) = (on_host.local_addr().unwrap(), (Ipv4Addr::LOCALHOST, 80).into());
    let script = "nc -l -p 80 -e echo hello & until netstat -ltn | grep -q :80; do :; done; \
        echo ready; wait; exec sleep 1000";
    bench.launch(bench.script(script)).await;
    let (first, mut greeting) = (bench.sandbox.clone(), String::new());

    bench.move_to(SandboxSpec { host_network: true, ..SandboxSpec::default() }).await.unwrap();
    bench.engine().connect(&bench.sandbox, host).await.unwrap();
    for (sandbox, address) in [(&bench.sandbox, pod), (&first, host)] {
        let refused = bench.engine().connect(sandbox, address).await.unwrap_err();
        assert_says(&refused.to_string(), "Connection refused");
    }
    let mut connection = bench.engine().connect(&first, pod).await.unwrap();
    patiently(connection.read_to_string(&mut greeting)).await.unwrap();
    assert_eq!(greeting, "hello\n");
    bench.engine().remove_sandbox(&first).await.unwrap();
    assert!(matches!(bench.engine().connect(&first, host).await, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn sysctls_hold_in_the_pod_and_none_reaches_beyond_it() {
    let mut bench = need!(Bench::start().await);
    let list = [("net.ipv4.tcp_fin_timeout", "17"), ("kernel/shm_rmid_forced", "1")];
    let show = "cd /proc/sys; cat net/ipv4/tcp_fin_timeout kernel/shm_rmid_forced \
        net/ipv4/ping_group_range";
    for own_users in [false, true] {
        let list = [&list[..], &[("net.ipv4.ping_group_range", "5 6")]].concat();
        bench.move_to(SandboxSpec { own_users, ..with_sysctls(&list) }).await.unwrap();
        assert_eq!(bench.output(show).await, "17\n1\n5\t6\n");
    }
    bench.move_to(SandboxSpec::default()).await.unwrap();
    assert!(bench.output(show).await.starts_with("60\n0\n"));

    // None of these names a setting that exists, so a guard that failed would change nothing.
    let one = |name| with_sysctls(&[(name, "1")]);
    for (spec, reason) in [
        (one("vm.absent"), "beyond the pod"),
        (one("net/../vm/absent"), "beyond the pod"),
        (one("net.//.vm.absent"), "beyond the pod"),
        (SandboxSpec { host_network: true, ..one("net.absent") }, "beyond the pod"),
        (SandboxSpec { host_ipc: true, ..one("kernel.shm_absent") }, "beyond the pod"),
        (one("net.absent"), "\"net.absent\" cannot be \"1\": No such file"),
        (with_sysctls(&[(list[0].0, "soon")]), "cannot be \"soon\""),
    ] {
        assert_says(&bench.move_to(spec).await.unwrap_err().to_string(), reason);
    }
    assert_eq!(fs::read_dir(bench.data().join("sandboxes")).unwrap().count(), 4);
}

#[tokio::test]
async fn containers_that_share_processes_see_one_another_and_outlive_one_another() {
    let mut bench = need!(Bench::start().await);
    for own_users in [false, true] {
        let spec = SandboxSpec { share_processes: true, own_users, ..SandboxSpec::default() };
        bench.move_to(spec).await.unwrap();
        let first = bench.launch(bench.script("echo ready; exec tail -f /dev/null")).await;
        bench.restart().await;
        let script = "until killall tail 2>&-; do :; done; sleep 1000 & echo done";
        assert_eq!(bench.output(script).await, "done\n");
        assert_eq!(patiently(bench.engine().wait_container(&first.id)).await.unwrap().code, 143);
        // The child was ended with its container, and reaped.
        assert_eq!(bench.output("set -- /proc/[0-9]*; echo $#").await, "2\n");
    }
}

#[tokio::test]
async fn the_first_process_of_a_shared_namespace_has_nothing_to_take_and_is_missed() {
    let mut bench = need!(Bench::start().await);
    bench.move_to(SandboxSpec { share_processes: true, ..SandboxSpec::default() }).await.unwrap();
    let container = bench.idle(|_| {}).await;
    let members = cgroups(&bench.sandbox.0)[0].join("reaper/cgroup.procs");
    let pid = fs::read_to_string(members).unwrap().trim().parse().unwrap();
    let status = bench.ask(&container, "cat /proc/1/status").await;
    for line in ["Uid:\t65535\t", "CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"] {
        assert_says(&status, line);
    }
    let count = |name| fs::read_dir(format!("/proc/{pid}/{name}")).unwrap().count();
    assert_eq!((count("root"), count("cwd"), count("fd")), (0, 0, 1));

    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    assert_eq!(patiently(bench.engine().wait_container(&container.id)).await.unwrap().code, 137);
    assert!(!bench.engine().sandboxes().await.unwrap()[1].ready);

    let spec = SandboxSpec { share_processes: true, host_pid: true, ..SandboxSpec::default() };
    assert_says(&bench.move_to(spec).await.unwrap_err().to_string(), "cannot both");
}
