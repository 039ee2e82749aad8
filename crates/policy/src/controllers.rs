//! Bounds on the controllers' accounts. They only subtract, whatever the accounts' roles say.
//!
//! On stock, whoever may create pods can run any pod as any account. Here a controller's token is
//! good for that controller's job: [`bounds`] is the table.

mod checks;
mod volumes;

pub(crate) use checks::{check_aggregation, check_child, check_placement, check_token};
use objects::token_secret;
use objects::volumes::{BIND_COMPLETED, BOUND_BY_CONTROLLER, PROVISIONER, SELECTED_NODE};
pub(crate) use volumes::{check_binding, check_provision};

use crate::{Change, Condition, Refusal, Request, Resource, rbac};

/// Where the controllers' service accounts are.
pub(crate) const NAMESPACE: &str = "kube-system";

const TOKEN_CONTROLLER: &str = "token-controller";
const GENERATOR: &str = "secret-generator";
const COLLECTOR: &str = "generic-garbage-collector";
const BINDER: &str = "persistent-volume-binder";

const OWNERSHIP: [&str; 2] = ["/metadata/ownerReferences", "/metadata/finalizers"];

/// All that a controller may reach. A role's `*` also matches those that lead into a container,
/// such as `log` and `exec`, and `get` is enough to open them.
const SUBRESOURCES: [&str; 7] = ["", "approval", "binding", "finalize", "scale", "status", "token"];

/// The conditions on a request by `controller` that a role allows.
pub(crate) fn bounds(
    controller: &str,
    request: &Request,
    target: &Resource,
) -> Result<Vec<Condition>, Refusal> {
    if !SUBRESOURCES.contains(&target.subresource.as_str()) {
        return Err(Refusal::NeverForControllers);
    }
    let mut conditions = Vec::new();
    if (target.group.as_str(), target.resource.as_str()) == ("", "secrets") {
        conditions.push(match controller {
            TOKEN_CONTROLLER => Condition::OfType(token_secret::TYPE.to_owned()),
            GENERATOR => Condition::Generated,
            _ => Condition::MetadataOnly,
        });
    }
    match request.verb.as_str() {
        "create" => conditions.extend(on_create(controller, target)?),
        "update" | "patch" => {
            conditions.extend(changes(controller, target).map(Condition::OnlyChanges));
            conditions.extend(
                (controller == BINDER && is_storage(target)).then_some(Condition::FairBinding),
            );
        }
        "impersonate" | "bind" => return Err(Refusal::NeverForControllers),
        _ => {}
    }
    if controller == "clusterrole-aggregation-controller" && rbac::can_escalate(request) {
        conditions.push(Condition::AggregatedRules);
    }
    Ok(conditions)
}

fn on_create(controller: &str, target: &Resource) -> Result<Vec<Condition>, Refusal> {
    let child_of = |owner: &str| Ok(vec![Condition::ChildOf(owner.to_owned())]);
    let named = |name: &str| Ok(vec![Condition::Named(name.to_owned())]);
    match (controller, target.group.as_str(), target.resource.as_str(), target.subresource.as_str())
    {
        ("replicaset-controller", "", "pods", "") => child_of("ReplicaSet"),
        ("replication-controller", "", "pods", "") => child_of("ReplicationController"),
        ("job-controller", "", "pods", "") => child_of("Job"),
        ("daemon-set-controller", "", "pods", "")
        | ("daemon-set-controller", "apps", "controllerrevisions", "") => child_of("DaemonSet"),
        ("statefulset-controller", "", "pods" | "persistentvolumeclaims", "")
        | ("statefulset-controller", "apps", "controllerrevisions", "") => child_of("StatefulSet"),
        ("deployment-controller", "apps", "replicasets", "") => child_of("Deployment"),
        ("cronjob-controller", "batch", "jobs", "") => child_of("CronJob"),
        ("ephemeral-volume-controller", "", "persistentvolumeclaims", "") => child_of("Pod"),
        ("local-volume-provisioner", "", "persistentvolumes", "") => {
            Ok(vec![Condition::Provisioned])
        }
        ("scheduler", "", "pods", "binding") => {
            let fields = ["/spec/nodeName", "/status/conditions"];
            Ok(vec![Condition::Placeable, Condition::OnlyChanges(fields.map(Change::any).to_vec())])
        }
        (TOKEN_CONTROLLER, "", "serviceaccounts", "token") => Ok(vec![Condition::TokenForSecret]),
        (GENERATOR, "", "serviceaccounts", "token") => Ok(vec![Condition::TokenForKubeconfig]),
        (_, "", "serviceaccounts", "") => named("default"),
        (_, "", "configmaps", "") => named("kube-root-ca.crt"),
        _ if is_powerful(target) || target.resource == "certificatesigningrequests" => {
            Err(Refusal::NeverForControllers)
        }
        _ => Ok(Vec::new()),
    }
}

/// The fields that `controller` may change, unless it may change any.
fn changes(controller: &str, target: &Resource) -> Option<Vec<Change>> {
    if is_storage(target)
        && controller != COLLECTOR
        && !controller.ends_with("-protection-controller")
    {
        return Some(storage_changes(controller, target));
    }
    let (own, is_ownership_too): (&[&str], _) =
        match (controller, target.resource.as_str(), target.subresource.as_str()) {
            (COLLECTOR, ..) => (&[], true),
            // With an owner reference, it could have the collector delete what it protects.
            _ if controller.ends_with("-protection-controller") => {
                (&["/metadata/finalizers"], false)
            }
            ("deployment-controller", "deployments", "status") => {
                (&["/status", "/metadata/annotations/deployment.kubernetes.io~1revision"], false)
            }
            (_, _, "status" | "approval") => (&["/status"], false),
            ("deployment-controller", "replicasets", "") => {
                (&["/metadata/annotations", "/spec/replicas", "/spec/minReadySeconds"], true)
            }
            (_, "controllerrevisions", "") => (&["/revision"], true),
            ("node-controller", "nodes", "") => {
                (&["/spec/taints", "/spec/podCIDR", "/spec/podCIDRs"], false)
            }
            (TOKEN_CONTROLLER, "secrets", "") => {
                (&["/data", "/metadata/annotations/kubernetes.io~1service-account.uid"], false)
            }
            (GENERATOR, "secrets", "") => (&["/data", objects::generated::STATUS_POINTER], false),
            ("clusterrole-aggregation-controller", "clusterroles", "") => (&["/rules"], false),
            // A namespace's labels decide how its pods are confined.
            (_, "namespaces", _) => (&["/spec/finalizers"], true),
            _ if is_powerful(target) => (&[], true),
            _ => return None,
        };
    let ownership = OWNERSHIP.iter().filter(|_| is_ownership_too);
    Some(own.iter().chain(ownership).map(|field| Change::any(field)).collect())
}

/// A volume's status and owners decide whether its data is deleted, so they are not everyone's.
fn storage_changes(controller: &str, target: &Resource) -> Vec<Change> {
    let (fields, annotations): (&[&str], &[&str]) =
        match (controller, target.resource.as_str(), target.subresource.as_str()) {
            (BINDER, _, "status") => (&["/status"], &[]),
            (BINDER, "persistentvolumes", _) => (&["/spec/claimRef"], &[BOUND_BY_CONTROLLER]),
            (BINDER, ..) => (
                &["/spec/volumeName", "/spec/storageClassName"],
                &[
                    BIND_COMPLETED,
                    BOUND_BY_CONTROLLER,
                    PROVISIONER[0],
                    PROVISIONER[1],
                    SELECTED_NODE,
                ],
            ),
            ("scheduler", "persistentvolumeclaims", "") => (&[], &[SELECTED_NODE]),
            ("statefulset-controller", "persistentvolumeclaims", "") => (&OWNERSHIP, &[]),
            _ => (&[], &[]),
        };
    let pointer = |key: &&str| format!("/metadata/annotations/{}", key.replace('/', "~1"));
    let annotations = annotations.iter().map(|key| Change::any(&pointer(key)));
    fields.iter().map(|field| Change::any(field)).chain(annotations).collect()
}

fn is_storage(target: &Resource) -> bool {
    target.group.is_empty()
        && matches!(target.resource.as_str(), "persistentvolumes" | "persistentvolumeclaims")
}

/// Whether writing the resource can run code, or give a credential or a right.
fn is_powerful(target: &Resource) -> bool {
    match target.group.as_str() {
        "" => !matches!(target.resource.as_str(), "events" | "endpoints" | "configmaps"),
        "apps" | "batch" | "admissionregistration.k8s.io" | "bulkhead.dev" | rbac::GROUP => true,
        _ => false,
    }
}
