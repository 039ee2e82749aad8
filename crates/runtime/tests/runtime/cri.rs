//! The engine behind a CRI socket, against containerd. Whole pods are tested with the binary.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use runtime::{
    AttachSpec, Container, ContainerId, ContainerSpec, Credentials, Cri, Error, ExecSpec,
    ExitCause, PodIdentity, PullProgress, Runtime, SELF_IMAGE, Sandbox, SandboxNetwork,
    SandboxSpec, TerminalSize,
};
use tempfile::TempDir;
use testkit::containerd::Containerd;
use testkit::registry::{Access, Image, Layer, PASSWORD, Registry, USERNAME};
use testkit::{isolation, need, wait};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::bench::{self, IDLE};

struct Host {
    containerd: Containerd,
    registry: Registry,
    busybox: String,
    scratch: TempDir,
}

impl Host {
    fn start() -> Option<Self> {
        isolation::enter()?;
        let registry = Registry::start(Access::Open);
        let containerd = Containerd::start(&registry)?;
        containerd.add_bridge("10.244.1.0/24");
        let busybox = registry.push("busybox:1", &Image::busybox()?);
        Some(Self { containerd, registry, busybox, scratch: tempfile::tempdir().unwrap() })
    }

    fn folder(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    async fn open(&self, name: &str) -> Cri {
        Cri::open(&self.folder(name), &self.containerd.socket()).await.unwrap()
    }

    async fn sandbox(&self, engine: &Cri, name: &str) -> Sandbox {
        let pod = PodIdentity { namespace: "default".into(), name: name.into(), uid: name.into() };
        let spec = SandboxSpec { pod, log_folder: self.folder(name), ..SandboxSpec::default() };
        engine.create_sandbox(spec).await.unwrap()
    }

    async fn spec(
        &self,
        engine: &Cri,
        sandbox: &Sandbox,
        name: &str,
        script: &str,
    ) -> ContainerSpec {
        let image = pull(engine, &self.busybox, None).await.unwrap();
        let log = sandbox.spec.log_folder.join(format!("{name}.log"));
        let command = words(script);
        ContainerSpec { command, ..ContainerSpec::new(name, image.id, log) }
    }

    /// Waits until it has printed something.
    async fn run(&self, engine: &Cri, sandbox: &Sandbox, name: &str, script: &str) -> Container {
        let spec = self.spec(engine, sandbox, name, script).await;
        let container = engine.start_container(&sandbox.id, spec).await.unwrap();
        wait::until("output", || fs::read(&container.log_path).is_ok_and(|log| !log.is_empty()));
        container
    }
}

fn words(script: &str) -> Vec<String> {
    ["sh", "-c", script].map(str::to_owned).into()
}

async fn pull(
    engine: &Cri,
    name: &str,
    login: Option<&Credentials>,
) -> runtime::Result<runtime::Image> {
    engine.pull_image(name, login, &PullProgress::default()).await
}

#[tokio::test]
async fn an_engine_sees_stops_and_removes_only_what_is_its_own() {
    let host = need!(Host::start());
    let (ours, theirs) = (host.open("ours").await, host.open("theirs").await);
    let (own, foreign) = (host.sandbox(&ours, "own").await, host.sandbox(&theirs, "foreign").await);
    let mine = host.run(&ours, &own, "app", IDLE).await;
    let stranger = host.run(&theirs, &foreign, "app", IDLE).await;
    let unused = ["fetched", "imported"]
        .map(|name| host.registry.push(name, &Image::new(vec![Layer::files(&[(name, "")])])));
    pull(&theirs, &unused[1], None).await.unwrap();
    for name in &unused {
        pull(&ours, name, None).await.unwrap();
    }

    let ids = |all: Vec<Sandbox>| Vec::from_iter(all.into_iter().map(|each| each.id));
    assert_eq!(ids(ours.sandboxes().await.unwrap()), std::slice::from_ref(&own.id));
    assert_eq!(ours.containers().await.unwrap(), std::slice::from_ref(&mine));
    for id in [stranger.id.clone(), ContainerId(mine.id.0[..12].into()), ContainerId(String::new())]
    {
        assert!(matches!(ours.stop_container(&id, Duration::ZERO).await, Err(Error::NotFound(_))));
        assert!(matches!(ours.run(&id, words("true"), 0).await, Err(Error::NotFound(_))));
        ours.remove_container(&id).await.unwrap();
    }
    let intruder = host.spec(&ours, &foreign, "intruder", "true").await;
    assert!(matches!(ours.start_container(&foreign.id, intruder).await, Err(Error::NotFound(_))));
    ours.remove_sandbox(&foreign.id).await.unwrap();
    assert_eq!(ours.containers().await.unwrap(), [mine]);

    let refusal = bench::open(&host.folder("ours")).await.err().unwrap().to_string();
    assert!(refusal.contains("--cri-endpoint"), "{refusal}");
    ours.tear_down().await.unwrap();
    assert!(ours.remove_unused_images(Duration::ZERO, u64::MAX).await.unwrap() > 0);
    assert_eq!(
        (ours.sandboxes().await.unwrap(), ours.containers().await.unwrap()),
        (vec![], vec![])
    );
    for (name, stays) in [(&unused[0], false), (&unused[1], true), (&host.busybox, true)] {
        assert_eq!(theirs.image(name, None).await.unwrap().is_some(), stays, "{name}");
    }
    assert_eq!(theirs.run(&stranger.id, words("echo alive"), 9).await.unwrap().output, b"alive\n");
}

#[tokio::test]
async fn a_container_is_reached_measured_and_awaited_through_a_restart_of_containerd() {
    let host = need!(Host::start());
    let engine = host.open("node").await;
    let sandbox = host.sandbox(&engine, "pod").await;
    assert_eq!(sandbox.network, SandboxNetwork::Connected(Some([10, 244, 1, 2].into())));
    let script = format!("head -c 3000k /dev/zero >/file; httpd -p 127.0.0.1:80 -h /etc; {IDLE}");
    let id = host.run(&engine, &sandbox, "app", &script).await.id;

    let mut stream = engine.connect(&sandbox.id, ([127, 0, 0, 1], 80).into()).await.unwrap();
    stream.write_all(b"GET /passwd HTTP/1.0\r\n\r\n").await.unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).await.unwrap();
    assert!(page.contains("nobody:x:"), "{page}");
    let own = engine.container_usage(&id).await.unwrap();
    let whole = engine.sandbox_usage(&sandbox.id).await.unwrap();
    assert!(own.memory_bytes > 0 && own.cpu > Duration::ZERO, "{own:?}");
    assert!(whole.cpu > own.cpu && whole.processes > 3, "{whole:?}");
    let measured = async {
        while engine.disk_usage(&id).await.unwrap().bytes < 3000 << 10 {
            pause().await
        }
    };
    tokio::time::timeout(wait::PATIENCE, measured).await.unwrap();

    let sleepers = async || engine.run(&id, words("ps | grep -c '[s]leep 777'"), 9).await.unwrap();
    let wait_for_sleepers = async |count: &[u8]| {
        while sleepers().await.output != count {
            pause().await
        }
    };
    let cancelled = async {
        tokio::select! {
            ended = engine.run(&id, vec!["sleep".into(), "777".into()], 0) => panic!("{ended:?}"),
            () = wait_for_sleepers(b"1\n") => {}
        }
        wait_for_sleepers(b"0\n").await;
    };
    tokio::time::timeout(wait::PATIENCE, cancelled).await.unwrap();
    assert!(matches!(engine.run(&id, vec!["/absent".into()], 0).await, Err(Error::Exec(_))));

    let socket = host.containerd.socket();
    host.containerd.restart(|| {
        let threads =
            || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let refusal = || threads().block_on(Cri::preflight(&socket)).err();
        let refusal =
            thread::scope(|scope| scope.spawn(|| wait::until_some("it to go", refusal)).join());
        assert!(refusal.unwrap().to_string().contains("does not answer"));
    });
    let back = async {
        while engine.tend().await.is_err() {
            pause().await
        }
    };
    tokio::time::timeout(wait::PATIENCE, back).await.unwrap();
    let (awaited, stopped) =
        tokio::join!(engine.wait_container(&id), engine.stop_container(&id, Duration::ZERO));
    let exit = stopped.unwrap();
    assert_eq!((exit.code, exit.cause, awaited.unwrap()), (137, ExitCause::Ended, exit));
    assert_eq!(host.open("node").await.containers().await.unwrap()[0].exit, Some(exit));
    assert!(matches!(engine.container_usage(&id).await, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn commands_and_attachments_carry_input_output_terminals_and_exit_codes() {
    let host = need!(Host::start());
    let engine = host.open("node").await;
    let sandbox = host.sandbox(&engine, "pod").await;
    let mut spec =
        host.spec(&engine, &sandbox, "app", "while read line; do echo got $line; done").await;
    spec.console.stdin = true;
    let id = engine.start_container(&sandbox.id, spec).await.unwrap().id;

    let filter =
        ExecSpec { stdin: true, ..ExecSpec::new(words("tr a-z A-Z; echo oops >&2; exit 3")) };
    let mut exec = engine.exec(&id, filter).await.unwrap();
    exec.stdin.as_mut().unwrap().write_all(b"quiet\n").await.unwrap();
    let ended = exec.output(99).await.unwrap();
    assert_eq!((ended.code, &*ended.output), (3, &b"QUIET\noops\n"[..]));

    let terminal = Some(TerminalSize { columns: 91, rows: 17 });
    let script = words("until [ \"`stty size 2>&1`\" = '17 91' ]; do sleep 0.1; done; echo sized");
    let exec = engine.exec(&id, ExecSpec { terminal, ..ExecSpec::new(script) }).await.unwrap();
    let ended = tokio::time::timeout(wait::PATIENCE, exec.output(99)).await.unwrap();
    assert_eq!(ended.unwrap().output, b"sized\r\n");
    let absent = engine.exec(&id, ExecSpec::new(vec!["/absent".into()])).await.unwrap();
    assert!(absent.output(99).await.unwrap_err().to_string().contains("/absent"));

    let mut joined = engine.attach(&id, AttachSpec { stdin: true, terminal: false }).await.unwrap();
    let mut heard = [0; 9];
    let stdin = joined.stdin.as_mut().unwrap();
    // containerd passes input on a moment before it passes output on.
    let speak = async {
        while stdin.write_all(b"this\n").await.is_ok() {
            pause().await
        }
    };
    tokio::select! {
        read = joined.stdout.read_exact(&mut heard) => drop(read.unwrap()),
        () = speak => {}
    }
    assert_eq!(&heard, b"got this\n");
    drop(joined);
    assert_eq!(engine.run(&id, words("true"), 0).await.unwrap().code, 0);
}

#[tokio::test]
async fn a_command_that_leaves_input_unread_fails_when_it_has_ended_and_no_sooner() {
    let host = need!(Host::start());
    let engine = host.open("node").await;
    let sandbox = host.sandbox(&engine, "pod").await;
    let start = async |name: &str, script: &str| {
        let id = host.run(&engine, &sandbox, name, IDLE).await.id;
        let spec = ExecSpec { stdin: true, ..ExecSpec::new(words(script)) };
        (engine.exec(&id, spec).await.unwrap(), id)
    };
    let (silent, id) =
        start("silent", "exec >&- 2>&-; until [ -e /done ]; do sleep 0.2; done; exit 3").await;
    let (mut deaf, _) = start("deaf", "sleep 3; echo last words").await;
    let mut input = deaf.stdin.take().unwrap();
    tokio::spawn(async move { tokio::io::copy(&mut tokio::io::repeat(0), &mut input).await });

    let deaf = async {
        let error = deaf.process.wait().await.unwrap_err().to_string();
        assert!(error.contains("input is unread"), "{error}");
        let mut output = String::new();
        deaf.stdout.read_to_string(&mut output).await.unwrap();
        assert_eq!(output, "last words\n");
        engine.run(&id, words("touch /done"), 0).await.unwrap();
    };
    let (code, ()) = bench::patiently(futures::future::join(silent.process.wait(), deaf)).await;
    assert_eq!(code.unwrap(), 3);
}

#[tokio::test]
async fn an_engine_that_would_not_hold_limits_or_would_run_pods_twice_is_refused() {
    let host = need!(Host::start());
    fs::create_dir_all(host.folder("node/sandboxes/0a")).unwrap();
    let (socket, config) = (host.containerd.socket(), host.containerd.config());
    let refusal = Cri::open(&host.folder("node"), &socket).await.err().unwrap().to_string();
    assert!(refusal.contains("may still run under the built-in runtime"), "{refusal}");

    Cri::preflight(&socket).await.unwrap();
    let original = fs::read_to_string(&config).unwrap();
    let systemd = "[plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.runc]\n\
        runtime_type = \"io.containerd.runc.v2\"\noptions = { SystemdCgroup = true }";
    for (setting, advice) in
        [(systemd, "SystemdCgroup = false"), ("disable_cgroup = true", "disable_cgroup = false")]
    {
        host.containerd.restart(|| fs::write(&config, format!("{original}{setting}\n")).unwrap());
        let refusal = Cri::preflight(&socket).await.unwrap_err().to_string();
        assert!(refusal.contains(advice), "{refusal}");
    }
}

/// Between two looks at a condition that only an async call shows.
async fn pause() {
    tokio::time::sleep(Duration::from_millis(50)).await;
}

#[tokio::test]
async fn a_private_image_is_guarded_by_name_but_its_layers_go_to_whoever_knows_their_digests() {
    let host = need!(Host::start());
    let (engine, registry) = (host.open("node").await, Registry::start(Access::Basic));
    let layer = Layer::files(&[("recipe", "confidential")]);
    let private = registry.push("private:1", &Image::new(vec![layer.clone()]));
    let login = Credentials { username: USERNAME.into(), password: PASSWORD.into() };
    let wrong = Credentials { password: "wrong".into(), ..login.clone() };
    let image = pull(&engine, &private, Some(&login)).await.unwrap();

    for name in [&private, &image.pinned_reference] {
        assert_eq!(engine.image(name, Some(&login)).await.unwrap().as_ref(), Some(&image));
        for other in [None, Some(&wrong)] {
            assert_eq!(engine.image(name, other).await.unwrap(), None);
            assert!(matches!(pull(&engine, name, other).await, Err(Error::PullDenied { .. })));
        }
    }
    for id in [&image.id.0[..], &image.id.0[7..19]] {
        assert_eq!(engine.image(id, None).await.unwrap(), None);
    }
    assert_eq!(host.open("node").await.image(&private, Some(&login)).await.unwrap(), None);
    // A login that somebody offers for a public image takes it from nobody.
    pull(&engine, &host.busybox, None).await.unwrap();
    pull(&engine, &host.busybox, Some(&wrong)).await.unwrap();
    assert!(engine.image(&host.busybox, None).await.unwrap().is_some());
    let refusal = engine.image(SELF_IMAGE, None).await.unwrap_err().to_string();
    assert!(refusal.contains("only the built-in runtime"), "{refusal}");

    // What docs/containerd.md warns of: this registry does not have the layer's bytes.
    let mut other = Image::new(vec![layer.clone()]);
    other.config["Cmd"] = serde_json::json!(["other"]);
    host.registry.substitute(&layer.blob.digest, "something else");
    pull(&engine, &host.registry.push("other:1", &other), None).await.unwrap();
    assert_eq!(host.registry.downloads(&layer.blob.digest), 0);
}
