//! `can-i` and `who-can`, as they read on a terminal.

use serde_json::Value;
use testkit::cluster::Cluster;
use testkit::kubectl::Kubectl;
use testkit::process::Finished;
use testkit::{isolation, need};

use super::run;
use crate::BULKHEAD;
use crate::fixtures::assert_says;

/// Commands, each followed by its standard error, its output and any exit status but 0.
const TRANSCRIPT: &str = include_str!("transcript.txt");
const PROMPT: &str = "$ bulkhead ";

/// A cluster in which nothing changes by itself, and where only the test has bound any roles.
pub(super) fn shop() -> Option<(Cluster, Kubectl)> {
    isolation::enter()?;
    let cluster = Cluster::start(BULKHEAD, &["--no-node", "--no-controllers"]);
    let kubectl = cluster.kubectl()?;
    kubectl.ok(&[
        "delete",
        "clusterrolebindings",
        "--wait=false",
        "system:kube-controller-manager",
    ]);
    let arguments = ["create", "--validate=false", "-f", "-"];
    assert_eq!(kubectl.run_with_input(&arguments, include_str!("cluster.yaml")).stderr, "");
    Some((cluster, kubectl))
}

#[test]
fn answers_read_as_in_the_transcript_and_the_manual() {
    let (cluster, _) = need!(shop());
    let play = |words: &str| {
        let Finished { code, stdout, stderr } = run(&cluster.kubeconfig(), words);
        let status = code.filter(|code| *code != 0).map(|code| format!("[exit {code}]\n"));
        format!("{PROMPT}{words}\n{stderr}{stdout}{}", status.unwrap_or_default())
    };
    let played: Vec<_> =
        TRANSCRIPT.lines().filter_map(|line| line.strip_prefix(PROMPT)).map(play).collect();
    let played = played.join("\n");
    assert!(played == TRANSCRIPT, "the transcript would now read:\n{played}");

    let examples = include_str!("../../../../../docs/access.md").split("```console\n").skip(1);
    for example in examples.filter_map(|rest| rest.split("```").next()) {
        assert!(TRANSCRIPT.contains(example), "the manual shows what is not printed:\n{example}");
    }

    let own = run(&cluster.kubeconfig(), "can-i get secret/db -n shop --as ann -o json").stdout;
    let own: Value = serde_json::from_str(&own).unwrap();
    assert_eq!(
        (&own["allowed"], &own["grant"]["rule"]["resourceNames"][0]),
        (&true.into(), &"db".into())
    );
    let odd = run(&cluster.kubeconfig(), "can-i get secret/a\x1b[2J --as b\u{202e}");
    assert_says(&odd.stdout, &[r#""b\u{202e}""#, r#""a\u{1b}[2J""#]);
    assert!(odd.stdout.is_ascii() && !odd.stdout.contains("kubectl"), "{}", odd.stdout);
}

#[test]
fn the_remedy_turns_a_no_into_a_yes() {
    let (cluster, kubectl) = need!(shop());
    for question in [
        "can-i get secret/tls -n shop --as ann",
        "can-i patch deploy/web --subresource scale --as system:serviceaccount:shop:default",
        "can-i get /metrics --as ann",
    ] {
        let refused = run(&cluster.kubeconfig(), question);
        assert_eq!(refused.code, Some(1));
        for (_, words) in refused.stdout.lines().filter_map(|line| line.split_once("kubectl ")) {
            kubectl.ok(&words.replace('\'', "").split(' ').collect::<Vec<_>>());
        }
        assert_eq!(run(&cluster.kubeconfig(), question).code, Some(0), "{}", refused.stdout);
    }
}
