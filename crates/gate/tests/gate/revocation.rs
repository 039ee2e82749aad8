//! What is taken away through one gate is gone on the other, in open streams too.

use std::time::Duration;

use gate::admin::{RevokeRequest, Role};
use gate::{Config, Limits};
use store::etcd::proto::*;
use testkit::etcd::{Etcd, Options};
use testkit::{isolation, need, wait};
use tonic::Code;

use crate::fixture::{Site, config, denied, in_both_modes, keys, may, owning, watching};

#[test]
fn nothing_that_is_written_after_a_revocation_reaches_the_revoked() {
    in_both_modes(config, |site| {
        let root = site.root();
        let permissions = ["a/", "b/", "c/"].map(|it| may(PermissionType::ReadWrite, it)).into();
        let ann = site.tenant(&root, "ann", Role { permissions, calls: Vec::new() });
        let (mut stream, _) = ann.watch(watching("a/"));
        for prefix in ["b/", "c/"] {
            stream.send(WatchAction::Create(watching(prefix)));
            stream.next().unwrap();
        }
        root.put("a/1", "");
        assert_eq!(keys(&stream.next().unwrap()), ["a/1"]);

        root.ok(RevokeRequest { role: "ann".into(), rights: owning("a/") });
        root.put("a/2", "");
        root.put("b/1", "");
        let ended = stream.next().unwrap();
        assert_eq!((ended.watch_id, ended.canceled, ended.events.len()), (0, true, 0));
        assert_eq!(keys(&stream.next().unwrap()), ["b/1"]);

        // A watch ends even if nothing is written, and the very next request is denied.
        root.ok(RevokeRequest { role: "ann".into(), rights: owning("b/") });
        let ended = stream.next().unwrap();
        assert_eq!((ended.watch_id, ended.canceled), (1, true));
        root.ok(AuthUserRevokeRoleRequest { name: "ann".into(), role: "ann".into() });
        assert_eq!(ann.refusal(RangeRequest::key("c/1")), Some(denied()));
        assert!(stream.next().unwrap().canceled);

        let (name, password) = ("ann".into(), "new".into());
        root.ok(AuthUserChangePasswordRequest { name, password, ..Default::default() });
        assert_eq!(stream.next().unwrap_err().0, Code::Unauthenticated);
        assert!(ann.refusal(StatusRequest {}).unwrap().1.contains("authentication failed"));
    });
}

#[test]
fn a_token_expires_but_the_streams_that_it_opened_go_on() {
    need!(isolation::enter());
    let limits = Limits { token_life: Duration::from_secs(1), ..config().limits };
    let site = Site::embedded(Config { limits, ..config() }, u64::MAX);
    let root = site.root();
    let (mut stream, _) = root.watch(watching("a/"));
    let login = AuthenticateRequest { name: "root".into(), password: Etcd::PASSWORD.into() };
    let token = root.ok(login).token;
    wait::until("the token to expire", || site.status_with_token(&token) == Code::Unauthenticated);
    stream.send(WatchAction::Create(watching("b/")));
    assert!(!stream.next().unwrap().canceled);
    root.put("b/1", "");
    assert_eq!(keys(&stream.next().unwrap()), ["b/1"]);
}

#[test]
fn authentication_stays_on_if_the_users_are_deleted_behind_the_gate() {
    need!(isolation::enter());
    let site = need!(Site::in_front(config, Options::default()));
    let ann = site.tenant(&site.root(), "ann", owning("a/"));
    ann.put("a/1", "");
    site.etcd.as_ref().unwrap().etcdctl_ok(&["del", "--prefix", ""]);
    assert_eq!(ann.ok(RangeRequest::prefix("a/")).count, 0);
    assert_eq!(ann.refusal(RangeRequest::key("b")), Some(denied()));
}

#[test]
fn a_token_may_be_given_as_a_bearer_token() {
    need!(isolation::enter());
    let site = Site::embedded(config(), u64::MAX);
    let login = AuthenticateRequest { name: "root".into(), password: Etcd::PASSWORD.into() };
    let token = site.root().ok(login).token;
    assert_eq!(site.status_with_token(&format!("Bearer {token}")), Code::Ok);
    assert_eq!(site.status_with_token(&format!("Bearer {}", &token[4..])), Code::Unauthenticated);
}
