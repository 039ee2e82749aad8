//! Users and roles as they are stored, and the changes that can be made to them.

use std::collections::BTreeMap;

use prost::Message;
use store::Span;
use store::etcd::proto::{Permission, PermissionType};
use tonic::Status;

use super::Verifier;
use crate::admin::Role;
use crate::call::{Call, Rule};
use crate::status::{Fault, Result, refuse_if};

const FORMAT_VERSION: u32 = 1;
/// The name of both the user and the role that may do everything.
pub(super) const ROOT: &str = "root";

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Document {
    #[prost(uint32, tag = 1)]
    version: u32,
    #[prost(bool, tag = 2)]
    pub(crate) enabled: bool,
    /// Counts the changes.
    #[prost(uint64, tag = 3)]
    pub(crate) revision: u64,
    #[prost(btree_map = "string, message", tag = 4)]
    pub(crate) users: BTreeMap<String, User>,
    #[prost(btree_map = "string, message", tag = 5)]
    pub(crate) roles: BTreeMap<String, Role>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct User {
    /// In order.
    #[prost(string, repeated, tag = 1)]
    pub(crate) roles: Vec<String>,
    /// Without one, the user is known by certificate only.
    #[prost(message, optional, tag = 2)]
    pub(crate) password: Option<Verifier>,
}

impl Document {
    pub(super) fn new() -> Self {
        Self { version: FORMAT_VERSION, revision: 1, ..Self::default() }
    }

    pub(super) fn read(stored: &[u8]) -> Result<Self> {
        match Self::decode(stored) {
            Ok(document) if document.version == FORMAT_VERSION => Ok(document),
            Ok(Self { version: version @ 1.., .. }) => Err(Status::failed_precondition(format!(
                "the users and roles have format version {version}; run a newer gate"
            ))),
            _ => Err(Status::failed_precondition(
                r#"the key "\x00" holds something other than a gate's users and roles; move it"#,
            )),
        }
    }

    pub(crate) fn enable(&mut self) -> Result<()> {
        let root = self.users.get(ROOT).ok_or(Fault::NoRootUser)?;
        refuse_if(!root.roles.iter().any(|role| role == ROOT), Fault::NoRootRole)?;
        self.enabled = true;
        Ok(())
    }

    pub(crate) fn add_user(&mut self, name: &str, password: Option<Verifier>) -> Result<()> {
        refuse_if(name.is_empty(), Fault::UserEmpty)?;
        refuse_if(self.users.contains_key(name), Fault::UserExists)?;
        self.users.insert(name.into(), User { roles: Vec::new(), password });
        Ok(())
    }

    pub(crate) fn delete_user(&mut self, name: &str) -> Result<()> {
        refuse_if(self.enabled && name == ROOT, Fault::InvalidManagement)?;
        Ok(self.users.remove(name).map(drop).ok_or(Fault::UserNotFound)?)
    }

    /// As in etcd, a user that was added without a password never gets one.
    pub(crate) fn change_password(&mut self, name: &str, password: Verifier) -> Result<()> {
        if let Some(held) = &mut self.user(name)?.password {
            *held = password;
        }
        Ok(())
    }

    pub(crate) fn grant_role(&mut self, name: &str, role: &str) -> Result<()> {
        let exists = role == ROOT || self.roles.contains_key(role);
        let user = self.user(name)?;
        refuse_if(!exists, Fault::RoleNotFound)?;
        insert_sorted(&mut user.roles, role);
        Ok(())
    }

    pub(crate) fn revoke_role(&mut self, name: &str, role: &str) -> Result<()> {
        refuse_if(self.enabled && name == ROOT && role == ROOT, Fault::InvalidManagement)?;
        let revoked = self.user(name)?.roles.extract_if(.., |held| held == role).count();
        refuse_if(revoked == 0, Fault::RoleNotGranted)
    }

    pub(crate) fn add_role(&mut self, name: &str) -> Result<()> {
        refuse_if(name.is_empty(), Fault::RoleEmpty)?;
        refuse_if(self.roles.contains_key(name), Fault::RoleExists)?;
        self.roles.insert(name.into(), Role::default());
        Ok(())
    }

    pub(crate) fn delete_role(&mut self, name: &str) -> Result<()> {
        refuse_if(self.enabled && name == ROOT, Fault::InvalidManagement)?;
        self.roles.remove(name).ok_or(Fault::RoleNotFound)?;
        self.users.values_mut().for_each(|user| user.roles.retain(|role| role != name));
        Ok(())
    }

    /// A permission replaces the one that the role had for the same range.
    pub(crate) fn grant(&mut self, name: &str, rights: &Role) -> Result<()> {
        for Permission { perm_type, key, range_end } in &rights.permissions {
            let meaningless = key.is_empty() || Span::new(key, range_end).is_empty();
            let unknown = PermissionType::try_from(*perm_type).is_err();
            refuse_if(meaningless || unknown, Fault::InvalidManagement)?;
        }
        let role = self.role(name)?;
        for permission in &rights.permissions {
            role.permissions.retain(|held| !same_range(held, permission));
            role.permissions.push(permission.clone());
        }
        role.permissions.sort_by(|a, b| a.key.cmp(&b.key));
        for call in &rights.calls {
            if rule(call)? == Rule::Granted {
                insert_sorted(&mut role.calls, call);
            }
        }
        Ok(())
    }

    pub(crate) fn revoke(&mut self, name: &str, rights: &Role) -> Result<()> {
        let role = self.role(name)?;
        for call in &rights.calls {
            if rule(call)? == Rule::Users {
                let message = format!("every user may call {call}, so it cannot be revoked");
                return Err(Status::invalid_argument(message));
            }
        }
        let before = role.clone();
        role.permissions.retain(|held| !rights.permissions.iter().any(|it| same_range(held, it)));
        role.calls.retain(|held| !rights.calls.contains(held));
        refuse_if(*role == before, Fault::PermissionNotGranted)
    }

    fn user(&mut self, name: &str) -> Result<&mut User, Fault> {
        self.users.get_mut(name).ok_or(Fault::UserNotFound)
    }

    fn role(&mut self, name: &str) -> Result<&mut Role, Fault> {
        self.roles.get_mut(name).ok_or(Fault::RoleNotFound)
    }
}

/// The rule of a call that is not root's alone.
fn rule(name: &str) -> Result<Rule> {
    let fault = match Call::named(name).map(Call::rule) {
        Some(Rule::Root) => "is for the role root alone",
        Some(rule) => return Ok(rule),
        None => "is not a call that the gate serves",
    };
    let grantable = Call::ALL.iter().filter(|call| call.rule() == Rule::Granted);
    let grantable = Vec::from_iter(grantable.map(|call| call.name())).join(", ");
    Err(Status::invalid_argument(format!("{name:?} {fault}; a role can hold {grantable}")))
}

fn same_range(a: &Permission, b: &Permission) -> bool {
    (&a.key, &a.range_end) == (&b.key, &b.range_end)
}

fn insert_sorted(names: &mut Vec<String>, name: &str) {
    if let Err(place) = names.binary_search_by(|held| held.as_str().cmp(name)) {
        names.insert(place, name.into());
    }
}
