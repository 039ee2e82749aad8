//! Decoding only the fields that a projection reads. A pod is mostly others, and passing over
//! their text costs a fraction of building them.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// What the watch itself reads.
const IDENTITY: [&str; 4] =
    ["/metadata/name", "/metadata/namespace", "/metadata/resourceVersion", "/metadata/uid"];

type Test = Arc<dyn Fn(&Value) -> bool + Send + Sync>;

/// The parts of a document that are kept. The default is all of it.
#[derive(Clone, Default)]
pub(crate) struct Outline {
    fields: Vec<(&'static str, Outline)>,
    is_wanted: Option<Test>,
}

impl Outline {
    /// An object's identity, and the fields at these pointers. A step into a list applies to each
    /// of its items, so `/spec/containers/name` keeps the name of every container.
    pub(crate) fn of(pointers: &[&'static str]) -> Self {
        Self::default().and(&IDENTITY).and(pointers)
    }

    /// Keeps these fields too.
    pub(crate) fn and(mut self, pointers: &[&'static str]) -> Self {
        for pointer in pointers {
            self.add(&Vec::from_iter(pointer.split('/').skip(1)));
        }
        self
    }

    /// Keeps nothing that follows the metadata of an object that fails `test`, which sees no more.
    pub(crate) fn only_if(self, test: impl Fn(&Value) -> bool + Send + Sync + 'static) -> Self {
        Self { is_wanted: Some(Arc::new(test)), ..self }
    }

    /// For a reply that has such objects in `field`, of which `other` is kept too.
    pub(super) fn within(&self, field: &'static str, other: &'static str) -> Self {
        Self { fields: vec![(field, self.clone()), (other, Self::default())], is_wanted: None }
    }

    pub(super) fn decode(&self, json: &[u8]) -> serde_json::Result<Value> {
        let mut json = serde_json::Deserializer::from_slice(json);
        let value = self.deserialize(&mut json)?;
        json.end().map(|()| value)
    }

    /// The object as a watch would see it.
    #[cfg(test)]
    pub(crate) fn trim(&self, object: &Value) -> Value {
        self.decode(object.to_string().as_bytes()).unwrap()
    }

    fn add(&mut self, steps: &[&'static str]) {
        let Some((step, rest)) = steps.split_first() else { return self.fields.clear() };
        match self.fields.iter_mut().find(|(name, _)| name == step) {
            Some((_, whole)) if whole.fields.is_empty() => {}
            Some((_, part)) => part.add(rest),
            None => {
                let mut part = Self::default();
                part.add(rest);
                self.fields.push((step, part));
            }
        }
    }
}

impl<'de> DeserializeSeed<'de> for &Outline {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Value, D::Error> {
        if self.fields.is_empty() { Value::deserialize(json) } else { json.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for &Outline {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let (mut kept, mut wanted) = (Value::Object(Map::new()), &*self.fields);
        while let Some(field) = map.next_key_seed(Among(wanted))? {
            let Some((name, outline)) = field else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            kept[*name] = map.next_value_seed(outline)?;
            if self.is_wanted.as_ref().is_some_and(|test| *name == "metadata" && !test(&kept)) {
                wanted = &[];
            }
        }
        Ok(kept)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    // Anything else has no fields, as null has none.
    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_str<E>(self, _: &str) -> Result<Value, E> {
        Ok(Value::Null)
    }
}

/// Finds a key among an outline's fields, without copying it.
struct Among<'a>(&'a [(&'static str, Outline)]);

impl<'de, 'a> DeserializeSeed<'de> for Among<'a> {
    type Value = Option<&'a (&'static str, Outline)>;

    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<Self::Value, D::Error> {
        key.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for Among<'a> {
    type Value = Option<&'a (&'static str, Outline)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(self.0.iter().find(|(name, _)| *name == key))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_fields_of_the_outline_are_kept() {
        let object = json!({"a": {"b": [{"c": 1, "d": 2}, {"d": 3}], "e": "text"}, "f": true});
        let cases: [(&[&str], Value); 6] = [
            (&["/absent"], json!({})),
            (&["/a/e", "/f"], json!({"a": {"e": "text"}, "f": true})),
            (&["/a/b/c"], json!({"a": {"b": [{"c": 1}, {}]}})),
            (&["/a/b/c", "/a"], json!({"a": object["a"]})),
            (&["/a", "/a/b/c"], json!({"a": object["a"]})),
            (&["/a/e/x", "/f/x"], json!({"a": {"e": null}, "f": null})),
        ];
        for (pointers, kept) in cases {
            assert_eq!(Outline::of(pointers).trim(&object), kept, "{pointers:?}");
        }
        assert_eq!(Outline::default().trim(&object), object);
    }

    #[test]
    fn an_unwanted_object_keeps_only_its_metadata() {
        let outline = Outline::of(&["/spec"]).only_if(|it| it["metadata"]["name"] == "wanted");
        let object = |name| json!({"metadata": {"name": name}, "spec": 1});
        let list = json!({"items": [object("other"), object("wanted")]});
        let kept = json!({"items": [{"metadata": {"name": "other"}}, object("wanted")]});
        assert_eq!(outline.within("items", "metadata").trim(&list), kept);
    }

    #[test]
    fn broken_text_is_an_error_even_where_it_is_passed_over() {
        for text in [r#"{"a": [1,"#, r#"{"a": nope}"#, "{} {}"] {
            assert!(Outline::of(&[]).decode(text.as_bytes()).is_err(), "{text}");
        }
    }
}
