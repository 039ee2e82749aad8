//! Requests over few keys, values and leases, so that they meet often. Some are malformed.

use bytes::Bytes;
use fastrand::Rng;
use store::etcd::proto::*;

const KEYS: [&[u8]; 8] = [b"a", b"a\0", b"a/1", b"a/2", b"a\xff", b"b", b"c", b"\xff\xff"];

pub(super) struct Dice {
    rng: Rng,
    pub(super) newest: i64,
}

impl Dice {
    pub(super) fn new(seed: u64, newest: i64) -> Self {
        Self { rng: Rng::with_seed(seed), newest }
    }

    pub(super) fn below(&mut self, end: i32) -> i32 {
        self.rng.i32(0..end)
    }

    fn one_in(&mut self, times: i32) -> bool {
        self.below(times) == 0
    }

    fn key(&mut self) -> Bytes {
        if self.one_in(150) { Bytes::new() } else { KEYS[self.rng.usize(..KEYS.len())].into() }
    }

    fn span(&mut self) -> (Bytes, Bytes) {
        let key = self.key();
        match self.below(6) {
            0 | 1 => (key, Bytes::new()),
            2 => (key, "\0".into()),
            3 => ("\0".into(), "\0".into()),
            4 => ("a".into(), "b".into()),
            _ => (key, self.key()),
        }
    }

    fn value(&mut self) -> Bytes {
        ["", "1", "2", "22", "3"][self.rng.usize(..5)].into()
    }

    pub(super) fn lease(&mut self) -> i64 {
        self.rng.i64(1..4)
    }

    /// Recent, or just ahead.
    pub(super) fn revision(&mut self) -> i64 {
        (self.newest + 1 - self.rng.i64(0..14)).max(1)
    }

    fn rarely(&mut self, number: fn(&mut Self) -> i64) -> i64 {
        if self.one_in(7) { number(self) } else { 0 }
    }

    pub(super) fn range(&mut self) -> RangeRequest {
        let (key, range_end) = self.span();
        RangeRequest {
            key,
            range_end,
            limit: self.rng.i64(-1..5),
            revision: self.rarely(Self::revision).max(self.rarely(Self::revision)),
            sort_order: self.below(3),
            sort_target: self.below(5),
            serializable: self.one_in(4),
            keys_only: self.one_in(4),
            count_only: self.one_in(8),
            min_mod_revision: self.rarely(Self::revision),
            max_mod_revision: self.rarely(Self::revision),
            min_create_revision: self.rarely(Self::revision),
            max_create_revision: self.rarely(Self::revision),
        }
    }

    pub(super) fn put(&mut self) -> PutRequest {
        let put =
            PutRequest { prev_kv: self.one_in(2), ..PutRequest::new(self.key(), self.value()) };
        match self.below(20) {
            0 | 1 => PutRequest { ignore_value: true, value: Bytes::new(), ..put },
            2 | 3 => PutRequest { ignore_lease: true, ..put },
            4 => PutRequest { ignore_lease: true, ignore_value: self.one_in(2), lease: 1, ..put },
            5..10 => PutRequest { lease: self.lease(), ..put },
            _ => put,
        }
    }

    /// etcd overlooks a put that an open or inverted range undoes, which the gate refuses.
    pub(super) fn delete(&mut self, in_txn: bool) -> DeleteRangeRequest {
        let (key, mut range_end) = self.span();
        if in_txn && range_end <= key {
            range_end = Bytes::new();
        }
        DeleteRangeRequest { key, range_end, prev_kv: self.one_in(2) }
    }

    pub(super) fn txn(&mut self, depth: u8) -> TxnRequest {
        let compare = (0..self.below(3)).map(|_| self.compare()).collect();
        TxnRequest { compare, success: self.branch(depth), failure: self.branch(depth) }
    }

    /// With one nested transaction at most: etcd overlooks one that undoes its sibling's put.
    fn branch(&mut self, depth: u8) -> Vec<RequestOp> {
        let step = |dice: &mut Self| match dice.below(5) {
            0 | 1 => Operation::Range(dice.range()),
            2 | 3 => Operation::Put(dice.put()),
            _ => Operation::DeleteRange(dice.delete(true)),
        };
        let mut steps: Vec<_> = (0..self.below(4)).map(|_| step(self)).collect();
        if depth > 0 && self.one_in(3) {
            steps.insert(self.rng.usize(..=steps.len()), Operation::Txn(self.txn(depth - 1)));
        }
        steps.into_iter().map(Into::into).collect()
    }

    fn compare(&mut self) -> Compare {
        let operand = match self.below(5) {
            0 => Operand::Version(self.rng.i64(0..3)),
            1 => Operand::CreateRevision(self.revision()),
            2 => Operand::ModRevision(self.revision()),
            3 => Operand::Value(self.value()),
            _ => Operand::Lease(self.rarely(Self::lease)),
        };
        let (key, range_end) = self.span();
        let compare = Compare::new(key, CompareResult::Equal, operand);
        let target = if self.one_in(10) { self.below(5) } else { compare.target };
        Compare { result: self.below(4), target, range_end, ..compare }
    }

    pub(super) fn watch(&mut self) -> WatchCreateRequest {
        WatchCreateRequest {
            key: self.key(),
            range_end: "\0".into(),
            start_revision: self.revision(),
            filters: Vec::from_iter(Some(self.below(5)).filter(|filter| *filter < 2)),
            prev_kv: !self.one_in(3),
            watch_id: self.rarely(Self::lease),
            ..Default::default()
        }
    }

    pub(super) fn name(&mut self) -> String {
        ["ann", "ann", "ann", "bo", "bo", ""][self.rng.usize(..6)].into()
    }

    pub(super) fn permission(&mut self) -> Permission {
        let (key, end) =
            [("a", ""), ("b", "c"), ("c", "\0"), ("d", "a"), ("", "")][self.rng.usize(..5)];
        Permission { perm_type: self.below(3), key: key.into(), range_end: end.into() }
    }
}
