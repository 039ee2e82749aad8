//! The real kubectl, on each of its transports.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Command, Stdio};
use std::thread;

use serde_json::json;
use testkit::kubectl::Kubectl;
use testkit::need;
use testkit::process::{Finished, Process, Signal};
use testkit::terminal::Terminal;

use super::Node;
use crate::fixtures::assert_says;

struct User<'a> {
    node: &'a Node,
    kubectl: Kubectl,
    has_websockets: bool,
}

impl User<'_> {
    fn command(&self, words: &str, rest: &[&str]) -> Command {
        let mut command = self.kubectl.command(&Vec::from_iter(words.split(' ')));
        for name in ["KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS"] {
            command.env(name, self.has_websockets.to_string());
        }
        command.args(rest).stdin(Stdio::null());
        command
    }

    fn run(&self, words: &str, rest: &[&str]) -> Finished {
        Process::spawn(&mut self.command(words, rest)).finish()
    }

    /// kubectl would fall back to SPDY without a word.
    fn assert_transport(&self, log: &str) {
        let upgrades = log.lines().filter(|line| line.contains("101 Switching"));
        let verb = if self.has_websockets { "\"GET\"" } else { "\"POST\"" };
        assert_eq!(Vec::from_iter(upgrades.map(|line| line.contains(verb))), [true], "{log}");
    }

    fn runs_commands(&self) {
        let ended =
            self.run("-v=6 exec echo -- sh -c", &["echo \"$0\"; echo bad >&2; exit 7", "a&b=c d"]);
        assert_eq!((ended.code, &*ended.stdout), (Some(7), "a&b=c d\n"), "{}", ended.stderr);
        assert_says(&ended.stderr, &["bad\n", "exit code 7"]);
        self.assert_transport(&ended.stderr);

        let ended = self.run("exec echo -- absent", &[]);
        assert_eq!(ended.code, Some(1));
        let is_built_in = self.node.cluster.containerd().is_none();
        let why = if is_built_in { "cannot run \"absent\"" } else { "\"absent\": executable file" };
        assert_says(&ended.stderr, &[why]);

        // Input that never ends costs no output, and a command that ignores it still ends with kubectl.
        let zeros = || File::open("/dev/zero").unwrap();
        let mut count = self.command("exec -i echo -- seq 300000", &[]);
        // containerd gives no exit code while input is held up.
        let input = if is_built_in { zeros().into() } else { Stdio::null() };
        let ended = Process::spawn(count.stdin(input)).finish();
        assert_eq!(
            (ended.code, ended.stdout.lines().count()),
            (Some(0), 300_000),
            "{}",
            ended.stderr
        );
        let deaf = Process::spawn(self.command("exec -i echo -- sleep 777", &[]).stdin(zeros()));
        self.node.wait_for_processes("echo", "sleep 777", 1);
        drop(deaf);
        self.node.wait_for_hang_up("echo", "sleep 777");
    }

    fn copies_files(&self) {
        let [there, back] = ["there", "back"].map(|name| self.node.cluster.scratch().join(name));
        fs::write(&there, noise()).unwrap();
        for ends in [[there.to_str().unwrap(), "echo:/file"], ["echo:file", back.to_str().unwrap()]]
        {
            let ended = self.run("cp", &ends);
            assert_eq!(ended.code, Some(0), "{}", ended.stderr);
        }
        assert!(fs::read(&back).unwrap() == noise());
        fs::remove_file(back).unwrap();
    }

    fn has_a_terminal(&self) {
        // containerd sets the size after the start, and a trapped signal would cut `read` short.
        let script = "trap 'exit 5' INT; read a; echo \"<$a $TERM>\"; trap 'stty size' WINCH; \
                      stty size; while :; do sleep 0.1; done";
        let mut terminal =
            Terminal::spawn(self.command("exec -it echo -- sh -c", &[script]), 31, 97);
        terminal.type_in("typed\n");
        terminal.wait_for("<typed xterm>");
        terminal.wait_for("31 97");
        terminal.resize(40, 120);
        terminal.wait_for("40 120");
        terminal.type_in("\x03");
        assert_eq!(terminal.finish(), Some(5));
    }

    fn forwards_ports(&self) {
        let mut forwarder =
            Process::spawn(&mut self.command("-v=6 port-forward echo 7007:7 7009:9", &[]));
        forwarder.wait_for_line("127.0.0.1:7009 ->");
        self.assert_transport(&forwarder.stderr());
        let connect = |port| TcpStream::connect(("127.0.0.1", port)).unwrap();
        let (_idle, mut reader, mut echoed) = (connect(7007), connect(7007), Vec::new());
        let mut writer = reader.try_clone().unwrap();
        let sending = thread::spawn(move || {
            writer.write_all(&noise()).and_then(|()| writer.shutdown(Shutdown::Write)).unwrap();
        });
        reader.read_to_end(&mut echoed).unwrap();
        sending.join().unwrap();
        assert!(echoed == noise(), "{} bytes came back", echoed.len());

        let _refused = connect(7009);
        assert_says(&forwarder.finish().stderr, &["127.0.0.1:9", "refused"]);
    }

    fn runs_pods(&self) {
        let (image, name) = (&self.node.busybox.image, self.has_websockets);
        let run = |more| format!("run {more}-{name} --restart=Never --image={image} -- sh -c");
        let input = self.node.cluster.scratch().join("input");
        fs::write(&input, "one\ntwo\n").unwrap();
        let mut piped = self.command(&run("-i piped"), &["tac; exit 4"]);
        let ended = Process::spawn(piped.stdin(File::open(input).unwrap())).finish();
        assert_eq!((ended.code, &*ended.stdout), (Some(4), "two\none\n"), "{}", ended.stderr);

        let script = "read a; until [ \"$(stty size)\" = '31 97' ]; do sleep 0.1; done; \
                      echo \"<$a $(tty)>\"; exit 6";
        let mut terminal = Terminal::spawn(self.command(&run("-it typed"), &[script]), 31, 97);
        terminal.type_in("typed\n");
        terminal.wait_for("<typed /dev/pts/0>");
        assert_eq!(terminal.finish(), Some(6));
    }
}

/// More than all the buffers on the way.
fn noise() -> Vec<u8> {
    (0..3_000_000_u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}

#[test]
fn kubectl_execs_copies_attaches_and_forwards_over_websocket_and_spdy() {
    let node = need!(Node::start());
    node.run_echo("echo");
    for has_websockets in [true, false] {
        let user = User { node: &node, kubectl: need!(node.cluster.kubectl()), has_websockets };
        user.runs_commands();
        user.copies_files();
        user.has_a_terminal();
        user.forwards_ports();
        user.runs_pods();
    }
}

#[test]
fn a_containers_terminal_outlives_the_agent_and_a_lost_command_is_no_success() {
    let mut node = need!(Node::start());
    node.run("shell", "echo up; sh", json!({"app": {"stdin": true, "tty": true}}))
        .wait_for_log("up");
    let kubectl = need!(node.cluster.kubectl());
    let attach = || Terminal::spawn(kubectl.command(&["attach", "-it", "shell"]), 24, 80);
    let mut first = attach();
    first.type_in("kept=$((6*7)); echo \"<$kept>\"\n");
    first.wait_for("<42>");
    let mut command =
        kubectl.command(&["exec", "shell", "--", "sh", "-c", "echo in; exec sleep 777"]);
    command.env("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "false").stdin(Stdio::null());
    let mut over_spdy = Process::spawn(&mut command);
    over_spdy.wait_for_line("in");

    node.restart(Signal::TERM, &[]);
    assert_eq!((first.finish(), over_spdy.finish().code), (Some(1), Some(1)));
    node.pod("shell").wait_for_log("<42>");
    let mut second = attach();
    second.type_in("echo \"[$kept]\"\n");
    second.wait_for("[42]");
    node.wait_for_hang_up("shell", "sleep 777");
}

testkit::also_on_containerd!(
    kubectl_execs_copies_attaches_and_forwards_over_websocket_and_spdy,
    a_containers_terminal_outlives_the_agent_and_a_lost_command_is_no_success,
);
