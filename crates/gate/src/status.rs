//! etcd's errors. Clients match on the words, so they are not ours to improve.

use store::{Error, Refusal};
use tonic::{Code, Status};

pub(crate) type Result<T, E = Status> = std::result::Result<T, E>;

macro_rules! faults {
    ($($name:ident: $code:ident $words:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Fault { $($name,)* }

        impl From<Fault> for Status {
            fn from(fault: Fault) -> Self {
                match fault {
                    $(Fault::$name => Self::new(Code::$code, concat!("etcdserver: ", $words)),)*
                }
            }
        }
    };
}

faults! {
    EmptyKey: InvalidArgument "key is not provided",
    KeyNotFound: InvalidArgument "key not found",
    ValueProvided: InvalidArgument "value is provided",
    LeaseProvided: InvalidArgument "lease is provided",
    TooManyOperations: InvalidArgument "too many operations in txn request",
    DuplicateKey: InvalidArgument "duplicate key given in txn request",
    InvalidSort: InvalidArgument "invalid sort option",
    TooLarge: InvalidArgument "request is too large",
    Compacted: OutOfRange "mvcc: required revision has been compacted",
    FutureRevision: OutOfRange "mvcc: required revision is a future revision",
    NoSpace: ResourceExhausted "mvcc: database space exceeded",
    TooManyRequests: ResourceExhausted "too many requests",
    LeaseNotFound: NotFound "requested lease not found",
    LeaseExists: FailedPrecondition "lease already exists",
    LeaseTooLong: OutOfRange "too large lease TTL",
    NoRootUser: FailedPrecondition "root user does not exist",
    NoRootRole: FailedPrecondition "root user does not have root role",
    UserExists: FailedPrecondition "user name already exists",
    UserEmpty: InvalidArgument "user name is empty",
    UserNotFound: FailedPrecondition "user name not found",
    RoleExists: FailedPrecondition "role name already exists",
    RoleEmpty: InvalidArgument "role name is empty",
    RoleNotFound: FailedPrecondition "role name not found",
    RoleNotGranted: FailedPrecondition "role is not granted to the user",
    PermissionNotGiven: InvalidArgument "permission not given",
    PermissionNotGranted: FailedPrecondition "permission is not granted to the role",
    PermissionDenied: PermissionDenied "permission denied",
    LoginFailed: InvalidArgument "authentication failed, invalid user ID or password",
    AuthNotEnabled: FailedPrecondition "authentication is not enabled",
    InvalidToken: Unauthenticated "invalid auth token",
    InvalidManagement: InvalidArgument "invalid auth management",
    Stopped: Unavailable "server stopped",
    Timeout: Unavailable "request timed out",
}

impl Fault {
    pub(crate) fn is(self, status: &Status) -> bool {
        Status::from(self).message() == status.message()
    }
}

/// What etcd would have said in the embedded store's place.
pub(crate) fn refused(refusal: impl Into<Refusal>) -> Status {
    match refusal.into() {
        Refusal::NoSuchKey => Fault::KeyNotFound.into(),
        Refusal::NoSuchLease => Fault::LeaseNotFound.into(),
        Refusal::LeaseExists => Fault::LeaseExists.into(),
        Refusal::Full => Fault::NoSpace.into(),
        Refusal::Store(Error::Compacted { .. }) => Fault::Compacted.into(),
        Refusal::Store(Error::Future { .. }) => Fault::FutureRevision.into(),
        Refusal::Store(Error::Closed) => Fault::Stopped.into(),
        Refusal::Store(Error::Damaged(reason)) => {
            // The reason names a key, which may be another user's.
            tracing::error!("{}", Error::Damaged(reason));
            Status::data_loss("the store is damaged; see the gate's log")
        }
        Refusal::Store(error) => Status::unavailable(error.to_string()),
    }
}

pub(crate) fn refuse_if(wrong: bool, fault: Fault) -> Result<()> {
    if wrong { Err(fault.into()) } else { Ok(()) }
}
