//! How little a caller gets before it has shown a credential.

use store::etcd::proto::*;
use testkit::{isolation, need, wait};
use tonic::Code;

use crate::fixture::{Site, config, in_both_modes, owning, watching};

#[test]
fn a_large_request_is_not_decoded_for_a_stranger() {
    in_both_modes(config, |site| {
        let (root, stranger) = (site.root(), site.user(None));
        // After this, its gate knows that authentication is on.
        assert!(stranger.refusal(StatusRequest {}).is_some());
        // Decoding this would end in "too many operations".
        let compare = Compare::new("a", CompareResult::Equal, Operand::Version(0));
        let bulky = TxnRequest { compare: vec![compare; 5000], ..Default::default() };
        assert_eq!(stranger.refusal(bulky).unwrap().1, "etcdserver: user name is empty");
        assert_eq!(site.metric(r#"denials_total{call="KV/Txn"}"#).last(), Some(&1));
        site.tenant(&root, "ann", owning("a/")).put("a/1", vec![0; 1 << 20]);

        let (name, password) = ("ann".into(), "x".repeat(10_000));
        let unusable = AuthUserChangePasswordRequest { name, password, ..Default::default() };
        assert_eq!(root.refusal(unusable).unwrap().0, Code::InvalidArgument);
    });
}

#[test]
fn one_address_has_only_so_many_calls_open_without_a_credential() {
    need!(isolation::enter());
    let site = Site::embedded(config(), u64::MAX);
    let ann = site.tenant(&site.root(), "ann", owning("a/"));
    ann.put("a/1", "");
    let (stranger, newcomer) = (site.user(None), site.user(Some("ann")));
    let held = Vec::from_iter((0..256).map(|_| stranger.watch(watching("a/"))));

    let refusal = stranger.stream(WatchRequest::from(WatchAction::Create(watching("a/")))).err();
    assert_eq!(refusal.unwrap().1, "etcdserver: user name is empty");
    assert_eq!(newcomer.refusal(StatusRequest {}).unwrap().1, "etcdserver: too many requests");
    ann.put("a/2", "");
    drop(held);
    wait::until("room for a login", || newcomer.refusal(StatusRequest {}).is_none());
}

#[test]
fn a_post_that_a_web_page_could_send_is_no_call() {
    need!(isolation::enter());
    let site = Site::embedded(config(), u64::MAX);
    // The body is a put of the key "a".
    let post = "POST /etcdserverpb.KV/Put HTTP/1.0\r\nContent-Type: text/plain\r\n\
                Content-Length: 8\r\n\r\n\0\0\0\0\x03\n\x01a";
    assert!(site.http(post)[0].starts_with("HTTP/1.0 404"));
    assert_eq!(site.user(None).ok(RangeRequest::key("a")).count, 0);
}
