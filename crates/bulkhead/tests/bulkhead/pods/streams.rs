//! Exec, attach, cp and port-forward.

mod access;
mod kubectl;
mod libraries;
mod untrusted;

use serde_json::json;
use testkit::client::{Client, Socket};
use testkit::wait;

use super::{IDLE, Node};
use crate::fixtures::PODS;

const V4: &str = "v4.channel.k8s.io";
const V5: &str = "v5.channel.k8s.io";

impl Node {
    /// Runs a pod that echoes on port 7 of its loopback, and sends one word on port 13.
    fn run_echo(&self, name: &str) {
        let script = format!(
            "nc -ll -p 7 -e cat & nc -ll -p 13 -e echo word & \
             until [ $(netstat -ltn | grep -c LISTEN) = 2 ]; do sleep 0.1; done; echo up; {IDLE}"
        );
        self.run(name, &script, json!({})).wait_for_log("up");
    }

    /// Waits until a command has ended with its stream. containerd leaves it running.
    fn wait_for_hang_up(&self, pod: &str, command: &str) {
        if self.cluster.containerd().is_some() {
            self.wait_for_processes(pod, command, 1);
            let kill = format!("kill $(ps | awk '/ {command}$/ {{print $1}}')");
            exec(&self.admin, pod, "stdout=1", &kill, V4).rest::<4>();
        }
        self.wait_for_processes(pod, command, 0);
    }

    /// Waits until so many processes in a pod have `word` in their command.
    fn wait_for_processes(&self, pod: &str, word: &str, count: usize) {
        wait::until(&format!("{count} of {word}"), || {
            let [_, list, ..] = exec(&self.admin, pod, "stdout=1", "ps", V4).rest::<4>();
            list.matches(word).count() == count
        });
    }
}

/// The URL of a script in a pod. `streams` is a part of a query.
fn exec_path(pod: &str, streams: &str, script: &str) -> String {
    let script: String = script.bytes().map(|byte| format!("%{byte:02x}")).collect();
    format!("{PODS}/{pod}/exec?{streams}&command=sh&command=-c&command={script}")
}

#[track_caller]
fn exec(client: &Client, pod: &str, streams: &str, script: &str, protocol: &str) -> Socket {
    client.socket(&exec_path(pod, streams, script), protocol).unwrap()
}
