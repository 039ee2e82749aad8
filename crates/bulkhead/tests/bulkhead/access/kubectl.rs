//! What kubectl itself can ask about identity and access.

use serde_json::{Value, json};
use testkit::need;

use super::explanations::shop;
use crate::fixtures::assert_says;

#[test]
fn kubectl_asks_about_identity_and_access() {
    let (_cluster, kubectl) = need!(shop());
    let run = |words: &str| kubectl.run(&words.split(' ').collect::<Vec<_>>());
    for (words, code, expected) in [
        ("auth can-i * *", 0, "yes\n"),
        ("auth can-i get secret/db -n shop --as bob --as-group devs", 0, "yes\n"),
        ("auth can-i get pods --subresource log -n shop --as ann", 0, "yes\n"),
        ("auth can-i list secrets -n shop --as ann", 1, "no\n"),
        ("auth can-i get /metrics --as ann", 1, "no\n"),
        ("get pods -n shop -o name --as ann", 0, "pod/agent-a\npod/web\n"),
    ] {
        let finished = run(words);
        assert_eq!((finished.code, &*finished.stdout), (Some(code), expected), "{words}");
    }
    let rules = run("auth can-i --list -n shop --as ann");
    assert_says(&rules.stdout, &["pods/log", "deployments.apps", "[db]", "[/version]"]);
    assert_eq!(rules.stderr, "");
    let rules = run("auth can-i --list --as system:node:a --as-group system:nodes");
    assert_says(&rules.stderr, &["may be incomplete: a node's rights depend on its pods"]);
    assert_says(&run("auth whoami").stdout, &["admin", "[system:masters system:authenticated]"]);
    assert_says(&run("auth whoami --as ann --as-uid 7").stdout, &["ann", "UID", "7"]);

    let token = run("create token agent -n shop --audience vault").stdout;
    let spec = json!({"token": token.trim(), "audiences": ["vault"]});
    let review =
        json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": spec});
    let arguments = ["create", "-f", "-", "-o=jsonpath={.status.user.username}"];
    let reviewed = kubectl.run_with_input(&arguments, &review.to_string());
    assert_eq!(reviewed.stdout, "system:serviceaccount:shop:agent", "{}", reviewed.stderr);
    let keys = run("get --raw /openid/v1/jwks --as system:serviceaccount:shop:default").stdout;
    assert_eq!(serde_json::from_str::<Value>(&keys).unwrap()["keys"][0]["alg"], "ES256");
}
