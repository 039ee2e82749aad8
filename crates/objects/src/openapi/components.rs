//! The schemas of one document: those asked for, and all that they refer to.

use serde_json::{Map, Value, json};

use super::descriptions::Descriptions;
use crate::edit::Edit;
use crate::kind::Kind;
use crate::schema::Source;
use crate::schema::table::{LIST_META, OBJECT_META, Row, Type};

const GROUP_VERSION_KIND: &str = "x-kubernetes-group-version-kind";

/// The table's facts about a field, and the keywords that carry them.
const KEYWORDS: [(&str, &str); 4] = [
    ("list", "x-kubernetes-list-type"),
    ("map", "x-kubernetes-map-type"),
    ("patch", "x-kubernetes-patch-strategy"),
    ("merge-key", "x-kubernetes-patch-merge-key"),
];

#[derive(Default)]
pub(super) struct Components {
    schemas: Map<String, Value>,
    descriptions: Descriptions,
}

impl Components {
    pub(super) fn finish(self) -> Map<String, Value> {
        self.schemas
    }

    /// Adds a kind, and returns a reference to it.
    pub(super) fn kind(&mut self, kind: &Kind) -> Value {
        match kind.schema.source() {
            Source::Builtin(builtin) => self.builtin(builtin),
            Source::Custom(custom) => {
                let schema = serde_json::from_str(&custom.openapi).unwrap_or_default();
                self.custom(kind, &kind.kind, schema, OBJECT_META)
            }
        }
    }

    /// Adds the list of a kind, and returns a reference to it.
    pub(super) fn list(&mut self, kind: &Kind) -> Value {
        let name = &kind.list_kind;
        if let Some(list) = self.builtin_kind(&kind.group, &kind.version, name) {
            return list;
        }
        let items = json!({"type": "array", "items": self.kind(kind)});
        let schema =
            json!({"type": "object", "required": ["items"], "properties": {"items": items}});
        self.custom(kind, name, schema, LIST_META)
    }

    /// Adds a kind of the table, and returns a reference to it.
    pub(super) fn builtin_kind(&mut self, group: &str, version: &str, kind: &str) -> Option<Value> {
        Type::of_kind(group, version, kind).map(|builtin| self.builtin(builtin))
    }

    fn custom(&mut self, kind: &Kind, name: &str, mut schema: Value, metadata: &str) -> Value {
        schema.set("/properties/metadata", json!({"allOf": [self.shape(metadata)]}));
        schema.set("/properties/apiVersion/type", "string");
        schema.set("/properties/kind/type", "string");
        schema[GROUP_VERSION_KIND] =
            json!([{"group": kind.group, "version": kind.version, "kind": name}]);
        let domain: Vec<_> = kind.group.rsplit('.').collect();
        let name = format!("{}.{}.{name}", domain.join("."), kind.version);
        let reference = reference(&name);
        self.schemas.insert(name, schema);
        reference
    }

    fn builtin(&mut self, builtin: &Type) -> Value {
        if !self.schemas.contains_key(builtin.name) {
            // Taking the name first ends the descent into types that contain themselves.
            self.schemas.insert(builtin.name.to_owned(), Value::Null);
            self.descriptions.load(builtin.name);
            let mut schema = match builtin.facts.get("form") {
                Some(form) => self.shape(form),
                None => self.object(builtin),
            };
            let text = builtin.facts.get("doc").or(self.descriptions.of_type(builtin.name));
            schema.set("/description", text);
            self.schemas[builtin.name] = schema;
        }
        reference(builtin.name)
    }

    fn object(&mut self, builtin: &Type) -> Value {
        let mut schema = json!({"type": "object"});
        for row in builtin.rows() {
            let mut property = self.property(&row);
            let text = row.facts.get("doc").or(self.descriptions.of_field(builtin.name, row.name));
            property.set("/description", text);
            schema["properties"][row.name] = property;
            if row.facts.has("required") {
                schema.push("/required", row.name);
            }
        }
        schema.set("/x-kubernetes-map-type", builtin.facts.get("map"));
        let place: Vec<_> = builtin.facts.get("kind").unwrap_or_default().split('/').collect();
        if let [group, version @ ("v1" | "v2" | "v1beta1"), kind] = place[..] {
            schema[GROUP_VERSION_KIND] =
                json!([{"group": group, "version": version, "kind": kind}]);
        }
        schema
    }

    fn property(&mut self, row: &Row) -> Value {
        let list = |fact| row.facts.get(fact).map(|words| words.split(',').collect::<Vec<_>>());
        let mut property = self.shape(row.shape);
        // Whatever stands beside a `$ref` is ignored.
        if property.get("$ref").is_some() {
            property = json!({"allOf": [property]});
        }
        for (fact, keyword) in KEYWORDS {
            property.set(&format!("/{keyword}"), row.facts.get(fact));
        }
        property.set("/x-kubernetes-list-map-keys", list("keys"));
        property.set("/default", row.default());
        let choices = match row.shape.get(..2) {
            Some("[]") => "/items/enum",
            Some("{}") => "/additionalProperties/enum",
            _ => "/enum",
        };
        property.set(choices, list("enum"));
        property
    }

    fn shape(&mut self, shape: &str) -> Value {
        if let Some(items) = shape.strip_prefix("[]") {
            return json!({"type": "array", "items": self.shape(items)});
        }
        if let Some(values) = shape.strip_prefix("{}") {
            return json!({"type": "object", "additionalProperties": self.shape(values)});
        }
        let string_or = |other: &str| json!([{"type": "string"}, {"type": other}]);
        match shape {
            "string" => json!({"type": "string"}),
            "bytes" => json!({"type": "string", "format": "byte"}),
            "bool" => json!({"type": "boolean"}),
            "int32" | "int64" => json!({"type": "integer", "format": shape}),
            "double" => json!({"type": "number", "format": shape}),
            "time" | "micro-time" => json!({"type": "string", "format": "date-time"}),
            "int-or-string" => json!({"oneOf": string_or("integer"), "format": shape}),
            "quantity" => json!({"oneOf": string_or("number")}),
            "raw" => json!({"type": "object"}),
            name => Type::named(name).map_or_else(|| json!({}), |named| self.builtin(named)),
        }
    }
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}
