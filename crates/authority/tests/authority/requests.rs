use std::time::Duration;

use authority::certificate::{IssueError, MalformedRequest, Request, Side};
use authority::{Peer, Subject};
use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, PublicKeyData,
};
use x509_parser::parse_x509_certificate;

use crate::Keys;

const HOUR: Duration = Duration::from_hours(1);

/// For `ann`, in the groups `dev` and `ops`, at the host `ann.test`.
fn wish() -> CertificateParams {
    let mut params = CertificateParams::new(["ann.test".to_owned()]).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "dev");
    params.distinguished_name.push(DnType::CustomDnType(vec![2, 5, 4, 10]), "ops");
    params.distinguished_name.push(DnType::CommonName, "ann");
    params
}

fn request(params: &CertificateParams, key: &KeyPair) -> Request {
    Request::from_pem(params.serialize_request(key).unwrap().pem().unwrap().as_bytes()).unwrap()
}

#[test]
fn a_certificate_has_the_key_subject_and_names_of_its_request_and_nothing_else_of_it() {
    let (_keys, authority) = Keys::create();
    let mut greedy = wish();
    greedy.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    greedy.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    greedy.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    greedy.custom_extensions = vec![CustomExtension::from_oid_content(&[1, 2, 3], vec![5, 0])];
    for algorithm in
        [&rcgen::PKCS_ECDSA_P256_SHA256, &rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ED25519]
    {
        let key = KeyPair::generate_for(algorithm).unwrap();
        let request = request(&greedy, &key);
        assert!(request.has_hosts() && !request.has_other_names());
        let der = pem::parse(authority.sign(&request, Side::Client, false, HOUR).unwrap()).unwrap();

        let subject = Subject { name: "ann".into(), groups: vec!["dev".into(), "ops".into()] };
        assert_eq!(Peer::from_der(der.contents()).unwrap().subject, subject);
        let (_, issued) = parse_x509_certificate(der.contents()).unwrap();
        assert_eq!(issued.public_key().raw, key.subject_public_key_info());
        assert_eq!(
            issued.subject_alternative_name().unwrap().unwrap().value.general_names.len(),
            1
        );
        assert!(!issued.is_ca() && !issued.key_usage().unwrap().unwrap().value.key_cert_sign());
        assert!(!issued.extended_key_usage().unwrap().unwrap().value.server_auth);
        assert!(issued.extensions().iter().all(|it| it.oid.to_id_string() != "1.2.3"));
    }
}

#[test]
fn a_request_that_is_altered_nameless_or_no_request_is_refused() {
    let (_keys, authority) = Keys::create();
    let key = KeyPair::generate().unwrap();
    let sign = |request: &Request| authority.sign(request, Side::Server, true, HOUR);
    assert!(sign(&request(&wish(), &key)).is_ok());

    let mut der = wish().serialize_request(&key).unwrap().der().to_vec();
    let group = der.windows(3).position(|text| text == b"dev").unwrap();
    der[group] = b'r';
    let altered = pem::encode(&pem::Pem::new("CERTIFICATE REQUEST", der));
    let altered = Request::from_pem(altered.as_bytes()).unwrap();
    assert!(matches!(sign(&altered), Err(IssueError::Unproven)));

    let mut two_names = wish();
    two_names.distinguished_name.push(DnType::CustomDnType(vec![2, 5, 4, 3]), "bob");
    assert!(matches!(sign(&request(&two_names, &key)), Err(IssueError::Nameless)));
    assert_eq!(Request::from_pem(authority.ca_pem().as_bytes()).err(), Some(MalformedRequest));
}
