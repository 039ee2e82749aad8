use jiff::SignedDuration;
use node::volumes::{projection, token};
use serde_json::{Value, json};

use crate::fixtures::{facts, noon, pod};

/// Each file of the pod's first volume, as `path mode owner contents`.
fn files_of(spec: Value) -> Result<Vec<String>, String> {
    let facts = facts(pod(spec));
    let volume = projection::of(&facts.pod.spec.volumes.as_ref().unwrap()[0]).unwrap();
    let tokens = [("token".to_owned(), "jwt".to_owned().into())].into();
    let files = projection::files(&volume, &facts, &tokens, projection::ROOM)?.0.into_iter().map(
        |(path, file)| {
            let text = String::from_utf8_lossy(file.contents.expose());
            format!("{} {:o} {} {text}", path.display(), file.mode, file.owner.unwrap_or(0))
        },
    );
    Ok(files.collect())
}

fn files(kind: &str, source: Value) -> Result<Vec<String>, String> {
    files_of(json!({"volumes": [{"name": "v", kind: source}]}))
}

#[test]
fn a_volume_holds_every_key_or_just_its_items() {
    let all = files("secret", json!({"secretName": "db", "defaultMode": 0o400}));
    assert_eq!(all.unwrap(), ["password 400 0 hunter2", "user 400 0 admin"]);

    let items =
        json!([{"key": "mode", "path": "a/b", "mode": 0o755}, {"key": "user", "path": "u"}]);
    let some = files("configMap", json!({"name": "settings", "items": items}));
    assert_eq!(some.unwrap(), ["a/b 755 0 fast", "u 644 0 guest"]);
}

#[test]
fn what_is_missing_is_an_error_unless_it_is_optional() {
    let items = json!([{"key": "nothing", "path": "p"}]);
    for mut source in [json!({"secretName": "absent"}), json!({"secretName": "db", "items": items})]
    {
        assert!(files("secret", source.clone()).is_err());
        source["optional"] = true.into();
        assert_eq!(files("secret", source), Ok(vec![]));
    }
    assert!(files("secret", json!({"secretName": "denied", "optional": true})).is_err());
}

#[test]
fn a_projected_volume_joins_its_sources() {
    let field = json!({"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}});
    let sources = json!([
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "settings", "items": [{"key": "mode", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [field]}},
    ]);
    let found = files("projected", json!({"sources": sources})).unwrap();
    assert_eq!(found, ["ca.crt 644 0 fast", "namespace 644 0 shop", "token 644 0 jwt"]);
}

#[test]
fn a_token_is_private_when_its_reader_is_known() {
    let volumes = json!([{"name": "v", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}]);
    let other = json!([{"name": "init", "securityContext": {"runAsUser": 8}}]);
    for (context, init, expected) in [
        (json!({"runAsUser": 7}), json!([]), "token 600 7 jwt"),
        (json!({"fsGroup": 9}), json!([]), "token 600 0 jwt"),
        (json!({"runAsUser": 7}), other, "token 644 0 jwt"),
    ] {
        let spec = json!({"volumes": volumes, "securityContext": context, "initContainers": init});
        assert_eq!(files_of(spec).unwrap(), [expected]);
    }
}

#[test]
fn a_token_is_renewed_before_it_expires_whatever_the_clocks_say() {
    let after = |seconds| noon() + SignedDuration::from_secs(seconds);
    for (requested, granted, renewed) in [
        (3600, 3600, 2880),
        (1_000_000, 1000, 800),
        (600, 90_000, 480),
        (1_000_000, 1_000_000, 86_400),
        (600, -5, 10),
    ] {
        assert_eq!(token::renewal(noon(), requested, after(granted)), after(renewed));
    }
}

#[test]
fn a_value_cannot_be_repeated_until_it_fills_memory() {
    let repeated = |times| {
        let items: Vec<_> =
            (0..times).map(|n| json!({"key": "mode", "path": format!("{n}")})).collect();
        files("configMap", json!({"name": "settings", "items": items}))
    };
    assert_eq!(repeated(1000).unwrap().len(), 1000);
    assert!(repeated(20_000).unwrap_err().contains("more than 64 MiB"));
}
