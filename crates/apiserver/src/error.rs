//! Failures, as the `Status` objects that clients match on.

use http::{Response, StatusCode, header};
use objects::edit::Edit;
use objects::field_error::FieldError;
use objects::kind::Kind;
use objects::meta::Meta;
use policy::{Denial, Refusal, Resource};
use serde_json::{Value, json};

use crate::reply::{self, Body};

pub(crate) type Result<T, E = ApiError> = std::result::Result<T, E>;

/// How many of an invalid object's faults are reported.
const MOST_CAUSES: usize = 200;

/// The reasons that a webhook's refusal may give. Clients match on them.
const RELAYED_REASONS: [&str; 10] = [
    "AlreadyExists",
    "BadRequest",
    "Conflict",
    "Forbidden",
    "InternalError",
    "Invalid",
    "NotFound",
    "ServiceUnavailable",
    "Timeout",
    "TooManyRequests",
];

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ApiError {
    pub(crate) code: StatusCode,
    pub(crate) reason: &'static str,
    message: String,
    details: Value,
    /// Set if it was the policy that said no. It may say more than the caller is told.
    pub(crate) denial: Option<Box<Denial>>,
}

impl ApiError {
    /// A failure with the usual reason for its code.
    pub(crate) fn new(code: StatusCode, message: impl ToString) -> Self {
        let reason = match code.as_u16() {
            400 => "BadRequest",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "NotFound",
            405 => "MethodNotAllowed",
            406 => "NotAcceptable",
            409 => "Conflict",
            410 => "Expired",
            413 => "RequestEntityTooLarge",
            415 => "UnsupportedMediaType",
            422 => "Invalid",
            429 => "TooManyRequests",
            503 => "ServiceUnavailable",
            504 => "Timeout",
            _ => "InternalError",
        };
        let details = match code.as_u16() {
            404..=406 => json!({}),
            _ => Value::Null,
        };
        Self { code, reason, message: message.to_string(), details, denial: None }
    }

    pub(crate) fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn unauthorized(message: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    pub(crate) fn expired(message: impl ToString) -> Self {
        Self::new(StatusCode::GONE, message)
    }

    pub(crate) fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub(crate) fn internal(error: impl ToString) -> Self {
        let error = Self::new(StatusCode::INTERNAL_SERVER_ERROR, error);
        tracing::error!("a request failed: {}", error.message.escape_debug());
        error
    }

    pub(crate) fn too_large(what: &str, most_bytes: usize) -> Self {
        let mebibytes = most_bytes >> 20;
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, format!("{what} is larger than {mebibytes} MiB"))
    }

    /// Nothing is served at this path.
    pub(crate) fn no_route() -> Self {
        // kubectl and Helm recognise this sentence.
        Self::new(StatusCode::NOT_FOUND, "the server could not find the requested resource")
    }

    pub(crate) fn no_method(verb: &str) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, format!("this path does not serve {verb:?}"))
    }

    pub(crate) fn not_found(target: &Resource) -> Self {
        Self::about(StatusCode::NOT_FOUND, target, "not found")
    }

    pub(crate) fn already_exists(target: &Resource) -> Self {
        Self {
            reason: "AlreadyExists",
            ..Self::about(StatusCode::CONFLICT, target, "already exists")
        }
    }

    pub(crate) fn conflict(target: &Resource, why: impl std::fmt::Display) -> Self {
        Self::about(StatusCode::CONFLICT, target, &format!("cannot be written: {why}"))
    }

    pub(crate) fn forbidden(target: &Resource, why: impl std::fmt::Display) -> Self {
        Self::about(StatusCode::FORBIDDEN, target, &format!("is forbidden: {why}"))
    }

    /// Validates a document, or its change from `old`.
    pub(crate) fn unless_valid(
        kind: &Kind,
        new: &Value,
        old: Option<&Value>,
        subresource: Option<&str>,
    ) -> Result<()> {
        let faults = kind.validate(new, old, subresource);
        if faults.is_empty() { Ok(()) } else { Err(Self::invalid(kind, new.name(), &faults)) }
    }

    /// An object of `kind` that fails validation.
    pub(crate) fn invalid(kind: &Kind, name: &str, faults: &[FieldError]) -> Self {
        Self::invalid_as(&kind.group, &kind.kind, name, faults)
    }

    /// Query parameters that fail validation, such as those of `ListOptions`.
    pub(crate) fn invalid_options(options: &str, fault: FieldError) -> Self {
        Self::invalid_as("meta.k8s.io", options, "", &[fault])
    }

    pub(crate) fn invalid_as(group: &str, kind: &str, name: &str, faults: &[FieldError]) -> Self {
        let faults = &faults[..faults.len().min(MOST_CAUSES)];
        let listed: Vec<_> = faults.iter().map(FieldError::to_string).collect();
        let message =
            format!("{} {name:?} is invalid: {}", qualified(kind, group), listed.join(", "));
        let error = Self {
            details: details(group, kind, name),
            ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
        };
        faults.iter().fold(error, |error, fault| {
            error.with_cause(fault.reason(), &fault.path, &fault.cause())
        })
    }

    fn about(code: StatusCode, target: &Resource, what: &str) -> Self {
        let resource = qualified(&target.resource, &target.group);
        let message = match target.name.as_str() {
            "" => format!("{} {what}", resource.escape_debug()),
            name => format!("{} {name:?} {what}", resource.escape_debug()),
        };
        Self {
            details: details(&target.group, &target.resource, &target.name),
            ..Self::new(code, message)
        }
    }

    #[must_use]
    pub(crate) fn with_cause(mut self, reason: &str, field: &str, message: &str) -> Self {
        let cause = without_blanks([("reason", reason), ("field", field), ("message", message)]);
        self.details.push("/causes", cause);
        self
    }

    #[must_use]
    pub(crate) fn remarking(self, remark: &str) -> Self {
        Self { message: format!("{} ({remark})", self.message), ..self }
    }

    #[must_use]
    pub(crate) fn without_reason(self) -> Self {
        Self { reason: "", ..self }
    }

    /// Takes the reason and the details from another server's `Status`, with its words made `safe`.
    #[must_use]
    pub(crate) fn explained_by(self, status: &Value, safe: fn(&str) -> String) -> Self {
        let reason = RELAYED_REASONS.into_iter().find(|reason| status["reason"] == *reason);
        let mut error = Self { reason: reason.unwrap_or_default(), details: Value::Null, ..self };
        for field in ["/details/group", "/details/kind", "/details/name"] {
            let text = Some(safe(status.text(field))).filter(|text| !text.is_empty());
            error.details.set(field.trim_start_matches("/details"), text);
        }
        status.items("/details/causes").iter().take(MOST_CAUSES).fold(error, |error, cause| {
            let [reason, field, message] =
                ["/reason", "/field", "/message"].map(|part| safe(cause.text(part)));
            error.with_cause(&reason, &field, &message)
        })
    }

    /// Tells the client that the same request may succeed in a moment.
    #[must_use]
    pub(crate) fn retriable(self) -> Self {
        self.retriable_after(1)
    }

    #[must_use]
    pub(crate) fn retriable_after(mut self, seconds: u64) -> Self {
        self.details.set("/retryAfterSeconds", seconds);
        self
    }

    /// The `Status` object.
    pub(crate) fn status(&self) -> Value {
        let mut status = json!({
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "code": self.code.as_u16(),
            "message": self.message,
        });
        status.set("/reason", Some(self.reason).filter(|reason| !reason.is_empty()));
        if !self.details.is_null() {
            status["details"] = self.details.clone();
        }
        status
    }

    pub(crate) fn into_response(self) -> Response<Body> {
        let mut response = reply::json(self.code, &self.status());
        if let Some(seconds) = self.details["retryAfterSeconds"].as_u64() {
            response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
        }
        response
    }
}

/// The `Status` of something that was done and has no object to show.
pub(crate) fn success() -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success"})
}

/// The `details` of a `Status`.
pub(crate) fn details(group: &str, kind: &str, name: &str) -> Value {
    without_blanks([("group", group), ("kind", kind), ("name", name)])
}

fn without_blanks<const N: usize>(fields: [(&str, &str); N]) -> Value {
    fields.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

fn qualified(name: &str, group: &str) -> String {
    if group.is_empty() { name.to_owned() } else { format!("{name}.{group}") }
}

/// How a write broke a bound. A stale cache can do that honestly, so it is told apart from a
/// missing right.
pub(crate) fn broken_bound(denial: &Denial) -> Option<&str> {
    match &denial.refusal {
        Refusal::Unmet { condition, breach } if condition.bounds_a_caller() => Some(breach),
        _ => None,
    }
}

impl From<Denial> for ApiError {
    fn from(denial: Denial) -> Self {
        let error = match denial.request.resource() {
            Some(target) if denial.refusal.is_hidden() => Self::not_found(target),
            Some(target) => Self::forbidden(target, &denial),
            None => Self::new(StatusCode::FORBIDDEN, format!("forbidden: {denial}")),
        };
        let error = match broken_bound(&denial) {
            Some(breach) => error.with_cause("ConditionUnmet", "", breach),
            None => error,
        };
        Self { denial: Some(Box::new(denial)), ..error }
    }
}

impl From<store::Error> for ApiError {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::Closed => Self::unavailable("the server is shutting down"),
            // The reason names etcd's members, and the caller may be anyone.
            store::Error::Unavailable(reason) => {
                tracing::info!("etcd is unavailable: {reason}");
                Self::unavailable("this server cannot reach its store; try again")
            }
            store::Error::Unknown(_) => Self::new(
                StatusCode::GATEWAY_TIMEOUT,
                "this server lost its store during the write, which may or may not take effect",
            ),
            store::Error::TooLarge(_) => {
                Self::new(StatusCode::PAYLOAD_TOO_LARGE, error.to_string())
            }
            error => Self::internal(error),
        }
    }
}
