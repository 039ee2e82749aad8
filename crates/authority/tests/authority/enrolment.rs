use std::time::Duration;

use authority::certificate::{OwnKey, Request, Side};
use authority::invitation::{Invitation, TokenError};
use authority::{Peer, Subject};
use rcgen::{CertificateParams, DnType, KeyPair};

use crate::Keys;

const HOUR: Duration = Duration::from_hours(1);

#[test]
fn a_token_reads_back_and_any_slip_in_it_is_noticed() {
    let (_keys, authority) = Keys::create();
    let invitation = Invitation {
        node: "edge-1.example.test".into(),
        enrolment: "the-uid".into(),
        secret: Invitation::new_secret().unwrap(),
        ca_pem: authority.ca_pem().into(),
    };
    let token = invitation.to_token().expose().clone();
    let read: Invitation = format!(" {token}\r\n").parse().unwrap();
    assert_eq!((&*read.node, &*read.ca_pem), ("edge-1.example.test", authority.ca_pem()));
    assert_eq!(read.to_token().expose(), &token);
    assert!(!format!("{read:?}").contains(invitation.secret.expose()));

    for at in 0..token.len() {
        let expected = if at < 4 { TokenError::Foreign } else { TokenError::Mistyped };
        let other = if &token[at..=at] == "a" { "b" } else { "a" };
        let slips =
            [other, "", "é"].map(|slip| format!("{}{slip}{}", &token[..at], &token[at + 1..]));
        for slip in slips.iter().map(String::as_str).chain([&token[..at]]) {
            assert_eq!(slip.parse::<Invitation>().unwrap_err(), expected, "{slip}");
        }
    }
}

#[test]
fn an_enrolments_uid_is_the_signers_word_and_never_the_requests() {
    let (_keys, authority) = Keys::create();
    let mut greedy = CertificateParams::default();
    let uid = DnType::CustomDnType(vec![1, 3, 6, 1, 4, 1, 57683, 2]);
    greedy.distinguished_name.push(uid, "stolen");
    let pem = greedy.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    let request = Request::from_pem(pem.as_bytes()).unwrap();
    let peer = |request: &Request| {
        Peer::from_pem(authority.sign(request, Side::Client, false, HOUR).unwrap().as_bytes())
            .unwrap()
    };
    assert_eq!(peer(&request).uid, "");

    let subject = Subject { name: "system:node:a".into(), groups: vec!["system:nodes".into()] };
    let enrolled = peer(&request.enrolled(subject.clone(), "given"));
    assert_eq!((enrolled.subject, &*enrolled.uid), (subject, "given"));
}

#[test]
fn a_key_that_is_read_back_is_the_same_key() {
    let digest = |key: &OwnKey| {
        Request::from_pem(key.request().unwrap().as_bytes()).unwrap().key_digest().unwrap()
    };
    let key = OwnKey::generate().unwrap();
    assert_eq!(digest(&OwnKey::from_pem(key.to_pem().expose()).unwrap()), digest(&key));
    assert_ne!(digest(&OwnKey::generate().unwrap()), digest(&key));
}
