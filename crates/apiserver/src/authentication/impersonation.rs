//! The `Impersonate-*` headers that `kubectl --as` sends. Each takes the `impersonate` verb.

use std::sync::Arc;

use http::HeaderMap;
use percent_encoding::percent_decode_str;
use policy::{Identity, Request, Resource};

use super::Caller;
use crate::authorization::authorize;
use crate::error::{ApiError, Result};
use crate::server::Shared;

const AUTHENTICATION: &str = "authentication.k8s.io";

pub(crate) async fn impersonate(
    server: &Shared,
    mut caller: Arc<Caller>,
    headers: &HeaderMap,
) -> Result<Arc<Caller>> {
    let mut asked = Identity::default();
    let mut targets = Vec::new();
    for (header, value) in headers {
        let Some(part) = header.as_str().strip_prefix("impersonate-") else { continue };
        let value = str::from_utf8(value.as_bytes()).ok().filter(|value| !value.is_empty());
        let value = value
            .ok_or_else(|| ApiError::bad_request(format!("{header} must hold text")))?
            .to_owned();
        let target = match (part, part.strip_prefix("extra-")) {
            ("user", _) if asked.name.is_empty() => {
                asked.name.clone_from(&value);
                match asked.as_service_account() {
                    Some((namespace, name)) => {
                        Resource::new("", "serviceaccounts").within(namespace).named(name)
                    }
                    None => Resource::new("", "users").named(&value),
                }
            }
            ("group", _) => {
                asked.groups.push(value.clone());
                Resource::new("", "groups").named(&value)
            }
            ("uid", _) if asked.uid.is_empty() => {
                asked.uid.clone_from(&value);
                Resource::new(AUTHENTICATION, "uids").named(&value)
            }
            (_, Some(key)) => {
                let key = percent_decode_str(key).decode_utf8_lossy();
                asked.extra.entry(key.to_string()).or_default().push(value.clone());
                Resource::new(AUTHENTICATION, &format!("userextras/{key}")).named(&value)
            }
            _ => return Err(ApiError::bad_request(format!("{header} is unknown, or given twice"))),
        };
        targets.push(target);
    }
    if targets.is_empty() {
        return Ok(caller);
    }
    if asked.name.is_empty() {
        return Err(ApiError::bad_request(
            "impersonating a group, a uid or extra fields takes Impersonate-User too",
        ));
    }

    let mut impersonation = Vec::new();
    for target in targets {
        let request = Request::new("impersonate", target);
        impersonation.push(authorize(server, &mut caller, request, "v1").await?);
    }
    let named = assumed(asked.name, asked.groups);
    let identity = Arc::new(Identity { uid: asked.uid, extra: asked.extra, ..named });
    Ok(Arc::new(Caller { identity, impersonation, ..Caller::clone(&caller) }))
}

/// Whom `kubectl --as` makes of a name and groups. An account that is given none has its usual ones.
pub(crate) fn assumed(name: String, groups: Vec<String>) -> Identity {
    let is_usual = groups.is_empty();
    let given = Identity::new(name, groups);
    match given.as_service_account().filter(|_| is_usual) {
        Some((namespace, name)) => Identity::service_account(namespace, name),
        None => given,
    }
}
