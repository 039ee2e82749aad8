//! Watches.

use messages::{enumerations, messages};

use super::{KeyValue, ResponseHeader};

enumerations! {
    EventType { Put = 0, Delete = 1 }
    FilterType { NoPut = 0, NoDelete = 1 }
}

messages! {
    WatchCreateRequest {
        1 key: bytes,
        2 range_end: bytes,
        3 start_revision: i64,
        4 progress_notify: bool,
        5 filters: repeated enum "FilterType",
        6 prev_kv: bool,
        7 watch_id: i64,
        8 fragment: bool,
    }
    WatchCancelRequest { 1 watch_id: i64 }
    WatchProgressRequest {}

    WatchResponse {
        1 header: optional ResponseHeader,
        2 watch_id: i64,
        3 created: bool,
        4 canceled: bool,
        5 compact_revision: i64,
        6 cancel_reason: string,
        7 fragment: bool,
        11 events: repeated Event,
    }

    /// `kind` is etcd's `type`.
    Event { 1 kind: enum "EventType", 2 kv: optional KeyValue, 3 prev_kv: optional KeyValue }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct WatchRequest {
    #[prost(oneof = "WatchAction", tags = "1, 2, 3")]
    pub action: Option<WatchAction>,
}

/// What a [`WatchRequest`] asks for: etcd's `request_union`.
#[derive(Clone, PartialEq, prost::Oneof)]
pub enum WatchAction {
    #[prost(message, tag = 1)]
    Create(WatchCreateRequest),
    #[prost(message, tag = 2)]
    Cancel(WatchCancelRequest),
    #[prost(message, tag = 3)]
    Progress(WatchProgressRequest),
}

impl From<WatchAction> for WatchRequest {
    fn from(action: WatchAction) -> Self {
        Self { action: Some(action) }
    }
}
