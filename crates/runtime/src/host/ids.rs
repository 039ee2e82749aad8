//! The node's user and group ids that stand for those of a pod with its own users.

use serde::{Deserialize, Serialize};

/// Above what `useradd` and systemd hand out.
const FIRST: u32 = 0x7000_0000;
const RANGES: u32 = 4000;

/// The ids of one pod, by the one that stands for its root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct IdRange(u32);

impl IdRange {
    pub(crate) const LENGTH: u32 = 1 << 16;

    /// The first free range from the one that the pod's uid points at, so that a pod whose sandbox
    /// is made again, as after a reboot, gets the range that it had.
    pub(crate) fn choose(pod_uid: &str, taken: &[Self]) -> Option<Self> {
        let start = pod_uid.bytes().fold(0, |sum, byte| (sum * 31 + u32::from(byte)) % RANGES);
        (start..start + RANGES)
            .map(|index| Self(FIRST + index % RANGES * Self::LENGTH))
            .find(|range| !taken.contains(range))
    }

    /// What the node calls the pod's `id`.
    pub(crate) fn on_node(range: Option<Self>, id: u32) -> u32 {
        range.map_or(id, |Self(root)| root + id.min(Self::LENGTH - 1))
    }

    /// As `uid_map` and `gid_map` take it.
    pub(crate) fn map(self) -> String {
        format!("0 {} {}", self.0, Self::LENGTH)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_never_overlap_and_run_out() {
        let mut taken = Vec::new();
        while let Some(range) = IdRange::choose(&taken.len().to_string(), &taken) {
            taken.push(range);
        }
        taken.sort_by_key(|range| range.0);
        assert_eq!(taken.len(), RANGES as usize);
        assert!(taken.windows(2).all(|pair| pair[1].0 - pair[0].0 == IdRange::LENGTH));
        assert!(IdRange::on_node(taken.pop(), u32::MAX) < 1 << 31);
    }
}
