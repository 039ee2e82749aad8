//! An object's JSON as the cache keeps it: whole, or as its difference from a neighbour's.
//!
//! The pods of a large cluster are mostly replicas, and a replica differs from the next in a tenth
//! of its bytes. Rebuilding one costs a few microseconds, so only crowded shelves are packed.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use bytes::Bytes;
use lz4_flex::block;

/// Less has too little to gain, and LZ4 looks back no further.
const PACKABLE_BYTES: RangeInclusive<usize> = 2 << 10..=32 << 10;
/// A text that shrinks by less stays whole, and so is a better model for those beside it.
const LEAST_GAIN: usize = 4;

pub(super) enum Text {
    Whole(Bytes),
    Packed { model: Bytes, difference: Box<[u8]>, size: u32 },
}

impl Text {
    /// Packs `json` against the longest of `models` that it resembles.
    pub(super) fn new(json: Vec<u8>, mut models: Vec<Bytes>) -> Self {
        let size = json.len();
        // A model lives as long as what is packed against it, so it must not be much the larger.
        models.retain(|model| PACKABLE_BYTES.contains(&size) && model.len() <= 2 * size);
        models.dedup_by_key(|model| model.as_ptr());
        models.sort_by_key(|model| Reverse(model.len()));
        let packed = models.into_iter().find_map(|model| {
            let difference = block::compress_with_dict(&json, &model);
            let is_worth_it = difference.len() * LEAST_GAIN <= size;
            let (difference, size) = (difference[..].into(), size as u32);
            is_worth_it.then_some(Self::Packed { model, difference, size })
        });
        packed.unwrap_or_else(|| Self::Whole(json.into_boxed_slice().into()))
    }

    /// A near copy of this text, kept in the same way.
    pub(super) fn successor(&self, json: Vec<u8>) -> Self {
        let is_packed = matches!(self, Self::Packed { .. });
        Self::new(json, Vec::from_iter(is_packed.then(|| self.model())))
    }

    pub(super) fn json(&self) -> Bytes {
        match self {
            Self::Whole(json) => json.clone(),
            Self::Packed { model, difference, size } => {
                let json = block::decompress_with_dict(difference, *size as usize, model);
                json.expect("the server packed these bytes itself").into()
            }
        }
    }

    /// What a text like this one can be packed against.
    pub(super) fn model(&self) -> Bytes {
        let (Self::Whole(model) | Self::Packed { model, .. }) = self;
        model.clone()
    }

    pub(super) fn size(&self) -> usize {
        match self {
            Self::Whole(json) => json.len(),
            Self::Packed { size, .. } => *size as usize,
        }
    }

    /// The memory that it takes, but for a model that others use too.
    pub(super) fn kept_bytes(&self) -> usize {
        match self {
            Self::Whole(json) => json.len(),
            Self::Packed { difference, .. } => difference.len(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(seed: u64, size: usize) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(seed);
        std::iter::repeat_with(|| random.alphanumeric() as u8).take(size).collect()
    }

    #[test]
    fn only_a_text_like_its_model_is_packed_and_each_comes_back_whole() {
        let replica = |size| [&noise(1, size)[..], b"of its own"].concat();
        for (json, models, is_packed) in [
            (replica(7000), vec![noise(1, 7000)], true),
            (replica(7000), vec![noise(2, 9000), noise(1, 7000)], true),
            (replica(7000), vec![noise(2, 7000)], false),
            (replica(7000), vec![], false),
            (replica(7000), vec![noise(1, 15_000)], false),
            (replica(500), vec![noise(1, 500)], false),
            (replica(100_000), vec![noise(1, 100_000)], false),
        ] {
            let text = Text::new(json.clone(), models.into_iter().map(Bytes::from).collect());
            assert_eq!(text.kept_bytes() < json.len() / LEAST_GAIN, is_packed);
            assert_eq!((text.size(), text.json()), (json.len(), json.into()));
        }
    }
}
