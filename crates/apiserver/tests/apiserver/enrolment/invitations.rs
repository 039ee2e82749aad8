use std::time::Duration;

use objects::enrolment::{Revoked, object};
use objects::meta::Meta;
use serde_json::json;

use super::{ENROLMENTS, Member, NODES, REVOCATIONS, ask, invite, join, new_key, refusal, spend};
use crate::api::{Api, named, rule};

#[tokio::test]
async fn an_invitation_is_spent_by_one_key_which_may_ask_again() {
    let api = Api::start().await;
    let invitation = invite(&api, "a", json!({})).await;
    let keys = [(); 4].map(|()| new_key());
    let replies =
        futures::future::join_all(keys.iter().map(|key| spend(&api, &invitation, key))).await;
    let winners = Vec::from_iter(keys.iter().zip(&replies).filter(|(_, reply)| reply.code == 201));
    assert_eq!(winners.len(), 1, "{replies:?}");

    assert!(refusal(spend(&api, &invitation, &new_key()).await).contains("already been used"));
    let member = Member::of(&api, spend(&api, &invitation, winners[0].0).await);
    assert_eq!(member.certificate.subject.name, "system:node:a");
    member.client.create(NODES, &named("a")).await;
    assert!(api.admin.get(&format!("{ENROLMENTS}/a")).await.body.has("/status/joined"));
}

#[tokio::test]
async fn a_bad_invitation_says_what_is_wrong_with_it_and_spends_nothing() {
    let api = Api::start().await;
    let (good, other) = (invite(&api, "a", json!({})).await, invite(&api, "b", json!({})).await);
    let (mut guessed, mut renamed) = (good.clone(), good.clone());
    (guessed.secret, renamed.node) = (other.secret.clone(), "b".to_owned());
    for forged in [guessed, renamed] {
        assert!(refusal(spend(&api, &forged, &new_key()).await).contains("no such invitation"));
    }
    let bearer = api.bearer(good.to_token().expose());
    ask(&bearer, "b", &new_key()).await.expect(403);
    bearer.get("/api").await.expect(403);
    let path = format!("{ENROLMENTS}/a/certificate");
    bearer.post(&path, &json!({"spec": {"request": "junk"}})).await.expect(400);
    let request = json!({"spec": {"request": new_key().request().unwrap()}});
    let rehearsed = bearer.create(&format!("{path}?dryRun=All"), &request).await;
    assert!(!rehearsed.has("/status/certificate"));
    spend(&api, &good, &new_key()).await.expect(201);

    api.admin
        .create(REVOCATIONS, &Revoked::Invitation(&other.enrolment).to_object(Some("b")))
        .await;
    assert!(refusal(spend(&api, &other, &new_key()).await).contains("withdrawn"));

    let brief = invite(&api, "c", json!({"invitation": {"expirationSeconds": 1}})).await;
    let bearer = api.bearer(brief.to_token().expose());
    while bearer.get("/api").await.code == 403 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert!(refusal(spend(&api, &brief, &new_key()).await).contains("expired"));
}

#[tokio::test]
async fn a_node_has_its_invitations_labels_and_taints_however_it_registers() {
    let api = Api::start().await;
    let taint = json!({"key": "trust", "value": "low", "effect": "NoSchedule"});
    let spec = json!({"labels": {"example.test/site": "oslo"}, "taints": [taint]});
    api.admin.create(NODES, &named("early")).await;
    let mut members = Vec::new();
    for name in ["a", "early"] {
        let invitation = invite(&api, name, spec.clone()).await;
        members.push(Member::of(&api, spend(&api, &invitation, &new_key()).await));
    }
    let node = &members[0].client;
    let labelled = |key: &str| json!({"metadata": {"name": "a", "labels": {key: "paris"}}});
    node.post(NODES, &labelled("tier")).await.expect(403);
    node.create(NODES, &named("a")).await;
    api.admin.delete(&format!("{NODES}/a")).await.expect(200);
    node.create(NODES, &labelled("example.test/site")).await;

    for Member { name, client, .. } in &members {
        let path = format!("{NODES}/{name}");
        let stored = client.get(&path).await.expect(200);
        assert_eq!(stored.label("example.test/site"), Some("oslo"), "{name}");
        assert!(stored.items("/spec/taints").contains(&taint), "{name}");
        client.merge(&path, &json!({"spec": {"taints": null}})).await.expect(403);
        client.merge(&path, &json!({"metadata": {"labels": null}})).await.expect(403);
    }
}

#[tokio::test]
async fn a_node_renews_only_its_own_certificate_and_nobody_does_by_impersonating_it() {
    let api = Api::start().await;
    let (a, _b) = (join(&api, "a").await, join(&api, "b").await);
    let renewed = Member::of(&api, ask(&a.client, "a", &new_key()).await);
    assert_eq!(renewed.certificate.uid, a.certificate.uid);
    assert_ne!(renewed.certificate.serial, a.certificate.serial);
    renewed.client.get("/api").await.expect(200);
    ask(&a.client, "b", &new_key()).await.expect(403);
    ask(&api.node("a"), "a", &new_key()).await.expect(403);
    ask(&api.user("system:invited:a"), "a", &new_key()).await.expect(403);
}

#[tokio::test]
async fn records_are_validated_and_can_be_neither_changed_nor_deleted() {
    let api = Api::start().await;
    let a = join(&api, "a").await;
    let serial = api.admin.create(REVOCATIONS, &Revoked::Certificate("ab").to_object(None)).await;
    api.grant("all", "ann", rule(&["*"], "*")).await;
    for path in [format!("{ENROLMENTS}/a"), format!("{REVOCATIONS}/{}", serial.name())] {
        api.user("ann").merge(&path, &json!({"spec": {}})).await.expect(405);
        api.user("ann").delete(&path).await.expect(405);
    }
    for name in ["certificate-0ab", "certificate-AB", "enrolment-a", "a"] {
        api.admin.post(REVOCATIONS, &named(name)).await.expect(422);
    }
    api.admin.post(REVOCATIONS, &a.revocation().to_object(None)).await.expect(422);
    for spec in [
        json!({"labels": {"bad key": ""}}),
        json!({"taints": [{"key": "k", "effect": "Sometimes"}]}),
        json!({"invitation": {"digest": "short"}}),
        json!({"invitation": {"digest": "a".repeat(64), "expirationSeconds": 0}}),
    ] {
        api.admin.post(ENROLMENTS, &object("b", spec)).await.expect(422);
    }
}
