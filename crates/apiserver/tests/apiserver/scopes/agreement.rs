//! In random clusters, from fixed seeds, every way to read shows the same objects.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use objects::meta::Meta;
use serde_json::{Value, json};

use super::{WIDGETS, set_scope, two_nodes, widget, widget_rule};
use crate::api::{Api, Client, PODS, Watch, names, pod};

const ATTACHMENTS: &str = "/apis/storage.k8s.io/v1/volumeattachments";
const NAMES: usize = 10;

/// A collection, the selector that `Own` asks for if it has one, and an object of it on a node.
type Subject = (&'static str, Option<&'static str>, fn(&str, &str) -> Value);

const SUBJECTS: [Subject; 3] = [
    (PODS, Some("spec.nodeName=a"), pod),
    (WIDGETS, Some("colour=a"), widget),
    (ATTACHMENTS, None, |name, node| {
        let spec =
            json!({"attacher": "disk", "nodeName": node, "source": {"persistentVolumeName": name}});
        json!({"metadata": {"name": name}, "spec": spec})
    }),
];

#[tokio::test]
async fn lists_pages_tables_watches_and_gets_agree_on_what_is_visible() {
    let api = crate::definitions::with_widgets().await;
    let agent = api.bearer(&two_nodes(&api).await);
    for (seed, (path, selector, make)) in (0..).zip(SUBJECTS) {
        let mut nodes: BTreeMap<String, &str> = match path {
            PODS => {
                [("agent-a", "a"), ("web", "a"), ("db", "b")].map(|(n, on)| (n.into(), on)).into()
            }
            _ => BTreeMap::new(),
        };
        let rng = &mut Rng::with_seed(seed);
        for (round, reach) in ["Narrow", "Own", "Narrow", "Own"].into_iter().enumerate() {
            let query = match (reach, selector) {
                ("Narrow", _) => String::new(),
                (_, Some(selector)) => format!("fieldSelector={selector}"),
                (_, None) => continue,
            };
            let builtin = json!({"apiGroups": ["", "storage.k8s.io"], "resources": ["pods", "volumeattachments"], "read": reach});
            set_scope(&api, json!({"rules": [builtin, widget_rule(reach)]})).await;
            let mut watch = agent.watch(path, &query).await;
            for _ in 0..15 {
                let (name, node) =
                    (format!("o{}", rng.usize(..NAMES)), ["a", "b", "c"][rng.usize(..3)]);
                match (nodes.remove(&name), rng.bool()) {
                    (Some(_), true) if path == WIDGETS => {
                        api.admin
                            .merge(&format!("{path}/{name}"), &make(&name, node))
                            .await
                            .expect(200);
                    }
                    (Some(_), _) => {
                        api.admin
                            .delete(&format!("{path}/{name}?gracePeriodSeconds=0"))
                            .await
                            .expect(200);
                        continue;
                    }
                    (None, _) => _ = api.admin.create(path, &make(&name, node)).await,
                }
                nodes.insert(name, node);
            }
            let last = format!("last-{round}");
            api.admin.create(path, &make(&last, "a")).await;
            nodes.insert(last.clone(), "a");

            let own = nodes.iter().filter(|(_, node)| **node == "a");
            let own: Vec<_> = own.map(|(name, _)| name.clone()).collect();
            assert!(own.len() < nodes.len(), "nothing is there to hide");
            assert_eq!(replay(&mut watch, &last).await, own, "watch of {path} under {reach}");
            check_lists(&agent, &format!("{path}?{query}"), &own).await;
            check_gets(&api, &agent, path, &own).await;
        }
    }
}

/// What a client holds once it has seen `last`.
async fn replay(watch: &mut Watch, last: &str) -> Vec<String> {
    let mut held = BTreeSet::new();
    while !held.contains(last) {
        let event = watch.next().await.unwrap();
        let name = event["object"].name().to_owned();
        let is_in_turn = match event.text("/type") {
            "ADDED" => held.insert(name),
            "DELETED" => held.remove(&name),
            _ => held.contains(&name),
        };
        assert!(is_in_turn, "{event}");
    }
    held.into_iter().collect()
}

async fn check_lists(agent: &Client, list: &str, own: &[String]) {
    assert_eq!(agent.names(list).await, own);
    let shown_as =
        |kind| agent.with("accept", &format!("application/json;as={kind};v=v1;g=meta.k8s.io"));
    assert_eq!(shown_as("PartialObjectMetadataList").names(list).await, own);
    let table = shown_as("Table").get(list).await.expect(200);
    assert_eq!(Vec::from_iter(table.items("/rows").iter().map(|row| row["object"].name())), own);

    let mut next = String::new();
    for (index, expected) in own.chunks(2).enumerate() {
        let page = agent.get(&format!("{list}&limit=2&continue={next}")).await.expect(200);
        assert_eq!(names(&page), expected);
        let remaining = own.len() - 2 * index - expected.len();
        let is_counted = list.ends_with('?') && remaining > 0;
        assert_eq!(page["metadata"]["remainingItemCount"], json!(is_counted.then_some(remaining)));
        next = page.text("/metadata/continue").to_owned();
    }
    assert_eq!(next, "");
}

async fn check_gets(api: &Api, agent: &Client, path: &str, own: &[String]) {
    for name in api.admin.names(path).await {
        let is_own = own.contains(&name);
        assert_eq!(agent.get(&format!("{path}/{name}")).await.code, if is_own { 200 } else { 404 });
        let by_name = agent.names(&format!("{path}?fieldSelector=metadata.name={name}")).await;
        assert_eq!(by_name, Vec::from_iter(is_own.then_some(name)));
    }
}
