//! The result. As JSON it is a public format: `docs/reach.md` describes it.

use std::fmt;

use serde::Serialize;

use crate::Rules;
use crate::explanation::Reference;

/// How much is lost with a node. Later is worse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    #[default]
    Contained,
    /// It changes other nodes or their pods.
    OtherNodes,
    /// It reads Secrets that its pods do not use.
    Secrets,
    Admin,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub version: u32,
    /// Whose judgement gives the verdict.
    pub rules: Rules,
    pub verdict: Level,
    /// Whether there are no gaps.
    pub complete: bool,
    /// What could not be read. Any of it may hide a worse verdict.
    pub gaps: Vec<String>,
    /// What was assumed.
    pub notes: Vec<String>,
    pub stock: Judgement,
    pub scoped: Judgement,
}

/// The nodes under one set of rules. They share the other lists, and refer to them by index.
#[derive(Debug, Default, Serialize)]
pub struct Judgement {
    pub verdict: Level,
    pub nodes: Vec<NodeReport>,
    pub credentials: Vec<Credential>,
    pub findings: Vec<Finding>,
    pub schedulable: Vec<Schedulable>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    pub name: String,
    pub verdict: Level,
    /// Root on it owns the cluster, whatever its credentials allow.
    pub control_plane: bool,
    /// Whether it reaches a right that is not judged.
    pub unjudged: bool,
    /// Its certificate, and then those of its tokens to which roles give anything.
    pub credentials: Vec<Held>,
    /// The worst first.
    pub findings: Vec<usize>,
    pub schedulable: Vec<usize>,
}

/// A credential that is on a node.
#[derive(Debug, Serialize)]
pub struct Held {
    pub credential: usize,
    /// The pod that brings it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Credential {
    pub name: String,
    /// Whether a NodeScope, or the default one, holds it.
    pub scoped: bool,
    pub rights: Vec<Right>,
}

/// What roles give a credential on one resource, less what bounds take.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Right {
    pub verbs: Vec<String>,
    pub resource: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Whether it reaches only the node's own objects.
    pub own_only: bool,
    /// Whether it changes shared objects, to an effect that is not known.
    pub unjudged: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binding: Option<Reference>,
}

/// One grant of one credential, and the shortest path from it to the worst that it leads to.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub level: Level,
    pub credential: usize,
    pub path: Vec<Step>,
    pub fix: String,
    /// Under stock's rules: whether scoping refuses the first step.
    pub stopped_by_scoping: bool,
}

/// A powerful pod that is not on a node, and could be.
#[derive(Debug, Serialize)]
pub struct Schedulable {
    pub workload: String,
    pub level: Level,
    pub path: Vec<Step>,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub kind: StepKind,
    /// The credential that takes it.
    pub by: String,
    pub action: &'static str,
    /// Any one of them is enough.
    pub verbs: Vec<String>,
    pub resource: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binding: Option<Reference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Reference>,
    /// What grants it, in words.
    pub grant: String,
    /// What it yields, each through the one before.
    pub gains: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepKind {
    Administer,
    ReadSecret,
    TokenSecret,
    MintToken,
    RunWorkload,
    Exec,
    NodeProxy,
    ChangeImage,
    Evict,
    Taint,
    Attract,
    PlacePod,
    ChangePod,
    ChangeNode,
    Reconfigure,
    Bind,
    Escalate,
    Impersonate,
    Approve,
    EditWebhook,
    EditScope,
}

impl Report {
    /// The judgement that gives the verdict.
    pub fn chosen(&self) -> &Judgement {
        if self.rules == Rules::Stock { &self.stock } else { &self.scoped }
    }
}

impl Level {
    pub const WORST_FIRST: [Self; 4] =
        [Self::Admin, Self::Secrets, Self::OtherNodes, Self::Contained];

    /// What an opponent with the node can do.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Contained => "reaches no other node and no other Secret",
            Self::OtherNodes => "changes other nodes or their pods",
            Self::Secrets => "reads Secrets that its pods do not use",
            Self::Admin => "controls the cluster",
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Contained => "contained",
            Self::OtherNodes => "other-nodes",
            Self::Secrets => "secrets",
            Self::Admin => "admin",
        })
    }
}

impl Step {
    /// Reads as `get, list secrets "key" in namespace "shop"`.
    pub fn request(&self) -> String {
        if self.kind == StepKind::Administer {
            return "every verb on every resource".to_owned();
        }
        request(&self.verbs, &self.resource, &self.namespace, &self.name)
    }
}

/// Reads as a [request](Step::request) does.
impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&request(&self.verbs, &self.resource, &self.namespace, &self.name))?;
        f.write_str(if self.own_only { ", the node's own only" } else { "" })
    }
}

fn request(verbs: &[String], resource: &str, namespace: &str, name: &str) -> String {
    let mut text = format!("{} {}", verbs.join(", ").escape_debug(), resource.escape_debug());
    if !name.is_empty() {
        text += &format!(" {name:?}");
    }
    if !namespace.is_empty() {
        text += &format!(" in namespace {namespace:?}");
    }
    text
}
