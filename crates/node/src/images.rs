//! Removes images that have long been unused, and more of them when the disk is getting full.

use std::convert::Infallible;
use std::time::Duration;

use runtime::IMAGE_GRACE;
use tracing::{info, warn};

use crate::agent::Agent;

const INTERVAL: Duration = Duration::from_secs(60);
/// How many points below the threshold a clean-up aims, so that the next pull does not cause one.
const MARGIN_PERCENT: u8 = 5;

pub(crate) async fn clean_up(agent: &Agent) -> Infallible {
    let age = Some(agent.settings.image_maximum_gc_age).filter(|seconds| *seconds > 0);
    let age = age.map(Duration::from_secs);
    loop {
        tokio::time::sleep(age.map_or(INTERVAL, |age| age.min(INTERVAL))).await;
        if let Some(age) = age {
            remove(agent, age, u64::MAX).await;
        }
        if let Ok(disk) = rustix::fs::statvfs(agent.folder.path()) {
            let threshold = agent.settings.image_gc_high_threshold;
            let blocks = excess(disk.f_blocks, disk.f_bavail, threshold);
            remove(agent, IMAGE_GRACE, blocks * disk.f_frsize).await;
        }
    }
}

/// How much of a disk is to be freed. A threshold of 100 is never passed.
fn excess(capacity: u64, left: u64, threshold_percent: u8) -> u64 {
    let share = |percent: u8| (u128::from(capacity) * u128::from(percent) / 100) as u64;
    let used = capacity.saturating_sub(left);
    match used > share(threshold_percent) {
        true => used - share(threshold_percent.saturating_sub(MARGIN_PERCENT)),
        false => 0,
    }
}

async fn remove(agent: &Agent, unused_for: Duration, bytes: u64) {
    match agent.runtime.remove_unused_images(unused_for, bytes).await {
        Ok(0) => {}
        Ok(freed) => info!("removed unused images, which freed {freed} bytes"),
        Err(error) => warn!("cannot remove unused images: {error}"),
    }
}

#[cfg(test)]
mod tests {
    use super::excess;

    #[test]
    fn a_disk_past_its_threshold_is_cleared_to_a_little_below() {
        for (left, threshold, freed) in [(150, 85, 0), (149, 85, 51), (0, 100, 0), (900, 0, 100)] {
            assert_eq!(excess(1000, left, threshold), freed, "{left} left at {threshold}%");
        }
    }
}
