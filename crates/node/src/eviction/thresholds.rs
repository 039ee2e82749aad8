//! How little of each resource may be left, in the kubelet's notation. No I/O.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::Pressure;
use crate::container::resources;
use crate::settings;

/// Something that the node can run out of, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    Memory,
    Disk,
    Inodes,
    Processes,
}

impl Signal {
    pub(crate) const ALL: [Self; 4] = [Self::Memory, Self::Disk, Self::Inodes, Self::Processes];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory.available",
            Self::Disk => "nodefs.available",
            Self::Inodes => "nodefs.inodesFree",
            Self::Processes => "pid.available",
        }
    }

    /// What a pod's requests call it.
    pub(super) fn resource(self) -> &'static str {
        ["memory", "ephemeral-storage", "inodes", "pids"][self as usize]
    }

    pub(super) fn pressure(self) -> Pressure {
        [Pressure::Memory, Pressure::Disk, Pressure::Disk, Pressure::Processes][self as usize]
    }

    /// So much of it, for people.
    pub(super) fn amount(self, amount: u64) -> String {
        match self {
            Self::Memory | Self::Disk => resources::size(amount),
            Self::Inodes | Self::Processes => amount.to_string(),
        }
    }
}

/// Such as `memory.available<100Mi,nodefs.available<10%`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Thresholds(BTreeMap<Signal, Least>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Least {
    Amount(u64),
    Percent(f64),
}

impl Thresholds {
    /// How much must be left of `capacity`.
    pub fn least(&self, signal: Signal, capacity: u64) -> u64 {
        match self.0.get(&signal) {
            Some(Least::Amount(amount)) => *amount,
            Some(Least::Percent(percent)) => (capacity as f64 * percent / 100.0) as u64,
            None => 0,
        }
    }
}

impl FromStr for Thresholds {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut thresholds = BTreeMap::new();
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let shapeless = || format!("{item:?} is not like \"memory.available<100Mi\"");
            let (name, least) = item.split_once('<').ok_or_else(shapeless)?;
            let signal = Signal::ALL.into_iter().find(|signal| signal.name() == name);
            let known = || Signal::ALL.map(Signal::name).join(", ");
            let signal = signal.ok_or_else(|| format!("{name:?} is none of {}", known()))?;
            if thresholds.insert(signal, least.parse()?).is_some() {
                return Err(format!("{name} is given twice"));
            }
        }
        Ok(Self(thresholds))
    }
}

impl FromStr for Least {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_suffix('%').map(str::parse) {
            None => settings::bytes(text).map(Self::Amount),
            // To the kubelet this turns a threshold off. Taken at its word it would evict every pod.
            Some(Ok(100.0)) => Ok(Self::Amount(0)),
            Some(Ok(percent @ 0.0..100.0)) => Ok(Self::Percent(percent)),
            Some(_) => Err(format!("{text:?} is not between 0% and 100%")),
        }
    }
}

impl fmt::Display for Thresholds {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items = self.0.iter().map(|(signal, least)| match least {
            Least::Amount(amount) => format!("{}<{amount}", signal.name()),
            Least::Percent(percent) => format!("{}<{percent}%", signal.name()),
        });
        formatter.write_str(&items.collect::<Vec<_>>().join(","))
    }
}
