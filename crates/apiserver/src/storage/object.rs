//! An object as the cache holds it: encoded once, with the few fields that selectors need.

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use objects::edit::Edit;
use objects::kind::SelectableField;
use objects::meta::Meta;
use serde_json::Value;
use store::Revision;

use super::key;
use super::text::Text;

pub(crate) struct Object {
    pub(super) path: Arc<str>,
    pub(crate) revision: Revision,
    /// The whole document, with its resource version.
    pub(super) text: Text,
    /// What the shelf's excerpt shows of it, if the shelf has one.
    pub(super) excerpt: Option<Box<Excerpt>>,
    pub(crate) uid: Box<str>,
    /// `metadata.deletionTimestamp`.
    pub(crate) deleted: Option<Timestamp>,
    /// `spec.nodeName`.
    pub(crate) node: Box<str>,
    /// Sorted by key.
    labels: Box<[(Box<str>, Box<str>)]>,
    /// In the order of the stored kind's selectable fields.
    pub(super) fields: Box<[Box<str>]>,
}

pub(super) struct Excerpt {
    json: Bytes,
    /// The same without the resource version.
    content: Vec<u8>,
}

impl Object {
    /// A document that was made for one reply, and so has no version.
    pub(crate) fn unstored(document: &Value) -> Self {
        let path = key::Key::new("", document.namespace(), document.name()).path;
        Self::encode(&path, Revision(0), document)
    }

    fn encode(path: &str, revision: Revision, document: &Value) -> Self {
        Self::new(path, revision, Text::Whole(crate::reply::encode(document).into()), document, &[])
    }

    pub(super) fn new(
        path: &str,
        revision: Revision,
        text: Text,
        document: &Value,
        fields: &[SelectableField],
    ) -> Self {
        let mut labels: Box<[(Box<str>, Box<str>)]> =
            document.labels().map(|(key, value)| (key.into(), value.into())).collect();
        labels.sort_unstable();
        Self {
            path: path.into(),
            revision,
            text,
            excerpt: None,
            uid: document.uid().into(),
            deleted: document.time("/metadata/deletionTimestamp"),
            node: document.text("/spec/nodeName").into(),
            labels,
            fields: fields.iter().map(|field| field.read(document).into()).collect(),
        }
    }

    /// Keeps `excerpt` too, since every node reads that of every other.
    pub(super) fn with_excerpt(self, mut excerpt: Value) -> Self {
        let json = crate::reply::encode(&excerpt).into();
        excerpt.remove("/metadata/resourceVersion");
        let content = crate::reply::encode(&excerpt);
        Self { excerpt: Some(Box::new(Excerpt { json, content })), ..self }
    }

    pub(crate) fn excerpt(&self) -> Option<&Bytes> {
        self.excerpt.as_ref().map(|excerpt| &excerpt.json)
    }

    /// Whether the two differ only in what their excerpts leave out.
    pub(super) fn has_excerpt_of(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|it| it.excerpt.as_ref().map(|it| &it.content));
        own == others
    }

    /// A custom object in another form, for one reply.
    pub(crate) fn rewritten(&self, revision: Revision, document: Value) -> Arc<Self> {
        Self::for_reply(&self.path, revision, document)
    }

    /// Gives `document` its resource version. It has none of the selectable fields.
    pub(super) fn for_reply(path: &str, revision: Revision, mut document: Value) -> Arc<Self> {
        document.set("/metadata/resourceVersion", revision.to_string());
        Arc::new(Self::encode(path, revision, &document))
    }

    pub(crate) fn namespace(&self) -> &str {
        key::split(&self.path).0
    }

    pub(crate) fn name(&self) -> &str {
        key::split(&self.path).1
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        let index = self.labels.binary_search_by(|(own, _)| (**own).cmp(key)).ok()?;
        Some(&self.labels[index].1)
    }

    /// Replies and events share these bytes, unless the shelf is crowded.
    pub(crate) fn json(&self) -> Bytes {
        self.text.json()
    }

    /// The length of [`json`](Self::json).
    pub(crate) fn size(&self) -> usize {
        self.text.size()
    }

    /// About the memory that it takes, but for a fixed part.
    pub(super) fn kept_bytes(&self) -> usize {
        let strings = self.labels.iter().flat_map(|(key, value)| [key, value]).chain(&self.fields);
        let strings = strings.map(|string| size_of::<Box<str>>() + string.len());
        let excerpt = self.excerpt.as_ref().map_or(0, |it| it.json.len() + it.content.len());
        self.text.kept_bytes() + strings.sum::<usize>() + excerpt
    }

    pub(crate) fn document(&self) -> Value {
        crate::reply::decode(&self.json())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn labels_count_in_full_however_well_the_text_packs() {
        let labels = Value::from_iter((0..1000).map(|number| (format!("label-{number}"), "")));
        let document = json!({"metadata": {"labels": labels}});
        let json = crate::reply::encode(&document);
        let text = Text::new(json.clone(), vec![json.into()]);
        assert!(text.kept_bytes() < 4000);
        assert!(Object::new("a", Revision(1), text, &document, &[]).kept_bytes() > 40_000);
    }
}
