//! Every call that the gate serves, and who may make it.

use std::fmt;

/// Who may make a call once authentication is on. The keys that it names are checked as well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// Every user.
    Users,
    /// It affects other users, so it takes a role that has been granted it.
    Granted,
    /// It could make its caller root, so it cannot be granted.
    Root,
}

macro_rules! calls {
    ($($rule:ident { $($call:ident = $name:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Call { $($($call,)*)* }

        impl Call {
            pub(crate) const ALL: &[Self] = &[$($(Self::$call,)*)*];

            pub(crate) fn named(name: &str) -> Option<Self> {
                match name { $($($name => Some(Self::$call),)*)* _ => None }
            }

            pub(crate) fn name(self) -> &'static str {
                match self { $($(Self::$call => $name,)*)* }
            }

            pub(crate) fn rule(self) -> Rule {
                match self { $($(Self::$call)|* => Rule::$rule,)* }
            }
        }
    };
}

calls! {
    Users {
        Range = "KV/Range",
        Put = "KV/Put",
        DeleteRange = "KV/DeleteRange",
        Txn = "KV/Txn",
        Watch = "Watch/Watch",
        LeaseGrant = "Lease/LeaseGrant",
        LeaseRevoke = "Lease/LeaseRevoke",
        LeaseKeepAlive = "Lease/LeaseKeepAlive",
        LeaseTimeToLive = "Lease/LeaseTimeToLive",
        MemberList = "Cluster/MemberList",
        Status = "Maintenance/Status",
        Authenticate = "Auth/Authenticate",
        UserGet = "Auth/UserGet",
        RoleGet = "Auth/RoleGet",
    }
    Granted {
        Compact = "KV/Compact",
        LeaseLeases = "Lease/LeaseLeases",
        Alarm = "Maintenance/Alarm",
        Defragment = "Maintenance/Defragment",
        Snapshot = "Maintenance/Snapshot",
    }
    Root {
        AuthEnable = "Auth/AuthEnable",
        AuthDisable = "Auth/AuthDisable",
        AuthStatus = "Auth/AuthStatus",
        UserAdd = "Auth/UserAdd",
        UserList = "Auth/UserList",
        UserDelete = "Auth/UserDelete",
        UserChangePassword = "Auth/UserChangePassword",
        UserGrantRole = "Auth/UserGrantRole",
        UserRevokeRole = "Auth/UserRevokeRole",
        RoleAdd = "Auth/RoleAdd",
        RoleList = "Auth/RoleList",
        RoleDelete = "Auth/RoleDelete",
        RoleGrantPermission = "Auth/RoleGrantPermission",
        RoleRevokePermission = "Auth/RoleRevokePermission",
        Grant = "Gate/Grant",
        Revoke = "Gate/Revoke",
        Roles = "Gate/Roles",
        Forecast = "Gate/Forecast",
    }
}

impl Call {
    pub(crate) fn at(path: &str) -> Option<Self> {
        let mut packages = ["/etcdserverpb.", "/bulkhead.v1."].into_iter();
        Self::named(packages.find_map(|package| path.strip_prefix(package))?)
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
