//! A permit, put to use on the kind that it names.

use std::sync::Arc;

use objects::selector::LabelSelector;
use policy::{Permit, Request, Resource};
use serde_json::Value;
use store::Revision;

use super::{Cursor, Key, Object, Storage};
use crate::authentication::Caller;
use crate::catalog::Served;
use crate::error::{ApiError, Result};
use crate::reply::Warnings;

/// The way to the objects that one request may touch. Keys come from the permit, so it cannot be
/// turned on any others.
#[derive(Clone)]
pub(crate) struct Access {
    pub(super) storage: Arc<Storage>,
    caller: Arc<Caller>,
    permit: Arc<Permit>,
    served: Arc<Served>,
    /// Where scopes in Audit mode report, once this access serves a request.
    pub(super) warnings: Option<Warnings>,
}

/// A stored object, in the form of the kind that it was read through.
pub(crate) struct Current {
    pub(crate) seen: Seen,
    pub(crate) document: Value,
}

/// One version of one object, which a write can depend on.
pub(crate) struct Seen {
    pub(super) key: Key,
    pub(crate) revision: Revision,
}

impl Storage {
    /// Opens what `permit` names, in one version of its kind.
    pub(crate) fn open(
        self: &Arc<Self>,
        caller: Arc<Caller>,
        permit: impl Into<Arc<Permit>>,
        version: &str,
    ) -> Result<Access> {
        let permit = permit.into();
        let target = permit.request().resource().ok_or_else(ApiError::no_route)?;
        let served =
            self.world.read().catalog.find(&target.group, version, &target.resource).cloned();
        let served = served.ok_or_else(ApiError::no_route)?;
        // A RoleBinding must not reach a cluster-scoped object through a URL that puts it in a
        // namespace. Only a Namespace counts as being in one: itself.
        let is_own_namespace = served.is("", "namespaces") && target.namespace == target.name;
        if !(served.namespaced || target.namespace.is_empty() || is_own_namespace) {
            return Err(ApiError::no_route());
        }
        Ok(Access { storage: Arc::clone(self), caller, permit, served, warnings: None })
    }

    /// Access on the server's own account. What it reads must not reach a caller.
    pub(crate) fn own(self: &Arc<Self>, verb: &str, target: Resource) -> Result<Access> {
        let served =
            self.world.read().catalog.stored_form(&target.group, &target.resource).cloned();
        let permit = self.decide(&self.own.identity, Request::new(verb, target))?.into();
        let caller = Arc::clone(&self.own);
        Ok(Access {
            storage: Arc::clone(self),
            caller,
            permit,
            served: served.ok_or_else(ApiError::no_route)?,
            warnings: None,
        })
    }

    /// One object, on the server's own account.
    pub(crate) fn look_up(self: &Arc<Self>, target: Resource) -> Option<Current> {
        self.own("get", target).ok()?.current()
    }

    /// All of a resource's objects in one namespace or in all, on the server's own account.
    pub(crate) fn look_up_all(self: &Arc<Self>, target: Resource) -> Result<Vec<Current>> {
        let access = self.own("list", target)?;
        let page = access.list(&LabelSelector::default(), &Cursor::default(), None)?;
        Ok(page.objects.iter().map(|object| access.read(object)).collect())
    }
}

impl Access {
    pub(crate) fn caller(&self) -> &Arc<Caller> {
        &self.caller
    }

    pub(crate) fn permit(&self) -> &Permit {
        &self.permit
    }

    pub(crate) fn served(&self) -> &Arc<Served> {
        &self.served
    }

    pub(crate) fn target(&self) -> &Resource {
        self.permit.request().resource().expect("an access is opened only for a resource")
    }

    /// The Nodes or Pods whose usage this permit is for. They must not reach the caller whole.
    pub(crate) fn measured(&self) -> Result<Self> {
        let served = self.storage.catalog().stored_form("", &self.served.plural).cloned();
        let served = served.filter(|_| self.served.group == objects::usage::GROUP);
        Ok(Self { served: served.ok_or_else(ApiError::no_route)?, ..self.clone() })
    }

    /// The namespace of the objects: empty for all of them, and for a cluster-scoped kind.
    pub(crate) fn namespace(&self) -> &str {
        if self.served.namespaced { &self.target().namespace } else { "" }
    }

    /// Whether the server acts on its own account, and not on a request.
    pub(crate) fn is_own(&self) -> bool {
        Arc::ptr_eq(&self.caller, &self.storage.own)
    }

    /// Checks the credential and the permit against the present. Call it after any wait.
    pub(crate) fn confirm(&self) -> Result<()> {
        self.storage.confirm(&self.caller, &self.permit)
    }

    /// The object that the request names.
    pub(crate) fn get(&self) -> Option<Arc<Object>> {
        self.get_named(&self.target().name)
    }

    pub(crate) fn current(&self) -> Option<Current> {
        self.get().map(|object| self.read(&object))
    }

    /// Like [`current`](Self::current), where absence is a 404.
    pub(crate) fn existing(&self) -> Result<Current> {
        self.current().ok_or_else(|| ApiError::not_found(self.target()))
    }

    /// One of the objects that a request for a collection covers.
    pub(crate) fn get_named(&self, name: &str) -> Option<Arc<Object>> {
        let key = self.key(name).ok()?;
        let world = self.storage.world.read();
        let object = world.get(&key)?;
        if !self.admits(&world.policy, object) {
            self.caller.trail.concealed(self.permit.concealment());
            return None;
        }
        Some(Arc::clone(object))
    }

    /// Whether an object has this name, be it one that the caller may not see.
    pub(crate) fn is_taken(&self, name: &str) -> bool {
        self.key(name).is_ok_and(|key| self.storage.world.read().get(&key).is_some())
    }

    pub(crate) fn read(&self, object: &Object) -> Current {
        Current { seen: self.seen(object), document: self.served.document(object) }
    }

    pub(crate) fn seen(&self, object: &Object) -> Seen {
        Seen {
            key: Key::new(&self.served.shelf, object.namespace(), object.name()),
            revision: object.revision,
        }
    }

    /// The key of `name`, provided that the request names it or names none.
    pub(super) fn key(&self, name: &str) -> Result<Key> {
        let target = self.target();
        let is_one_step = !name.is_empty() && !name.contains('/');
        if !is_one_step
            || !(target.name.is_empty() || target.name == name)
            || self.served.namespaced == self.namespace().is_empty()
        {
            return Err(ApiError::bad_request(format!(
                "{name:?} is not an object that the URL names"
            )));
        }
        Ok(Key::new(&self.served.shelf, self.namespace(), name))
    }
}
