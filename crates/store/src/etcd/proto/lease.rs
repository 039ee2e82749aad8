//! Leases. Times to live are in seconds.

use messages::messages;

use super::ResponseHeader;

messages! {
    LeaseGrantRequest { 1 ttl: i64, 2 id: i64 }
    LeaseGrantResponse { 1 header: optional ResponseHeader, 2 id: i64, 3 ttl: i64, 4 error: string }

    LeaseRevokeRequest { 1 id: i64 }
    LeaseRevokeResponse { 1 header: optional ResponseHeader }

    LeaseKeepAliveRequest { 1 id: i64 }
    LeaseKeepAliveResponse { 1 header: optional ResponseHeader, 2 id: i64, 3 ttl: i64 }

    LeaseTimeToLiveRequest { 1 id: i64, 2 keys: bool }
    LeaseTimeToLiveResponse {
        1 header: optional ResponseHeader,
        2 id: i64,
        3 ttl: i64,
        4 granted_ttl: i64,
        5 keys: repeated bytes,
    }

    LeaseLeasesRequest {}
    LeaseLeasesResponse { 1 header: optional ResponseHeader, 2 leases: repeated LeaseStatus }
    LeaseStatus { 1 id: i64 }
}
