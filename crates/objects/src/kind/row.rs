//! The words in which the rows of built-in kinds are written.

use super::{Kind, SelectableField, Storage, View};
use crate::names::Syntax;
use crate::schema::Schema;
use crate::table::Column;

impl Kind {
    /// The row of a built-in kind: stored, namespaced and with no hooks, until told otherwise.
    pub(crate) fn row(api_version: &str, kind: &str, plural: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let schema = Schema::builtin(group, version, kind)
            .unwrap_or_else(|| panic!("the schema table has every built-in kind, so also {kind}"));
        let mut row = Self::new(group, version, kind, plural, schema);
        row.hooks.prefixed_finalizers = true;
        row
    }

    pub(crate) fn cluster_scoped(self) -> Self {
        Self { namespaced: false, ..self }
    }

    pub(crate) fn unstored(self) -> Self {
        Self { storage: Storage::Unstored, verbs: &["create"], ..self }
    }

    pub(crate) fn view_of(self, view: View) -> Self {
        Self { storage: Storage::View(view), ..self }
    }

    pub(crate) fn with_verbs(self, verbs: &'static [&'static str]) -> Self {
        Self { verbs, ..self }
    }

    pub(crate) fn short_name(mut self, name: &str) -> Self {
        self.short_names.push(name.to_owned());
        self
    }

    pub(crate) fn category(mut self, name: &str) -> Self {
        self.categories.push(name.to_owned());
        self
    }

    pub(crate) fn named_by(self, name_syntax: Syntax) -> Self {
        Self { name_syntax, ..self }
    }

    pub(crate) fn counting_generations(self) -> Self {
        Self { counts_generations: true, ..self }
    }

    pub(crate) fn created_by_update(self) -> Self {
        Self { create_on_update: true, ..self }
    }

    pub(crate) fn updated_only_by_version(self) -> Self {
        Self { unconditional_update: false, ..self }
    }

    pub(crate) fn returned_by_delete(self) -> Self {
        Self { delete_returns_object: true, ..self }
    }

    pub(crate) fn orphaning_by_default(self) -> Self {
        Self { orphans_by_default: true, ..self }
    }

    pub(crate) fn created_with_status(mut self) -> Self {
        self.hooks.status_on_create = true;
        self
    }

    pub(crate) fn with_any_finalizers(mut self) -> Self {
        self.hooks.prefixed_finalizers = false;
        self
    }

    /// Makes string fields selectable, under their own paths.
    pub(crate) fn selectable(self, paths: &[&str]) -> Self {
        paths.iter().fold(self, |row, path| row.selectable_or(path, ""))
    }

    /// Makes a field selectable that reads as `absent` when it is not there.
    pub(crate) fn selectable_or(self, path: &str, absent: &'static str) -> Self {
        self.with_field(SelectableField::at(path, format!("/{}", path.replace('.', "/")), absent))
    }

    pub(crate) fn with_field(mut self, field: SelectableField) -> Self {
        self.fields.push(field);
        self
    }

    /// Sets the columns that follow the name.
    pub(crate) fn with_columns(self, columns: impl IntoIterator<Item = Column>) -> Self {
        Self { columns: std::iter::once(Column::name()).chain(columns).collect(), ..self }
    }

    /// Adds columns that only `-o wide` shows.
    pub(crate) fn with_wide_columns(mut self, columns: impl IntoIterator<Item = Column>) -> Self {
        self.columns.extend(columns.into_iter().map(Column::wide));
        self
    }
}
