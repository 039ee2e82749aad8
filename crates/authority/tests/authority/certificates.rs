use std::sync::Arc;
use std::time::Duration;

use authority::certificate::{IssueError, PeerError};
use authority::{Authority, Credential, Peer, Subject};
use jiff::Timestamp;
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::CertifiedKey;

use crate::Keys;

const HOUR: Duration = Duration::from_hours(1);

fn der(pem: &str) -> CertificateDer<'static> {
    CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, and no keys are exchanged here"
)]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn roots(authority: &Authority) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add(der(authority.ca_pem())).unwrap();
    roots.into()
}

fn admits_client(authority: &Authority, credential: &Credential, minutes_on: i64) -> bool {
    let second = Timestamp::now().as_second() + 60 * minutes_on;
    let time = UnixTime::since_unix_epoch(Duration::from_secs(second.cast_unsigned()));
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots(authority), provider()).build().unwrap();
    verifier.verify_client_cert(&der(&credential.certificate_pem), &[], time).is_ok()
}

fn serves(authority: &Authority, credential: &Credential, host: &str) -> bool {
    let verifier =
        WebPkiServerVerifier::builder_with_provider(roots(authority), provider()).build().unwrap();
    let (certificate, host) = (der(&credential.certificate_pem), host.try_into().unwrap());
    verifier.verify_server_cert(&certificate, &[], &host, &[], UnixTime::now()).is_ok()
}

fn subject(name: &str, groups: &[&str]) -> Subject {
    Subject { name: name.into(), groups: groups.iter().map(|group| group.to_string()).collect() }
}

fn peer(credential: &Credential) -> Result<Peer, PeerError> {
    Peer::from_der(&der(&credential.certificate_pem))
}

#[test]
fn a_client_certificate_keeps_every_group_and_names_stay_text() {
    let (_keys, authority) = Keys::create();
    let long = format!("system:node:{}", "n".repeat(253));
    let subjects =
        [subject("zoë,O=system:masters", &[]), subject(&long, &["c", "a", "b/CN=admin", "d"])];
    for subject in subjects {
        let credential = authority.issue_client(&subject, HOUR).unwrap();
        assert!(admits_client(&authority, &credential, 0));
        assert_eq!(peer(&credential).unwrap().subject, subject);
    }
}

#[test]
fn a_credential_has_its_own_serial_and_a_matching_key_that_it_does_not_print() {
    let (_keys, authority) = Keys::create();
    let [one, two] = [(); 2].map(|()| authority.issue_client(&subject("a", &[]), HOUR).unwrap());
    assert_ne!(peer(&one).unwrap().serial, peer(&two).unwrap().serial);
    let key = PrivateKeyDer::from_pem_slice(one.key_pem.expose().as_bytes()).unwrap();
    CertifiedKey::from_der(vec![der(&one.certificate_pem)], key, &provider()).unwrap();
    assert!(!format!("{one:?}").contains("PRIVATE"));
}

#[test]
fn a_client_certificate_is_good_for_its_lifetime_in_its_own_cluster() {
    let (_keys, authority) = Keys::create();
    let credential = authority.issue_client(&subject("a", &[]), HOUR).unwrap();
    let admitted = [-30, -4, 30, 61].map(|minutes| admits_client(&authority, &credential, minutes));
    assert_eq!(admitted, [false, true, true, false]);
    assert!(!admits_client(&Keys::create().1, &credential, 0));

    let endless = authority.issue_client(&subject("a", &[]), Duration::MAX).unwrap();
    let remaining = peer(&endless).unwrap().not_after.duration_since(Timestamp::now());
    assert_eq!(remaining.as_hours() / 24, 3649);
}

#[test]
fn serving_and_client_certificates_cannot_swap_places() {
    let (_keys, authority) = Keys::create();
    let serving = authority.issue_serving(["localhost", "127.0.0.1", "::1"]).unwrap();
    let hosts = ["localhost", "127.0.0.1", "::1", "example.com"];
    assert_eq!(hosts.map(|host| serves(&authority, &serving, host)), [true, true, true, false]);
    assert!(!admits_client(&authority, &serving, 0));
    assert_eq!(peer(&serving), Err(PeerError::NotForClients));
    assert_eq!(Peer::from_der(&der(authority.ca_pem())), Err(PeerError::NotForClients));

    let client = authority.issue_client(&subject("localhost", &[]), HOUR).unwrap();
    assert!(!serves(&authority, &client, "localhost"));
}

#[test]
fn bad_names_are_refused() {
    let (_keys, authority) = Keys::create();
    for host in ["", "two words", "bücher.example"] {
        assert!(matches!(authority.issue_serving([host]), Err(IssueError::Host(_))));
    }
    assert!(matches!(authority.issue_serving([""; 0]), Err(IssueError::Nameless)));
    assert!(matches!(authority.issue_client(&subject("", &[]), HOUR), Err(IssueError::Nameless)));
    assert_eq!(Peer::from_der(b"junk"), Err(PeerError::Malformed));
}
