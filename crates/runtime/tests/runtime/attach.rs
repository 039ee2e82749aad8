use runtime::{
    AttachSpec, Console, Container, ContainerSpec, Error, Exec, Runtime, SandboxSpec, Seccomp,
    TerminalSize, logs,
};
use testkit::need;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use crate::bench::{Bench, assert_says, patiently, read_log};

const OPEN: Console = Console { stdin: true, stdin_once: false, terminal: false };

async fn launch(bench: &Bench, console: Console, script: &str) -> Container {
    let mut spec = ContainerSpec { console, ..bench.script(&format!("echo up; {script}")) };
    (spec.security.user, spec.security.seccomp) = (Some(7), Seccomp::RuntimeDefault);
    bench.launch(spec).await
}

async fn attach(bench: &Bench, container: &Container, stdin: bool) -> Exec {
    let spec = AttachSpec { stdin, ..AttachSpec::default() };
    patiently(bench.engine().attach(&container.id, spec)).await.unwrap()
}

async fn all_of(mut stream: impl AsyncRead + Unpin) -> String {
    let mut text = String::new();
    patiently(stream.read_to_string(&mut text)).await.unwrap();
    text
}

#[tokio::test]
async fn input_stays_open_between_viewers_and_engines() {
    let mut bench = need!(Bench::start().await);
    let container = launch(&bench, OPEN, "read a; read b; echo $a $b; echo bad >/dev/stderr").await;
    let Exec { stdin, stdout, process, .. } = attach(&bench, &container, true).await;
    stdin.unwrap().write_all(b"one\n").await.unwrap();
    // The end of its input has detached it.
    assert_eq!((all_of(stdout).await, process.wait().await.unwrap()), (String::new(), 0));

    bench.restart().await;
    let onlooker = attach(&bench, &container, false).await;
    assert!(onlooker.stdin.is_none());
    let mut second = attach(&bench, &container, true).await;
    second.stdin.as_mut().unwrap().write_all(b"two\n").await.unwrap();
    for viewer in [onlooker, second] {
        assert_eq!(
            [all_of(viewer.stdout).await, all_of(viewer.stderr).await],
            ["one two\n", "bad\n"]
        );
    }
    bench.engine().wait_container(&container.id).await.unwrap();
    let late = bench.engine().attach(&container.id, AttachSpec::default()).await;
    assert!(matches!(late, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn input_that_is_given_once_ends_and_a_slow_viewer_loses_nothing() {
    let bench = need!(Bench::start().await);
    let container = launch(&bench, Console { stdin_once: true, ..OPEN }, "seq $(cat)").await;
    // Neither one who leaves nor one who takes no input ends it.
    drop(attach(&bench, &container, false).await);
    let Exec { stdin, mut stdout, process: _attached, .. } = attach(&bench, &container, true).await;
    stdin.unwrap().write_all(b"200000").await.unwrap();
    let expected: String = (1..=200_000).map(|number| format!("{number}\n")).collect();
    // The container ends with more unread than a pipe holds.
    let mut start = vec![0; expected.len() - 70_000];
    patiently(stdout.read_exact(&mut start)).await.unwrap();
    patiently(bench.engine().wait_container(&container.id)).await.unwrap();
    assert!(String::from_utf8(start).unwrap() + &all_of(stdout).await == expected);
}

#[tokio::test]
async fn a_container_has_a_terminal_of_its_own_that_its_user_may_reopen() {
    let mut bench = need!(Bench::start().await);
    for own_users in [false, true] {
        bench.move_to(SandboxSpec { own_users, ..SandboxSpec::default() }).await.unwrap();
        let script = "read a; echo $a $TERM $(stty size </dev/tty) >$(tty)";
        let console = Console { stdin: true, stdin_once: true, terminal: true };
        let container = launch(&bench, console, script).await;
        drop(attach(&bench, &container, true).await);
        let mut viewer = attach(&bench, &container, true).await;
        viewer.process.resize(TerminalSize { columns: 97, rows: 31 }).await.unwrap();
        viewer.stdin.as_mut().unwrap().write_all(b"typed\n").await.unwrap();
        assert_says(&all_of(viewer.stdout).await, "typed xterm 31 97");
        bench.engine().wait_container(&container.id).await.unwrap();
        assert_says(&read_log(&container.log_path, logs::Options::default()).await, "typed xterm");
    }
}
