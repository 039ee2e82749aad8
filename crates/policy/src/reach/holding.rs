//! What an opponent can come to hold, and what comes with it unasked.

use super::Level;
use super::snapshot::{Snapshot, matching};
use super::workload::{Path, Traits};
use crate::rbac::Subject;
use crate::{Identity, State, extra, group};

/// The node on which credentials are asked about. No real node can have this name.
pub(super) const HERE: &str = "(this node)";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Holding {
    // Credentials.
    Token {
        account: Path,
        issue: Issue,
    },
    /// A node's certificate: any node's, unless a binding names that node.
    Certificate(String),
    /// No credential at all, which every node has.
    Anonymous,
    User(String),
    Group(String),
    /// A role that the opponent has bound to themselves, in a namespace or with `""` everywhere.
    Role {
        namespace: String,
        role: Path,
    },
    /// An account's token, once its scope has been lifted.
    Lifted(Path),

    // Things that hold credentials.
    /// A workload's pod on the lost node.
    Guest(usize),
    /// A workload's pod, wherever it runs.
    Pod(usize),
    Node(usize),
    TokenSecret(Path),

    // A choice among those, within a namespace or with `""` within all. These keep the graph's
    // size in proportion to the cluster's.
    Accounts {
        namespace: String,
        issue: Issue,
    },
    Pods(String),
    Secrets(String),
    Nodes,
    Users,
    Groups,
    ScopedAccounts,
}

/// How a token came to be, as far as scopes care.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Issue {
    pub(super) anchor: Anchor,
    pub(super) carries: Carried,
}

/// The node that a token is bound to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Anchor {
    Here,
    /// Whichever the opponent chooses.
    Anywhere,
    Nowhere,
}

/// The scope that a token carries for life.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Carried {
    None,
    Own,
    Of(Path),
}

impl Issue {
    pub(super) const FREE: Self = Self { anchor: Anchor::Anywhere, carries: Carried::None };
    pub(super) const DAEMON: Self = Self { anchor: Anchor::Anywhere, carries: Carried::Own };
    pub(super) const SECRET: Self = Self { anchor: Anchor::Nowhere, carries: Carried::None };

    fn of(pod: &Traits, anchor: Anchor) -> Self {
        Self { anchor, carries: if pod.is_marked { Carried::Own } else { Carried::None } }
    }
}

impl Holding {
    /// Whom the server takes its holder for, if it is a credential.
    pub(super) fn identity(&self) -> Option<Identity> {
        Some(match self {
            Self::Token { account: (namespace, name), issue } => {
                let mut identity = Identity::service_account(namespace, name);
                if issue.anchor != Anchor::Nowhere {
                    identity.note(extra::NODE_NAME, HERE);
                }
                match &issue.carries {
                    Carried::None => {}
                    Carried::Own => identity.carry_scope_of(namespace, name),
                    Carried::Of((namespace, name)) => identity.carry_scope_of(namespace, name),
                }
                identity
            }
            Self::Lifted((namespace, name)) => Identity::service_account(namespace, name),
            Self::Certificate(node) => Identity::node(node),
            Self::Anonymous => Identity::anonymous(),
            Self::User(name) => Identity::new(name, [group::AUTHENTICATED]),
            Self::Group(name) => Identity::new("(anyone)", [name]),
            Self::Role { .. } => Identity::new(format!("{self:?}"), [group::AUTHENTICATED]),
            _ => return None,
        })
    }

    /// Makes one of all the tokens of an account that no scope tells apart.
    pub(super) fn plain(self, state: &State) -> Self {
        let is_scoped = |this: &Self| this.identity().is_some_and(|it| state.is_scoped(&it));
        match &self {
            Self::Token { account, .. } if !is_scoped(&self) => {
                Self::Token { account: account.clone(), issue: Issue::FREE }
            }
            _ => self,
        }
    }

    pub(super) fn certificate(snapshot: &Snapshot, node: usize) -> Self {
        let name = &snapshot.nodes[node].name;
        let is_named = snapshot.roles.users.contains(&Identity::node(name).name);
        Self::Certificate(if is_named { name } else { HERE }.to_owned())
    }

    /// The harm in holding it, before any request is made.
    pub(super) fn harm(&self, snapshot: &Snapshot) -> Level {
        match self {
            Self::Node(node) if snapshot.nodes[*node].is_control_plane => Level::Admin,
            Self::Node(_) => Level::OtherNodes,
            Self::Secrets(_) => Level::Secrets,
            Self::Guest(id) | Self::Pod(id) => {
                let workload = &snapshot.workloads[*id];
                let is_new = !workload.is_everywhere && !workload.traits.secrets.is_empty();
                if is_new { Level::Secrets } else { Level::Contained }
            }
            Self::Nodes if snapshot.is_excerpt => Level::Secrets,
            Self::Nodes => Level::OtherNodes,
            Self::Pods(namespace) if snapshot.is_excerpt && namespace.is_empty() => Level::Secrets,
            _ => Level::Contained,
        }
    }

    /// What comes with it.
    pub(super) fn contents(&self, snapshot: &Snapshot, state: &State) -> Vec<Self> {
        let is_served = |id: &usize| state.rules.serve(snapshot.workloads[*id].traits.is_finished);
        match self {
            Self::Guest(id) => tokens(snapshot, *id, Anchor::Here),
            Self::Pod(id) => {
                let workload = &snapshot.workloads[*id];
                let mut contents = tokens(snapshot, *id, Anchor::Anywhere);
                if workload.traits.is_privileged && workload.pods.is_empty() {
                    contents.push(Self::Nodes);
                } else if workload.traits.is_privileged {
                    contents.extend(workload.pods.iter().map(|(node, _)| Self::Node(*node)));
                }
                contents
            }
            Self::Node(node) => {
                let workloads = snapshot.nodes[*node].workloads.iter().map(|(id, _)| *id);
                let pods = workloads.filter(is_served).map(Self::Pod);
                pods.chain([Self::certificate(snapshot, *node)]).collect()
            }
            Self::TokenSecret(path) => {
                let account = (path.0.clone(), snapshot.token_secrets[path].clone());
                vec![Self::Token { account, issue: Issue::SECRET }]
            }
            Self::Accounts { namespace, issue } => matching(&snapshot.accounts, namespace, "")
                .map(|account| Self::Token { account: account.clone(), issue: issue.clone() })
                .collect(),
            Self::Pods(namespace) => {
                let all = snapshot.workloads_in(namespace).into_iter().filter(is_served);
                all.filter(|id| snapshot.workloads[*id].runs()).map(Self::Pod).collect()
            }
            Self::Secrets(namespace) => matching(&snapshot.token_secrets, namespace, "")
                .map(|path| Self::TokenSecret(path.clone()))
                .collect(),
            // The one node of an excerpt stands for the others, which run the same pods.
            Self::Nodes => (0..snapshot.nodes.len()).map(Self::Node).collect(),
            Self::Users => snapshot.roles.users.iter().cloned().map(Self::User).collect(),
            Self::Groups => {
                let groups = snapshot.roles.groups.iter().filter(|it| *it != group::MASTERS);
                groups.cloned().map(Self::Group).collect()
            }
            Self::ScopedAccounts => (0..snapshot.workloads.len())
                .flat_map(|id| tokens(snapshot, id, Anchor::Here))
                .filter_map(|token| match token.plain(state) {
                    Self::Token { account, issue } if issue != Issue::FREE => Some(account),
                    _ => None,
                })
                .map(Self::Lifted)
                .collect(),
            _ => Vec::new(),
        }
    }

    /// What people call it. A choice has no name: what is chosen has.
    pub(super) fn name(&self, snapshot: &Snapshot) -> Option<String> {
        let account = |(namespace, name): &Path| Subject::ServiceAccount {
            namespace: namespace.clone(),
            name: name.clone(),
        };
        Some(match self {
            Self::Token { account: path, .. } => account(path).to_string(),
            Self::Lifted(path) => format!("{}, without its scope", account(path)),
            Self::Certificate(node) if node == HERE => "the node's certificate".to_owned(),
            Self::Certificate(node) => format!("the certificate of node {node:?}"),
            Self::Anonymous => "anyone, with no credential".to_owned(),
            Self::User(name) => Subject::user(name).to_string(),
            Self::Group(name) => Subject::group(name).to_string(),
            Self::Role { namespace, role: (home, name) } => {
                let kind = if home.is_empty() { "ClusterRole" } else { "Role" };
                match namespace.as_str() {
                    "" => format!("the rights of {kind} {name:?}"),
                    _ => format!("the rights of {kind} {name:?} in namespace {namespace:?}"),
                }
            }
            Self::Guest(id) => format!("{}, on this node", snapshot.workloads[*id].traits),
            Self::Pod(id) => snapshot.workloads[*id].traits.to_string(),
            Self::Node(_) if snapshot.is_excerpt => return None,
            Self::Node(id) => {
                let node = &snapshot.nodes[*id];
                let kind = if node.is_control_plane { "control-plane node" } else { "node" };
                format!("{kind} {:?}", node.name)
            }
            Self::TokenSecret((namespace, name)) => {
                format!("token Secret {:?}", format!("{namespace}/{name}"))
            }
            Self::Nodes if snapshot.is_excerpt => "any node".to_owned(),
            Self::Pods(namespace) if snapshot.is_excerpt && namespace.is_empty() => {
                "any pod".to_owned()
            }
            _ => return None,
        })
    }
}

/// The tokens in a workload's pod.
fn tokens(snapshot: &Snapshot, workload: usize, anchor: Anchor) -> Vec<Holding> {
    let pod = &snapshot.workloads[workload].traits;
    let own = (snapshot.has_token(pod))
        .then(|| Holding::Token { account: pod.account(), issue: Issue::of(pod, anchor) });
    let secrets = pod.secrets.iter().map(|name| (pod.namespace.clone(), name.clone()));
    let mounted = secrets.filter(|path| snapshot.token_secrets.contains_key(path));
    own.into_iter().chain(mounted.map(Holding::TokenSecret)).collect()
}
