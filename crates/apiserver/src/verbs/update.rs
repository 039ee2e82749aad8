//! Updates, patches and server-side apply: three ways to say what an object should become.

use http::{Response, StatusCode};
use objects::codec::{self, Format};
use objects::edit::Edit;
use objects::field_error::{ErrorKind, FieldError};
use objects::kind::{Action, Kind, ScalePaths};
use objects::managed::{self, Conflict};
use objects::meta::{Meta, without_contents};
use objects::patch::{self, Patch};
use serde_json::Value;

use super::store;
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::reply::{Body, Presenter};
use crate::webhooks::conversion;

enum Intent {
    Replace(Value),
    Patch(Patch),
    Apply { config: Value, force: bool },
}

/// The `scale` subresource: the intent is about a Scale, which stands for part of the object.
struct Scale<'a> {
    kind: Kind,
    paths: &'a ScalePaths,
}

pub(super) async fn update(
    call: &Call,
    presenter: &Presenter,
    body: &[u8],
) -> Result<Response<Body>> {
    let scale = match call.subresource().map(|subresource| &subresource.action) {
        Some(Action::Scale(paths)) => Some(Scale { kind: call.body_kind()?, paths }),
        _ => None,
    };
    let intent =
        Intent::read(call, scale.as_ref().map_or(call.served(), |scale| &scale.kind), body)?;
    loop {
        let (code, stored) = match call.access.current() {
            Some(mut current) => {
                conversion::show(&call.server, &call.access, &mut current.document).await?;
                // How an intent fails tells of the object, so it must be the caller's to begin with.
                call.access.check(Some(&current.document), None)?;
                let new = if call.access.permit().is_metadata_only() {
                    intent.carry_out_blind(call, &current.document)?
                } else {
                    intent.carry_out(call, scale.as_ref(), &current.document)?
                };
                (StatusCode::OK, store(call, &call.access, Some(current), new).await?)
            }
            None => {
                let new = intent.create(call)?;
                let access = call.redecide("create", call.access.target().clone()).await?;
                (StatusCode::CREATED, store(call, &access, None, new).await?)
            }
        };
        match (stored, &scale) {
            (Some(stored), Some(scale)) => {
                return Ok(presenter.other(code, &scale.paths.to_scale(&stored.into_document())));
            }
            (Some(stored), None) => return Ok(stored.reply(code, presenter)),
            (None, _) => {}
        }
    }
}

impl Intent {
    fn read(call: &Call, kind: &Kind, body: &[u8]) -> Result<Self> {
        if call.verb() == "update" {
            return call.decode(kind, body).map(Self::Replace);
        }
        let refuse = |kind, field, why| {
            Err(ApiError::invalid_options("PatchOptions", FieldError::new(kind, field, why)))
        };
        let force = call.query.optional_flag("force");
        if call.content_type().split(';').next() == Some(managed::APPLY_MEDIA_TYPE) {
            if call.query.text("fieldManager").is_empty() {
                return refuse(
                    ErrorKind::Required,
                    "fieldManager",
                    "server-side apply needs to know who applies",
                );
            }
            let decoded = codec::decode(body, Format::Yaml).map_err(ApiError::bad_request)?;
            call.remark_on(&decoded.duplicates, &[]).map_err(ApiError::bad_request)?;
            return Ok(Self::Apply { config: decoded.value, force: force.unwrap_or_default() });
        }
        let patch_type = patch::Type::from_media_type(call.content_type()).ok_or_else(|| {
            let message =
                "send a JSON patch, a merge patch, a strategic merge patch or an apply patch";
            ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message)
        })?;
        if force.is_some() {
            return refuse(ErrorKind::Forbidden, "force", "only server-side apply takes it");
        }
        Ok(Self::Patch(Patch::parse(patch_type, body)?))
    }

    /// What the object becomes if there is none yet.
    fn create(&self, call: &Call) -> Result<Value> {
        let is_whole = call.subresource().is_none();
        let mut new = match self {
            Self::Apply { config, force } if is_whole => apply(call, None, config, *force)?,
            Self::Replace(document) if is_whole && call.served().create_on_update => {
                let mut new = document.clone();
                managed::record_update(call.served(), None, &mut new, &call.writer());
                new
            }
            _ => return Err(ApiError::not_found(call.access.target())),
        };
        if !new.uid().is_empty() {
            return Err(ApiError::conflict(
                call.access.target(),
                "it has a uid, but the object with that uid is gone",
            ));
        }
        new.remove("/metadata/resourceVersion");
        Ok(new)
    }

    /// What `old` becomes, for a caller who may not see its contents. The intent is carried out on
    /// the metadata alone, so that no reply can tell whether a guess at the rest was right.
    fn carry_out_blind(&self, call: &Call, old: &Value) -> Result<Value> {
        let mut visible = without_contents(old);
        call.served().apply_defaults(&mut visible);
        let edited = self.carry_out(call, None, &visible)?;
        call.access.check(Some(&visible), Some(&edited))?;
        let mut new = old.clone();
        for field in ["ownerReferences", "finalizers", "resourceVersion", "uid"] {
            new.copy(&format!("/metadata/{field}"), &edited);
        }
        managed::record_update(call.served(), Some(old), &mut new, &call.writer());
        Ok(new)
    }

    /// What `old` becomes.
    fn carry_out(&self, call: &Call, scale: Option<&Scale>, old: &Value) -> Result<Value> {
        let kind = scale.map_or(&***call.served(), |scale| &scale.kind);
        let mut new = match self {
            Self::Apply { config, force } => return apply(call, Some(old), config, *force),
            Self::Replace(document) if !["", old.uid()].contains(&document.uid()) => {
                return Err(ApiError::conflict(
                    call.access.target(),
                    "Precondition failed: the object now has another uid",
                ));
            }
            Self::Replace(document) => document.clone(),
            Self::Patch(patch) => {
                let mut new = scale.map_or_else(|| old.clone(), |scale| scale.paths.to_scale(old));
                patch.apply(&mut new, &kind.schema)?;
                call.conform(kind, &mut new, patch.duplicates()).map_err(|why| {
                    ApiError::invalid(
                        kind,
                        old.name(),
                        &[FieldError::new(ErrorKind::Invalid, "patch", why)],
                    )
                })?;
                call.place(&mut new)?;
                new
            }
        };
        if let Some(scale) = scale {
            new = scale.resize(&new, old)?;
        }
        managed::record_update(call.served(), Some(old), &mut new, &call.writer());
        Ok(new)
    }
}

impl Scale<'_> {
    fn resize(&self, scale: &Value, old: &Value) -> Result<Value> {
        ApiError::unless_valid(&self.kind, scale, None, None)?;
        let mut new = old.clone();
        self.paths.apply(scale, &mut new);
        if !scale.resource_version().is_empty() {
            new.copy("/metadata/resourceVersion", scale);
        }
        Ok(new)
    }
}

fn apply(call: &Call, live: Option<&Value>, config: &Value, force: bool) -> Result<Value> {
    let mut new = managed::apply(call.served(), live, config.clone(), &call.writer(), force)?;
    call.place(&mut new)?;
    Ok(new)
}

impl From<patch::Error> for ApiError {
    fn from(error: patch::Error) -> Self {
        Self::new(StatusCode::from_u16(error.code()).unwrap_or(StatusCode::BAD_REQUEST), error)
    }
}

impl From<managed::Error> for ApiError {
    fn from(error: managed::Error) -> Self {
        let managed::Error::Conflicts(conflicts) = &error else { return Self::bad_request(error) };
        let reply = Self::new(StatusCode::CONFLICT, &error);
        conflicts.0.iter().fold(reply, |reply, conflict| {
            reply.with_cause(Conflict::REASON, &conflict.field, &conflict.message)
        })
    }
}
