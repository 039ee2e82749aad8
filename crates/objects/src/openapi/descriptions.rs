//! The text that `kubectl explain` shows. The schema table has none, but `k8s-openapi` does.

use std::borrow::Cow;

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::Value;

/// A kind's OpenAPI name, and a way to load its text with that of every type that it contains.
type Loader = (fn() -> Cow<'static, str>, fn(&mut SchemaGenerator) -> schemars::Schema);

const fn loader<T: JsonSchema>() -> Loader {
    (T::schema_name, SchemaGenerator::subschema_for::<T>)
}

macro_rules! loaders {
    ($($($module:ident)::+: $($kind:ident),+;)+) => {
        &[$({
            use k8s_openapi::$($module)::+ as module;
            &[$(loader::<module::$kind>()),+]
        }),+]
    };
}

const LOADERS: &[&[Loader]] = loaders! {
    api::admissionregistration::v1: MutatingWebhookConfiguration, ValidatingAdmissionPolicy,
        ValidatingAdmissionPolicyBinding, ValidatingWebhookConfiguration;
    api::apps::v1: ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet;
    api::authentication::v1: SelfSubjectReview, TokenRequest, TokenReview;
    api::authorization::v1: LocalSubjectAccessReview, SelfSubjectAccessReview,
        SelfSubjectRulesReview, SubjectAccessReview;
    api::autoscaling::v1: HorizontalPodAutoscaler, Scale;
    api::autoscaling::v2: HorizontalPodAutoscaler;
    api::batch::v1: CronJob, Job;
    api::certificates::v1: CertificateSigningRequest;
    api::coordination::v1: Lease;
    api::core::v1: Binding, ComponentStatus, ConfigMap, Endpoints, Event, LimitRange, Namespace,
        Node, PersistentVolume, PersistentVolumeClaim, Pod, PodTemplate, ReplicationController,
        ResourceQuota, Secret, Service, ServiceAccount;
    api::discovery::v1: EndpointSlice;
    api::events::v1: Event;
    api::networking::v1: IPAddress, Ingress, IngressClass, NetworkPolicy, ServiceCIDR;
    api::node::v1: RuntimeClass;
    api::policy::v1: Eviction, PodDisruptionBudget;
    api::rbac::v1: ClusterRole, ClusterRoleBinding, Role, RoleBinding;
    api::resource::v1: DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice;
    api::scheduling::v1: PriorityClass;
    api::storage::v1: CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment,
        VolumeAttributesClass;
    apiextensions_apiserver::pkg::apis::apiextensions::v1: CustomResourceDefinition;
    apimachinery::pkg::apis::meta::v1: DeleteOptions, Status;
    kube_aggregator::pkg::apis::apiregistration::v1: APIService;
};

/// The text of the kinds loaded so far.
#[derive(Default)]
pub(super) struct Descriptions(SchemaGenerator);

impl Descriptions {
    /// Does nothing for a type that is not a kind: its text came with the kind that contains it.
    pub(super) fn load(&mut self, name: &str) {
        if let Some((_, load)) = LOADERS.iter().copied().flatten().find(|(id, _)| id() == name) {
            load(&mut self.0);
        }
    }

    pub(super) fn of_type(&self, name: &str) -> Option<&str> {
        match self.schema(name) {
            Some(schema) => schema["description"].as_str(),
            None => is_list(name).then_some("Objects of one kind, as a list request returns them."),
        }
    }

    pub(super) fn of_field(&self, name: &str, field: &str) -> Option<&str> {
        match (self.schema(name), field) {
            (Some(schema), _) => schema["properties"][field]["description"].as_str(),
            (None, _) if !is_list(name) => None,
            (None, "apiVersion") => Some("The group and version of the list and of its items."),
            (None, "kind") => Some("The kind of the items, followed by `List`."),
            (None, "metadata") => Some("The list's version, and where its next page starts."),
            (None, _) => Some("The objects on this page."),
        }
    }

    fn schema(&self, name: &str) -> Option<&Value> {
        self.0.definitions().get(name)
    }
}

/// `k8s-openapi` has one generic type for all lists, and so no text for each.
fn is_list(name: &str) -> bool {
    name.ends_with("List")
}
