use std::io::Read;

use objects::meta::Meta;
use serde_json::{Value, json};

use crate::api::{Api, CONFIG_MAPS, labelled, named, names};

#[tokio::test]
async fn pages_come_from_one_snapshot() {
    let api = Api::start().await;
    for name in ["a", "b", "c", "d", "e"] {
        api.admin.create(CONFIG_MAPS, &named(name)).await;
    }
    let first = api.admin.get(&format!("{CONFIG_MAPS}?limit=2")).await.expect(200);
    api.admin.delete(&format!("{CONFIG_MAPS}/c")).await.expect(200);
    api.admin.create(CONFIG_MAPS, &named("cc")).await;
    api.admin.merge(&format!("{CONFIG_MAPS}/d"), &labelled("d", "new")).await.expect(200);

    let after = |page: &Value| {
        format!("{CONFIG_MAPS}?limit=2&continue={}", page.text("/metadata/continue"))
    };
    let second = api.admin.get(&after(&first)).await.expect(200);
    let third = api.admin.get(&after(&second)).await.expect(200);
    let pages = [&first, &second, &third];
    assert_eq!(pages.map(names), [vec!["a", "b"], vec!["c", "d"], vec!["e"]]);
    assert_eq!(
        pages.map(|page| page.integer("/metadata/remainingItemCount")),
        [Some(3), Some(1), None]
    );
    assert_eq!(pages.map(Meta::resource_version), [first.resource_version(); 3]);
    assert_eq!(second["items"][1].label("tier"), None);

    let exact =
        format!("{CONFIG_MAPS}?resourceVersion={}&resourceVersionMatch=", first.resource_version());
    assert_eq!(api.admin.names(&format!("{exact}Exact")).await, ["a", "b", "c", "d", "e"]);
    assert_eq!(api.admin.names(&format!("{exact}NotOlderThan")).await, ["a", "b", "cc", "d", "e"]);
}

#[tokio::test]
async fn a_page_older_than_history_gets_410_and_a_forged_token_400() {
    let api = Api::start_with(|config| config.history.bytes = 0).await;
    for name in ["a", "b"] {
        api.admin.create(CONFIG_MAPS, &named(name)).await;
    }
    let page = api.admin.get(&format!("{CONFIG_MAPS}?limit=1")).await.expect(200);
    for name in ["c", "d"] {
        api.admin.create(CONFIG_MAPS, &named(name)).await;
    }
    api.admin
        .get(&format!("{CONFIG_MAPS}?continue={}", page.text("/metadata/continue")))
        .await
        .expect(410);
    api.admin.get(&format!("{CONFIG_MAPS}?continue=junk")).await.expect(400);
}

#[tokio::test]
async fn a_namespace_lists_apart_from_those_whose_names_it_begins() {
    let api = Api::start().await;
    for namespace in ["a", "a-b", "ab"] {
        api.admin.create("/api/v1/namespaces", &named(namespace)).await;
        api.admin
            .create(
                &format!("/api/v1/namespaces/{namespace}/configmaps"),
                &labelled(namespace, namespace),
            )
            .await;
    }
    assert_eq!(api.admin.names("/api/v1/namespaces/a/configmaps").await, ["a"]);
    assert_eq!(
        api.admin.names("/api/v1/configmaps?labelSelector=tier,tier!=a").await,
        ["a-b", "ab"]
    );
    assert_eq!(api.admin.names("/api/v1/configmaps?fieldSelector=metadata.name=ab").await, ["ab"]);
}

#[tokio::test]
async fn a_list_comes_as_a_table_as_metadata_or_compressed() {
    let api = Api::start().await;
    for name in ["a", "b"] {
        api.admin
            .create(
                CONFIG_MAPS,
                &json!({"metadata": {"name": name}, "data": {"k": "x".repeat(100_000)}}),
            )
            .await;
    }
    let shaped = |shape| {
        api.admin.with("accept", &format!("application/json;as={shape};g=meta.k8s.io;v=v1"))
    };
    let table = shaped("Table").get(CONFIG_MAPS).await.expect(200);
    assert_eq!(table["columnDefinitions"][1]["name"], "Data");
    assert_eq!(table["rows"][1]["cells"].as_array().unwrap()[..2], [json!("b"), json!(1)]);

    let metadata = shaped("PartialObjectMetadataList").get(CONFIG_MAPS).await.expect(200);
    assert_eq!(names(&metadata), ["a", "b"]);
    assert!(!metadata.has("/items/0/data"));

    let compressed = api.admin.with("accept-encoding", "gzip").get(CONFIG_MAPS).await;
    assert_eq!(compressed.headers["content-encoding"], "gzip");
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(&compressed.bytes[..]).read_to_end(&mut plain).unwrap();
    assert_eq!(plain, api.admin.get(CONFIG_MAPS).await.bytes);

    api.admin
        .with("accept", "application/vnd.kubernetes.protobuf")
        .get(CONFIG_MAPS)
        .await
        .expect(406);
}
