mod server;

use std::fs;

use serde_json::{Value, json};
use testkit::{need, wait};

use self::server::Server;
use super::{IDLE, Node, Pod};

fn every_second(mut probe: Value) -> Value {
    (probe["periodSeconds"], probe["failureThreshold"]) = (1.into(), 1.into());
    if probe["timeoutSeconds"].is_null() {
        probe["timeoutSeconds"] = 60.into();
    }
    probe
}

fn command(script: &str) -> Value {
    json!({"exec": {"command": ["sh", "-c", script]}})
}

impl Node {
    /// A pod with a container for each of these readiness probes.
    fn run_probed(&self, name: &str, script: &str, mut spec: Value, probes: &[Value]) -> Pod<'_> {
        let container = |(index, probe): (usize, &Value)| {
            let more = json!({"readinessProbe": every_second(probe.clone())});
            self.container(&format!("c{index}"), if index == 0 { script } else { IDLE }, more)
        };
        spec["containers"] = probes.iter().enumerate().map(container).collect();
        self.create(name, spec)
    }
}

#[test]
fn network_probes_pass_and_fail_and_reach_only_what_their_pod_can() {
    let node = need!(Node::start());
    let server = Server::start();
    let port = server.port;
    let get = |path: &str| json!({"httpGet": {"port": port, "path": path}});
    let grpc = |service: &str| json!({"grpc": {"port": port, "service": service}});
    let api: u16 = node.admin.address().rsplit(':').next().unwrap().parse().unwrap();
    let (mut with_header, mut impatient) = (get("/header"), get("/silent"));
    with_header["httpGet"]["httpHeaders"] = json!([{"name": "X-Key", "value": "open"}]);
    impatient["timeoutSeconds"] = 1.into();
    let secure = json!({"httpGet": {"port": api, "path": "/readyz", "scheme": "HTTPS"}});
    let outside = || json!({"hostNetwork": true});

    let mut hooked = outside();
    hooked["app"] = json!({"lifecycle": {"postStart": get("/post"), "preStop": get("/pre")}});
    let hooked = node.run("hooked", IDLE, hooked);
    node.run_probed("passing", IDLE, outside(), &[with_header, secure, grpc("up"), get("/far")]);
    let failing =
        node.run_probed("failing", IDLE, outside(), &[get("/near"), grpc("down"), impatient]);
    let own =
        [json!({"tcpSocket": {"port": 80}}), json!({"httpGet": {"port": 80, "path": "/hosts"}})];
    node.run_probed("inside", &format!("httpd -h /etc; {IDLE}"), json!({}), &own);
    let aimed = json!({"httpGet": {"host": "127.0.0.1", "port": port, "path": "/from-inside"}});
    let confined = node.run_probed("confined", IDLE, json!({}), &[aimed]);

    for name in ["passing", "inside"] {
        node.cluster.wait_for_pod("default", name);
    }
    node.pod("passing").wait_for_message("ProbeWarning", "another host");
    for why in ["answered 500", "not serving", "no answer within 1 s"] {
        failing.wait_for_message("Unhealthy", why);
    }
    confined.wait_for_message("Unhealthy", "refused");
    // The server answers these with 500, and for a hook any answer will do.
    let status = hooked.wait_for("/containerStatuses/0/ready", true);
    assert_eq!(status["containerStatuses"][0]["restartCount"], 0);
    assert!(server.has_seen("/post") && !server.has_seen("/pre"));
    hooked.delete(60);
    hooked.wait_until_gone();
    assert!(server.has_seen("/pre"));
    for pod in [failing, confined] {
        let statuses = pod.wait_for("/phase", "Running")["containerStatuses"].take();
        assert!(statuses.as_array().unwrap().iter().all(|status| status["ready"] == false));
    }
    assert!(
        server.has_seen("/broken")
            && !server.has_seen("/elsewhere")
            && !server.has_seen("/from-inside")
    );
}

#[test]
fn command_probes_and_hooks_steer_a_container_from_its_start_to_its_end() {
    let node = need!(Node::start());
    node.create_secret("db", "hunter2");
    let (shared, mut spec) = node.sharing("steered");
    let mut startup = every_second(command("test -e /shared/$(MARK)"));
    startup["failureThreshold"] = 1000.into();
    let app = &mut spec["app"];
    app["env"] = json!([{"name": "MARK", "value": "started"}, super::variable("db")[0]]);
    app["startupProbe"] = startup;
    app["readinessProbe"] = every_second(command("[ $VALUE = hunter2 ] && ! cat /shared/busy"));
    app["livenessProbe"] = every_second(command("! rm /shared/stuck"));
    app["lifecycle"] = json!({
        "postStart": command("echo post >>/shared/story"),
        "preStop": command("echo pre >>/shared/story; echo $VALUE; exit 3"),
    });
    let script = "trap 'echo term >>/shared/story; exit 0' TERM; sleep 1000 & wait";
    let pod = node.run("steered", script, spec);
    let mut doomed =
        json!({"restartPolicy": "Never", "app": {"lifecycle": {"postStart": command("exit 9")}}});
    doomed["terminationGracePeriodSeconds"] = 1.into();
    let doomed = node.run("doomed", "sleep 1000", doomed);
    let sleepy = json!({"app": {"lifecycle": {"preStop": {"sleep": {"seconds": 30}}}}});
    let sleepy = node.run("sleepy", IDLE, sleepy);

    pod.wait_for_message("Unhealthy", "Startup probe failed");
    pod.wait_for("/containerStatuses/0/started", false);
    fs::write(shared.join("started"), "").unwrap();
    pod.wait_for("/containerStatuses/0/ready", true);
    fs::write(shared.join("busy"), "warming up").unwrap();
    pod.wait_for_message(
        "Unhealthy",
        "Readiness probe failed: the command exited with 1: warming up",
    );
    assert_eq!(
        pod.wait_for("/containerStatuses/0/ready", false)["containerStatuses"][0]["restartCount"],
        0
    );
    fs::write(shared.join("stuck"), "").unwrap();
    pod.wait_for("/containerStatuses/0/restartCount", 1);
    let story = || fs::read_to_string(shared.join("story")).unwrap();
    wait::until("the hooks and the signal in turn", || story() == "post\npre\nterm\npost\n");
    assert_eq!(
        pod.wait_for_event("FailedPreStopHook", 1),
        "PreStop hook failed: the command exited with 3"
    );

    doomed.wait_for_message("FailedPostStartHook", "exited with 9");
    doomed.wait_for("/containerStatuses/0/state/terminated/exitCode", 137);
    sleepy.wait_for("/phase", "Running");
    sleepy.delete(1);
    sleepy.wait_until_gone();
}

testkit::also_on_containerd!(
    network_probes_pass_and_fail_and_reach_only_what_their_pod_can,
    command_probes_and_hooks_steer_a_container_from_its_start_to_its_end,
);
