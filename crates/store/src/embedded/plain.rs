//! The reads and writes of [`Store`](crate::Store).

use super::log::{Log, READ_BYTES};
use crate::etcd::proto::prefix_end;
use crate::txn::{Comparison, Write};
use crate::{Error, Outcome, Page, Range, Span, Txn};

pub(super) fn commit(log: &mut Log, txn: Txn) -> Result<Outcome, Error> {
    let holds = |Comparison { key, modified }: &Comparison| {
        log.index().head(key).map(|head| head.modified) == *modified
    };
    if !txn.comparisons.iter().all(holds) {
        return Ok(Outcome::Conflict);
    }
    for Write { key, value } in txn.writes {
        log.write(key, value, 0)?;
    }
    Ok(Outcome::Committed(log.seal()))
}

pub(super) fn range(log: &Log, range: Range) -> Result<Page, Error> {
    let revision = log.readable(range.revision.unwrap_or(log.newest()))?;
    let span = Span::new(&range.from, &prefix_end(&range.prefix));
    let mut page = Page { revision, entries: Vec::new(), next: None };
    let mut bytes = 0;
    for found in log.index().find(&span, revision) {
        let row = log.row(found.row)?;
        bytes += row.size();
        if page.entries.len() == range.limit || (bytes > READ_BYTES && !page.entries.is_empty()) {
            page.next = Some(Range { from: row.key, ..range.at(revision) });
            break;
        }
        page.entries.extend(row.into_entry());
    }
    Ok(page)
}
