//! etcd's transactions. Every comparison, however deep, sees the store as it was at the start, and
//! whatever can be refused is refused before the first write.

use bytes::Bytes;

use super::{Refusal, range};
use crate::embedded::log::Log;
use crate::etcd::proto::{
    Answer, DeleteRangeRequest, DeleteRangeResponse, Operation, PutRequest, PutResponse,
    RangeRequest, RangeResponse, ResponseHeader, TxnResponse,
};
use crate::{Error, Span};

/// An operation whose branches have been chosen.
enum Step {
    Range(RangeRequest),
    Put(PutRequest),
    Delete(DeleteRangeRequest),
    Branch { succeeded: bool, steps: Vec<Step> },
}

/// The outer error is the storage's, and may have left the transaction half done.
pub(super) fn execute(
    log: &mut Log,
    operation: Operation,
    quota: u64,
) -> Result<Result<Answer, Refusal>, Error> {
    let step = choose(log, operation)?;
    if let Err(refusal) = check(log, &step, quota) {
        return Ok(Err(refusal));
    }
    let mut answer = apply(log, step)?;
    if let Answer::Txn(txn) = &mut answer {
        txn.header = header(log);
    }
    log.seal();
    Ok(Ok(answer))
}

fn choose(log: &Log, operation: Operation) -> Result<Step, Error> {
    Ok(match operation {
        Operation::Range(range) => Step::Range(range),
        Operation::Put(put) => Step::Put(put),
        Operation::DeleteRange(delete) => Step::Delete(delete),
        Operation::Txn(txn) => {
            let mut verdicts = txn.compare.iter().map(|compare| range::holds(log, compare));
            let succeeded = verdicts.find(|verdict| *verdict != Ok(true)).unwrap_or(Ok(true))?;
            let branch = if succeeded { txn.success } else { txn.failure };
            let steps = branch.into_iter().filter_map(|step| Some(choose(log, step.request?)));
            Step::Branch { succeeded, steps: steps.collect::<Result<_, _>>()? }
        }
    })
}

/// As in etcd, a fault in any put comes before one in any read.
fn check(log: &mut Log, step: &Step, quota: u64) -> Result<(), Refusal> {
    each_leaf(step, &mut |leaf| match leaf {
        Step::Put(_) if !log.is_within(quota)? => Err(Refusal::Full),
        Step::Put(put) if put.lease != 0 && log.leases().get(put.lease).is_none() => {
            Err(Refusal::NoSuchLease)
        }
        Step::Put(put) if put.ignore_value || put.ignore_lease => {
            log.index().head(&put.key).map(drop).ok_or(Refusal::NoSuchKey)
        }
        _ => Ok(()),
    })?;
    each_leaf(step, &mut |leaf| {
        if let Step::Range(request) = leaf {
            range::revision(request).map(|revision| log.readable(revision)).transpose()?;
        }
        Ok(())
    })
}

fn each_leaf(
    step: &Step,
    visit: &mut impl FnMut(&Step) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    match step {
        Step::Branch { steps, .. } => steps.iter().try_for_each(|step| each_leaf(step, visit)),
        leaf => visit(leaf),
    }
}

fn apply(log: &mut Log, step: Step) -> Result<Answer, Error> {
    Ok(match step {
        Step::Range(request) => {
            Answer::Range(RangeResponse { header: header(log), ..range::read(log, &request)? })
        }
        Step::Put(request) => Answer::Put(put(log, request)?),
        Step::Delete(request) => Answer::DeleteRange(delete(log, &request)?),
        Step::Branch { succeeded, steps } => {
            let responses = steps.into_iter().map(|step| apply(log, step).map(Into::into));
            let responses = responses.collect::<Result<_, _>>()?;
            Answer::Txn(TxnResponse {
                header: Some(ResponseHeader::default()),
                succeeded,
                responses,
            })
        }
    })
}

fn put(log: &mut Log, mut request: PutRequest) -> Result<PutResponse, Error> {
    let mut old = None;
    if request.prev_kv || request.ignore_value || request.ignore_lease {
        old = range::current(log, &Span::key(&request.key))?.pop();
    }
    if let Some(old) = &old {
        if request.ignore_value {
            request.value = old.value.clone();
        }
        if request.ignore_lease {
            request.lease = old.lease;
        }
    }
    log.write(request.key, Some(request.value), request.lease)?;
    Ok(PutResponse { header: header(log), prev_kv: old.filter(|_| request.prev_kv) })
}

fn delete(log: &mut Log, request: &DeleteRangeRequest) -> Result<DeleteRangeResponse, Error> {
    let span = Span::new(&request.key, &request.range_end);
    let prev_kvs = if request.prev_kv { range::current(log, &span)? } else { Vec::new() };
    let found = log.index().find(&span, log.present());
    let mut deleted = 0;
    for key in Vec::from_iter(found.map(|found| Bytes::copy_from_slice(found.key))) {
        log.write(key, None, 0)?;
        deleted += 1;
    }
    Ok(DeleteRangeResponse { header: header(log), deleted, prev_kvs })
}

fn header(log: &Log) -> Option<ResponseHeader> {
    Some(ResponseHeader { revision: log.present().0.cast_signed(), ..ResponseHeader::default() })
}
