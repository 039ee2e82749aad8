//! The service `Auth`, and the gate's own additions to it.

use store::etcd::proto::*;
use tonic::Status;

use crate::access::{Need, Verifier};
use crate::admin::{
    ForecastRequest, ForecastResponse, GrantRequest, RevokeRequest, Role, RolesRequest,
    RolesResponse,
};
use crate::caller::Caller;
use crate::status::{Fault, Result};

/// A login must fit in what is read of a stranger's request.
const LONGEST_PASSWORD: usize = 4096;

/// Handlers that make one change to the users and roles, and answer with a header.
macro_rules! amendments {
    ($($name:ident($request:tt: $kind:ty) -> $response:ident = |$document:ident| $edit:expr;)*) => {$(
        pub(super) async fn $name(caller: Caller, $request: $kind) -> Result<$response> {
            Ok($response { header: caller.amend(move |$document| $edit).await? })
        }
    )*};
}

amendments! {
    enable(_: AuthEnableRequest) -> AuthEnableResponse = |document| document.enable();
    disable(_: AuthDisableRequest) -> AuthDisableResponse = |document| {
        document.enabled = false;
        Ok(())
    };
    delete_user(it: AuthUserDeleteRequest) -> AuthUserDeleteResponse =
        |document| document.delete_user(&it.name);
    grant_role(it: AuthUserGrantRoleRequest) -> AuthUserGrantRoleResponse =
        |document| document.grant_role(&it.user, &it.role);
    revoke_role(it: AuthUserRevokeRoleRequest) -> AuthUserRevokeRoleResponse =
        |document| document.revoke_role(&it.name, &it.role);
    add_role(it: AuthRoleAddRequest) -> AuthRoleAddResponse =
        |document| document.add_role(&it.name);
    delete_role(it: AuthRoleDeleteRequest) -> AuthRoleDeleteResponse =
        |document| document.delete_role(&it.role);
    grant_permission(it: AuthRoleGrantPermissionRequest) -> AuthRoleGrantPermissionResponse =
        |document| {
            document.grant(&it.name, &only(it.perm.clone().ok_or(Fault::PermissionNotGiven)?))
        };
    revoke_permission(it: AuthRoleRevokePermissionRequest) -> AuthRoleRevokePermissionResponse =
        |document| {
            let (key, range_end) = (it.key.clone(), it.range_end.clone());
            document.revoke(&it.role, &only(Permission { key, range_end, ..Permission::default() }))
        };
}

fn only(permission: Permission) -> Role {
    Role { permissions: vec![permission], calls: Vec::new() }
}

pub(super) async fn grant(caller: Caller, it: GrantRequest) -> Result<()> {
    caller.amend(move |document| document.grant(&it.role, &it.rights)).await.map(drop)
}

pub(super) async fn revoke(caller: Caller, it: RevokeRequest) -> Result<()> {
    caller.amend(move |document| document.revoke(&it.role, &it.rights)).await.map(drop)
}

pub(super) async fn add_user(
    caller: Caller,
    it: AuthUserAddRequest,
) -> Result<AuthUserAddResponse> {
    let password = match it.options {
        Some(UserAddOptions { no_password: true }) => None,
        _ => Some(verifier(&caller, it.password).await?),
    };
    let header =
        caller.amend(move |document| document.add_user(&it.name, password.clone())).await?;
    Ok(AuthUserAddResponse { header })
}

pub(super) async fn change_password(
    caller: Caller,
    it: AuthUserChangePasswordRequest,
) -> Result<AuthUserChangePasswordResponse> {
    let password = verifier(&caller, it.password).await?;
    let amended =
        caller.amend(move |document| document.change_password(&it.name, password.clone()));
    Ok(AuthUserChangePasswordResponse { header: amended.await? })
}

async fn verifier(caller: &Caller, password: String) -> Result<Verifier> {
    caller.authorize(&[]).await?;
    if password.is_empty() {
        let advice = "the password is empty; give one, or add the user with --no-password";
        return Err(Status::invalid_argument(advice));
    }
    if password.len() > LONGEST_PASSWORD {
        let advice = format!("the password is too long; give at most {LONGEST_PASSWORD} bytes");
        return Err(Status::invalid_argument(advice));
    }
    let cost = caller.limits().bcrypt_cost;
    caller.hash(move || Verifier::new(&password, cost)).await
}

pub(super) async fn authenticate(
    caller: Caller,
    request: AuthenticateRequest,
) -> Result<AuthenticateResponse> {
    let (known, token) = caller.log_in(request.name, request.password).await?;
    Ok(AuthenticateResponse { header: Some(known.header), token })
}

pub(super) async fn status(caller: Caller, _: AuthStatusRequest) -> Result<AuthStatusResponse> {
    let permit = caller.authorize(&[]).await?;
    let (enabled, auth_revision) = (permit.document().enabled, permit.document().revision);
    Ok(AuthStatusResponse { header: permit.header(), enabled, auth_revision })
}

pub(super) async fn get_user(
    caller: Caller,
    it: AuthUserGetRequest,
) -> Result<AuthUserGetResponse> {
    let permit = caller.authorize(&[Need::User(it.name.clone())]).await?;
    let user = permit.document().users.get(&it.name).ok_or(Fault::UserNotFound)?;
    Ok(AuthUserGetResponse { header: permit.header(), roles: user.roles.clone() })
}

pub(super) async fn get_role(
    caller: Caller,
    it: AuthRoleGetRequest,
) -> Result<AuthRoleGetResponse> {
    let permit = caller.authorize(&[Need::Role(it.role.clone())]).await?;
    let role = permit.document().roles.get(&it.role).ok_or(Fault::RoleNotFound)?;
    Ok(AuthRoleGetResponse { header: permit.header(), perm: role.permissions.clone() })
}

pub(super) async fn list_users(
    caller: Caller,
    _: AuthUserListRequest,
) -> Result<AuthUserListResponse> {
    let permit = caller.authorize(&[]).await?;
    let users = permit.document().users.keys().cloned().collect();
    Ok(AuthUserListResponse { header: permit.header(), users })
}

pub(super) async fn list_roles(
    caller: Caller,
    _: AuthRoleListRequest,
) -> Result<AuthRoleListResponse> {
    let permit = caller.authorize(&[]).await?;
    let roles = permit.document().roles.keys().cloned().collect();
    Ok(AuthRoleListResponse { header: permit.header(), roles })
}

pub(super) async fn roles(caller: Caller, _: RolesRequest) -> Result<RolesResponse> {
    Ok(RolesResponse { roles: caller.authorize(&[]).await?.document().roles.clone() })
}

pub(super) async fn forecast(caller: Caller, _: ForecastRequest) -> Result<ForecastResponse> {
    Ok(ForecastResponse { warnings: caller.authorize(&[]).await?.forecast() })
}
