//! An engine, a registry and a sandbox, all removed when the test ends.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, future, thread};

use futures::{StreamExt, TryStreamExt};
use runtime::{
    Builtin, Container, ContainerSpec, Credentials, Error, Exec, ExecSpec, Exit, ImageId, Mount,
    Result, Runtime, SandboxId, SandboxSpec, logs, shim,
};
use tempfile::TempDir;
use testkit::registry::{Access, Image, Registry};
use testkit::{isolation, needs};

/// Keeps a shell alive until it is stopped, once it has said so.
pub(crate) const IDLE: &str = "echo ready; while :; do sleep 1000 & wait; done";

pub(crate) const MAX_LAYER_BYTES: u64 = 64 << 20;

pub(crate) struct Bench {
    engine: Option<Builtin>,
    pub(crate) registry: Registry,
    pub(crate) busybox: Image,
    pub(crate) image: ImageId,
    pub(crate) sandbox: SandboxId,
    pub(crate) scratch: TempDir,
    runs: Cell<u32>,
}

pub(crate) async fn open(folder: &Path) -> Result<Builtin> {
    Builtin::open(
        folder,
        shim::Command::new(env!("CARGO_BIN_EXE_test-shim"), ["shim"]),
        MAX_LAYER_BYTES,
    )
    .await
}

/// Awkward on purpose: these characters mean something in mount options.
fn data_folder(scratch: &TempDir) -> PathBuf {
    scratch.path().join("data, with: odd\\ characters")
}

impl Bench {
    pub(crate) async fn start() -> Option<Self> {
        isolation::enter()?;
        Self::another().await
    }

    /// One more, in the namespaces that the test already has.
    pub(crate) async fn another() -> Option<Self> {
        let busybox = Image::busybox()?;
        // The usual temporary folder is on overlayfs wherever tests run in a container.
        let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let registry = Registry::start(Access::Open);
        let engine = match open(&data_folder(&scratch)).await {
            Err(Error::Unavailable(reason)) => return needs::skip(&reason),
            opened => opened.unwrap(),
        };
        let reference = registry.push("busybox", &busybox);
        let image = engine.pull_image(&reference, None, &Default::default()).await.unwrap().id;
        let spec = SandboxSpec { hostname: "pod-one".into(), ..SandboxSpec::default() };
        let sandbox = engine.create_sandbox(spec).await.unwrap().id;
        Some(Self {
            engine: Some(engine),
            registry,
            busybox,
            image,
            sandbox,
            scratch,
            runs: 0.into(),
        })
    }

    pub(crate) fn engine(&self) -> &Builtin {
        self.engine.as_ref().unwrap()
    }

    pub(crate) fn data(&self) -> PathBuf {
        data_folder(&self.scratch)
    }

    pub(crate) async fn restart(&mut self) {
        self.engine = None;
        self.engine = Some(open(&self.data()).await.unwrap());
    }

    pub(crate) async fn pull(
        &self,
        name: &str,
        login: Option<&Credentials>,
    ) -> Result<runtime::Image> {
        self.engine().pull_image(name, login, &Default::default()).await
    }

    /// Makes a new sandbox that of later scripts.
    pub(crate) async fn move_to(&mut self, spec: SandboxSpec) -> Result<()> {
        self.sandbox = self.engine().create_sandbox(spec).await?.id;
        Ok(())
    }

    /// Makes this the image of later scripts.
    pub(crate) async fn switch_to(&mut self, image: &Image) -> Result<()> {
        self.image = self.pull(&self.registry.push("other", image), None).await?.id;
        Ok(())
    }

    pub(crate) fn script(&self, script: &str) -> ContainerSpec {
        let run = self.runs.replace(self.runs.get() + 1);
        let log = self.scratch.path().join(format!("logs/{run}.log"));
        let command = shell(script).command;
        ContainerSpec { command, ..ContainerSpec::new("main", self.image.clone(), log) }
    }

    /// Starts a container and waits for its first output.
    pub(crate) async fn launch(&self, spec: ContainerSpec) -> Container {
        let container = self.engine().start_container(&self.sandbox, spec).await.unwrap();
        let follow = logs::Options { follow: true, ..logs::Options::default() };
        let mut log =
            logs::read(container.log_path.clone(), follow, future::pending()).await.unwrap();
        patiently(log.next()).await.unwrap().unwrap();
        container
    }

    pub(crate) async fn run(&self, spec: ContainerSpec) -> (Exit, String) {
        let container = self.engine().start_container(&self.sandbox, spec).await.unwrap();
        let exit = patiently(self.engine().wait_container(&container.id)).await.unwrap();
        (exit, read_log(&container.log_path, logs::Options::default()).await)
    }

    pub(crate) async fn output(&self, script: &str) -> String {
        self.output_with(script, |_| {}).await
    }

    pub(crate) async fn output_with(
        &self,
        script: &str,
        adjust: impl FnOnce(&mut ContainerSpec),
    ) -> String {
        let mut spec = self.script(script);
        adjust(&mut spec);
        self.run(spec).await.1
    }

    /// Starts a container that does nothing.
    pub(crate) async fn idle(&self, adjust: impl FnOnce(&mut ContainerSpec)) -> Container {
        let mut spec = self.script(IDLE);
        adjust(&mut spec);
        self.launch(spec).await
    }

    pub(crate) async fn exec(&self, container: &Container, spec: ExecSpec) -> Exec {
        patiently(self.engine().exec(&container.id, spec)).await.unwrap()
    }

    /// What a further script in a running container says.
    pub(crate) async fn ask(&self, container: &Container, script: &str) -> String {
        let ended = self.exec(container, shell(script)).await.output(1 << 20);
        String::from_utf8(patiently(ended).await.unwrap().output).unwrap()
    }

    /// Why the adjusted container does not start.
    pub(crate) async fn refusal(&self, adjust: impl FnOnce(&mut ContainerSpec)) -> String {
        let mut spec = self.script("true");
        adjust(&mut spec);
        self.engine().start_container(&self.sandbox, spec).await.unwrap_err().to_string()
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        self.engine = None;
        let folder = self.data();
        let _ = thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async { open(&folder).await?.tear_down().await }).unwrap();
        })
        .join();
    }
}

pub(crate) fn shell(script: &str) -> ExecSpec {
    ExecSpec::new(vec!["sh".into(), "-c".into(), script.into()])
}

/// A writable volume of the pod's own.
pub(crate) fn mount(source: impl AsRef<Path>, destination: &str) -> Mount {
    let source = source.as_ref().to_owned();
    Mount { source, destination: destination.into(), read_only: false, relabel: true }
}

pub(crate) async fn read_log(path: &Path, options: logs::Options) -> String {
    let chunks = logs::read(path.to_owned(), options, future::ready(())).await.unwrap();
    String::from_utf8(chunks.map_ok(Vec::from).try_concat().await.unwrap()).unwrap()
}

/// Turns a hang into a failure.
pub(crate) async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work).await.expect("it never happened")
}

/// The cgroups of a sandbox or container, by its id.
pub(crate) fn cgroups(id: &str) -> Vec<PathBuf> {
    walk(Path::new("/sys/fs/cgroup")).into_iter().filter(|path| path.ends_with(id)).collect()
}

/// Everything below a folder, without following links.
pub(crate) fn walk(folder: &Path) -> Vec<PathBuf> {
    let below = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => [walk(&entry.path()), vec![entry.path()]].concat(),
        _ => vec![entry.path()],
    };
    fs::read_dir(folder).into_iter().flatten().flatten().flat_map(below).collect()
}

#[track_caller]
pub(crate) fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
