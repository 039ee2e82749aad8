//! An object's labels, as caches keep them.

use objects::meta::Meta;
use objects::selector::LabelSelector;
use serde_json::Value;

use crate::shared::Text;

/// Labels in one shared text, as `key=value,` for each: neither sign can be part of a label.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Labels(Text);

impl Labels {
    pub(crate) fn of(object: &Value) -> Self {
        let text: String =
            object.labels().flat_map(|(key, value)| [key, "=", value, ","]).collect();
        Self(text.as_str().into())
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.split(',').find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split(',').filter_map(|label| label.split_once('='))
    }

    pub(crate) fn satisfy(&self, selector: &LabelSelector) -> bool {
        selector.matches(|key| self.get(key))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn label_is_found_by_its_whole_key() {
        let labels = Labels::of(&json!({"metadata": {"labels": {"app": "", "apple": "red"}}}));
        let found = ["app", "apple", "ap", "red"].map(|key| labels.get(key));
        assert_eq!(found, [Some(""), Some("red"), None, None]);
        assert_eq!(Vec::from_iter(labels.iter()), [("app", ""), ("apple", "red")]);
    }
}
