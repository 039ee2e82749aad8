//! What a role allows, and what it does not.

use gate::admin::{ForecastRequest, GrantRequest, RevokeRequest, Role, RolesRequest};
use store::etcd::proto::PermissionType::{Read, ReadWrite, Write};
use store::etcd::proto::*;
use tonic::Code;

use crate::fixture::{
    Refusal, Site, User, calls, config, deleting, denied, in_both_modes, keys, may, owning, then,
    watching,
};

#[test]
fn ranges_hold_in_every_branch_at_every_depth() {
    in_both_modes(config, |site| {
        let root = site.root();
        let permissions = vec![may(ReadWrite, "own/"), may(Read, "seen/"), may(Write, "drop/")];
        let ann = site.tenant(&root, "ann", Role { permissions, calls: Vec::new() });
        let get = |prefix: &'static str| Operation::Range(RangeRequest::prefix(prefix));
        let put = |key: &'static str, prev_kv| {
            Operation::Put(PutRequest { prev_kv, ..PutRequest::new(key, "") })
        };
        let delete = |prefix, prev_kv| {
            Operation::DeleteRange(DeleteRangeRequest { prev_kv, ..deleting(prefix) })
        };
        let compare = |key: &'static str, end: &'static str| {
            let compare = Compare::new(key, CompareResult::Less, Operand::Value("m".into()));
            let compare = vec![Compare { range_end: end.into(), ..compare }];
            Operation::Txn(TxnRequest { compare, ..Default::default() })
        };
        let allowed = [get("own/"), get("seen/a"), put("own/a", true), put("drop/a", false)];
        let allowed = allowed.into_iter().chain([delete("drop/", false), compare("seen/a", "")]);
        let refused = [get("other/"), get("own"), get("drop/"), get("\0"), put("seen/a", false)];
        let refused = refused.into_iter().chain([put("drop/a", true), delete("drop/", true)]);
        let refused =
            refused.chain([delete("own", false), compare("drop/a", ""), compare("own/", "\0")]);
        let refused = refused.map(|it| (it, Some(denied())));
        for (operation, expected) in allowed.map(|it| (it, None)).chain(refused) {
            let untaken =
                TxnRequest { failure: vec![operation.clone().into()], ..Default::default() };
            let nested = Operation::Txn(then([Operation::Txn(untaken)]));
            for operation in [operation.clone(), Operation::Txn(then([operation])), nested] {
                assert_eq!(execute(&ann, operation.clone()), expected, "{operation:?}");
            }
        }
        assert_eq!(site.metric(r#"denials_total{call="KV/Range"}"#).last(), Some(&4));

        assert!(!ann.watch(watching("seen/")).1.canceled);
        let (mut stream, refused) = ann.watch(watching("drop/"));
        let reason = "rpc error: code = PermissionDenied desc = etcdserver: permission denied";
        assert_eq!((refused.canceled, &*refused.cancel_reason), (true, reason));
        stream.send(WatchAction::Create(watching("own/")));
        assert!(!stream.next().unwrap().canceled);

        let nameless = (Code::InvalidArgument, "etcdserver: user name is empty".into());
        assert_eq!(site.user(None).refusal(RangeRequest::key("own/a")), Some(nameless));
        for name in ["ann", "nobody"] {
            let login = AuthenticateRequest { name: name.into(), password: "guess".into() };
            assert!(site.user(None).refusal(login).unwrap().1.contains("authentication failed"));
        }
        leases_with_the_keys_of_others_are_out_of_reach(site, &root, &ann);
    });
}

fn execute(user: &User, operation: Operation) -> Option<Refusal> {
    match operation {
        Operation::Range(request) => user.refusal(request),
        Operation::Put(request) => user.refusal(request),
        Operation::DeleteRange(request) => user.refusal(request),
        Operation::Txn(request) => user.refusal(request),
    }
}

fn leases_with_the_keys_of_others_are_out_of_reach(site: &Site, root: &User, ann: &User) {
    let bo = site.tenant(root, "bo", owning("bo/"));
    let id = bo.ok(LeaseGrantRequest { ttl: 600, id: 0 }).id;
    let attach = |key: &'static str| PutRequest { lease: id, ..PutRequest::new(key, "") };
    bo.ok(attach("bo/a"));
    for (user, key, expected) in [(ann, "own/a", Some(denied())), (&bo, "bo/b", None)] {
        assert_eq!(user.refusal(attach(key)), expected);
        assert_eq!(
            user.refusal(then([Operation::Txn(then([Operation::Put(attach(key))]))])),
            expected
        );
        assert_eq!(user.refusal(LeaseTimeToLiveRequest { id, keys: true }), expected);
        let renewal = user.stream(LeaseKeepAliveRequest { id }).and_then(|mut it| it.next());
        assert_eq!(renewal.map(|it| it.ttl), expected.clone().map_or(Ok(600), Err));
        assert_eq!(bo.ok(RangeRequest::prefix("bo/a")).count, 1);
        assert_eq!(user.refusal(LeaseRevokeRequest { id }), expected);
    }
    assert_eq!(bo.ok(RangeRequest::prefix("bo/")).count, 0);
}

#[test]
fn a_call_that_affects_others_takes_its_own_grant_and_never_leads_to_root() {
    in_both_modes(config, |site| {
        let root = site.root();
        let ann = site.tenant(&root, "ann", owning(""));
        let alarm =
            |action: AlarmAction| AlarmRequest { action: action.into(), ..Default::default() };
        let attempt = |call: &str| match call {
            "KV/Compact" => {
                ann.refusal(CompactionRequest { revision: root.put("a", ""), physical: false })
            }
            "Lease/LeaseLeases" => ann.refusal(LeaseLeasesRequest {}),
            "Maintenance/Alarm" => {
                let raising = ann.refusal(alarm(AlarmAction::Activate));
                assert_eq!(ann.refusal(alarm(AlarmAction::Deactivate)), raising);
                raising
            }
            "Maintenance/Defragment" => ann.refusal(DefragmentRequest {}),
            _ => ann.stream(SnapshotRequest {}).and_then(|mut stream| stream.next()).err(),
        };
        let all = [
            "KV/Compact",
            "Lease/LeaseLeases",
            "Maintenance/Alarm",
            "Maintenance/Defragment",
            "Maintenance/Snapshot",
        ];
        let grant = |names| GrantRequest { role: "ann".into(), rights: calls(names) };
        for granted in all.chunks(1) {
            root.ok(grant(granted));
            for call in all {
                assert_eq!(
                    attempt(call),
                    (call != granted[0]).then(denied),
                    "{call} with {granted:?}"
                );
            }
            root.ok(RevokeRequest { role: "ann".into(), rights: calls(granted) });
        }
        ann.ok(alarm(AlarmAction::Get));
        ann.ok(StatusRequest {});
        ann.ok(MemberListRequest::default());

        for call in [&["Auth/UserAdd"], &["Gate/Grant"], &["KV/compact"]] {
            assert_eq!(root.refusal(grant(call)).unwrap().0, Code::InvalidArgument);
        }
        root.ok(grant(&all));
        no_administration(&ann);
        let before = root.ok(RolesRequest {});
        the_gates_keys_look_absent(&ann);
        the_gates_keys_look_absent(&root);
        assert_eq!(root.ok(RolesRequest {}), before);
    });
}

fn no_administration(ann: &User) {
    let (own, root) = (|| "ann".to_owned(), || "root".to_owned());
    let password = || "new".to_owned();
    let refusals = [
        ann.refusal(AuthEnableRequest {}),
        ann.refusal(AuthDisableRequest {}),
        ann.refusal(AuthStatusRequest {}),
        ann.refusal(AuthUserAddRequest {
            name: "x".into(),
            password: password(),
            ..Default::default()
        }),
        ann.refusal(AuthUserChangePasswordRequest {
            name: root(),
            password: password(),
            ..Default::default()
        }),
        ann.refusal(AuthUserDeleteRequest { name: own() }),
        ann.refusal(AuthUserGrantRoleRequest { user: own(), role: root() }),
        ann.refusal(AuthUserRevokeRoleRequest { name: own(), role: own() }),
        ann.refusal(AuthUserGetRequest { name: root() }),
        ann.refusal(AuthUserListRequest {}),
        ann.refusal(AuthRoleAddRequest { name: "x".into() }),
        ann.refusal(AuthRoleDeleteRequest { role: own() }),
        ann.refusal(AuthRoleGrantPermissionRequest { name: own(), perm: Some(may(Read, "x")) }),
        ann.refusal(AuthRoleRevokePermissionRequest { role: own(), ..Default::default() }),
        ann.refusal(AuthRoleGetRequest { role: root() }),
        ann.refusal(AuthRoleListRequest {}),
        ann.refusal(GrantRequest { role: own(), rights: Role::default() }),
        ann.refusal(RevokeRequest { role: own(), rights: Role::default() }),
        ann.refusal(RolesRequest {}),
        ann.refusal(ForecastRequest {}),
    ];
    assert_eq!(refusals, [(); 20].map(|()| Some(denied())));
    assert_eq!(ann.ok(AuthUserGetRequest { name: own() }).roles, ["ann"]);
    assert_eq!(ann.ok(AuthRoleGetRequest { role: own() }).perm.len(), 1);
}

fn the_gates_keys_look_absent(user: &User) {
    let zero = || bytes::Bytes::from("\0");
    let start_revision = user.put("a", "");
    let everything = RangeRequest { range_end: zero(), ..RangeRequest::key(zero()) };
    let found = user.ok(everything);
    assert_eq!((found.count, &found.kvs[0].key[..]), (1, &b"a"[..]));
    assert_eq!(user.ok(RangeRequest::key(zero())).count, 0);
    let exists = Compare::new(zero(), CompareResult::Greater, Operand::Version(0));
    assert!(!user.ok(TxnRequest { compare: vec![exists], ..Default::default() }).succeeded);
    assert_eq!(user.refusal(PutRequest::new(zero(), "")), Some(denied()));
    assert_eq!(user.refusal(then([Operation::Put(PutRequest::new("\0\0", ""))])), Some(denied()));

    let (mut stream, _) = user.watch(WatchCreateRequest { start_revision, ..watching("") });
    assert_eq!(keys(&stream.next().unwrap()), ["a"]);
    // This writes the gate's key, if the user is root.
    let _ = user.call(AuthUserChangePasswordRequest {
        name: "ann".into(),
        password: "new".into(),
        ..Default::default()
    });
    assert_eq!(user.ok(DeleteRangeRequest { key: zero(), ..deleting("") }).deleted, 1);
    assert_eq!(keys(&stream.next().unwrap()), ["a"]);
}
