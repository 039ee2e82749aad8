//! Maintenance, and the list of members.

use messages::{enumerations, messages};

use super::ResponseHeader;

enumerations! {
    AlarmAction { Get = 0, Activate = 1, Deactivate = 2 }
    AlarmType { None = 0, NoSpace = 1, Corrupt = 2 }
}

messages! {
    AlarmRequest { 1 action: enum "AlarmAction", 2 member_id: u64, 3 alarm: enum "AlarmType" }
    AlarmResponse { 1 header: optional ResponseHeader, 2 alarms: repeated AlarmMember }
    AlarmMember { 1 member_id: u64, 2 alarm: enum "AlarmType" }

    StatusRequest {}
    StatusResponse {
        1 header: optional ResponseHeader,
        2 version: string,
        3 db_size: i64,
        4 leader: u64,
        5 raft_index: u64,
        6 raft_term: u64,
        7 raft_applied_index: u64,
        8 errors: repeated string,
        9 db_size_in_use: i64,
        10 is_learner: bool,
        11 storage_version: string,
        12 db_size_quota: i64,
    }

    DefragmentRequest {}
    DefragmentResponse { 1 header: optional ResponseHeader }

    SnapshotRequest {}
    SnapshotResponse {
        1 header: optional ResponseHeader,
        2 remaining_bytes: u64,
        3 blob: bytes,
        4 version: string,
    }

    MemberListRequest { 1 linearizable: bool }
    MemberListResponse { 1 header: optional ResponseHeader, 2 members: repeated Member }
    Member {
        1 id: u64,
        2 name: string,
        3 peer_urls: repeated string,
        4 client_urls: repeated string,
        5 is_learner: bool,
    }
}
