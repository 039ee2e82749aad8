//! The connections that have shown no credential yet. No I/O.
//!
//! A full lobby never refuses a newcomer, or filling it would lock everyone out. The address that
//! takes the most room loses its oldest connection instead.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

/// The room that a connection takes before it has sent anything.
const ENTRANCE_BYTES: u64 = 16 << 10;

/// `T` is how a connection is closed.
pub(super) struct Lobby<T> {
    room: u64,
    taken: u64,
    most_guests: u64,
    guests: u64,
    arrivals: u64,
    sources: HashMap<u64, Source<T>>,
}

struct Source<T> {
    taken: u64,
    /// By arrival. It is never empty.
    guests: BTreeMap<u64, (u64, T)>,
}

#[derive(Clone, Copy)]
pub(super) struct Guest {
    source: u64,
    arrival: u64,
}

impl<T> Lobby<T> {
    /// It leaves half of the process's `descriptors` to others.
    pub(super) fn new(bytes: u64, descriptors: Option<u64>) -> Self {
        let most_guests = descriptors.map_or(u64::MAX, |all| all / 2);
        Self { room: bytes, taken: 0, most_guests, guests: 0, arrivals: 0, sources: HashMap::new() }
    }

    pub(super) fn enter(&mut self, source: u64, closer: T) -> Guest {
        self.arrivals += 1;
        self.guests += 1;
        let guest = Guest { source, arrival: self.arrivals };
        let source = self.sources.entry(source);
        let source = source.or_insert_with(|| Source { taken: 0, guests: BTreeMap::new() });
        source.guests.insert(guest.arrival, (0, closer));
        self.grow(guest, ENTRANCE_BYTES);
        guest
    }

    /// Counts what a guest has sent, all of which may be in some buffer.
    pub(super) fn grow(&mut self, guest: Guest, bytes: u64) {
        if let Some(source) = self.sources.get_mut(&guest.source)
            && let Some((own, _)) = source.guests.get_mut(&guest.arrival)
        {
            *own += bytes;
            source.taken += bytes;
            self.taken += bytes;
        }
    }

    /// Takes back what [`grow`](Self::grow) has counted.
    pub(super) fn shrink(&mut self, guest: Guest, bytes: u64) {
        if let Some(source) = self.sources.get_mut(&guest.source)
            && let Some((own, _)) = source.guests.get_mut(&guest.arrival)
        {
            *own -= bytes;
            source.taken -= bytes;
            self.taken -= bytes;
        }
    }

    pub(super) fn leave(&mut self, guest: Guest) -> Option<T> {
        let source = self.sources.get_mut(&guest.source)?;
        let (bytes, closer) = source.guests.remove(&guest.arrival)?;
        source.taken -= bytes;
        self.taken -= bytes;
        self.guests -= 1;
        if source.guests.is_empty() {
            self.sources.remove(&guest.source);
        }
        Some(closer)
    }

    /// The next one that has to go, while there are too many.
    pub(super) fn evict(&mut self) -> Option<T> {
        if self.taken <= self.room && self.guests <= self.most_guests {
            return None;
        }
        let oldest_of_each = self.sources.iter().filter_map(|(&key, source)| {
            let arrival = *source.guests.first_key_value()?.0;
            // In whole entrances, so that an honest handshake does not outweigh a silent guest.
            Some((source.taken / ENTRANCE_BYTES, Reverse(arrival), key))
        });
        let (_, Reverse(arrival), source) = oldest_of_each.max()?;
        self.leave(Guest { source, arrival })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_that_takes_the_most_room_loses_its_oldest_connection() {
        // Each word is a guest, whose letter is its address, and how many KiB it sends.
        for (arrivals, evicted) in [
            ("a:0 b:0 c:0 d:0", ""),
            ("a:0 b:0 c:0 d:0 e:0", "a0"),
            ("a:0 b:0 c:3 d:0", "a0"),
            ("a:0 b:0 b:0 b:0 b:0 c:0 b:0", "b1 b2 b3"),
            ("a:0 b:0 c:40", "c2"),
        ] {
            let (mut lobby, mut closed) = (Lobby::new(4 * ENTRANCE_BYTES, None), Vec::new());
            for (index, word) in arrivals.split(' ').enumerate() {
                let (source, sent) = word.split_once(':').unwrap();
                let guest = lobby.enter(source.as_bytes()[0].into(), format!("{source}{index}"));
                lobby.grow(guest, sent.parse::<u64>().unwrap() << 10);
                closed.extend(std::iter::from_fn(|| lobby.evict()));
            }
            assert_eq!(closed.join(" "), evicted, "{arrivals}");
        }
    }

    #[test]
    fn it_holds_half_of_the_descriptors_and_none_that_has_left() {
        let mut lobby = Lobby::new(u64::MAX, Some(4));
        let guests = [1, 2].map(|name| lobby.enter(0, name));
        assert_eq!(lobby.leave(guests[0]), Some(1));
        lobby.grow(guests[0], 1 << 30);
        lobby.enter(0, 3);
        assert_eq!(lobby.evict(), None);
        lobby.enter(0, 4);
        assert_eq!([lobby.evict(), lobby.evict()], [Some(2), None]);
    }
}
