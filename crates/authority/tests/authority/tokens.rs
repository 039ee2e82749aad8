use authority::token::{Bound, Claims, Reference, TokenError};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::Keys;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn claims() -> Claims {
    let reference = |name: &str, uid: &str| Reference { name: name.into(), uid: uid.into() };
    let bound = Bound {
        namespace: "shop".into(),
        serviceaccount: reference("web", "1"),
        pod: Some(reference("web-0", "2")),
        node: Some(reference("edge", "")),
        ..Bound::default()
    };
    Claims::new(bound, vec!["api".into()], "id".into(), at(1000), at(2000))
}

fn part(token: &str, index: usize) -> Value {
    serde_json::from_slice(&BASE64.decode(token.split('.').nth(index).unwrap()).unwrap()).unwrap()
}

fn edited(token: &str, index: usize, field: &str, value: &str) -> String {
    let mut json = part(token, index);
    json[field] = value.into();
    let mut parts: Vec<_> = token.split('.').map(String::from).collect();
    parts[index] = BASE64.encode(json.to_string());
    parts.join(".")
}

#[test]
fn the_payload_has_stocks_layout() {
    let token = Keys::create().1.sign_token(&claims()).unwrap();
    let expected = json!({
        "iss": "https://kubernetes.default.svc.cluster.local",
        "sub": "system:serviceaccount:shop:web",
        "aud": ["api"], "exp": 2000, "iat": 1000, "nbf": 1000, "jti": "id",
        "kubernetes.io": {
            "namespace": "shop",
            "serviceaccount": {"name": "web", "uid": "1"},
            "pod": {"name": "web-0", "uid": "2"},
            "node": {"name": "edge"},
        },
    });
    assert_eq!(part(&token, 1), expected);
}

#[test]
fn a_token_is_good_only_in_its_time() {
    let (_keys, authority) = Keys::create();
    let token = authority.sign_token(&claims()).unwrap();
    let verify = |second| authority.verify_token(&token, at(second));
    assert_eq!(verify(939), Err(TokenError::NotYetValid(at(1000))));
    assert_eq!([verify(940), verify(1999)], [Ok(claims()), Ok(claims())]);
    assert_eq!(verify(2000), Err(TokenError::Expired(at(2000))));
}

#[test]
fn tokens_that_are_not_exactly_ours_are_refused() {
    let (_keys, authority) = Keys::create();
    let token = authority.sign_token(&claims()).unwrap();
    let other_issuer = Claims { iss: "https://example.com".into(), ..claims() };
    let cases = [
        (edited(&token, 0, "alg", "none"), TokenError::Algorithm),
        (edited(&token, 0, "alg", "HS256"), TokenError::Algorithm),
        (edited(&token, 0, "kid", ""), TokenError::UnknownKey),
        (edited(&token, 0, "typ", "JWT"), TokenError::Signature),
        (edited(&token, 1, "sub", "admin"), TokenError::Signature),
        (token[..=token.rfind('.').unwrap()].into(), TokenError::Signature),
        (format!("{token}."), TokenError::Signature),
        (Keys::create().1.sign_token(&claims()).unwrap(), TokenError::UnknownKey),
        (authority.sign_token(&other_issuer).unwrap(), TokenError::Issuer),
        (String::new(), TokenError::Malformed),
        ("é.é.é".into(), TokenError::Malformed),
    ];
    for (token, error) in cases {
        assert_eq!(authority.verify_token(&token, at(1500)), Err(error), "{token}");
    }
}

#[test]
fn the_first_key_signs_and_every_key_verifies() {
    let ((old_keys, old), (new_keys, new)) = (Keys::create(), Keys::create());
    let both = old_keys.rotate("token.keys", &new_keys);
    assert!(both.verify_token(&old.sign_token(&claims()).unwrap(), at(1500)).is_ok());
    assert!(new.verify_token(&both.sign_token(&claims()).unwrap(), at(1500)).is_ok());
}
