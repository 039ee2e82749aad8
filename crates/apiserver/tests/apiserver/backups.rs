//! The backup file, and what a restore does to a store.

use std::sync::Arc;

use apiserver::backup::{Backup, FormatError, Restore, RestoreError, Snapshot};
use authority::Keepers;
use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Full};
use objects::meta::Meta;
use policy::operations::BACKUP;
use ring::digest::{SHA256, digest};
use serde_json::json;
use store::{Embedded, Store};
use tower::ServiceExt;

use crate::api::{Api, CONFIG_MAPS, RBAC, SECRETS, named};
use crate::rationed::Rationed;
use crate::rotation::{beside, secret};

async fn back_up(api: &Api) -> Bytes {
    let reply = api.admin.send("POST", BACKUP, "").await;
    assert_eq!(reply.code, 200);
    reply.bytes
}

async fn unlock(api: &Api, file: &[u8]) -> Result<Restore, RestoreError> {
    let keepers = Keepers::new(Vec::new(), &api.folder.path().join("keys"));
    Backup::read(file).unwrap().unlock(&keepers).await
}

#[tokio::test]
async fn a_backup_shows_no_secret_and_no_change_to_it_goes_unnoticed() {
    let api = Api::start().await;
    let value = json!({"metadata": {"name": "a"}, "data": {"k": "aHVudGVyMg=="}});
    api.admin.create(SECRETS, &value).await;
    api.admin
        .create(CONFIG_MAPS, &json!({"metadata": {"name": "a"}, "data": {"k": "in plain"}}))
        .await;
    let file = back_up(&api).await;
    let find = |text: &str| file.windows(text.len()).position(|window| window == text.as_bytes());
    assert_eq!(["aHVudGVyMg", "hunter2", "PRIVATE KEY", "SEALING KEY"].map(find), [None; 4]);

    let edges = (0..200).chain(file.len() - 120..file.len());
    for at in edges.chain((0..file.len()).step_by(997)) {
        let mut flipped = file.to_vec();
        flipped[at] ^= 1;
        assert!(Backup::read(&*flipped).is_err() && Backup::read(&file[..at]).is_err(), "{at}");
    }
    assert!(Backup::read(&*[&file[..], b"\n"].concat()).is_err());
    let newer = [&file[..19], &[2], &file[20..]].concat();
    assert!(matches!(Backup::read(&*newer), Err(FormatError::Newer(2))));

    let mut forged = file[..file.len() - 32].to_vec();
    forged[find("in plain").unwrap()] = b'I';
    forged.extend(digest(&SHA256, &forged).as_ref());
    assert!(matches!(unlock(&api, &forged).await, Err(RestoreError::Altered)));
    assert!(unlock(&api, &file).await.is_ok());
}

#[tokio::test]
async fn a_backup_is_of_its_first_moment_and_ends_with_the_right_to_it() {
    let api = Api::start().await;
    api.grant("backup", "ann", json!({"verbs": ["post"], "nonResourceURLs": [BACKUP]})).await;
    let begin = async || {
        let request = Request::post(BACKUP).header("impersonate-user", "ann");
        let request = request.body(Full::new(Bytes::new())).unwrap();
        api.admin.connection.clone().oneshot(request).await.unwrap().into_body()
    };
    let (kept, cut) = (begin().await, begin().await);
    api.admin.create(CONFIG_MAPS, &named("later")).await;
    let backup = Backup::read(&*kept.collect().await.unwrap().to_bytes()).unwrap();
    assert!(backup.snapshot.objects("", "configmaps").iter().all(|it| it.name() != "later"));
    api.admin.delete(&format!("{RBAC}/clusterrolebindings/backup")).await.expect(200);
    assert!(cut.collect().await.is_err());
}

#[tokio::test]
async fn a_restore_is_served_only_once_it_is_whole_and_then_from_later_revisions() {
    let mut api = Api::start().await;
    let kept = api.admin.create(SECRETS, &secret("kept")).await;
    let restore = unlock(&api, &back_up(&api).await).await.unwrap();
    let lost = api.admin.create(SECRETS, &secret("lost")).await;

    for commits in 1.. {
        let replaced = Snapshot::of(&*api.store).await.unwrap();
        if restore.write(&*Rationed::new(&api.store, commits), &replaced).await.is_ok() {
            assert!(commits > 2);
            break;
        }
        let refusal = beside(&api, api.store.clone()).await.err().unwrap();
        assert!(refusal.to_string().contains("restore"), "{refusal}");
    }
    assert!(api.server.failed().await.to_string().contains("being restored"));

    let (_server, admin) = beside(&api, api.store.clone()).await.unwrap();
    let list = admin.get(SECRETS).await.expect(200);
    assert_eq!((list.items("/items").len(), &list["items"][0]["data"]), (1, &kept["data"]));
    let since = format!("resourceVersion={}", lost.resource_version());
    admin.watch(SECRETS, &since).await.expect_end(410).await;
    admin.put(&format!("{SECRETS}/kept"), &kept).await.expect(409);
    let mut watch =
        admin.watch(SECRETS, &format!("resourceVersion={}", list.resource_version())).await;
    let new = admin.create(SECRETS, &secret("new")).await;
    assert_eq!(watch.expect("ADDED new").await, new);

    // Nothing remembers these revisions, and still a second restore does not repeat them.
    let empty: Arc<dyn Store> =
        Arc::new(Embedded::open(api.folder.path().join("empty"), Default::default()).unwrap());
    let revision = restore.write(&*empty, &Snapshot::of(&*empty).await.unwrap()).await.unwrap();
    assert!(revision.0 > new.resource_version().parse().unwrap());
}
