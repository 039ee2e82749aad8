//! What each version of a definition must be.

use serde_json::Value;

use super::{keywords, structure};
use crate::custom::json_path::JsonPath;
use crate::meta::Meta;
use crate::names;
use crate::validation::{Field, Seen};

const MAX_SELECTABLE_FIELDS: usize = 8;
const COLUMN_TYPES: [&str; 5] = ["boolean", "date", "integer", "number", "string"];
const COLUMN_FORMATS: [&str; 8] =
    ["byte", "date", "date-time", "double", "float", "int32", "int64", "password"];
/// Keywords that could tie the status to the rest, or apply to both as one.
const NOT_AT_ROOT_WITH_STATUS: [&str; 11] = [
    "additionalProperties",
    "allOf",
    "anyOf",
    "default",
    "maxProperties",
    "minProperties",
    "not",
    "nullable",
    "oneOf",
    "x-kubernetes-embedded-resource",
    "x-kubernetes-map-type",
];

pub(super) fn all(spec: Field) {
    let versions = spec.at("versions");
    let list = versions.value().items("");
    let names: Seen = list.iter().map(|version| version.text("/name")).collect();
    versions.ensure(names.len() == list.len(), "must have different names");
    let stored = list.iter().filter(|version| version.flag("/storage")).count();
    versions.ensure(stored == 1, "must have exactly one version with storage: true");
    spec.at("version")
        .holding(&versions.value()[0]["name"])
        .unless_empty()
        .syntax(names::dns_1035_label);
    for version in versions.items() {
        version.at("name").syntax(names::dns_1035_label);
        version.at("schema.openAPIV3Schema").required();
        version.at("deprecationWarning").then(|warning| {
            let text = warning.text();
            warning.ensure(version.at("deprecated").is_true(), "is only for a deprecated version");
            let is_sound = (1..=256).contains(&text.len()) && !text.contains(char::is_control);
            warning.ensure(is_sound, "must be 1 to 256 printable characters");
        });
    }
    each(spec, "schema", "validation", |field, version| {
        schema(field.at("openAPIV3Schema"), version)
    });
    each(spec, "subresources", "subresources", |field, _| _ = field.at("scale").then(scale));
    let columns = "additionalPrinterColumns";
    each(spec, columns, columns, |field, _| field.items().for_each(column));
    for version in versions.items().filter(|version| version.has("selectableFields")) {
        let fields = version.at("selectableFields");
        let shared = spec.at("selectableFields").holding(fields.value());
        let place = if is_shared(list, "selectableFields") { shared } else { fields };
        selectable_fields(place, version.value().at("/schema/openAPIV3Schema"));
    }
}

fn is_shared(versions: &[Value], key: &str) -> bool {
    versions.windows(2).all(|pair| pair[0][key] == pair[1][key])
}

/// Checks one part of every version. Where all versions have the same, the API checks it once, and
/// reports its faults directly below `spec`, as `shared_name`.
fn each(spec: Field, key: &str, shared_name: &str, check: impl Fn(Field, &Value)) {
    let versions = spec.at("versions");
    match versions.value().items("") {
        list @ [first, ..] if is_shared(list, key) => {
            let with_status = list.iter().find(|version| version.has("/subresources/status"));
            check(spec.at(shared_name).holding(&first[key]), with_status.unwrap_or(first));
        }
        _ => versions.items().for_each(|version| check(version.at(key), version.value())),
    }
}

fn schema(root: Field, version: &Value) {
    if !root.is_set() {
        return;
    }
    if version.has("/subresources/status") {
        root.at("type").among(&["object"]);
        if let Some(keyword) = root.chosen(&NOT_AT_ROOT_WITH_STATUS).next() {
            root.invalid(format_args!(
                "cannot have {keyword} together with the status subresource"
            ));
        }
    }
    root.at("nullable").absent("an object cannot be null");
    structure::check(root);
    keywords::check(root);
}

fn scale(scale: Field) {
    let under = |path: Field, parents: &[&str]| {
        let holds = !path.is_set() || parents.iter().any(|parent| path.text().starts_with(parent));
        path.ensure(holds, format_args!("must start with {}", parents.join(" or ")));
    };
    under(scale.at("specReplicasPath").required(), &[".spec."]);
    under(scale.at("statusReplicasPath").required(), &[".status."]);
    under(scale.at("labelSelectorPath").unless_empty(), &[".spec.", ".status."]);
    for (name, path) in scale.value().entries("") {
        let is_short = path.text("").matches('.').count() <= crate::limits::MAX_DEPTH;
        scale.at(name).ensure(is_short, "is deeper than any object");
    }
}

fn column(column: Field) {
    column.at("name").required();
    column.at("type").required().among(&COLUMN_TYPES);
    column.at("format").among(&COLUMN_FORMATS);
    column.at("JSONPath").holding(&column.value()["jsonPath"]).required().then(|path| {
        path.ensure(path.text().starts_with('.'), "must start with '.'");
    });
}

fn selectable_fields(fields: Field, schema: &Value) {
    let mut seen = Seen::new();
    for field in fields.max_items(MAX_SELECTABLE_FIELDS).items() {
        field.at("jsonPath").required().unique(&mut seen).then(|path| {
            let parsed = JsonPath::parse(path.text()).filter(|_| !path.text().contains('['));
            let keys = parsed.as_ref().and_then(JsonPath::keys).unwrap_or_default();
            let found = keys.iter().fold(schema, |schema, key| {
                schema["properties"].get(key).unwrap_or(&schema["additionalProperties"])
            });
            let is_scalar = matches!(found.text("/type"), "string" | "boolean" | "integer");
            path.ensure(
                is_scalar && keys.first() != Some(&"metadata"),
                "must lead to a string, boolean or integer of the schema, outside the metadata",
            );
        });
    }
}
