use node::container::credentials::{DockerConfig, matching};
use serde_json::{Value, json};

use crate::fixtures::data;

fn logins(key: &str, config: &Value, repository: &str) -> Option<Vec<String>> {
    let secret = data(&[(key, config.to_string().as_bytes())]).unwrap().unwrap();
    let found = matching(&secret, repository)?;
    Some(found.iter().map(|login| format!("{}:{}", login.username, login.password)).collect())
}

#[test]
fn a_login_goes_only_to_the_registry_that_it_is_for() {
    for (scope, repository, applies) in [
        ("reg.example", "reg.example/app", true),
        ("https://reg.example/v2/", "reg.example/app", true),
        ("https://index.docker.io/v1/", "docker.io/library/busybox", true),
        ("reg.example:5000", "reg.example:5000/app", true),
        ("*.example", "reg.example/app", true),
        ("reg.example/team", "reg.example/team/app", true),
        ("reg.example", "reg.example:5000/app", false),
        ("reg.example", "reg.example.other/app", false),
        ("reg.example", "other.example/reg.example", false),
        ("*.example", "deep.reg.example/app", false),
        ("reg.example/team", "reg.example/teammate/app", false),
        ("", "reg.example/app", false),
    ] {
        let config = json!({"auths": {scope: {"username": "u", "password": "p"}}});
        let found = logins(".dockerconfigjson", &config, repository).unwrap();
        assert_eq!(!found.is_empty(), applies, "{scope} for {repository}");
    }
}

#[test]
fn the_most_specific_login_comes_first_in_either_format() {
    let auths = json!({
        "*.example": {"username": "any", "password": "1"},
        "reg.example": {"auth": "aG9zdDphOmI="},
        "reg.example/team": {"username": "team", "password": "3"},
    });
    for (key, config) in [(".dockerconfigjson", &json!({"auths": auths})), (".dockercfg", &auths)] {
        assert_eq!(
            logins(key, config, "reg.example/team/app").unwrap(),
            ["team:3", "host:a:b", "any:1"]
        );
    }
}

#[test]
fn another_kind_of_secret_is_no_docker_configuration() {
    assert_eq!(logins("password", &json!({}), "reg.example/app"), None);
    assert_eq!(logins(".dockerconfigjson", &json!("text"), "reg.example/app"), None);
}

#[test]
fn the_nodes_own_file_is_read_as_tools_write_it_or_refused_without_being_quoted() {
    let read = |text: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let found = DockerConfig::read(file.path())?.matching("reg.example/app")?;
        Ok::<_, String>(found.into_iter().map(|login| login.password).collect::<Vec<_>>())
    };
    let entry =
        |login: &str| format!(r#"{{"auths": {{"reg.example": {login}, "*.example": {{}}}}}}"#);
    for text in [
        format!("\u{feff}{}\r\n", entry(r#"{"auth": "dTpodW50ZXIy", "email": null}"#)),
        entry(r#"{"auth": "dTpodW50\nZXIy\n", "username": null}"#),
        entry(r#"{"Username": "u", "Password": "hunter2", "auth": ""}"#),
    ] {
        assert_eq!(read(&text).unwrap(), ["hunter2"], "{text}");
    }
    for (text, reason) in [
        (&*entry(r#""hunter2""#), "line 1, column 35"),
        (&*entry(r#"{"auth": "hunter2"}"#), "\"reg.example\" is not user:password"),
        (r#"{"auths": {"reg.example": {}}, "credsStore": "desktop"}"#, "credential helper"),
        (r#"{"reg.example": {"password": "hunter2"}}"#, "no \"auths\""),
    ] {
        let refusal = read(text).unwrap_err();
        assert!(refusal.contains(reason) && !refusal.contains("hunter2"), "{refusal}");
    }
}
