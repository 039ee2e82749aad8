//! Users and roles. `Debug` shows the passwords in these, so never log one whole.

use messages::{enumerations, messages};

use super::ResponseHeader;

enumerations! {
    PermissionType { Read = 0, Write = 1, ReadWrite = 2 }
}

messages! {
    Permission { 1 perm_type: enum "PermissionType", 2 key: bytes, 3 range_end: bytes }
    UserAddOptions { 1 no_password: bool }

    AuthEnableRequest {}
    AuthEnableResponse { 1 header: optional ResponseHeader }

    AuthDisableRequest {}
    AuthDisableResponse { 1 header: optional ResponseHeader }

    AuthStatusRequest {}
    AuthStatusResponse { 1 header: optional ResponseHeader, 2 enabled: bool, 3 auth_revision: u64 }

    AuthenticateRequest { 1 name: string, 2 password: string }
    AuthenticateResponse { 1 header: optional ResponseHeader, 2 token: string }

    AuthUserAddRequest {
        1 name: string,
        2 password: string,
        3 options: optional UserAddOptions,
        4 hashed_password: string,
    }
    AuthUserAddResponse { 1 header: optional ResponseHeader }

    AuthUserGetRequest { 1 name: string }
    AuthUserGetResponse { 1 header: optional ResponseHeader, 2 roles: repeated string }

    AuthUserListRequest {}
    AuthUserListResponse { 1 header: optional ResponseHeader, 2 users: repeated string }

    AuthUserDeleteRequest { 1 name: string }
    AuthUserDeleteResponse { 1 header: optional ResponseHeader }

    AuthUserChangePasswordRequest { 1 name: string, 2 password: string, 3 hashed_password: string }
    AuthUserChangePasswordResponse { 1 header: optional ResponseHeader }

    AuthUserGrantRoleRequest { 1 user: string, 2 role: string }
    AuthUserGrantRoleResponse { 1 header: optional ResponseHeader }

    AuthUserRevokeRoleRequest { 1 name: string, 2 role: string }
    AuthUserRevokeRoleResponse { 1 header: optional ResponseHeader }

    AuthRoleAddRequest { 1 name: string }
    AuthRoleAddResponse { 1 header: optional ResponseHeader }

    AuthRoleGetRequest { 1 role: string }
    AuthRoleGetResponse { 1 header: optional ResponseHeader, 2 perm: repeated Permission }

    AuthRoleListRequest {}
    AuthRoleListResponse { 1 header: optional ResponseHeader, 2 roles: repeated string }

    AuthRoleDeleteRequest { 1 role: string }
    AuthRoleDeleteResponse { 1 header: optional ResponseHeader }

    AuthRoleGrantPermissionRequest { 1 name: string, 2 perm: optional Permission }
    AuthRoleGrantPermissionResponse { 1 header: optional ResponseHeader }

    AuthRoleRevokePermissionRequest { 1 role: string, 2 key: bytes, 3 range_end: bytes }
    AuthRoleRevokePermissionResponse { 1 header: optional ResponseHeader }
}
