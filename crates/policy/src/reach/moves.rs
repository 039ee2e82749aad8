//! What a credential can do next: the probes that it is allowed, and what each yields.

use objects::token_secret;
use serde_json::json;

use super::asking::{Asker, Leave};
use super::holding::{Carried, HERE, Holding, Issue};
use super::probes::{ADMINISTER, ATTRACT, Effect, PROBES, Probe, REREGISTER};
use super::snapshot::{Snapshot, matching};
use super::workload::{Form, Path};
use crate::node::LEASE_NAMESPACE;
use crate::{Resource, Rules, group};

const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client";
const NODE_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const EVERYTHING: &str = "cluster-admin";

/// An allowed probe.
pub(super) struct Move {
    pub(super) probe: &'static Probe,
    pub(super) leave: Leave,
    pub(super) verbs: Vec<String>,
    pub(super) gains: Vec<Holding>,
    /// The one object that it is aimed at. A node whose own that is gains nothing by it.
    pub(super) object: Option<Object>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Object {
    Secret(Path),
    OfNode(usize),
}

pub(super) struct Mover<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) asker: &'a Asker<'a>,
    pub(super) holding: &'a Holding,
}

impl Mover<'_> {
    pub(super) fn moves(&self) -> Vec<Move> {
        let mut moves = Vec::new();
        let everything = self.asker.ask("*", &Resource::new("*", "*"));
        if let Some(leave) = everything.filter(|leave| !leave.is_own) {
            self.add(&mut moves, &ADMINISTER, leave);
            return moves;
        }
        for probe in PROBES {
            for resource in resources(probe) {
                let mut targets = self.asker.targets(&resource);
                if resource.resource == "leases" {
                    targets.retain(|it| ["", LEASE_NAMESPACE].contains(&&*it.namespace));
                    targets.iter_mut().for_each(|it| it.namespace = LEASE_NAMESPACE.to_owned());
                }
                let leads_on = |leave: &Leave| {
                    !leave.is_own
                        && leave.reaches(probe.field)
                        && self.gains(probe, leave).is_some()
                };
                for verb in probe.verbs {
                    // In one namespace it may be able to bind more than it can in all.
                    let leaves = if probe.effect == Effect::Binds {
                        let all = targets.iter().filter_map(|it| self.asker.ask(verb, it));
                        all.filter(leads_on).collect()
                    } else {
                        self.asker.widest(verb, &targets, leads_on)
                    };
                    for leave in leaves {
                        self.add(&mut moves, probe, leave);
                    }
                }
            }
        }
        self.add_reshaping(&mut moves);
        moves
    }

    /// Adds what the credential can do to the lost node's own object.
    fn add_reshaping(&self, moves: &mut Vec<Move>) {
        let own = self.asker.identity.as_node().unwrap_or(HERE);
        for probe in [&ATTRACT, &REREGISTER] {
            for resource in resources(probe) {
                // A role that lists some nodes is taken to list this one.
                let listed = self.asker.targets(&resource).into_iter();
                let listed = listed.filter(|it| self.snapshot.node_named(&it.name).is_some());
                let targets = Vec::from_iter([resource.named(own)].into_iter().chain(listed));
                for verb in probe.verbs {
                    if let Some(mut leave) = targets.iter().find_map(|it| self.asker.ask(verb, it))
                    {
                        leave.target.name.clear();
                        self.add(moves, probe, leave);
                    }
                }
            }
        }
    }

    /// Verbs that one binding allows on one target make one move.
    fn add(&self, moves: &mut Vec<Move>, probe: &'static Probe, leave: Leave) {
        let (verb, target) = (leave.permit.request().verb.clone(), &leave.target);
        let gains = self.gains(probe, &leave).unwrap_or_default();
        let mut of_probe = moves.iter_mut().rev().take_while(|it| std::ptr::eq(it.probe, probe));
        let twin = of_probe.find(|it| {
            parts(&it.leave.target) == parts(target)
                && it.leave.permit.grant() == leave.permit.grant()
                && it.gains == gains
        });
        match twin {
            Some(twin) => twin.verbs.push(verb),
            None => {
                let object = self.object(probe, target);
                moves.push(Move { probe, leave, verbs: vec![verb], gains, object });
            }
        }
    }

    fn object(&self, probe: &Probe, target: &Resource) -> Option<Object> {
        let Resource { namespace, name, .. } = target;
        match &*target.resource {
            // These bring more to a pod than it had, wherever it runs.
            _ if matches!(probe.effect, Effect::RunsPod | Effect::AddsContainer) => None,
            _ if name.is_empty() || self.snapshot.is_excerpt && target.resource != "secrets" => {
                None
            }
            "nodes" | "csinodes" | "leases" => self.snapshot.node_named(name).map(Object::OfNode),
            _ if namespace.is_empty() => None,
            "pods" => self.pods(target).first().map(|(_, node)| Object::OfNode(*node)),
            _ => (probe.effect == Effect::ReadsSecret)
                .then(|| Object::Secret((namespace.clone(), name.clone()))),
        }
    }

    /// What the request yields, unless it turns out to do nothing.
    fn gains(&self, probe: &Probe, leave: &Leave) -> Option<Vec<Holding>> {
        let (snapshot, target) = (self.snapshot, &leave.target);
        let Resource { namespace, name, .. } = target;
        let token_secrets = || matching(&snapshot.token_secrets, namespace, name);
        let all_accounts =
            |namespace: &str, issue| Holding::Accounts { namespace: namespace.into(), issue };
        let token_secret = json!({"type": token_secret::TYPE});
        Some(match probe.effect {
            Effect::Nothing | Effect::Unseats | Effect::Reshapes => Vec::new(),
            Effect::DrawsSecrets => vec![Holding::Secrets(namespace.clone())],
            Effect::ReadsSecret if name.is_empty() => vec![Holding::Secrets(namespace.clone())],
            Effect::ReadsSecret => token_secrets().cloned().map(Holding::TokenSecret).collect(),
            Effect::MakesTokenSecret | Effect::RepointsTokenSecret
                if !self.asker.accepts(leave, &token_secret) =>
            {
                return None;
            }
            Effect::MakesTokenSecret => vec![all_accounts(namespace, Issue::SECRET)],
            Effect::RepointsTokenSecret => {
                some(token_secrets().map(|(home, _)| all_accounts(home, Issue::SECRET)))?
            }
            Effect::MintsToken => self.accounts(target, self.heritage()),
            Effect::BecomesAccount => self.accounts(target, Issue::FREE),
            Effect::RunsPod => {
                let issue =
                    if target.resource == "daemonsets" { Issue::DAEMON } else { Issue::FREE };
                let nodes = self.admits_privileged(namespace).then_some(Holding::Nodes);
                [all_accounts(namespace, issue), Holding::Secrets(namespace.clone())]
                    .into_iter()
                    .chain(nodes)
                    .collect()
            }
            // Such a container brings a security context and an environment of its own.
            Effect::AddsContainer => {
                let nodes = self.admits_privileged(namespace).then_some(Holding::Nodes);
                let brought = [Holding::Secrets(namespace.clone())].into_iter().chain(nodes);
                self.entered(target).into_iter().chain(brought).collect()
            }
            Effect::EntersPod => self.entered(target),
            Effect::EntersPodsOfNode => match snapshot.node_named(name) {
                Some(node) => {
                    snapshot.nodes[node].workloads.iter().map(|(id, _)| Holding::Pod(*id)).collect()
                }
                None if name.is_empty() || snapshot.is_excerpt => {
                    vec![Holding::Pods(String::new())]
                }
                None => Vec::new(),
            },
            Effect::PlacesPod => {
                let can_wait = |id: &usize| snapshot.workloads[*id].traits.form != Form::Settled;
                let all = snapshot.workloads_in(namespace).into_iter();
                all.filter(can_wait).map(Holding::Guest).collect()
            }
            Effect::Reconfigures => self.is_read_by_pods(target).then(Vec::new)?,
            Effect::Binds => self.bindable(leave)?,
            Effect::Escalates => {
                let rule = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]});
                let role = (String::new(), EVERYTHING.to_owned());
                (self.asker.accepts(leave, &json!({"rules": [rule]})))
                    .then(|| vec![Holding::Role { namespace: namespace.clone(), role }])?
            }
            Effect::BecomesUser if name.is_empty() => vec![Holding::Users],
            Effect::BecomesUser => vec![Holding::User(name.clone())],
            Effect::BecomesGroup => self.impersonated_group(name)?,
            Effect::Approves => self.approvable(leave)?,
            Effect::BecomesNode => vec![Holding::Nodes],
            Effect::LiftsScopes if self.asker.state.rules == Rules::Stock => return None,
            Effect::LiftsScopes => vec![Holding::ScopedAccounts],
        })
    }

    fn accounts(&self, target: &Resource, issue: Issue) -> Vec<Holding> {
        let Resource { namespace, name, .. } = target;
        let token = |account| Holding::Token { account, issue: issue.clone() };
        match (&**namespace, &**name) {
            (_, "") => vec![Holding::Accounts { namespace: namespace.clone(), issue }],
            ("", _) => matching(&self.snapshot.accounts, "", name).cloned().map(token).collect(),
            _ => vec![token((namespace.clone(), name.clone()))],
        }
    }

    /// How the tokens that the credential mints are held.
    fn heritage(&self) -> Issue {
        match self.holding {
            Holding::Token { account, issue } if self.asker.is_scoped => Issue {
                anchor: issue.anchor,
                carries: match &issue.carries {
                    Carried::Of(minter) => Carried::Of(minter.clone()),
                    Carried::None | Carried::Own => Carried::Of(account.clone()),
                },
            },
            _ => Issue::FREE,
        }
    }

    fn admits_privileged(&self, namespace: &str) -> bool {
        let object = Resource::new("", "namespaces").within(namespace).named(namespace);
        !self.snapshot.confined.contains(namespace)
            || ["update", "patch"].iter().any(|verb| self.asker.ask(verb, &object).is_some())
    }

    /// The workload and the node of each pod that has the target's name.
    fn pods(&self, target: &Resource) -> Vec<(usize, usize)> {
        let named = self.snapshot.workloads_in(&target.namespace).into_iter().filter_map(|id| {
            let mut pods = self.snapshot.workloads[id].pods.iter();
            pods.find(|(_, name)| *name == target.name).map(|(node, _)| (id, *node))
        });
        named.collect()
    }

    fn entered(&self, target: &Resource) -> Vec<Holding> {
        // Manifests do not tell what their pods will be called.
        if target.name.is_empty() || self.snapshot.is_excerpt {
            vec![Holding::Pods(target.namespace.clone())]
        } else {
            self.pods(target).into_iter().map(|(id, _)| Holding::Pod(id)).collect()
        }
    }

    fn is_read_by_pods(&self, target: &Resource) -> bool {
        let uses = |id: usize| {
            let pod = &self.snapshot.workloads[id].traits;
            let used = if target.resource == "secrets" { &pod.secrets } else { &pod.config_maps };
            used.contains(&target.name)
        };
        target.name.is_empty()
            || self.snapshot.workloads_in(&target.namespace).into_iter().any(uses)
    }

    fn bindable(&self, leave: &Leave) -> Option<Vec<Holding>> {
        let (asker, target) = (self.asker, &leave.target);
        let bind = |(home, name): (&str, &str)| {
            let is_in_reach =
                target.resource == "rolebindings" && ["", home].contains(&&*target.namespace);
            let (kind, namespace) = match home {
                "" => ("ClusterRole", &*target.namespace),
                _ => ("Role", is_in_reach.then_some(home)?),
            };
            let there =
                asker.ask(&leave.permit.request().verb, &target.clone().within(namespace))?;
            let role = (home.to_owned(), name.to_owned());
            (asker.accepts(&there, &json!({"roleRef": {"kind": kind, "name": name}})))
                .then(|| Holding::Role { namespace: namespace.to_owned(), role })
        };
        if let Some(everything) = bind(("", EVERYTHING)) {
            return Some(vec![everything]);
        }
        // Otherwise it binds only what it has. That is a gain if a scope keeps it from using that.
        let mut verbs = asker.grants.iter().flat_map(|(_, rule)| &rule.verbs);
        let may_gain = asker.is_scoped || verbs.any(|verb| verb == "bind" || verb == "*");
        some(self.snapshot.roles.names().filter(|_| may_gain).filter_map(bind))
    }

    fn impersonated_group(&self, name: &str) -> Option<Vec<Holding>> {
        // A group comes only with a user.
        let users =
            ["users", "serviceaccounts"].map(|it| self.asker.targets(&Resource::new("", it)));
        users.iter().flatten().find_map(|user| self.asker.ask("impersonate", user))?;
        Some(match name {
            "" => vec![Holding::Group(group::MASTERS.to_owned())],
            group::NODES => vec![Holding::Group(name.to_owned()), Holding::Nodes],
            _ => vec![Holding::Group(name.to_owned())],
        })
    }

    fn approvable(&self, leave: &Leave) -> Option<Vec<Holding>> {
        let may = |signer| self.asker.accepts(leave, &json!({"spec": {"signerName": signer}}));
        if may(CLIENT_SIGNER) {
            let accounts = Holding::Accounts { namespace: String::new(), issue: Issue::SECRET };
            return Some(vec![Holding::Groups, Holding::Users, accounts, Holding::Nodes]);
        }
        may(NODE_SIGNER).then(|| vec![Holding::Nodes])
    }
}

/// All that tells one target from another.
pub(super) fn parts(target: &Resource) -> [&str; 5] {
    [&target.group, &target.resource, &target.subresource, &target.namespace, &target.name]
}

fn resources(probe: &Probe) -> impl Iterator<Item = Resource> {
    probe.resources.split(' ').map(|title| {
        let (resource, subresource) = title.split_once('/').unwrap_or((title, ""));
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        Resource { subresource: subresource.to_owned(), ..Resource::new(group, resource) }
    })
}

fn some(gains: impl Iterator<Item = Holding>) -> Option<Vec<Holding>> {
    Some(Vec::from_iter(gains)).filter(|gains| !gains.is_empty())
}
