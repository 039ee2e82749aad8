//! ServiceAccount.

use serde_json::{Value, json};

use crate::edit::Edit;
use crate::kind::{Kind, Subresource};
use crate::meta::Meta;
use crate::table::Column;

pub(super) fn kind() -> Kind {
    let token_request = Some(("authentication.k8s.io", "v1", "TokenRequest"));
    Kind::row("v1", "ServiceAccount", "serviceaccounts")
        .short_name("sa")
        .returned_by_delete()
        .with_columns([Column::count("Secrets", "/secrets").typed("string"), Column::age()])
        .with_preparation(|account, _| account.each("/secrets/*", keep_only_name))
        .with_subresource(Subresource::command("token", &["create"], token_request))
}

/// An account's Secrets are in its own namespace, whatever else the reference says.
fn keep_only_name(reference: &mut Value) {
    let name = reference.at("/name").clone();
    *reference = json!({});
    reference.set("/name", name);
}
