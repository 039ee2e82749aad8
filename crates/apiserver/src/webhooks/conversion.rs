//! Custom resources whose versions only a webhook can convert between.
//!
//! The feed and the cache hold each object in the version that it was stored in, and never wait for
//! a converter. Requests convert what they [`read`] and what they write, outside every lock.

pub(crate) mod read;

use std::slice;
use std::time::Duration;

use http::StatusCode;
use objects::edit::Edit;
use objects::kind::Kind;
use objects::meta::Meta;
use serde_json::{Value, json};

use super::client::{Client, excerpt};
use super::review::version_among;
use crate::catalog::{self, Served};
use crate::error::{ApiError, Result};
use crate::server::Shared;
use crate::storage::{Access, check_readable};
use crate::{limits, reply};

const KIND: &str = "ConversionReview";
const TIMEOUT: Duration = Duration::from_secs(30);

/// All that a converter may change of an object's metadata.
const CONVERTIBLE: [&str; 2] = ["/metadata/labels", "/metadata/annotations"];

pub(crate) struct Converter {
    client: Client,
    api_version: String,
}

/// An object that is being written.
pub(crate) struct Converted {
    pub(crate) stored: Value,
    /// What a read of that gives.
    pub(crate) shown: Value,
}

impl Converter {
    /// The converter of a definition, if it has one.
    pub(crate) fn of(definition: &Value) -> Option<Self> {
        let conversion = definition.at("/spec/conversion");
        (conversion["strategy"] == "Webhook").then(|| {
            let version = version_among(conversion.texts("/webhook/conversionReviewVersions"));
            Self {
                client: Client::new(conversion.at("/webhook/clientConfig"), TIMEOUT),
                api_version: format!("apiextensions.k8s.io/{version}"),
            }
        })
    }

    /// Converts those of `documents` that are in another version than `to`, in one call.
    async fn convert(
        &self,
        server: &Shared,
        served: &Served,
        to: &Kind,
        documents: &mut [Value],
    ) -> Result<()> {
        let (wanted, catalog) = (to.api_version(), server.storage.catalog());
        let mut foreign =
            Vec::from_iter(documents.iter_mut().filter(|it| it["apiVersion"] != wanted));
        if foreign.is_empty() {
            return Ok(());
        }
        for document in &mut foreign {
            // It gets the defaults that its own version has gained since it was stored.
            let mut versions = catalog.versions_of(served);
            if let Some(own) = versions.find(|it| document["apiVersion"] == it.api_version()) {
                let _ = catalog::convert(document, own);
            }
        }
        let uid = uuid::Uuid::new_v4().to_string();
        let request = json!({"uid": uid, "desiredAPIVersion": wanted, "objects": foreign});
        let review = json!({"apiVersion": self.api_version, "kind": KIND, "request": request});
        let review = reply::encode(&review);
        let most_bytes = 2 * review.len() + limits::BODY_BYTES;
        let answer = self.client.post(server, review, most_bytes, None).await;
        let outcome = answer.and_then(|answer| self.take(answer, &uid, to, foreign));
        outcome.map_err(|why| {
            let message =
                format!("conversion webhook for {wanted}, Kind={} failed: {why}", to.kind);
            ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, excerpt(&message)).without_reason()
        })
    }

    /// Replaces each of `originals` by what `answer` has made of it.
    fn take(
        &self,
        mut answer: Value,
        uid: &str,
        to: &Kind,
        originals: Vec<&mut Value>,
    ) -> Result<(), String> {
        let is_ours = answer["apiVersion"] == self.api_version
            && answer["kind"] == KIND
            && answer.text("/response/uid") == uid;
        // The older version asks for none of that.
        if !is_ours && self.api_version.ends_with("/v1") {
            return Err(format!("its answer is no {KIND} with the request's uid"));
        }
        match (answer.text("/response/result/status"), answer.text("/response/result/message")) {
            ("Success", _) => {}
            (_, "") => return Err("its answer does not say Success".to_owned()),
            (_, why) => return Err(why.to_owned()),
        }
        let converted = match answer.extract("/response/convertedObjects") {
            Value::Array(converted) if converted.len() == originals.len() => converted,
            _ => return Err(format!("it did not return {} objects", originals.len())),
        };
        originals.into_iter().zip(converted).try_for_each(|(original, converted)| {
            *original = checked(converted, original, to)?;
            Ok(())
        })
    }
}

/// `converted`, if it is still the same object, with the metadata that it had.
fn checked(mut converted: Value, original: &Value, to: &Kind) -> Result<Value, String> {
    if converted["apiVersion"] != to.api_version() {
        return Err("it returned an object in another version".to_owned());
    }
    let identity = ["/kind", "/metadata/name", "/metadata/namespace", "/metadata/uid"];
    if let Some(field) = identity.iter().find(|it| converted.text(it) != original.text(it)) {
        return Err(format!("it changed {field}"));
    }
    let changed = CONVERTIBLE.map(|field| converted.extract(field));
    converted.copy("/metadata", original);
    for (field, value) in CONVERTIBLE.into_iter().zip(changed) {
        converted.set(field, value);
    }
    check_readable(&converted, 0).map_err(|error| error.to_string())?;
    catalog::convert(&mut converted, to).map_err(|it| format!("it returned a misfit: {it}"))?;
    if CONVERTIBLE.iter().any(|field| converted.at(field) != original.at(field)) {
        let faults = to.validate(&converted, None, None);
        let is_its = |path: &str| {
            path.starts_with("metadata.labels") || path.starts_with("metadata.annotations")
        };
        if let Some(fault) = faults.iter().find(|fault| is_its(&fault.path)) {
            return Err(fault.to_string());
        }
    }
    Ok(converted)
}

/// Brings a document that was read through `from` into another version of its resource.
pub(super) async fn translate(
    server: &Shared,
    from: &Served,
    to: &Served,
    document: &mut Value,
) -> Result<()> {
    if let Some(converter) = to.converter() {
        return converter.convert(server, to, to, slice::from_mut(document)).await;
    }
    if from.api_version() != to.api_version() {
        *document = to.adopt(from.to_stored(document)?.into_owned());
    }
    Ok(())
}

/// Brings a stored document into the version that `access` is for.
pub(crate) async fn show(server: &Shared, access: &Access, document: &mut Value) -> Result<()> {
    let served = access.served();
    let Some(converter) = served.converter() else { return Ok(()) };
    converter.convert(server, served, served, slice::from_mut(document)).await?;
    access.confirm()
}

/// Converts a write, unless that takes no converter. It is converted back before it is stored, so
/// nothing is stored that cannot be read again.
pub(crate) async fn prepare(
    server: &Shared,
    served: &Served,
    new: &Value,
) -> Result<Option<Converted>> {
    let Some(converter) = served.converter() else { return Ok(None) };
    let mut stored = new.clone();
    converter.convert(server, served, served.stored_kind(), slice::from_mut(&mut stored)).await?;
    let mut shown = stored.clone();
    converter.convert(server, served, served, slice::from_mut(&mut shown)).await?;
    Ok(Some(Converted { stored, shown }))
}
