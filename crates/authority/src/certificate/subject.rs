//! Who a certificate names, and how that is encoded.

use rcgen::SigningKey;
use yasna::models::ObjectIdentifier;

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const ORGANIZATION: &[u64] = &[2, 5, 4, 10];
/// The attribute from which Kubernetes reads a user's uid.
pub(super) const UID: &[u64] = &[1, 3, 6, 1, 4, 1, 57683, 2];
/// The subject follows the version, serial number, algorithm, issuer and validity (RFC 5280, 4.1).
const SUBJECT_FIELD: usize = 5;
/// In a request it follows the version (RFC 2986, 4.1).
const REQUEST_SUBJECT_FIELD: usize = 1;

/// A user, as Kubernetes reads one from a certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    /// The common name.
    pub name: String,
    /// The organizations.
    pub groups: Vec<String>,
}

impl Subject {
    /// Makes this the subject of `certificate`, with `uid` unless that is empty, and signs it again.
    ///
    /// rcgen keeps one value for each type of attribute, so it would lose all groups but the last.
    pub(super) fn replace_in(
        &self,
        certificate: &[u8],
        uid: &str,
        key: &impl SigningKey,
    ) -> Result<Vec<u8>, rcgen::Error> {
        self.replace_field(SUBJECT_FIELD, certificate, uid, key)
    }

    /// The same for a certificate request.
    pub(super) fn replace_in_request(
        &self,
        request: &[u8],
        key: &impl SigningKey,
    ) -> Result<Vec<u8>, rcgen::Error> {
        self.replace_field(REQUEST_SUBJECT_FIELD, request, "", key)
    }

    fn replace_field(
        &self,
        field: usize,
        signed: &[u8],
        uid: &str,
        key: &impl SigningKey,
    ) -> Result<Vec<u8>, rcgen::Error> {
        let mut parts = split_sequence(signed)?;
        let mut fields = split_sequence(&parts[0])?;
        fields[field] = self.to_der(uid);
        parts[0] = join_sequence(&fields);
        let signature = key.sign(&parts[0])?;
        parts[2] =
            yasna::construct_der(|der| der.write_bitvec_bytes(&signature, 8 * signature.len()));
        Ok(join_sequence(&parts))
    }

    fn to_der(&self, uid: &str) -> Vec<u8> {
        let groups = self.groups.iter().map(|group| (ORGANIZATION, &**group));
        let uid = (!uid.is_empty()).then_some((UID, uid));
        let attributes =
            groups.chain([(COMMON_NAME, &*self.name)]).chain(uid).map(|(kind, value)| {
                yasna::construct_der(|der| {
                    der.write_set(|set| {
                        set.next().write_sequence(|pair| {
                            pair.next().write_oid(&ObjectIdentifier::from_slice(kind));
                            pair.next().write_utf8_string(value);
                        });
                    });
                })
            });
        join_sequence(&attributes.collect::<Vec<_>>())
    }
}

fn split_sequence(der: &[u8]) -> Result<Vec<Vec<u8>>, rcgen::Error> {
    yasna::parse_der(der, |der| der.collect_sequence_of(|item| item.read_der()))
        .map_err(|_| rcgen::Error::CouldNotParseCertificate)
}

fn join_sequence(items: &[Vec<u8>]) -> Vec<u8> {
    yasna::construct_der(|der| {
        der.write_sequence(|sequence| {
            items.iter().for_each(|item| sequence.next().write_der(item))
        });
    })
}
