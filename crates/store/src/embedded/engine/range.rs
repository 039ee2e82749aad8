//! etcd's reads: ranges with their filters and orders, and comparisons.

use std::cmp::Ordering;

use bytes::Bytes;

use crate::embedded::index::Found;
use crate::embedded::log::Log;
use crate::etcd::proto::{
    Compare, CompareResult, CompareTarget, KeyValue, Operand, RangeRequest, RangeResponse,
    SortOrder, SortTarget,
};
use crate::{Error, Revision, Span};

/// The past revision that a request names, if it names one.
pub(super) fn revision(request: &RangeRequest) -> Option<Revision> {
    (request.revision > 0).then(|| Revision(request.revision.cast_unsigned()))
}

/// The response has no header yet.
pub(super) fn read(log: &Log, request: &RangeRequest) -> Result<RangeResponse, Error> {
    let (order, target) = (request.sort_order(), request.sort_target());
    let modified = [request.min_mod_revision, request.max_mod_revision];
    let created = [request.min_create_revision, request.max_create_revision];
    let limit = usize::try_from(request.limit).ok().filter(|limit| *limit > 0);
    let in_key_order = matches!(
        (order, target),
        // Like etcd, this sorts only after the limit when it is given a target but no order.
        (SortOrder::None, _) | (SortOrder::Ascend, SortTarget::Key)
    );
    let enough = match limit {
        _ if request.count_only => 0,
        Some(limit) if in_key_order && [modified, created] == [[0; 2]; 2] => limit + 1,
        _ => usize::MAX,
    };

    let span = Span::new(&request.key, &request.range_end);
    let with_values = !request.keys_only || target == SortTarget::Value;
    let (mut kvs, mut count) = (Vec::new(), 0);
    for found in log.index().find(&span, revision(request).unwrap_or(log.present())) {
        count += 1;
        if kvs.len() < enough {
            let kv = load(log, &found, with_values)?;
            if within(kv.mod_revision, modified) && within(kv.create_revision, created) {
                kvs.push(kv);
            }
        }
    }
    kvs.sort_by(|a, b| match order {
        SortOrder::Descend => compare_by(target, b, a),
        SortOrder::None | SortOrder::Ascend => compare_by(target, a, b),
    });
    let more = limit.is_some_and(|limit| kvs.len() > limit);
    kvs.truncate(limit.unwrap_or(usize::MAX));
    if request.keys_only {
        kvs.iter_mut().for_each(|kv| kv.value = Bytes::new());
    }
    Ok(RangeResponse { header: None, kvs, more, count })
}

/// The present keys in `span`, with their values.
pub(super) fn current(log: &Log, span: &Span) -> Result<Vec<KeyValue>, Error> {
    log.index().find(span, log.present()).map(|found| load(log, &found, true)).collect()
}

/// Whether a comparison holds for every key in its range. A range without keys counts as one key
/// whose numbers are all 0, and which has no value to compare.
pub(super) fn holds(log: &Log, compare: &Compare) -> Result<bool, Error> {
    let of_value = compare.target() == CompareTarget::Value;
    let span = Span::new(&compare.key, &compare.range_end);
    let mut keys = log.index().find(&span, log.present()).peekable();
    if keys.peek().is_none() {
        return Ok(!of_value && holds_for(compare, &KeyValue::default()));
    }
    for found in keys {
        if !holds_for(compare, &load(log, &found, of_value)?) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn holds_for(compare: &Compare, kv: &KeyValue) -> bool {
    let ordering = match (compare.target(), &compare.operand) {
        (CompareTarget::Value, Some(Operand::Value(value))) => kv.value.cmp(value),
        (CompareTarget::Version, Some(Operand::Version(number))) => kv.version.cmp(number),
        (CompareTarget::Create, Some(Operand::CreateRevision(at))) => kv.create_revision.cmp(at),
        (CompareTarget::Mod, Some(Operand::ModRevision(at))) => kv.mod_revision.cmp(at),
        (CompareTarget::Lease, Some(Operand::Lease(id))) => kv.lease.cmp(id),
        // An operand of another kind counts as zero.
        (CompareTarget::Value, _) => kv.value.len().cmp(&0),
        (CompareTarget::Version, _) => kv.version.cmp(&0),
        (CompareTarget::Create, _) => kv.create_revision.cmp(&0),
        (CompareTarget::Mod, _) => kv.mod_revision.cmp(&0),
        (CompareTarget::Lease, _) => kv.lease.cmp(&0),
    };
    match compare.result() {
        CompareResult::Equal => ordering.is_eq(),
        CompareResult::NotEqual => ordering.is_ne(),
        CompareResult::Greater => ordering.is_gt(),
        CompareResult::Less => ordering.is_lt(),
    }
}

/// Goes to the file only for what the index does not hold.
fn load(log: &Log, found: &Found<'_>, with_value: bool) -> Result<KeyValue, Error> {
    Ok(match found.head.filter(|_| !with_value) {
        Some(head) => KeyValue {
            key: Bytes::copy_from_slice(found.key),
            create_revision: head.created.0.cast_signed(),
            mod_revision: head.modified.0.cast_signed(),
            version: head.version.cast_signed(),
            value: Bytes::new(),
            lease: head.lease,
        },
        None => log.row(found.row)?.into_key_value(),
    })
}

/// A bound of 0 is none.
fn within(revision: i64, [least, most]: [i64; 2]) -> bool {
    revision >= least && (most == 0 || revision <= most)
}

fn compare_by(target: SortTarget, a: &KeyValue, b: &KeyValue) -> Ordering {
    match target {
        SortTarget::Key => a.key.cmp(&b.key),
        SortTarget::Version => a.version.cmp(&b.version),
        SortTarget::Create => a.create_revision.cmp(&b.create_revision),
        SortTarget::Mod => a.mod_revision.cmp(&b.mod_revision),
        SortTarget::Value => a.value.cmp(&b.value),
    }
}
