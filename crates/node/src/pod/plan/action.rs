//! What a plan is made of.

use std::time::Duration;

use runtime::{Image, SandboxId};

use crate::events::Event;
use crate::pod::health::{Hook, Probe};
use crate::pod::history::Run;

/// Something to do for a pod. Most lead to an [`Outcome`](crate::pod::Outcome).
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Makes the volumes and a sandbox. Given a sandbox, only brings the volumes up to date.
    Prepare {
        sandbox: Option<SandboxId>,
    },
    /// Fetches the container's image, as its pull policy says.
    Pull {
        container: String,
    },
    /// Begins a run, and then clears away the one that it `follows`.
    Start {
        container: String,
        sandbox: SandboxId,
        image: Image,
        follows: Option<Run>,
    },
    /// Waits for a run to end.
    Await {
        container: String,
        run: Run,
    },
    /// Tries one of a run's probes, once.
    Probe {
        container: String,
        run: Run,
        probe: Probe,
    },
    /// Runs one of a run's hooks.
    Hook {
        container: String,
        run: Run,
        hook: Hook,
    },
    /// Sends the stop signal, and kills after `grace`. The outcome comes from `Await`.
    Stop {
        container: String,
        run: Run,
        grace: Duration,
    },
    /// Gives up the `Prepare` and `Pull` actions under way, which then fail.
    Abandon,
    /// Removes the sandbox and the volumes. A pod that was dismissed loses its logs too, as they
    /// may be what filled the disk.
    Release {
        with_logs: bool,
    },
    Announce(Event),
}
