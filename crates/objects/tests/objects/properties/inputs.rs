//! Random input that is close enough to real input to get past the first check.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

/// Text strung together from the `|`-separated tokens of some syntax, and a few other characters.
pub(super) fn tokens(tokens: &'static str) -> impl Strategy<Value = String> + Clone {
    let known = select(tokens.split('|').map(String::from).collect::<Vec<_>>());
    let token = prop_oneof![12 => known, 1 => any::<char>().prop_map(String::from)];
    vec(token, 0..10).prop_map(|tokens| tokens.concat())
}

pub(super) fn yaml_text() -> impl Strategy<Value = String> + Clone {
    tokens(
        "a|y|no|~|0|7|0x|1e3|_|.|.inf|+|-|- |: |:|? |\n|\n  | |\t|\r|#|'|\"|\\|[|]|{|}|,|&a |*a|<<|!!int |!!binary |>|---|%|\u{feff}|\u{85}",
    )
}

/// JSON whose keys and strings are mostly among the `|`-separated `words`.
pub(super) fn json(words: &'static str) -> BoxedStrategy<Value> {
    let known = select(words.split('|').map(String::from).collect::<Vec<_>>());
    let word = prop_oneof![5 => known, 1 => yaml_text()];
    let leaf = prop_oneof![
        1 => Just(Value::Null),
        1 => any::<bool>().prop_map(Value::from),
        1 => prop_oneof![-2..5_i64, any::<i64>()].prop_map(Value::from),
        1 => any::<i16>().prop_map(|whole| json!(f64::from(whole) + 0.5)),
        4 => word.clone().prop_map(Value::from),
    ];
    let tree = leaf.prop_recursive(4, 24, 4, move |part| {
        let map = btree_map(word.clone(), part.clone(), 0..4).prop_map(Value::from_iter);
        prop_oneof![1 => vec(part, 0..4).prop_map(Value::from), 2 => map]
    });
    tree.boxed()
}

/// `seed` with a few bytes overwritten, inserted or removed.
pub(super) fn damaged(seed: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    vec(any::<(Index, u8, u8)>(), 1..5).prop_map(move |edits| {
        let mut bytes = seed.clone();
        for (place, byte, how) in edits {
            let place = place.index(bytes.len());
            match how % 4 {
                0 => bytes.insert(place, byte),
                1 => drop(bytes.remove(place)),
                _ => bytes[place] = byte,
            }
        }
        bytes
    })
}

/// `seed` with a few values replaced by, or given a field of, arbitrary [`json`].
pub(super) fn mutated(seed: Value, words: &'static str) -> impl Strategy<Value = Value> {
    let key = proptest::option::of(select(words.split('|').collect::<Vec<_>>()));
    vec((vec(any::<Index>(), 1..9), key, json(words)), 0..3).prop_map(move |edits| {
        let mut document = seed.clone();
        for (path, key, new) in edits {
            let place = path.iter().fold(&mut document, descend);
            match (place, key) {
                (Value::Object(map), Some(key)) => drop(map.insert(key.to_owned(), new)),
                (Value::Array(items), Some(_)) => items.push(new),
                (place, _) => *place = new,
            }
        }
        document
    })
}

fn descend<'v>(value: &'v mut Value, choice: &Index) -> &'v mut Value {
    let count = value.as_object().map(|map| map.len()).or(value.as_array().map(Vec::len));
    match (count.filter(|count| *count > 0).map(|count| choice.index(count)), value) {
        (Some(index), Value::Object(map)) => map.values_mut().nth(index).unwrap(),
        (Some(index), Value::Array(items)) => &mut items[index],
        (_, leaf) => leaf,
    }
}
