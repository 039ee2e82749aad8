//! Generates the gRPC stubs of etcd v3 from a table, so that building needs no `protoc`.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use tonic_build::manual::{Builder, Method, Service};

use self::Shape::{Change, Conversation, Download, Read};

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// One request and one response. Making it twice does no harm.
    Read,
    /// One request and one response.
    Change,
    /// One request and a stream of responses.
    Download,
    /// A stream each way.
    Conversation,
}

/// A call's name, what the names of its two messages start with, and its shape.
type Call = (&'static str, &'static str, Shape);

const KV: &[Call] = &[
    ("Range", "Range", Read),
    ("Put", "Put", Change),
    ("DeleteRange", "DeleteRange", Change),
    ("Txn", "Txn", Change),
    ("Compact", "Compaction", Change),
];

const WATCH: &[Call] = &[("Watch", "Watch", Conversation)];

const LEASE: &[Call] = &[
    ("LeaseGrant", "LeaseGrant", Change),
    ("LeaseRevoke", "LeaseRevoke", Change),
    ("LeaseKeepAlive", "LeaseKeepAlive", Conversation),
    ("LeaseTimeToLive", "LeaseTimeToLive", Read),
    ("LeaseLeases", "LeaseLeases", Read),
];

const CLUSTER: &[Call] = &[("MemberList", "MemberList", Read)];

const MAINTENANCE: &[Call] = &[
    ("Alarm", "Alarm", Change),
    ("Status", "Status", Read),
    ("Defragment", "Defragment", Change),
    ("Hash", "Hash", Read),
    ("HashKV", "HashKv", Read),
    ("Snapshot", "Snapshot", Download),
    ("MoveLeader", "MoveLeader", Change),
    ("Downgrade", "Downgrade", Change),
];

const AUTH: &[Call] = &[
    ("AuthEnable", "AuthEnable", Change),
    ("AuthDisable", "AuthDisable", Change),
    ("AuthStatus", "AuthStatus", Read),
    ("Authenticate", "Authenticate", Read),
    ("UserAdd", "AuthUserAdd", Change),
    ("UserGet", "AuthUserGet", Read),
    ("UserList", "AuthUserList", Read),
    ("UserDelete", "AuthUserDelete", Change),
    ("UserChangePassword", "AuthUserChangePassword", Change),
    ("UserGrantRole", "AuthUserGrantRole", Change),
    ("UserRevokeRole", "AuthUserRevokeRole", Change),
    ("RoleAdd", "AuthRoleAdd", Change),
    ("RoleGet", "AuthRoleGet", Read),
    ("RoleList", "AuthRoleList", Read),
    ("RoleDelete", "AuthRoleDelete", Change),
    ("RoleGrantPermission", "AuthRoleGrantPermission", Change),
    ("RoleRevokePermission", "AuthRoleRevokePermission", Change),
];

const SERVICES: [(&str, &[Call]); 6] = [
    ("KV", KV),
    ("Watch", WATCH),
    ("Lease", LEASE),
    ("Cluster", CLUSTER),
    ("Maintenance", MAINTENANCE),
    ("Auth", AUTH),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let mut source = String::new();
    for (name, calls) in SERVICES {
        let mut service = Service::builder().package("etcdserverpb").name(name);
        for &(call, message, shape) in calls {
            service = service.method(method(call, message, shape));
            writeln!(
                source,
                "impl Call for {message}Request {{
                    type Response = {message}Response;
                    const PATH: &'static str = \"/etcdserverpb.{name}/{call}\";
                    const REPEATABLE: bool = {};
                }}",
                shape != Change
            )?;
        }
        Builder::new().compile(&[service.build()]);
        writeln!(source, "include!(\"etcdserverpb.{name}.rs\");")?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("services.rs"), source)?)
}

fn method(call: &str, message: &str, shape: Shape) -> Method {
    let method = Method::builder()
        .name(snake_case(call))
        .route_name(call)
        .input_type(format!("crate::etcd::proto::{message}Request"))
        .output_type(format!("crate::etcd::proto::{message}Response"))
        .codec_path("tonic_prost::ProstCodec");
    match shape {
        Read | Change => method.build(),
        Download => method.server_streaming().build(),
        Conversation => method.client_streaming().server_streaming().build(),
    }
}

/// `HashKV` becomes `hash_kv`.
fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    let mut within_word = false;
    for letter in name.chars() {
        if within_word && letter.is_ascii_uppercase() {
            snake.push('_');
        }
        within_word = letter.is_ascii_lowercase();
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
