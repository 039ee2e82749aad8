//! Gets a container's image, by its pull policy and with its own pod's logins and the node's alone.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::core::v1::Container;
use runtime::{Credentials, Error, Image, PullProgress};
use tokio::time::{Instant, sleep};

use super::credentials::{self, DockerConfig};
use crate::agent::Agent;
use crate::backoff::doubled;
use crate::events::Event;
use crate::pod::{Facts, Problem};
use crate::sources::Key;

/// A pull first tells of its progress after the one, and then less and less often, up to the other.
const REPORTS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(60));

pub(crate) async fn obtain(
    agent: &Agent,
    facts: &Facts,
    spec: &Container,
) -> Result<Image, Problem> {
    let announce = |event: Event| agent.events.record(&facts.pod, event.about(&spec.name));
    let fail = |reason, message: String| {
        announce(Event::warning("Failed", &message));
        Problem { reason, message }
    };
    let failed = |error: Error| match error {
        Error::InvalidReference { .. } => fail("InvalidImageName", error.to_string()),
        _ => fail("ErrImagePull", error.to_string()),
    };
    let reference = spec.image.as_deref().unwrap_or_default();
    let policy = spec.image_pull_policy.as_deref().unwrap_or("Always");
    let repository = runtime::registry_and_repository(reference).map_err(failed)?;
    let logins = logins(agent, facts, &repository).await;
    // A public image needs no login, whatever is wrong with the ones at hand.
    let tries: Vec<_> = logins.iter().map(Some).chain([None]).collect();

    for login in tries.iter().filter(|_| policy != "Always") {
        if let Some(image) = agent.runtime.image(reference, *login).await.map_err(failed)? {
            announce(Event::normal(
                "Pulled",
                format!("Image {reference:?} is already on the node"),
            ));
            return Ok(image);
        }
    }
    if policy == "Never" {
        let message = format!(
            "image {reference:?} is not on the node for this pod, and the pull policy is Never"
        );
        return Err(fail("ErrImageNeverPull", message));
    }

    announce(Event::normal("Pulling", format!("Pulling image {reference:?}")));
    let began = Instant::now();
    for login in tries {
        let progress = PullProgress::default();
        let pulled = tokio::select! {
            pulled = agent.runtime.pull_image(reference, login, &progress) => pulled,
            never = report(reference, &progress, announce) => match never {},
        };
        match pulled {
            Err(Error::PullDenied { .. }) => continue,
            Err(error) => return Err(failed(error)),
            Ok(image) => {
                let (seconds, size) = (began.elapsed().as_secs_f32(), image.size);
                let message =
                    format!("Pulled image {reference:?} in {seconds:.1} s ({size} bytes)");
                announce(Event::normal("Pulled", message));
                return Ok(image);
            }
        }
    }
    Err(failed(Error::PullDenied { reference: reference.to_owned() }))
}

async fn report(reference: &str, progress: &PullProgress, announce: impl Fn(Event)) -> Infallible {
    let mut reports = 0;
    loop {
        sleep(doubled(REPORTS.0, reports, REPORTS.1)).await;
        reports += 1;
        if let Some((fetched, total)) = progress.bytes() {
            let percent = u128::from(fetched) * 100 / u128::from(total);
            let message =
                format!("Pulling image {reference:?}: {fetched} of {total} bytes ({percent}%)");
            announce(Event::normal("PullProgress", message));
        }
    }
}

/// The pod's, and then the node's. A source that is of no use is reported, and the pull goes ahead.
async fn logins(
    agent: &Agent,
    Facts { pod, sources, .. }: &Facts,
    repository: &str,
) -> Vec<Credentials> {
    let secrets = pod.spec.image_pull_secrets.iter().flatten().filter(|each| !each.name.is_empty());
    let mut found: Vec<_> = (secrets.map(|secret| Key::secret(&secret.name)))
        .map(|key| {
            let logins =
                sources.all(&key, None)?.and_then(|data| credentials::matching(data, repository));
            logins.ok_or_else(|| format!("{key} holds no Docker configuration"))
        })
        .collect();
    // It is read each time, since a login may expire and be replaced.
    if let Some(path) = agent.settings.docker_config.clone() {
        let config = tokio::task::spawn_blocking(move || DockerConfig::read(&path)).await;
        let logins = config
            .unwrap_or_else(|error| Err(error.to_string()))
            .and_then(|config| config.matching(repository));
        found.push(logins.map_err(|reason| format!("the node's --docker-config: {reason}")));
    }
    for reason in found.iter().filter_map(|logins| logins.as_ref().err()) {
        let message = format!("going on without a pull secret: {reason}");
        agent.events.record(pod, Event::warning("FailedToRetrieveImagePullSecret", message));
    }
    found.into_iter().flatten().flatten().collect()
}
