//! Nodes with real credentials, from their enrolment to their revocation.

mod invitations;
mod peers;
mod receipts;
mod removal;
mod requests;

use authority::Peer;
use authority::certificate::OwnKey;
use authority::invitation::Invitation;
use objects::enrolment::{Revoked, object};
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::api::{ACCOUNTS, Api, Client, Reply};

const ENROLMENTS: &str = "/apis/bulkhead.dev/v1/enrolments";
const REVOCATIONS: &str = "/apis/bulkhead.dev/v1/revocations";
const NODES: &str = "/api/v1/nodes";

/// A node that has joined.
struct Member {
    name: String,
    certificate: Peer,
    client: Client,
}

/// Stores an Enrolment with an invitation and what else `spec` has.
async fn invite(api: &Api, node: &str, mut spec: Value) -> Invitation {
    let secret = Invitation::new_secret().unwrap();
    spec["invitation"]["digest"] = authority::digest(secret.expose()).into();
    let stored = api.admin.create(ENROLMENTS, &object(node, spec)).await;
    let described = api.admin.get(&format!("{ENROLMENTS}/{node}/certificate")).await.expect(200);
    let ca_pem = described.text("/status/authority").to_owned();
    Invitation { node: node.to_owned(), enrolment: stored.uid().to_owned(), secret, ca_pem }
}

async fn ask(client: &Client, node: &str, key: &OwnKey) -> Reply {
    let request = json!({"spec": {"request": key.request().unwrap()}});
    client.post(&format!("{ENROLMENTS}/{node}/certificate"), &request).await
}

async fn spend(api: &Api, invitation: &Invitation, key: &OwnKey) -> Reply {
    ask(&api.bearer(invitation.to_token().expose()), &invitation.node, key).await
}

fn new_key() -> OwnKey {
    OwnKey::generate().unwrap()
}

async fn join(api: &Api, node: &str) -> Member {
    let invitation = invite(api, node, json!({})).await;
    Member::of(api, spend(api, &invitation, &new_key()).await)
}

impl Member {
    fn of(api: &Api, issued: Reply) -> Self {
        let issued = issued.expect(201);
        let certificate = Peer::from_pem(issued.text("/status/certificate").as_bytes()).unwrap();
        Self { name: issued.name().to_owned(), client: holder(api, &certificate), certificate }
    }

    fn revocation(&self) -> Revoked<'_> {
        Revoked::Enrolment(&self.certificate.uid)
    }

    /// The client of a pod of its own.
    async fn run(&self, api: &Api, pod: &Value) -> Client {
        let bound = json!({"kind": "Pod", "name": pod.name(), "uid": pod.uid()});
        let request = json!({"spec": {"boundObjectRef": bound}});
        let issued = self.client.create(&format!("{ACCOUNTS}/default/token"), &request).await;
        api.bearer(issued.text("/status/token"))
    }

    /// Revokes it, and waits until it has been removed.
    async fn revoke(&self, api: &Api) {
        api.admin.create(REVOCATIONS, &self.revocation().to_object(Some(&self.name))).await;
        until_removed(api, &self.name).await;
    }
}

#[tokio::test]
async fn a_nodes_share_has_room_for_few_watches_of_a_whole_kind_and_many_of_one_object() {
    let api = Api::start_with(|config| config.shares.node.watches = 20).await;
    let (hog, other) = (join(&api, "hog").await.client, join(&api, "other").await.client);
    let mut open = vec![hog.watch("/api/v1/services", "").await];
    let second = hog.open("GET", "/api/v1/services?watch=1", bytes::Bytes::new()).await;
    assert_eq!(second.status(), 429);
    for _ in 0..4 {
        open.push(hog.watch(NODES, "fieldSelector=metadata.name%3Dhog").await);
    }
    open.push(other.watch("/api/v1/services", "").await);
}

fn holder(api: &Api, certificate: &Peer) -> Client {
    Client { connection: api.server.connect_certified(certificate.clone()), headers: Vec::new() }
}

async fn until_removed(api: &Api, node: &str) {
    let mut changes = api
        .admin
        .watch(ENROLMENTS, "sendInitialEvents=false&resourceVersionMatch=NotOlderThan")
        .await;
    while api.admin.get(&format!("{ENROLMENTS}/{node}")).await.code == 200 {
        changes.next().await;
    }
}

/// The message of a 401.
#[track_caller]
fn refusal(reply: Reply) -> String {
    reply.expect(401).text("/message").to_owned()
}
