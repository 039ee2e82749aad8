//! Keys, transactions and compaction.

use messages::{enumerations, messages};

use bytes::Bytes;

use super::ResponseHeader;

enumerations! {
    SortOrder { None = 0, Ascend = 1, Descend = 2 }
    SortTarget { Key = 0, Version = 1, Create = 2, Mod = 3, Value = 4 }
    CompareResult { Equal = 0, Greater = 1, Less = 2, NotEqual = 3 }
    CompareTarget { Version = 0, Create = 1, Mod = 2, Value = 3, Lease = 4 }
}

messages! {
    KeyValue {
        1 key: bytes,
        2 create_revision: i64,
        3 mod_revision: i64,
        4 version: i64,
        5 value: bytes,
        6 lease: i64,
    }

    /// An empty `range_end` means `key` alone, and a single zero byte means every key from there.
    RangeRequest {
        1 key: bytes,
        2 range_end: bytes,
        3 limit: i64,
        4 revision: i64,
        5 sort_order: enum "SortOrder",
        6 sort_target: enum "SortTarget",
        7 serializable: bool,
        8 keys_only: bool,
        9 count_only: bool,
        10 min_mod_revision: i64,
        11 max_mod_revision: i64,
        12 min_create_revision: i64,
        13 max_create_revision: i64,
    }
    RangeResponse {
        1 header: optional ResponseHeader,
        2 kvs: repeated KeyValue,
        3 more: bool,
        4 count: i64,
    }

    PutRequest {
        1 key: bytes,
        2 value: bytes,
        3 lease: i64,
        4 prev_kv: bool,
        5 ignore_value: bool,
        6 ignore_lease: bool,
    }
    PutResponse { 1 header: optional ResponseHeader, 2 prev_kv: optional KeyValue }

    DeleteRangeRequest { 1 key: bytes, 2 range_end: bytes, 3 prev_kv: bool }
    DeleteRangeResponse {
        1 header: optional ResponseHeader,
        2 deleted: i64,
        3 prev_kvs: repeated KeyValue,
    }

    TxnRequest {
        1 compare: repeated Compare,
        2 success: repeated RequestOp,
        3 failure: repeated RequestOp,
    }
    TxnResponse {
        1 header: optional ResponseHeader,
        2 succeeded: bool,
        3 responses: repeated ResponseOp,
    }

    CompactionRequest { 1 revision: i64, 2 physical: bool }
    CompactionResponse { 1 header: optional ResponseHeader }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Compare {
    #[prost(enumeration = "CompareResult", tag = 1)]
    pub result: i32,
    #[prost(enumeration = "CompareTarget", tag = 2)]
    pub target: i32,
    #[prost(bytes = "bytes", tag = 3)]
    pub key: Bytes,
    #[prost(oneof = "Operand", tags = "4, 5, 6, 7, 8")]
    pub operand: Option<Operand>,
    #[prost(bytes = "bytes", tag = 64)]
    pub range_end: Bytes,
}

/// What a [`Compare`] compares with: etcd's `target_union`.
#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Operand {
    #[prost(int64, tag = 4)]
    Version(i64),
    #[prost(int64, tag = 5)]
    CreateRevision(i64),
    #[prost(int64, tag = 6)]
    ModRevision(i64),
    #[prost(bytes = "bytes", tag = 7)]
    Value(Bytes),
    #[prost(int64, tag = 8)]
    Lease(i64),
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct RequestOp {
    #[prost(oneof = "Operation", tags = "1, 2, 3, 4")]
    pub request: Option<Operation>,
}

/// One step of a transaction.
#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Operation {
    #[prost(message, tag = 1)]
    Range(RangeRequest),
    #[prost(message, tag = 2)]
    Put(PutRequest),
    #[prost(message, tag = 3)]
    DeleteRange(DeleteRangeRequest),
    #[prost(message, tag = 4)]
    Txn(TxnRequest),
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct ResponseOp {
    #[prost(oneof = "Answer", tags = "1, 2, 3, 4")]
    pub response: Option<Answer>,
}

/// What came of one [`Operation`].
#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Answer {
    #[prost(message, tag = 1)]
    Range(RangeResponse),
    #[prost(message, tag = 2)]
    Put(PutResponse),
    #[prost(message, tag = 3)]
    DeleteRange(DeleteRangeResponse),
    #[prost(message, tag = 4)]
    Txn(TxnResponse),
}

impl Compare {
    /// Holds if what `operand` names of `key` stands in this relation to it.
    pub fn new(key: impl Into<Bytes>, result: CompareResult, operand: Operand) -> Self {
        let target = match operand {
            Operand::Version(_) => CompareTarget::Version,
            Operand::CreateRevision(_) => CompareTarget::Create,
            Operand::ModRevision(_) => CompareTarget::Mod,
            Operand::Value(_) => CompareTarget::Value,
            Operand::Lease(_) => CompareTarget::Lease,
        };
        Self {
            result: result.into(),
            target: target.into(),
            key: key.into(),
            operand: Some(operand),
            range_end: Bytes::new(),
        }
    }
}

impl RangeRequest {
    /// Reads one key.
    pub fn key(key: impl Into<Bytes>) -> Self {
        Self { key: key.into(), ..Self::default() }
    }

    /// Reads the keys that start with `prefix`, which must not be empty.
    pub fn prefix(prefix: impl Into<Bytes>) -> Self {
        let key = prefix.into();
        Self { range_end: prefix_end(&key), ..Self::key(key) }
    }
}

impl PutRequest {
    /// Sets `key` to `value`.
    pub fn new(key: impl Into<Bytes>, value: impl Into<Bytes>) -> Self {
        Self { key: key.into(), value: value.into(), ..Self::default() }
    }
}

impl From<Operation> for RequestOp {
    fn from(operation: Operation) -> Self {
        Self { request: Some(operation) }
    }
}

impl From<Answer> for ResponseOp {
    fn from(answer: Answer) -> Self {
        Self { response: Some(answer) }
    }
}

/// The `range_end` that selects the keys that start with `prefix`.
pub fn prefix_end(prefix: &[u8]) -> Bytes {
    match prefix.iter().rposition(|byte| *byte < u8::MAX) {
        Some(last) => [&prefix[..last], &[prefix[last] + 1]].concat().into(),
        None => Bytes::from_static(&[0]),
    }
}
