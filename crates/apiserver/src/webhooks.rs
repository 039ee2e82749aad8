//! Admission and conversion webhooks: others' servers, which have a say in requests.
//!
//! The feed keeps the [`configuration`] of admission webhooks. An [`Admission`] is one request's way
//! past them: [`matching`] picks those whose [`rules`], selectors and [`conditions`] fit, and
//! [`mutating`] and [`validating`] send each a [`review`]. [`conversion`] is for custom resources.
//! Either kind is called by a [`client`], at a [`destination`].
//!
//! A webhook may run on a node that is lost, so what it sends is bounded, it has no say in who is a
//! node, and the policy's conditions are checked on what it has made of an object.

mod client;
mod conditions;
mod configuration;
pub(crate) mod conversion;
mod destination;
mod exposure;
mod matching;
mod mutating;
mod review;
mod rules;
mod streams;
mod validating;

use std::sync::Arc;

use objects::edit::Edit;
use objects::kind::{Action, Kind, OWN_GROUP};
use objects::managed;
use objects::meta::Meta;
use serde_json::{Value, json};

pub(crate) use self::conditions::check_expressions;
pub(crate) use self::configuration::{Configured, GROUP};
use self::exposure::Exposure;
pub(crate) use self::streams::admit_stream;
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::storage::Access;

/// Groups that no webhook hears of. A broken one could otherwise prevent its own repair or its
/// node's revocation, and a lost one would be sent the tokens that are being reviewed.
const EXEMPT_GROUPS: [&str; 4] =
    [GROUP, OWN_GROUP, "authentication.k8s.io", "authorization.k8s.io"];

/// The account in `kube-system` that holds the controllers' Lease. No webhook hears of its Leases.
pub const ELECTION_ACCOUNT: &str = "leader-election";

/// One attempt at a request, and the webhooks that were configured when it began.
pub(crate) struct Admission<'a> {
    call: &'a Call,
    access: &'a Access,
    configured: Arc<Configured>,
    operation: &'static str,
    /// The request's `CreateOptions`, `UpdateOptions` or `DeleteOptions`.
    options: Value,
    is_dry_run: bool,
    /// The group, version and kind of what is reviewed, unless that is the resource's own object.
    body: Option<(&'static str, &'static str, &'static str)>,
    exposure: Exposure<'a>,
}

/// What a webhook is shown: a creation has no `old`, and a deletion no `new`.
#[derive(Clone, Copy)]
struct Change<'a> {
    old: Option<&'a Value>,
    new: Option<&'a Value>,
}

impl<'a> Admission<'a> {
    /// The admission of a creation or an update, unless no webhook can have a say in it.
    pub(crate) fn of_write(call: &'a Call, access: &'a Access, is_new: bool) -> Option<Self> {
        let (operation, kind) =
            if is_new { ("CREATE", "CreateOptions") } else { ("UPDATE", "UpdateOptions") };
        let admission = Self::new(call, access, operation)?;
        let mut options = json!({"apiVersion": "meta.k8s.io/v1", "kind": kind});
        for name in ["fieldManager", "fieldValidation"] {
            let given = Some(call.query.text(name)).filter(|text| !text.is_empty());
            options.set(&format!("/{name}"), given);
        }
        options.set("/dryRun", call.options.dry_run.then(|| json!(["All"])));
        Some(Self { options, is_dry_run: call.options.dry_run, ..admission })
    }

    /// The same for a deletion with these `DeleteOptions`.
    pub(crate) fn of_deletion(call: &'a Call, options: &Value) -> Option<Self> {
        let admission = Self::new(call, &call.access, "DELETE")?;
        let mut options = options.clone();
        options.set("/apiVersion", "meta.k8s.io/v1");
        options.set("/kind", "DeleteOptions");
        Some(Self { is_dry_run: !options.items("/dryRun").is_empty(), options, ..admission })
    }

    fn new(call: &'a Call, access: &'a Access, operation: &'static str) -> Option<Self> {
        let configured = call.storage().webhooks().filter(|_| !is_exempt(access))?;
        Some(Self {
            call,
            access,
            configured,
            operation,
            options: Value::Null,
            is_dry_run: false,
            body: call.subresource().and_then(|subresource| subresource.body),
            exposure: Exposure::new(access),
        })
    }

    /// Has the last word on an object that is otherwise fit to be stored.
    pub(crate) async fn check_write(&self, old: Option<&Value>, new: &Value) -> Result<()> {
        match self.call.subresource().map(|subresource| &subresource.action) {
            Some(Action::Scale(paths)) => {
                let (old, new) = (old.map(|old| paths.to_scale(old)), paths.to_scale(new));
                self.validate(Change { old: old.as_ref(), new: Some(&new) }).await
            }
            _ => self.validate(Change { old, new: Some(new) }).await,
        }
    }

    /// Asks both kinds of webhook about the deletion of `old`.
    pub(crate) async fn check_deletion(&self, old: &Value) -> Result<()> {
        self.mutate_body(Some(old), &mut Value::Null).await?;
        self.validate(Change { old: Some(old), new: None }).await
    }

    /// Takes the body of a command, such as an Eviction, past both kinds of webhook.
    pub(crate) async fn admit_command(mut self, kind: &Kind, command: &mut Value) -> Result<()> {
        self.is_dry_run |= !command.items("/deleteOptions/dryRun").is_empty();
        managed::record_update(kind, None, command, &self.call.writer());
        self.mutate_body(None, command).await?;
        ApiError::unless_valid(kind, command, None, None)?;
        self.validate(Change { old: None, new: Some(command) }).await?;
        self.access.confirm()
    }

    /// The Enrolments of the nodes that this request's Secret has been sent to.
    pub(crate) fn exposed_to(&self) -> Vec<String> {
        self.exposure.enrolments()
    }
}

fn is_exempt(access: &Access) -> bool {
    let target = access.target();
    // Without their tokens and their Lease no controller would run, and so no webhook's pod.
    let account = access.caller().identity.as_service_account();
    let starts_a_controller = target.subresource == "token" && access.caller().is_a_server()
        || access.served().is("coordination.k8s.io", "leases")
            && account == Some(("kube-system", ELECTION_ACCOUNT));
    access.is_own() || EXEMPT_GROUPS.contains(&&*target.group) || starts_a_controller
}
