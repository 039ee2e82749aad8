//! The values themselves. A key pair is its private half, then its public half.

use std::iter;

use base64::prelude::{BASE64_STANDARD, Engine};
use objects::generated::{Algorithm, Encoding};
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{PKCS_ECDSA_P256_SHA256, PublicKeyData};
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::json;
use ssh_key::PrivateKey;
use ssh_key::private::Ed25519Keypair;

use crate::control::Key;

/// The DER that comes before the 32 bytes of an Ed25519 key, from RFC 8410. The private key is in
/// the first version of PKCS #8, since many readers refuse the second.
const ED25519_PRIVATE: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
const ED25519_PUBLIC: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

const RANDOMNESS: &str = "the server's TLS has already drawn random bytes from the system";

pub(super) fn random(length: usize, encoding: Encoding) -> Vec<u8> {
    match encoding {
        // Passing over the other bytes leaves each character equally likely.
        Encoding::Alphanumeric => iter::repeat_with(|| bytes(256))
            .flatten()
            .filter(u8::is_ascii_alphanumeric)
            .take(length)
            .collect(),
        Encoding::Hex => {
            bytes(length).iter().flat_map(|byte| format!("{byte:02x}").into_bytes()).collect()
        }
        Encoding::Base64 => BASE64_STANDARD.encode(bytes(length)).into(),
        Encoding::Raw => bytes(length),
    }
}

pub(super) fn ssh_key(comment: &str) -> [Vec<u8>; 2] {
    let encode = || {
        let pair = Ed25519Keypair::try_from(ed25519().concat().as_slice())?;
        let key = PrivateKey::new(pair.into(), comment)?;
        let private = key.to_openssh(ssh_key::LineEnding::LF)?;
        let public = key.public_key().to_openssh()? + "\n";
        ssh_key::Result::Ok([private.as_bytes().to_vec(), public.into()])
    };
    encode().expect("any Ed25519 pair can be encoded")
}

pub(super) fn signing_key(algorithm: Algorithm) -> [Vec<u8>; 2] {
    let [private, public] = match algorithm {
        Algorithm::EcdsaP256 => {
            let pair = rcgen::KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).expect(RANDOMNESS);
            [pair.serialize_der(), pair.subject_public_key_info()]
        }
        Algorithm::Ed25519 => {
            let [seed, public] = ed25519();
            [[ED25519_PRIVATE, &seed].concat(), [ED25519_PUBLIC, &public].concat()]
        }
    };
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    [Pem::new("PRIVATE KEY", private), Pem::new("PUBLIC KEY", public)]
        .map(|block| pem::encode_config(&block, config).into())
}

pub(super) fn kubeconfig(server: &str, ca_pem: &str, account: &Key, token: &str) -> Vec<u8> {
    let Key { namespace, name } = account;
    let ca = BASE64_STANDARD.encode(ca_pem);
    let context = json!({"cluster": "bulkhead", "user": name, "namespace": namespace});
    let document = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": context}],
        "clusters": [{"name": "bulkhead", "cluster": {"server": server, "certificate-authority-data": ca}}],
        "users": [{"name": name, "user": {"token": token}}],
    });
    objects::codec::to_yaml(&document).into()
}

fn ed25519() -> [Vec<u8>; 2] {
    let seed = bytes(32);
    let pair = Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are a seed");
    [seed, pair.public_key().as_ref().to_vec()]
}

fn bytes(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    SystemRandom::new().fill(&mut bytes).expect(RANDOMNESS);
    bytes
}
