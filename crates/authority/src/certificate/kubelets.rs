//! A second root, for what passes between servers and stock kubelets.
//!
//! Nobody else trusts it. So a kubelet's serving certificate cannot pass for a server, a server's
//! certificate for dialling opens nothing here, and no user's certificate opens a kubelet, which
//! would not hear of its revocation. It is the cluster's key under another name, and chains are
//! built by name, so there is no further key to keep.

use std::time::Duration;

use rcgen::KeyPair;

use super::{Ca, Credential, IssueError, Subject, root};
use crate::{Authority, digest};

impl Authority {
    /// The root certificate for kubelets. Each call gives another that is just as good.
    pub fn kubelet_ca_pem(&self) -> Result<String, IssueError> {
        Ok(self.ca.for_kubelets()?.pem)
    }

    /// Issues a certificate that authenticates a client to kubelets alone.
    pub fn issue_kubelet_client(
        &self,
        subject: &Subject,
        lifetime: Duration,
    ) -> Result<Credential, IssueError> {
        self.ca.for_kubelets()?.issue_client(subject, lifetime)
    }
}

impl Ca {
    pub(super) fn for_kubelets(&self) -> Result<Self, IssueError> {
        let key = KeyPair::try_from(self.issuer.key().serialized_der())?;
        let name = format!("bulkhead-kubelets-{:.8}", digest(key.public_key_raw()));
        let mut params = root(name)?;
        params.not_after = self.not_after;
        let der = params.self_signed(&key)?.der().to_vec();
        Self::new(&der, key).map_err(|_| rcgen::Error::CouldNotParseCertificate.into())
    }
}
