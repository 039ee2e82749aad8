//! Runs scenarios on one cluster, and then has the metrics prove the controllers' [`roles`].

mod roles;
mod stage;
mod widgets;

use std::thread;
use std::time::Duration;

use testkit::client::Client;
use testkit::cluster::Cluster;
use testkit::fleet::Fleet;
use testkit::kubectl::Kubectl;
use testkit::{isolation, needs};

pub(super) use self::roles::{Unseen, requests};
pub(super) use self::stage::{Stage, pod_template};
pub(super) use self::widgets::Widgets;
use crate::BULKHEAD;

/// The nodes that any pod may run on. The first two are in zone `east` and the third in `west`.
pub(super) const NODES: [&str; 3] = ["node-1", "node-2", "node-3"];
pub(super) const ZONE: &str = "topology.kubernetes.io/zone";

/// Short, and yet long enough that a busy machine does not pass for a silent node.
pub(super) const NODE_GRACE: Duration = Duration::from_secs(10);
const HEARTBEAT: Duration = Duration::from_secs(1);

/// One behaviour of a controller.
#[derive(Clone, Copy)]
pub(super) struct Scenario {
    pub(super) name: &'static str,
    pub(super) play: fn(&Stage<'_>),
}

/// Lists functions as scenarios of the same names.
macro_rules! scenarios {
    ($($play:ident),* $(,)?) => {
        &[$($crate::controllers::Scenario {
            name: concat!(module_path!(), "::", stringify!($play)),
            play: $play,
        }),*]
    };
}
pub(super) use scenarios;

/// A control plane with simulated [`NODES`], for a test that cannot share one.
pub(super) struct Simulation {
    pub(super) fleet: Fleet,
    pub(super) admin: Client,
    pub(super) cluster: Cluster,
    kubectl: Kubectl,
}

impl Simulation {
    /// Skips the test without root or kubectl.
    pub(super) fn start() -> Option<Self> {
        needs::program("kubectl")?;
        isolation::enter()?;
        let grace = NODE_GRACE.as_secs().to_string();
        let cluster = Cluster::start(BULKHEAD, &["--no-node", "--node-grace", &grace]);
        let admin = cluster.admin();
        let fleet = Fleet::start(&admin, HEARTBEAT);
        for (name, zone) in NODES.into_iter().zip(["east", "east", "west"]) {
            fleet.add(name, &[(ZONE, zone)], &[]);
        }
        Some(Self { fleet, admin, kubectl: cluster.kubectl()?, cluster })
    }

    /// Makes a namespace that is ready for pods.
    pub(super) fn stage(&self, namespace: &str) -> Stage<'_> {
        Stage::new(&self.admin, &self.fleet, &self.kubectl, namespace)
    }
}

pub(super) fn run(scenarios: &[Scenario], unseen: &[Unseen]) -> Option<()> {
    let wanted = std::env::var("BULKHEAD_SCENARIOS").unwrap_or_default();
    let chosen: Vec<_> = scenarios.iter().filter(|it| it.name.contains(&wanted)).collect();
    assert!(!chosen.is_empty(), "no scenario has {wanted:?} in its name");
    let simulation = &Simulation::start()?;
    let failed: Vec<_> = thread::scope(|scope| {
        let plays = chosen.iter().enumerate().map(|(number, scenario)| {
            let play = move || (scenario.play)(&simulation.stage(&format!("scenario-{number}")));
            let thread = thread::Builder::new().name(scenario.name.to_owned());
            (scenario.name, thread.spawn_scoped(scope, play).unwrap())
        });
        let plays = Vec::from_iter(plays).into_iter();
        plays.filter_map(|(name, thread)| thread.join().is_err().then_some(name)).collect()
    });
    let denied = roles::denials(&simulation.admin);
    assert!(failed.is_empty() && denied.is_empty(), "failed: {failed:#?}\ndenied: {denied:#?}");
    if chosen.len() == scenarios.len() {
        roles::prove(simulation, unseen);
    }
    Some(())
}
