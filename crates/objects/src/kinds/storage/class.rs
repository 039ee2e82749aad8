//! StorageClass and VolumeAttributesClass.

use serde_json::Value;

use crate::edit::Edit;
use crate::kind::Kind;
use crate::meta::Meta;
use crate::names;
use crate::table::Column;
use crate::validation::{Field, Seen};

pub(super) fn kinds() -> [Kind; 2] {
    let mut storage = Kind::row("storage.k8s.io/v1", "StorageClass", "storageclasses")
        .cluster_scoped()
        .short_name("sc")
        .returned_by_delete()
        .with_columns([
            Column::text("Provisioner", "/provisioner"),
            Column::text("ReclaimPolicy", "/reclaimPolicy"),
            Column::text("VolumeBindingMode", "/volumeBindingMode"),
            Column::flag("AllowVolumeExpansion", "/allowVolumeExpansion").typed("string"),
            Column::age(),
        ])
        .with_defaults(|class| {
            class.fill("/reclaimPolicy", "Delete");
            class.fill("/volumeBindingMode", "Immediate");
        })
        .with_validation(validate);
    storage.columns[0] =
        Column::name_marking_default("storageclass.kubernetes.io/is-default-class");

    let attributes =
        Kind::row("storage.k8s.io/v1", "VolumeAttributesClass", "volumeattributesclasses")
            .cluster_scoped()
            .short_name("vac")
            .returned_by_delete()
            .with_columns([Column::text("DriverName", "/driverName"), Column::age()])
            .with_validation(|class, old| {
                provisioner(class.at("driverName"));
                parameters(class.at("parameters").required());
                fixed(class, old, &["driverName", "parameters"]);
            });
    [storage, attributes]
}

fn validate(class: Field, old: Option<&Value>) {
    provisioner(class.at("provisioner"));
    parameters(class.at("parameters"));
    class.at("reclaimPolicy").unless_empty().one_of(&["Delete", "Retain"]);
    class.at("volumeBindingMode").one_of(&["Immediate", "WaitForFirstConsumer"]);
    let mut terms = std::collections::BTreeSet::new();
    for term in class.at("allowedTopologies").items() {
        if !term.has("matchLabelExpressions") || !terms.insert(term.value().to_string()) {
            term.at("matchLabelExpressions").duplicate();
        }
        let mut keys = Seen::new();
        for expression in term.at("matchLabelExpressions").items() {
            expression.at("key").syntax(names::qualified_name).unique(&mut keys);
            let mut values = Seen::new();
            expression
                .at("values")
                .required()
                .items()
                .for_each(|value| _ = value.unique(&mut values));
        }
    }
    fixed(class, old, &["parameters", "provisioner", "reclaimPolicy"]);
    class.immutable(old, &["volumeBindingMode"]);
}

fn provisioner(name: Field) {
    name.required().syntax(names::annotation_key);
}

fn parameters(parameters: Field) {
    const MAX_BYTES: usize = 256 << 10;
    parameters.ensure(parameters.value().get("").is_none(), "a key must not be empty");
    let sizes =
        || parameters.value().entries("").map(|(key, value)| key.len() + value.text("").len());
    if sizes().count() > 512 || sizes().sum::<usize>() > MAX_BYTES {
        parameters.too_long(MAX_BYTES);
    }
}

/// Volumes were made by these fields, so a class that differs in them is another class.
fn fixed(class: Field, old: Option<&Value>, names: &[&str]) {
    for name in
        names.iter().filter(|name| old.is_some_and(|old| &old[name] != class.at(name).value()))
    {
        class.at(name).forbidden("field is immutable; make a new class");
    }
}
