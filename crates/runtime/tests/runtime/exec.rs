use std::fs;
use std::time::Duration;

use runtime::{
    AppArmor, ContainerSpec, Error, Exec, ExecOutput, ExecSpec, Runtime, SandboxSpec, Seccomp,
    TerminalSize, Variable,
};
use testkit::need;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::bench::{Bench, assert_says, patiently, shell};

/// All that the kernel says about who a shell is, where it is and what it may do.
const PORTRAIT: &str = "cd /proc/$$; \
    grep -E '^(Uid|Gid|Groups|Cap...|NoNewPrivs|Seccomp|SigIgn|SigBlk|Umask):' status; \
    cat cgroup oom_score_adj uid_map; cat attr/current 2>&-; echo; \
    for n in mnt net ipc uts pid user; do readlink ns/$n; done; \
    echo $OLDPWD $KEY $HOME; touch /file 2>&1; unshare -U true 2>&1; echo end >/dev/stdout";

fn hardened(spec: &mut ContainerSpec) {
    let security = &mut spec.security;
    (security.user, security.group, security.supplemental_groups) = (Some(7), Some(8), vec![9]);
    (security.read_only_root, security.no_new_privileges) = (true, true);
    (security.seccomp, security.oom_score_adj) = (Seccomp::RuntimeDefault, 900);
    security.drop_capabilities = vec!["ALL".into()];
}

fn filtered(spec: &mut ContainerSpec) {
    spec.security.seccomp = Seccomp::RuntimeDefault;
    spec.security.add_capabilities = vec!["NET_RAW".into()];
}

fn privileged(spec: &mut ContainerSpec) {
    (spec.security.privileged, spec.security.apparmor) = (true, AppArmor::Unconfined);
}

#[tokio::test]
async fn a_further_command_is_confined_exactly_as_the_first() {
    let mut bench = need!(Bench::start().await);
    for own_users in [false, true] {
        bench.move_to(SandboxSpec { own_users, ..SandboxSpec::default() }).await.unwrap();
        for adjust in [hardened, filtered, privileged] {
            let script = format!("{{ {PORTRAIT}; }} >/dev/shm/$0; echo ready; exec sleep 1000");
            let mut spec = bench.script(&script.replace(">/dev/stdout", ""));
            spec.args = vec![spec.log.path.file_name().unwrap().to_str().unwrap().to_owned()];
            spec.env = vec![Variable { name: "KEY".into(), value: "value".into() }];
            spec.working_dir = Some("/work".into());
            adjust(&mut spec);
            let first = format!("cat /dev/shm/{}", spec.args[0]);
            let container = bench.launch(spec).await;
            // A new engine has only the shim to go by.
            bench.restart().await;
            let further = bench.ask(&container, PORTRAIT).await;
            assert_eq!(further, bench.ask(&container, &first).await);
            assert_says(&further, "/work value /");
        }
    }
}

#[tokio::test]
async fn streams_and_the_exit_status_reach_the_caller() {
    let bench = need!(Bench::start().await);
    let container = bench.idle(hardened).await;
    let spec = ExecSpec { stdin: true, ..shell("tr a-z A-Z; echo trouble >/dev/stderr; exit 3") };
    let Exec { stdin, mut stdout, mut stderr, process } = bench.exec(&container, spec).await;
    stdin.unwrap().write_all(b"hello").await.unwrap();
    let (mut output, mut errors) = (String::new(), String::new());
    patiently(stdout.read_to_string(&mut output)).await.unwrap();
    patiently(stderr.read_to_string(&mut errors)).await.unwrap();
    assert_eq!((&*output, &*errors), ("HELLO", "trouble\n"));
    assert_eq!((process.wait().await.unwrap(), process.wait().await.unwrap()), (3, 3));

    for (script, code, output) in [
        ("cat; echo b >&2; echo a", 0, "a\nb\n"),
        ("seq 100000", 0, "1\n2\n3\n4\n"),
        ("kill -TERM $$", 143, ""),
        ("sleep 1000 & echo left", 0, "left\n"),
        // The fourth is the folder being listed.
        ("exec ls /proc/self/fd", 0, "0\n1\n2\n3\n"),
    ] {
        let ended = patiently(bench.exec(&container, shell(script)).await.output(8)).await;
        assert_eq!(ended.unwrap(), ExecOutput { code, output: output.into() }, "{script}");
    }
    assert_eq!(bench.ask(&container, "cat /proc/1/oom_score_adj").await, "900\n");
}

#[tokio::test]
async fn a_terminal_is_the_containers_own_and_can_be_resized() {
    let mut bench = need!(Bench::start().await);
    for own_users in [false, true] {
        bench.move_to(SandboxSpec { own_users, ..SandboxSpec::default() }).await.unwrap();
        let container = bench.idle(hardened).await;
        let script = "echo $(stty size </dev/tty) $TERM >$(tty); read line; stty size; tty";
        let terminal = Some(TerminalSize { columns: 80, rows: 24 });
        let exec =
            bench.exec(&container, ExecSpec { stdin: true, terminal, ..shell(script) }).await;
        let (mut screen, mut text) = (BufReader::new(exec.stdout), String::new());
        patiently(screen.read_line(&mut text)).await.unwrap();
        exec.process.resize(TerminalSize { columns: 100, rows: 50 }).await.unwrap();
        exec.stdin.unwrap().write_all(b"typed\n").await.unwrap();
        patiently(screen.read_to_string(&mut text)).await.unwrap();
        assert_eq!(text, "24 80 xterm\r\ntyped\r\n50 100\r\n/dev/pts/0\r\n");
        assert_eq!(exec.process.wait().await.unwrap(), 0);
    }
}

#[tokio::test]
async fn dropping_a_command_kills_it_and_its_children_but_not_the_container() {
    let bench = need!(Bench::start().await);
    let container = bench.idle(|_| {}).await;
    let script = "trap '' TERM HUP PIPE; sleep 1000 & echo started; wait";
    let Exec { mut stdout, process, .. } = bench.exec(&container, shell(script)).await;
    patiently(stdout.read_u8()).await.unwrap();
    drop(process);
    // The stream ends only when both have.
    patiently(stdout.read_to_end(&mut Vec::new())).await.unwrap();
    assert_eq!(bench.ask(&container, "echo alive").await, "alive\n");
    assert_eq!(fs::read_to_string(&container.log_path).unwrap().lines().count(), 1);
}

#[tokio::test]
async fn a_command_that_cannot_run_says_why_and_one_that_runs_ends_with_its_container() {
    let bench = need!(Bench::start().await);
    let container = bench.idle(|_| {}).await;
    let attempt = async |words: &[&str]| {
        let spec = ExecSpec::new(words.iter().map(|word| word.to_string()).collect());
        bench.engine().exec(&container.id, spec).await.err().unwrap()
    };
    assert_says(&attempt(&["absent"]).await.to_string(), "cannot run \"absent\": No such file");
    assert_says(&attempt(&["echo", "a\0b"]).await.to_string(), "cannot run \"echo\"");
    assert_says(&attempt(&[]).await.to_string(), "no command");

    let running = bench.exec(&container, shell("exec sleep 1000")).await;
    bench.engine().stop_container(&container.id, Duration::ZERO).await.unwrap();
    assert_eq!(patiently(running.process.wait()).await.unwrap(), 137);
    assert!(matches!(attempt(&["true"]).await, Error::NotFound(_)));
    bench.engine().remove_container(&container.id).await.unwrap();
    assert!(matches!(attempt(&["true"]).await, Error::NotFound(_)));
}

#[tokio::test]
async fn a_commands_paths_lead_no_further_than_the_container_could_go_itself() {
    let bench = need!(Bench::start().await);
    let container = bench
        .idle(|spec| {
            filtered(spec);
            spec.working_dir = Some("/work".into());
        })
        .await;
    let refusal = async |program: &str| {
        let spec = ExecSpec::new(vec![program.to_owned()]);
        bench.engine().exec(&container.id, spec).await.err().expect("it ran").to_string()
    };
    // Following this link takes the capability that installing the filter did.
    let range = bench.ask(&container, "awk '/busybox|bin.sh/ {print $1; exit}' /proc/1/maps").await;
    let ends = range.trim().split('-').map(|end| end.trim_start_matches('0'));
    let mapped = format!("/proc/1/map_files/{}", Vec::from_iter(ends).join("-"));
    assert_says(&refusal(&mapped).await, "Operation not permitted");

    bench.ask(&container, "rmdir /work; ln -s /etc /work").await;
    let script = "pwd -P; rm /work; ln -s /proc/1/root /work";
    assert_eq!(bench.ask(&container, script).await, "/etc\n");
    assert_says(&refusal("true").await, "os error 40");
}
