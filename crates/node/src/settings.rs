//! The node's flags, which every command that runs a node shares.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::value_parser;
use objects::quantity::Quantity;

use crate::container::credentials::DockerConfig;
use crate::eviction::Thresholds;

const HEADING: &str = "Node";
const DAY: u64 = 86_400;

/// What an operator may choose about a node. Flags that the kubelet has keep its names.
#[derive(Clone, Debug, PartialEq, clap::Args)]
pub struct Settings {
    /// The memory that the pods' Secrets may take together; it is taken off allocatable
    #[arg(long, help_heading = HEADING, value_name = "SIZE", default_value = "64Mi")]
    #[arg(value_parser = bytes)]
    pub secret_memory: u64,
    /// Replace the pods' service account tokens at least this often
    #[arg(long, help_heading = HEADING, value_name = "SECONDS", default_value_t = DAY)]
    #[arg(value_parser = value_parser!(u64).range(1..=DAY))]
    pub token_refresh: u64,
    /// How many pods the node takes
    #[arg(long, help_heading = HEADING, value_name = "COUNT", default_value_t = 110)]
    pub max_pods: u32,
    /// How many processes and threads one pod may have; 0 is no limit
    #[arg(long, help_heading = HEADING, value_name = "COUNT", default_value_t = 16_384)]
    #[arg(value_parser = value_parser!(u64).range(..=1 << 22))]
    pub pod_max_pids: u64,
    /// Where the containers' logs go, in pods/ and containers/
    #[arg(long, help_heading = HEADING, value_name = "FOLDER", default_value = "/var/log")]
    #[arg(overrides_with = "log_root")]
    pub log_root: PathBuf,
    /// The size at which a container's log is rotated
    #[arg(long, help_heading = HEADING, value_name = "SIZE", default_value = "10Mi")]
    #[arg(value_parser = log_size)]
    pub container_log_max_size: u64,
    /// How many files of one log are kept
    #[arg(long, help_heading = HEADING, value_name = "COUNT", default_value_t = 5)]
    #[arg(value_parser = value_parser!(u32).range(2..=1000))]
    pub container_log_max_files: u32,
    /// Evict pods when less than this is left; "" never does
    #[arg(long, help_heading = HEADING, value_name = "LIST", overrides_with = "eviction_hard")]
    #[arg(default_value = "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%")]
    pub eviction_hard: Thresholds,
    /// How long the node still reports a pressure that has passed
    #[arg(long, help_heading = HEADING, value_name = "SECONDS", default_value_t = 300)]
    #[arg(value_parser = value_parser!(u64).range(..=DAY))]
    pub eviction_pressure_transition_period: u64,
    /// How often pods are held to their limits on disk space
    #[arg(long, help_heading = HEADING, value_name = "SECONDS", default_value_t = 10)]
    #[arg(value_parser = value_parser!(u64).range(1..=DAY))]
    pub housekeeping_interval: u64,
    /// Refuse an image with a layer that unpacks to more than this
    #[arg(long, help_heading = HEADING, value_name = "SIZE", default_value = "32Gi")]
    #[arg(value_parser = bytes)]
    pub max_layer_size: u64,
    /// Remove an image that has been unused for this long; 0 never does
    #[arg(long, help_heading = HEADING, value_name = "SECONDS", default_value_t = 7 * DAY)]
    pub image_maximum_gc_age: u64,
    /// Remove unused images when the disk is fuller than this; 100 never does
    #[arg(long, help_heading = HEADING, value_name = "PERCENT", default_value_t = 85)]
    #[arg(value_parser = value_parser!(u8).range(..=100))]
    pub image_gc_high_threshold: u8,
    /// A Docker config.json whose logins serve every pod on the node
    #[arg(long, help_heading = HEADING, value_name = "FILE", value_parser = docker_config)]
    pub docker_config: Option<PathBuf>,
    /// Run containers with the containerd at this socket, and not with the built-in runtime
    #[arg(long, help_heading = HEADING, value_name = "SOCKET", value_parser = socket)]
    pub cri_endpoint: Option<PathBuf>,
    /// Where the seccomp profiles of type Localhost are
    #[arg(long, help_heading = HEADING, value_name = "FOLDER", value_parser = absolute)]
    #[arg(default_value = "/var/lib/kubelet/seccomp")]
    pub seccomp_profile_root: PathBuf,
    #[command(flatten)]
    pub network: crate::network::Flags,
}

impl Settings {
    /// The flags that give these settings to another process.
    pub fn to_arguments(&self) -> Vec<OsString> {
        // Naming every field makes a forgotten one an error.
        let Self {
            secret_memory,
            token_refresh,
            max_pods,
            pod_max_pids,
            log_root,
            container_log_max_size,
            container_log_max_files,
            eviction_hard,
            eviction_pressure_transition_period: transition,
            housekeeping_interval,
            max_layer_size,
            image_maximum_gc_age,
            image_gc_high_threshold,
            docker_config,
            cri_endpoint,
            seccomp_profile_root,
            network,
        } = self;
        let mut flags = vec![
            flag("secret-memory", secret_memory.to_string()),
            flag("token-refresh", token_refresh.to_string()),
            flag("max-pods", max_pods.to_string()),
            flag("pod-max-pids", pod_max_pids.to_string()),
            flag("log-root", log_root),
            flag("container-log-max-size", container_log_max_size.to_string()),
            flag("container-log-max-files", container_log_max_files.to_string()),
            flag("eviction-hard", eviction_hard.to_string()),
            flag("eviction-pressure-transition-period", transition.to_string()),
            flag("housekeeping-interval", housekeeping_interval.to_string()),
            flag("max-layer-size", max_layer_size.to_string()),
            flag("image-maximum-gc-age", image_maximum_gc_age.to_string()),
            flag("image-gc-high-threshold", image_gc_high_threshold.to_string()),
            flag("seccomp-profile-root", seccomp_profile_root),
        ];
        flags.extend(cri_endpoint.iter().map(|path| flag("cri-endpoint", path)));
        flags.extend(docker_config.iter().map(|path| flag("docker-config", path)));
        flags.extend(network.to_arguments());
        flags
    }
}

/// One word, so that a value that is empty or begins with a dash stays a value.
pub(crate) fn flag(name: &str, value: impl Into<OsString>) -> OsString {
    let mut word = OsString::from(format!("--{name}="));
    word.push(value.into());
    word
}

pub(crate) fn bytes(text: &str) -> Result<u64, String> {
    // `64m` is a valid quantity, of 0.064 bytes, and never what was meant.
    let whole = text.parse::<Quantity>().ok().filter(|quantity| quantity.is_whole());
    let bytes = whole.and_then(|quantity| u64::try_from(quantity.ceil()).ok());
    bytes.ok_or_else(|| format!("{text:?} is not a size such as 500Ki, 64Mi or 1Gi"))
}

pub(crate) fn absolute(text: &str) -> Result<PathBuf, String> {
    std::path::absolute(text).map_err(|error| error.to_string())
}

/// A path, with or without the `unix://` that a kubelet wants.
fn socket(text: &str) -> Result<PathBuf, String> {
    let path = text.strip_prefix("unix://").unwrap_or(text);
    match path.is_empty() || path.contains("://") {
        true => Err("give a socket's path, such as /run/containerd/containerd.sock".into()),
        false => absolute(path),
    }
}

fn docker_config(text: &str) -> Result<PathBuf, String> {
    let path = absolute(text)?;
    DockerConfig::read(&path).map(|_| path)
}

fn log_size(text: &str) -> Result<u64, String> {
    Some(bytes(text)?)
        .filter(|bytes| *bytes >= 1024)
        .ok_or_else(|| "a log needs 1Ki or more".into())
}
