//! A definition's OpenAPI schema, without its prose, in the form in which objects are checked.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Number, Value};

use super::pattern::Pattern;
use crate::schema::table::{OBJECT_META, Type};
use crate::schema::{Field, List, ListType, Node, Object, PatchStrategy, WhenEmpty};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Structural {
    #[serde(rename = "type")]
    pub(super) type_name: String,
    pub(super) nullable: bool,
    pub(super) default: Option<Value>,
    #[serde(rename = "enum")]
    pub(super) choices: Vec<Value>,

    pub(super) format: String,
    pub(super) pattern: Option<Box<Pattern>>,
    pub(super) min_length: Option<i64>,
    pub(super) max_length: Option<i64>,

    pub(super) minimum: Option<Number>,
    pub(super) maximum: Option<Number>,
    pub(super) exclusive_minimum: bool,
    pub(super) exclusive_maximum: bool,
    pub(super) multiple_of: Option<f64>,

    pub(super) items: Option<Box<Structural>>,
    pub(super) min_items: Option<i64>,
    pub(super) max_items: Option<i64>,

    pub(super) properties: BTreeMap<String, Box<Structural>>,
    pub(super) additional_properties: Option<Additional>,
    pub(super) required: Vec<String>,
    pub(super) min_properties: Option<i64>,
    pub(super) max_properties: Option<i64>,

    pub(super) all_of: Vec<Structural>,
    pub(super) any_of: Vec<Structural>,
    pub(super) one_of: Vec<Structural>,
    pub(super) not: Option<Box<Structural>>,

    #[serde(rename = "x-kubernetes-int-or-string")]
    pub(super) int_or_string: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    pub(super) embedded_resource: bool,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserves_unknown: bool,
    #[serde(rename = "x-kubernetes-list-type")]
    pub(super) list_type: Merging,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    pub(super) list_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-map-type")]
    map_type: Merging,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Additional {
    Allowed(bool),
    Typed(Box<Structural>),
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Merging {
    Atomic,
    Set,
    Map,
    #[default]
    #[serde(other)]
    Unspecified,
}

impl Structural {
    /// Reads a schema, unless it uses a form that definitions may not have.
    pub(super) fn read(schema: &Value) -> Option<Self> {
        Self::deserialize(schema).ok()
    }

    /// The schema under keys that are not properties.
    pub(super) fn others(&self) -> Option<&Self> {
        match &self.additional_properties {
            Some(Additional::Typed(schema)) => Some(schema),
            _ => None,
        }
    }

    pub(super) fn child(&self, key: &str) -> Option<&Self> {
        self.properties.get(key).map(|schema| &**schema).or(self.others())
    }

    /// The tree by which whole objects are pruned and merged.
    pub(super) fn resource_node(&self) -> Node {
        self.object_node(true, self.preserves_unknown)
    }

    /// The tree of a value. A list that preserves unknown fields does so for its items.
    pub(super) fn node(&self, in_preserving_list: bool) -> Node {
        let preserves = self.preserves_unknown || in_preserving_list;
        match (self.type_name.as_str(), &self.items) {
            ("array", Some(items)) => {
                let list_type = match self.list_type {
                    Merging::Set => ListType::Set,
                    Merging::Map => {
                        ListType::Map(self.list_keys.iter().cloned().map(Into::into).collect())
                    }
                    Merging::Atomic | Merging::Unspecified => ListType::Atomic,
                };
                Node::List(Box::new(List { items: items.node(preserves), list_type }))
            }
            ("object", _) => self.object_node(self.embedded_resource, preserves),
            ("", _) if preserves => self.object_node(false, true),
            _ => Node::Raw,
        }
    }

    fn object_node(&self, is_resource: bool, preserves: bool) -> Node {
        let mut fields = BTreeMap::new();
        for (name, schema) in &self.properties {
            fields.insert(
                name.clone(),
                (schema.node(false), schema.nullable, schema.default.clone()),
            );
        }
        if is_resource {
            let metadata = Type::named(OBJECT_META).map_or(Node::Any, Node::Named);
            for (name, node) in
                [("apiVersion", Node::Raw), ("kind", Node::Raw), ("metadata", metadata)]
            {
                fields.insert(name.to_owned(), (node, false, None));
            }
        }
        let field = |(name, (node, nullable, default)): (String, _)| Field {
            name: name.into(),
            node,
            when_empty: if nullable { WhenEmpty::Untouched } else { WhenEmpty::Optional },
            default,
            wire: 0,
            patch: PatchStrategy::Plain,
        };
        // A null that has a default must survive pruning, to be replaced by it.
        let (others, others_nullable) = match self.others() {
            Some(schema) => (Some(schema.node(false)), schema.nullable || schema.default.is_some()),
            None => {
                ((preserves || self.additional_properties.is_some()).then_some(Node::Any), true)
            }
        };
        Node::Object(Box::new(Object {
            fields: fields.into_iter().map(field).collect(),
            others,
            others_nullable,
            atomic: self.map_type == Merging::Atomic,
        }))
    }
}
