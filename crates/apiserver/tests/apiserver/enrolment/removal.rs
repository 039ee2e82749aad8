//! What revoking a node ends, and what it leaves.

use apiserver::Server;
use objects::enrolment::{NODE_REVOKED, Revoked};
use objects::meta::Meta;
use serde_json::json;
use store::{Entry, Range, Txn};

use super::receipts::to_rotate;
use super::{
    ENROLMENTS, Member, NODES, REVOCATIONS, holder, invite, join, new_key, refusal, spend,
    until_removed,
};
use crate::api::{Api, Client, PODS, SECRETS, named, pod, rule};
use crate::rationed::Rationed;
use crate::sharing::{config, sharing};
use crate::tokens::{bound_to, mint};

#[tokio::test]
async fn revoking_ends_a_nodes_credentials_and_pods_and_a_new_invitation_revives_none() {
    let api = Api::start().await;
    let (a, b) = (join(&api, "a").await, join(&api, "b").await);
    let mut pods = Vec::new();
    for (member, name) in [(&a, "plain"), (&a, "held"), (&b, "other")] {
        let mut wanted = pod(name, &member.name);
        if name == "held" {
            wanted["metadata"]["finalizers"] = json!(["example.test/hold"]);
        }
        pods.push(member.run(&api, &api.admin.create(PODS, &wanted).await).await);
    }
    for Member { name, client, .. } in [&a, &b] {
        client.create(NODES, &named(name)).await;
    }
    let hold = json!({"metadata": {"finalizers": ["example.test/hold"]}});
    api.admin.merge(&format!("{NODES}/a"), &hold).await.expect(200);

    a.revoke(&api).await;
    assert_eq!(api.admin.names(NODES).await, ["b"]);
    assert_eq!(api.admin.names(PODS).await, ["held", "other"]);
    let held = api.admin.get(&format!("{PODS}/held")).await.body;
    assert!(held.is_terminating() && held.condition_holds("DisruptionTarget"));
    assert_eq!(held.text("/status/phase"), "Failed");

    let reborn = join(&api, "a").await;
    for (client, code) in [
        (&a.client, 401),
        (&pods[0], 401),
        (&pods[1], 401),
        (&pods[2], 200),
        (&b.client, 200),
        (&reborn.client, 200),
    ] {
        assert_eq!(client.get("/api").await.code, code);
    }
    assert!(refusal(a.client.get("/api").await).starts_with(NODE_REVOKED));
    reborn.client.get(&format!("{SECRETS}/held")).await.expect(403);
}

#[tokio::test]
async fn withdrawing_an_unspent_invitation_leaves_what_was_prepared_for_the_node() {
    let api = Api::start().await;
    let invitation = invite(&api, "a", json!({})).await;
    api.admin.create(NODES, &named("a")).await;
    api.admin.create(PODS, &pod("web", "a")).await;
    api.admin
        .create(REVOCATIONS, &Revoked::Enrolment(&invitation.enrolment).to_object(Some("a")))
        .await;
    until_removed(&api, "a").await;
    assert!(refusal(spend(&api, &invitation, &new_key()).await).contains("withdrawn"));
    assert_eq!([api.admin.names(NODES).await, api.admin.names(PODS).await], [["a"], ["web"]]);
}

async fn entries(api: &Api) -> Vec<Entry> {
    let page = api.store.range(Range::prefix("/registry/")).await.unwrap();
    assert!(page.next.is_none());
    page.entries
}

#[tokio::test]
async fn an_older_state_with_the_newer_revocations_readmits_nobody() {
    let api = Api::start().await;
    let (a, b) = (join(&api, "a").await, join(&api, "b").await);
    a.client.create(NODES, &named("a")).await;
    api.admin.create(PODS, &pod("web", "a")).await;
    let invitation = invite(&api, "c", json!({})).await;
    let older = entries(&api).await;

    a.revoke(&api).await;
    let c = Member::of(&api, spend(&api, &invitation, &new_key()).await);
    let newer = entries(&api).await.into_iter().filter(|it| apiserver::outlives_restore(&it.key));
    let merged =
        std::collections::BTreeMap::from_iter(newer.chain(older).map(|it| (it.key, it.value)));

    let folder = api.stop().await;
    std::fs::remove_dir_all(folder.path().join("store")).unwrap();
    let store =
        store::Embedded::open(folder.path().join("store"), store::Options::default()).unwrap();
    let restore = merged.into_iter().fold(Txn::new(), |txn, (key, value)| txn.put(key, value));
    let _ = store::Store::commit(&store, restore).await.unwrap();
    store::Store::close(&store).await.unwrap();

    let api = Api::open(folder, |_| {}).await.unwrap();
    for (member, code) in [(&a, 401), (&b, 200), (&c, 200)] {
        assert_eq!(
            holder(&api, &member.certificate).get("/api").await.code,
            code,
            "{}",
            member.name
        );
    }
    assert!(refusal(spend(&api, &invitation, &new_key()).await).contains("already been used"));
    until_removed(&api, "a").await;
    assert!(api.admin.names(NODES).await.is_empty() && api.admin.names(PODS).await.is_empty());
    assert_eq!(api.admin.names(ENROLMENTS).await, ["b", "c"]);
}

#[tokio::test]
async fn what_an_unscoped_pod_has_minted_ends_with_its_node_and_counts_among_its_reads() {
    let api = Api::start().await;
    let (a, b) = (join(&api, "a").await, join(&api, "b").await);
    api.grant("all", "system:serviceaccount:default:default", rule(&["*"], "*")).await;
    api.admin.create(SECRETS, &named("db")).await;
    let on_a = a.run(&api, &api.admin.create(PODS, &pod("web", "a")).await).await;
    let far = api.admin.create(PODS, &pod("far", "b")).await;
    let on_b = b.run(&api, &far).await;

    let minted = async |minter, spec| api.bearer(&mint(minter, "default", spec).await);
    let unbound = minted(&on_a, json!({})).await;
    let disguised = minted(&on_a, bound_to(&far)).await;
    let second_hand = minted(&disguised, json!({})).await;
    let honest = minted(&on_b, json!({})).await;
    second_hand.get(&format!("{SECRETS}/db")).await.expect(200);

    a.revoke(&api).await;
    for (client, code) in [(&unbound, 401), (&disguised, 401), (&second_hand, 401), (&honest, 200)]
    {
        assert_eq!(client.get("/api").await.code, code);
    }
    assert_eq!(to_rotate(&api, &a).await, ["db"]);
}

#[tokio::test]
async fn a_write_that_is_on_its_way_when_its_node_or_certificate_is_revoked_is_not_stored() {
    let api = Api::start_with(|config| config.sharing = sharing("first")).await;
    let store = Rationed::new(&api.store, usize::MAX);
    let slow = Server::start(config(store.clone(), api.folder.path(), "slow")).await.unwrap();
    for (name, is_by_serial) in [("a", false), ("b", true)] {
        let member = join(&api, name).await;
        let connection = slow.connect_certified(member.certificate.clone());
        let node = Client { connection, headers: Vec::new() };

        let gate = store.gate.lock().await;
        let revoke = async {
            store.waiting.notified().await;
            if is_by_serial {
                let revocation = Revoked::Certificate(&member.certificate.serial).to_object(None);
                api.admin.create(REVOCATIONS, &revocation).await;
            } else {
                member.revoke(&api).await;
            }
            drop(gate);
        };
        let own = named(name);
        let (created, ()) = tokio::join!(node.post(NODES, &own), revoke);
        created.expect(401);
        assert!(api.admin.names(NODES).await.is_empty());
    }
}
