//! A short way to declare protobuf messages. Internal to Bulkhead.
//!
//! A message is a list of `TAG name: type`, and the caller depends on `prost`. A wrong tag fails
//! silently, so tests must speak the messages to a real peer.

/// Declares protobuf messages as structs with public fields.
///
/// A type is `bytes`, `string`, `bool`, `i64`, `i32`, `u64`, `u32`, `enum "Name"`, a `map` of
/// strings, or `optional Name` or `repeated Name` for other messages. `bytes`, `string` and `i64`
/// can be repeated too.
#[macro_export]
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($fields:tt)* })*) => {
        $($crate::messages!(@ [$(#[$doc])* pub struct $name] [] $($fields)*);)*
    };
    (@ [$($head:tt)*] [$($done:tt)*]) => {
        #[derive(Clone, PartialEq, prost::Message)]
        $($head)* { $($done)* }
    };
    (@ $head:tt $done:tt $tag:tt $name:ident: $($rest:tt)*) => {
        $crate::messages!(@type [$head $done $tag $name] $($rest)*);
    };
    (@type $at:tt bytes $(, $($rest:tt)*)?) => {
        $crate::messages!(@field $at [bytes = "bytes"] [bytes::Bytes] $($($rest)*)?);
    };
    (@type $at:tt string $(, $($rest:tt)*)?) => {
        $crate::messages!(@field $at [string] [String] $($($rest)*)?);
    };
    (@type $at:tt bool $(, $($rest:tt)*)?) => {
        $crate::messages!(@field $at [bool] [bool] $($($rest)*)?);
    };
    (@type $at:tt i64 $(, $($rest:tt)*)?) => {
        $crate::messages!(@field $at [int64] [i64] $($($rest)*)?);
    };
    (@type $at:tt i32 $(, $($rest:tt)*)?) => {
        $crate::messages!(@field $at [int32] [i32] $($($rest)*)?);
    };
    (@type $at:tt u64 $(, $($rest:tt)*)?) => {
        $crate::messages!(@field $at [uint64] [u64] $($($rest)*)?);
    };
    (@type $at:tt u32 $(, $($rest:tt)*)?) => {
        $crate::messages!(@field $at [uint32] [u32] $($($rest)*)?);
    };
    (@type $at:tt enum $kind:tt $(, $($rest:tt)*)?) => {
        $crate::messages!(@field $at [enumeration = $kind] [i32] $($($rest)*)?);
    };
    (@type $at:tt map $(, $($rest:tt)*)?) => {
        $crate::messages!(@field $at [btree_map = "string, string"]
            [std::collections::BTreeMap<String, String>] $($($rest)*)?);
    };
    (@type $at:tt optional $kind:ident $(, $($rest:tt)*)?) => {
        $crate::messages!(@field $at [message, optional] [Option<$kind>] $($($rest)*)?);
    };
    (@type $at:tt repeated bytes $(, $($rest:tt)*)?) => {
        $crate::messages!(@field $at [bytes = "bytes", repeated] [Vec<bytes::Bytes>] $($($rest)*)?);
    };
    (@type $at:tt repeated string $(, $($rest:tt)*)?) => {
        $crate::messages!(@field $at [string, repeated] [Vec<String>] $($($rest)*)?);
    };
    (@type $at:tt repeated i64 $(, $($rest:tt)*)?) => {
        $crate::messages!(@field $at [int64, repeated] [Vec<i64>] $($($rest)*)?);
    };
    (@type $at:tt repeated enum $kind:tt $(, $($rest:tt)*)?) => {
        $crate::messages!(@field $at [enumeration = $kind, repeated] [Vec<i32>] $($($rest)*)?);
    };
    (@type $at:tt repeated $kind:ident $(, $($rest:tt)*)?) => {
        $crate::messages!(@field $at [message, repeated] [Vec<$kind>] $($($rest)*)?);
    };
    (@field [$head:tt [$($done:tt)*] $tag:tt $name:ident] [$($wire:tt)*] [$($rust:tt)*]
        $($rest:tt)*) => {
        $crate::messages!(@ $head [$($done)* #[prost($($wire)*, tag = $tag)] pub $name: $($rust)*,]
            $($rest)*);
    };
}

/// Declares protobuf enumerations. The first value is the default.
#[macro_export]
macro_rules! enumerations {
    ($($name:ident { $($variant:ident = $value:tt),* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, prost::Enumeration)]
        #[repr(i32)]
        pub enum $name { $($variant = $value),* }
    )*};
}
