//! A custom resource of one scenario's own.

use objects::meta::Meta;
use serde_json::{Value, json};

use super::Stage;

/// The namespaced kind `Widget`, in a group named after the scenario's namespace.
pub(crate) struct Widgets<'a> {
    stage: &'a Stage<'a>,
    /// The name of its definition, which is also `plural.group`.
    pub(crate) name: String,
    group: String,
}

impl<'a> Widgets<'a> {
    pub(crate) fn define(stage: &'a Stage<'a>) -> Self {
        let group = format!("{}.test", stage.namespace);
        let name = format!("widgets.{group}");
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let spec = json!({
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        });
        stage.create(
            "customresourcedefinitions",
            &json!({"metadata": {"name": name}, "spec": spec}),
        );
        let definition = format!("customresourcedefinitions/{name}");
        stage.wait_for(&definition, "established", |it| it.condition_holds("Established"));
        Self { stage, name, group }
    }

    /// The URL of a widget or, if the name is empty, of them all.
    pub(crate) fn path(&self, name: &str) -> String {
        let path =
            format!("/apis/{}/v1/namespaces/{}/widgets/{name}", self.group, self.stage.namespace);
        path.trim_end_matches('/').to_owned()
    }

    #[track_caller]
    pub(crate) fn create(&self, metadata: Value) -> Value {
        let version = format!("{}/v1", self.group);
        let widget = json!({"apiVersion": version, "kind": "Widget", "metadata": metadata});
        self.stage.admin.post(&self.path(""), &widget).ok()
    }
}
