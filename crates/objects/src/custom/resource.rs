//! The rows of a definition's kind: one per served version.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::defaults;
use super::json_path::JsonPath;
use super::structural::Structural;
use super::values::{self, Stage};
use crate::kind::{Kind, ScalePaths, SelectableField, Subresource};
use crate::meta::Meta;
use crate::schema::Schema;
use crate::schema::scalar::parse_time;
use crate::table::{Column, format};
use crate::validation::Field;

/// The kinds that a stored definition serves: none until it is established.
///
/// All versions share one storage. Unless the definition has a conversion webhook, an object is
/// shown in a version by setting its `apiVersion`, conforming it and applying the defaults.
pub fn kinds(definition: &Value) -> Vec<Kind> {
    let is_established = definition.condition_holds("Established");
    let versions = definition.items("/spec/versions").iter();
    let served = versions.filter(|version| is_established && version.flag("/served"));
    served.filter_map(|version| kind(definition, version)).collect()
}

fn kind(definition: &Value, version: &Value) -> Option<Kind> {
    let openapi = version.at("/schema/openAPIV3Schema");
    let structural = Arc::new(Structural::read(openapi)?);
    let names = definition.at("/status/acceptedNames");
    let mut kind = Kind::new(
        definition.text("/spec/group"),
        version.text("/name"),
        names.text("/kind"),
        names.text("/plural"),
        Schema::custom(structural.resource_node(), openapi),
    );
    kind.list_kind = names.text("/listKind").to_owned();
    kind.singular = names.text("/singular").to_owned();
    kind.short_names = names.texts("/shortNames").map(Into::into).collect();
    kind.categories = names.texts("/categories").map(Into::into).collect();
    kind.namespaced = definition.text("/spec/scope") == "Namespaced";
    kind.counts_generations = true;
    kind.unconditional_update = false;
    kind.columns = columns(version);
    kind.fields = version.items("/selectableFields").iter().filter_map(selectable_field).collect();

    let scale = version.has("/subresources/scale").then(|| scale_paths(version));
    let validate = {
        let (structural, scale) = (structural.clone(), version.at("/subresources/scale").clone());
        move |object: Field, old: Option<&Value>| {
            values::check(&structural, object, old, Stage::Resource);
            check_scale(object, &scale);
        }
    };
    if version.has("/subresources/status") {
        let validate = validate.clone();
        let status = Subresource::status_alone();
        kind.subresources.push(status.with_validation(move |new, old| validate(new, Some(old))));
    }
    kind.subresources.extend(scale.map(Subresource::scale));
    if version.flag("/deprecated") {
        let standard = format!("{} {} is deprecated", kind.api_version(), kind.kind);
        kind.deprecation = Some(format::or(version.text("/deprecationWarning"), &standard));
    }
    Some(
        kind.with_validation(validate)
            .with_defaults(move |object| defaults::apply(&structural, object)),
    )
}

fn pointer<'k>(keys: impl IntoIterator<Item = &'k str>) -> String {
    keys.into_iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
}

fn scale_paths(version: &Value) -> ScalePaths {
    let scale = version.at("/subresources/scale");
    let path = |name| pointer(scale.text(name).split('.').skip(1));
    ScalePaths {
        replicas: path("/specReplicasPath"),
        status_replicas: path("/statusReplicasPath"),
        selector: Some(path("/labelSelectorPath")).filter(|pointer| !pointer.is_empty()),
    }
}

/// What a Scale shows must fit one, whatever the schema allows.
fn check_scale(object: Field, scale: &Value) {
    for (name, path) in scale.entries("").map(|(name, path)| (name, path.text(""))) {
        let value = path.split('.').skip(1).fold(object.value(), |value, key| &value[key]);
        object.at(path).holding(value).then(|field| {
            if name == "labelSelectorPath" {
                field.ensure(path.is_empty() || value.is_string(), "must be a string");
            } else {
                let is_count = value.as_u64().is_some_and(|count| i32::try_from(count).is_ok());
                field.ensure(is_count, "must be a 32-bit integer that is not negative");
            }
        });
    }
}

fn selectable_field(field: &Value) -> Option<SelectableField> {
    let path = field.text("/jsonPath");
    let pointer = pointer(JsonPath::parse(path)?.keys()?);
    Some(SelectableField::at(path.trim_start_matches('.'), pointer, ""))
}

fn columns(version: &Value) -> Vec<Column> {
    let declared = version.items("/additionalPrinterColumns");
    let age = declared.is_empty().then(|| Column::age().typed("date"));
    [Column::name()].into_iter().chain(age).chain(declared.iter().map(column)).collect()
}

fn column(declared: &Value) -> Column {
    let path = JsonPath::parse(declared.text("/jsonPath"));
    let cell_type = declared.text("/type").to_owned();
    let mut column = Column::timed(declared.text("/name"), move |object, now| {
        cell(&cell_type, path.as_ref()?.first(object)?, now)
    });
    column.cell_type = declared.text("/type").to_owned();
    column.format = declared.text("/format").to_owned();
    column.description = declared.text("/description").to_owned();
    column.priority = declared.integer("/priority").unwrap_or(0);
    column
}

/// A value that is not of the column's type leaves the cell empty.
fn cell(cell_type: &str, value: &Value, now: Timestamp) -> Option<Value> {
    Some(match (cell_type, value) {
        ("string", Value::String(_))
        | ("boolean", Value::Bool(_))
        | ("number", Value::Number(_)) => value.clone(),
        ("string", other) if !other.is_null() => other.to_string().into(),
        ("integer", _) => value.as_i64().or(value.as_f64().map(|number| number as i64))?.into(),
        ("date", Value::String(text)) => match parse_time(text) {
            Some((time, _)) => format::since(Some(time), now).into(),
            None => "<invalid>".into(),
        },
        _ => return None,
    })
}
