//! Sets of completion indexes, in the form `1,3-5`.

use std::fmt;
use std::ops::Range;

/// Ranges in order, none touching the next.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Indexes(Vec<Range<i64>>);

impl Indexes {
    /// Indexes from `limit` up are dropped, since a Job can shrink.
    pub(super) fn parse(text: &str, limit: i64) -> Self {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(first.parse().ok()?..limit.min(i64::from(last.parse::<u32>().ok()?) + 1))
        };
        Self::merged(text.split(',').filter_map(range).collect())
    }

    fn merged(mut ranges: Vec<Range<i64>>) -> Self {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }

    pub(super) fn union(&self, other: &Self) -> Self {
        Self::merged([&self.0[..], &other.0[..]].concat())
    }

    pub(super) fn len(&self) -> i64 {
        self.0.iter().map(|range| range.end - range.start).sum()
    }

    pub(super) fn contains(&self, index: i64) -> bool {
        let candidate = self.0.get(self.0.partition_point(|range| range.end <= index));
        candidate.is_some_and(|range| range.contains(&index))
    }

    /// The indexes below `limit` that are not in the set, in order.
    pub(super) fn missing(&self, limit: i64) -> impl Iterator<Item = i64> {
        let starts = [0].into_iter().chain(self.0.iter().map(|range| range.end));
        let ends = self.0.iter().map(|range| range.start).chain([limit]);
        starts.zip(ends).flat_map(|(start, end)| start..end)
    }
}

impl FromIterator<i64> for Indexes {
    fn from_iter<I: IntoIterator<Item = i64>>(indexes: I) -> Self {
        Self::merged(indexes.into_iter().map(|index| index..index + 1).collect())
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, Range { start, end }) in self.0.iter().enumerate() {
            write!(f, "{}{start}", if position == 0 { "" } else { "," })?;
            match end - start {
                1 => {}
                2 => write!(f, ",{}", end - 1)?,
                _ => write!(f, "-{}", end - 1)?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_merge_and_the_gaps_are_what_is_missing() {
        let indexes = Indexes::parse("1,3-4,8-20", 10).union(&Indexes::from_iter([5, 4]));
        assert_eq!((&*indexes.to_string(), indexes.len()), ("1,3-5,8,9", 6));
        assert_eq!(Vec::from_iter(indexes.missing(11)), [0, 2, 6, 7, 10]);
        assert!(indexes.contains(5) && !indexes.contains(6));
    }
}
