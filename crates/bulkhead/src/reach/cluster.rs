//! Lists what a verdict needs from a live cluster. It sends nothing but `GET`.

use std::time::Duration;

use anyhow::{Result, anyhow};
use http::StatusCode;
use objects::meta::Meta;
use objects::token_secret;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use policy::reach::{Origin, Snapshot};
use serde_json::Value;

use super::listing;
use super::progress::Progress;
use crate::api::{Answer, version_path};
use crate::client::Client;

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const OWN: &str = "bulkhead.dev/v1";

/// The version, the kind and the resource of each list. Pods stand for all other workloads.
const LISTS: [(&str, &str, &str); 13] = [
    ("v1", "Node", "nodes"),
    ("v1", "Namespace", "namespaces"),
    ("v1", "ServiceAccount", "serviceaccounts"),
    ("v1", "Secret", "secrets"),
    (RBAC, "ClusterRole", "clusterroles"),
    (RBAC, "ClusterRoleBinding", "clusterrolebindings"),
    (RBAC, "Role", "roles"),
    (RBAC, "RoleBinding", "rolebindings"),
    (OWN, "NodeScope", "nodescopes"),
    ("storage.k8s.io/v1", "CSIDriver", "csidrivers"),
    ("apps/v1", "DaemonSet", "daemonsets"),
    ("batch/v1", "CronJob", "cronjobs"),
    ("v1", "Pod", "pods"),
];

/// Metadata can repeat a Secret's contents, in the last applied configuration. So only token
/// Secrets are listed, whose contents a controller writes. Without a second media type to fall back
/// on, a server that cannot leave the contents out refuses.
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

const PAGE: usize = 1000;
/// How often one list may be told to slow down, or to start again.
const SETBACKS: usize = 5;

/// A stock cluster with the guard serves NodeScopes too, but no Enrolments.
pub(super) async fn identify(client: &Client) -> Result<Origin> {
    let version = client.get("/version").await?;
    let own = client.heard(client.api.get(&version_path(OWN)).await);
    let serves =
        |own: Answer| own.body.items("/resources").iter().any(|it| it["name"] == "enrolments");
    // Whatever cannot be told is judged by the looser rules.
    let minor = version.text("/minor").trim_end_matches('+').parse().unwrap_or(0);
    Ok(if own.is_ok_and(serves) { Origin::Bulkhead } else { Origin::Stock { minor } })
}

pub(super) async fn read(
    client: &Client,
    origin: Origin,
    progress: &mut Progress,
) -> Result<Snapshot> {
    let mut snapshot = Snapshot::new(origin);
    for (version, kind, resource) in LISTS {
        let mut count = 0_usize;
        let take = |mut item: Value| {
            (item["apiVersion"], item["kind"]) = (version.into(), kind.into());
            if kind == "Secret" {
                item["type"] = token_secret::TYPE.into();
            }
            snapshot.add(item);
            count += 1;
            progress.show(format_args!("Reading {resource}: {count}"));
        };
        let is_optional = version == OWN && origin != Origin::Bulkhead;
        match list(client, version, resource, take).await? {
            Some(refusal) if is_optional && refusal.status == StatusCode::NOT_FOUND => {}
            Some(refusal) if is_optional => {
                snapshot.note(format!("The scoped verdict is without NodeScopes: {refusal}"));
            }
            Some(refusal) => snapshot.gap(format!("cannot list {resource}: {refusal}")),
            None => {}
        }
    }
    Ok(snapshot)
}

/// Hands over every item, some perhaps twice, unless it gives the answer that stopped it.
async fn list(
    client: &Client,
    version: &str,
    resource: &str,
    mut take: impl FnMut(Value),
) -> Result<Option<Answer>> {
    let (selector, media_type) = match resource {
        "secrets" => (format!("&fieldSelector=type%3D{}", token_secret::TYPE), METADATA_ONLY),
        _ => (String::new(), "application/json"),
    };
    let first = format!("{}/{resource}?limit={PAGE}{selector}", version_path(version));
    let (mut path, mut setbacks) = (first.clone(), 0);
    loop {
        let answer = match client.api.get_unparsed(&path, media_type).await {
            Ok(refusal) if refusal.status == StatusCode::FORBIDDEN => return Ok(Some(refusal)),
            other => client.heard(other)?,
        };
        match answer.status {
            StatusCode::OK => {
                let next = listing::read(&answer.bytes, |item| {
                    take(item);
                    Ok(())
                });
                let next =
                    next.map_err(|error| anyhow!("the list of {resource} is broken: {error}"))?;
                if next.is_empty() {
                    return Ok(None);
                }
                path = format!("{first}&continue={}", utf8_percent_encode(&next, NON_ALPHANUMERIC));
                continue;
            }
            StatusCode::GONE if setbacks < SETBACKS => path.clone_from(&first),
            StatusCode::TOO_MANY_REQUESTS if setbacks < SETBACKS => {
                tokio::time::sleep(Duration::from_secs(1 << setbacks)).await;
            }
            _ => return Ok(Some(answer)),
        }
        setbacks += 1;
    }
}
