//! Fields that hold one address of each family.

use serde_json::{Value, json};

use crate::edit::Edit;
use crate::meta::Meta;
use crate::validation::Field;

/// Makes a field agree with the first item of the list that superseded it. Where they differ the
/// single field wins, since a client that knows only that one sends the old list back unchanged.
///
/// `within` leads from an item of the list to its address.
pub(super) fn agree(object: &mut Value, single: &str, list: &str, within: &str) {
    let first = object.items(list).first().map_or("", |item| item.text(within));
    match object.text(single) {
        address if address == first => {}
        "" => object.set(single, first.to_owned()),
        address => {
            let mut item = Value::Null;
            item.set(within, address);
            object.set(list, json!([item]));
        }
    }
}

/// A list of addresses or ranges has at most one of IPv4 and one of IPv6.
pub(super) fn one_of_each_family(list: Field) {
    let is_v6 = |item: &Value| item.get("ip").unwrap_or(item).text("").contains(':');
    let holds = match list.value().items("") {
        [] | [_] => true,
        [first, second] => is_v6(first) != is_v6(second),
        _ => false,
    };
    list.ensure(holds, "must have at most one entry for IPv4 and one for IPv6");
}
