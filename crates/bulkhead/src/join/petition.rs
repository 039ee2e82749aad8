//! Asks a cluster's servers to certify a node's key, until one does or none ever will.

use std::collections::HashSet;
use std::slice;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use authority::Credential;
use authority::certificate::OwnKey;
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::Value;

use super::failure::Failure;
use crate::api::{Answer, Api};
use crate::up::RestartPause;
use crate::{enrolment, kubeconfig, terminal};

const ANSWER_TIME: Duration = Duration::from_secs(15);

/// As far as certificates are backdated.
const HARMLESS_SKEW: SignedDuration = SignedDuration::from_mins(5);

pub(super) struct Petition<'a> {
    pub(super) servers: &'a [String],
    pub(super) ca_pem: &'a str,
    pub(super) node: &'a str,
    /// What shows the right to ask, as a kubeconfig's user: the invitation, or the last certificate.
    pub(super) user: Value,
    /// Whether an invitation is spent for a stock kubelet.
    pub(super) is_kubelet: bool,
}

impl Petition<'_> {
    /// Retries through whatever may pass, and warns of each such failure once.
    pub(super) async fn press(&self, key: &OwnKey) -> Result<Credential> {
        let mut request = enrolment::certificate_request(key)?;
        request.set("/spec/kubelet", self.is_kubelet.then_some(true));
        let (mut pause, mut told) = (RestartPause::default(), HashSet::new());
        loop {
            let mut failures = Vec::new();
            for server in self.servers {
                match self.ask(server, &request).await {
                    Ok(certificate) => return Ok(key.certified_by(certificate)),
                    // All servers share one state, so the others would say the same.
                    Err(refused @ Failure::Refused(_)) => bail!("{server} {refused}"),
                    Err(failure) => failures.push((server, failure)),
                }
            }
            let is_hopeless = !failures.iter().any(|(_, failure)| failure.may_pass());
            for (server, failure) in failures {
                if is_hopeless {
                    bail!("{server} {failure}");
                }
                if told.insert((server, std::mem::discriminant(&failure))) {
                    terminal::warning(format_args!("still trying: {server} {failure}"));
                }
            }
            tokio::time::sleep(pause.after(Duration::ZERO)).await;
        }
    }

    /// What keeps the node from each of the servers that it cannot talk to now. Asks for nothing.
    pub(super) async fn obstacles(&self) -> Vec<(&String, Failure)> {
        let answers = join_all(self.servers.iter().map(|server| self.send(server, None))).await;
        let answers = self.servers.iter().zip(answers);
        answers.filter_map(|(server, answer)| Some((server, answer.err()?))).collect()
    }

    /// Sends a request for a certificate, or with none a mere greeting.
    async fn send(&self, server: &String, request: Option<&Value>) -> Result<Answer, Failure> {
        let asking = async {
            let servers = slice::from_ref(server);
            let config = kubeconfig::document(servers, self.ca_pem, self.node, self.user.clone());
            let api = Api::through(serde_json::from_value(config)?).await?;
            match request {
                Some(request) => api.create(&enrolment::certificate(self.node), request).await,
                None => api.get("/version").await,
            }
        };
        let answer = tokio::time::timeout(ANSWER_TIME, asking).await;
        let answer = answer.unwrap_or_else(|_| Err(anyhow!("it did not answer in time")));
        answer.map_err(|error| Failure::of_connection(&error))
    }

    async fn ask(&self, server: &String, request: &Value) -> Result<String, Failure> {
        let answer = self.send(server, Some(request)).await?;
        if !answer.status.is_success() {
            return Err(Failure::of_answer(&answer));
        }
        let skew =
            answer.body.time("/status/time").map(|time| Timestamp::now().duration_since(time));
        if let Some(skew) = skew.filter(|skew| skew.abs() > HARMLESS_SKEW) {
            let minutes = skew.as_mins().abs();
            terminal::warning(format_args!(
                "this machine's clock is {minutes} minutes from that of {server}; set both by NTP"
            ));
        }
        Ok(answer.body.text("/status/certificate").to_owned())
    }
}
