//! `bulkhead can-i`: the decision on one request, and why.

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use policy::explanation::{Explanation, Miss, Source};
use policy::rbac::Subject;
use serde_json::json;

use super::question::{Question, Typed, parse_namespace};
use super::{ask_about_others, remedy, understood, words};
use crate::client::{self, Outcome};
use crate::terminal;

pub(crate) const AFTER_HELP: &str = "\
Exits with 0 for yes and 1 for no. Asking about others takes an administrator's rights.

Examples:
  bulkhead can-i list deploy -n shop
  bulkhead can-i get secret/db -n shop --as-node worker-1
  bulkhead can-i get pods/web --subresource log --as ann --as-group devs
  bulkhead can-i patch nodes/worker-2 --as-pod ops/agent-x7k2p";

const OWN_RIGHTS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews?explain=true";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    typed: Typed,
    /// Ask about a user, or about system:serviceaccount:NAMESPACE:NAME
    #[arg(long = "as", value_name = "USER", group = "subject")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    user: Option<String>,
    /// A group that the user is in; may be repeated
    #[arg(long = "as-group", value_name = "GROUP", requires = "user")]
    #[arg(conflicts_with_all = ["node", "pod"])]
    groups: Vec<String>,
    /// Ask about a node's certificate
    #[arg(long = "as-node", value_name = "NODE", group = "subject")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    node: Option<String>,
    /// Ask about a pod's token, with its NodeScope
    #[arg(long = "as-pod", value_name = "NAMESPACE/NAME", group = "subject")]
    #[arg(value_parser = parse_pod)]
    pod: Option<Subject>,
    #[command(flatten)]
    client: client::Options,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Outcome> {
    arguments.client.run(async |client| {
        let question = arguments.typed.resolve(client).await?;
        let mut spec = question.attributes();
        let answer = if let Some(subject) = arguments.subject() {
            (spec["subject"], spec["groups"]) = (json!(subject), json!(arguments.groups));
            ask_about_others(client, "can-i", &spec).await?
        } else {
            let mut review = client.create(OWN_RIGHTS, &json!({"spec": spec})).await?;
            review.get_mut("explanation").map(serde_json::Value::take).unwrap_or_default()
        };
        let explanation: Explanation = understood(client, &answer)?;
        client.print(&answer, lines(&explanation, &question));
        Ok(if explanation.allowed { Outcome::Yes } else { Outcome::No })
    })
}

impl Arguments {
    fn subject(&self) -> Option<Subject> {
        let node = self.node.clone().map(|name| Subject::Node { name });
        self.user.as_deref().map(Subject::user).or(node).or(self.pod.clone())
    }
}

fn parse_pod(text: &str) -> Result<Subject, String> {
    match text.split_once('/') {
        Some((namespace, name)) if !name.is_empty() && !name.contains('/') => {
            Ok(Subject::Pod { namespace: parse_namespace(namespace)?, name: name.to_owned() })
        }
        _ => Err("give the pod's namespace and its name, such as ops/agent-x7k2p".to_owned()),
    }
}

fn lines(explanation: &Explanation, question: &Question) -> Vec<String> {
    let Explanation { subject, request, limits, obstacles, .. } = explanation;
    let headline = match (explanation.allowed, limits.conditional) {
        (true, false) => format!("yes - {subject} may {request}"),
        (true, true) => format!("yes, on conditions - {subject} may {request}"),
        (false, _) => format!("no - {subject} may not {request}"),
    };
    let mut rows = Rows::default();
    if matches!(subject, Subject::Pod { .. }) {
        rows.add("Runs as", [Subject::user(&explanation.user)]);
    }
    explanation.grant.iter().for_each(|grant| rows.add_grant(grant));
    rows.add("Scope", &limits.bounds);
    rows.add(
        "Link",
        limits.related_by.iter().map(|pod| format!("pod {pod:?} on its node uses it")),
    );
    rows.add(if limits.conditional { "Only if" } else { "Given that" }, &limits.conditions);
    rows.add("Audit finding", &limits.findings);
    let label = if explanation.grant.is_some() { "But" } else { "Why" };
    rows.add(label, obstacles.iter().map(|obstacle| &obstacle.reason));
    if let Some(Miss { grant, gaps }) = &explanation.nearest_miss {
        let gaps = gaps.iter().enumerate();
        let gaps = gaps.map(|(at, gap)| format!("{} {gap}", if at == 0 { "but" } else { "and" }));
        rows.add("Nearest miss", words::grant_in_full(grant).into_iter().chain(gaps));
    }
    match (obstacles.as_slice(), remedy::commands(&explanation.user, question)) {
        ([only], Some(commands)) if only.needs_role => rows.add("Remedy", commands),
        _ => rows.add("Remedy", obstacles.iter().filter_map(|obstacle| obstacle.remedy.as_ref())),
    }
    rows.add("Note", &explanation.notes);
    [headline, String::new()].into_iter().chain(terminal::table(rows.0)).collect()
}

/// Lines of text, each run of them under one label.
#[derive(Default)]
struct Rows(Vec<[String; 2]>);

impl Rows {
    fn add(&mut self, mut label: &str, texts: impl IntoIterator<Item: ToString>) {
        for text in texts {
            self.0.push([format!("  {}", std::mem::take(&mut label)), text.to_string()]);
        }
    }

    fn add_grant(&mut self, grant: &Source) {
        let Source::Role { binding, subject, role, rule } = grant else {
            return self.add("Grant", [words::grant(grant)]);
        };
        self.add("Binding", [words::binding(binding, subject.as_ref())]);
        self.add("Role", [role]);
        self.add("Rule", rule.as_deref().map(words::rule));
    }
}
