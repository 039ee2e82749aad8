//! What every cluster has. It is put right at each start, so an upgrade needs no manual step.

pub(crate) mod roles;

use std::sync::Arc;

use futures::future::try_join_all;
use objects::edit::Edit;
use objects::kind::SYSTEM_PRIORITY_CLASSES;
use objects::meta::Meta;
use objects::volumes::{Class, DEFAULT_CLASS};
use policy::{Resource, rbac};
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::server::{Error, Shared};
use crate::storage::Access;
use crate::verbs;

/// The fields in which Endpoints and EndpointSlices say where a Service leads.
const ADDRESSES: [&str; 4] = ["/subsets", "/addressType", "/endpoints", "/ports"];

pub(crate) async fn install(
    server: &Arc<Shared>,
    more: Vec<Value>,
    stock_controllers: bool,
) -> Result<(), Error> {
    let namespace =
        |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let namespaces =
        ["default", "kube-system", "kube-public", "kube-node-lease"].map(namespace).to_vec();
    let contents: Vec<_> = roles::defaults(stock_controllers)
        .chain(SYSTEM_PRIORITY_CLASSES.map(priority_class))
        .chain([api_service(server), client_authority(server)])
        .chain(more.into_iter().map(roles::mark_own).map(|it| yield_default(server, it)))
        .collect();
    for resource in roles::RESOURCES {
        retire(server, resource, &contents).await.map_err(|error| Error::Install {
            object: format!("the controllers' {resource}"),
            reason: error.to_string(),
        })?;
    }
    // Each batch is written at once, and so shares its syncs.
    for batch in [namespaces, contents] {
        try_join_all(batch.iter().map(|object| async move {
            let fail = |error: ApiError| Error::Install {
                object: format!("{} {}", object.text("/kind"), object.name()),
                reason: error.to_string(),
            };
            ensure(server, object.clone()).await.map_err(fail)
        }))
        .await?;
    }
    Ok(())
}

/// The newest default class wins, so one that is made anew would take the claims of an administrator's.
fn yield_default(server: &Shared, mut wanted: Value) -> Value {
    if wanted["kind"] == "StorageClass" {
        let classes = server.storage.look_up_all(Resource::new("storage.k8s.io", "storageclasses"));
        if classes.iter().flatten().any(|class| Class::read(&class.document).is_default) {
            wanted["metadata"]["annotations"][DEFAULT_CLASS[0]] = "false".into();
        }
    }
    wanted
}

/// Removes the roles or bindings of controllers that do not run. A finalizer cannot hold them back,
/// since a binding that is only marked for deletion still grants.
async fn retire(server: &Arc<Shared>, resource: &str, wanted: &[Value]) -> Result<()> {
    let stored = server.storage.look_up_all(Resource::new(rbac::GROUP, resource))?;
    let obsolete = stored.iter().filter(|stored| roles::is_obsolete(&stored.document, wanted));
    try_join_all(obsolete.map(|stored| async move {
        let (namespace, name) = (stored.document.namespace(), stored.document.name());
        let target = Resource::new(rbac::GROUP, resource).within(namespace).named(name);
        remove(&server.storage.own("delete", target)?).await
    }))
    .await
    .map(drop)
}

/// Deletes an object at once, whatever its finalizers say.
pub(crate) async fn remove(access: &Access) -> Result<()> {
    while let Some(current) = access.current() {
        access.approve(Some(&current), None)?.commit().await?;
    }
    Ok(())
}

/// Creates an object, or resets what it has of labels, rules, subjects, keys and addresses.
/// One that refuses the change is replaced, since nobody can mend it while the server does not start.
pub(crate) async fn ensure(server: &Arc<Shared>, mut wanted: Value) -> Result<()> {
    let catalog = server.storage.catalog();
    let mut kinds = catalog.kinds();
    let served = kinds.find(|kind| {
        kind.kind == wanted.text("/kind") && kind.api_version() == wanted.text("/apiVersion")
    });
    let served = served.ok_or_else(ApiError::no_route)?;
    let target = Resource::new(&served.group, &served.plural)
        .within(wanted.namespace())
        .named(wanted.name());
    let call = Call::own(server, "update", target)?;
    call.conform(served, &mut wanted, &[]).map_err(ApiError::bad_request)?;
    loop {
        let Some(current) = call.access.current() else {
            match verbs::create(&call, || Ok(wanted.clone())).await {
                // Another server has got there first.
                Err(_) if call.access.current().is_some() => continue,
                created => return created.map(drop),
            }
        };
        let mut new = current.document.clone();
        if served.group == rbac::GROUP {
            roles::reset(&mut new, &wanted);
        } else {
            for (key, value) in wanted.labels() {
                new["metadata"]["labels"][key] = value.into();
            }
        }
        for field in ADDRESSES.into_iter().filter(|field| wanted.has(field)) {
            new.copy(field, &wanted);
        }
        for (key, value) in wanted["data"].as_object().into_iter().flatten() {
            new["data"][key] = value.clone();
        }
        if new == current.document {
            return Ok(());
        }
        match verbs::store(&call, &call.access, Some(current), new).await {
            Ok(Some(_)) => return Ok(()),
            Ok(None) => {}
            Err(error) if error.code.is_client_error() => {
                tracing::warn!("replacing a built-in object that cannot be put right: {error}");
                remove(&call.access).await?;
            }
            Err(error) => return Err(error),
        }
    }
}

fn priority_class((name, value): (&str, i64)) -> Value {
    json!({
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
    })
}

/// Tells servers that delegate authentication, stock's scheduler among them, whose certificates to trust.
fn client_authority(server: &Shared) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": "kube-system", "name": "extension-apiserver-authentication"},
        "data": {"client-ca-file": server.authority.ca_pem()},
    })
}

/// It holds the first Service address, which clients in pods expect to be the API server's.
fn api_service(server: &Shared) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"namespace": "default", "name": "kubernetes", "labels": {"component": "apiserver", "provider": "kubernetes"}},
        "spec": {"clusterIP": server.services.api_address().to_string(), "ports": [{"name": "https", "port": 443}]},
    })
}
