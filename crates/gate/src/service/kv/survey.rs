//! One walk through a request, down every branch: is it well formed, and what could it touch?

use std::collections::BTreeSet;

use bytes::Bytes;
use store::Span;
use store::etcd::proto::{
    CompareResult, CompareTarget, Operation, PutRequest, RequestOp, SortOrder, SortTarget,
    TxnRequest,
};
use tonic::Status;

use crate::access::Need;
use crate::reserved;
use crate::status::{Fault, Result, refuse_if};

#[derive(Default)]
pub(super) struct Survey {
    pub(super) needs: Vec<Need>,
    /// Those to which it would attach a key.
    pub(super) leases: BTreeSet<i64>,
}

/// What some steps may write.
#[derive(Default)]
struct Writes {
    puts: BTreeSet<Bytes>,
    deletes: Vec<Span>,
}

impl Survey {
    /// Also takes the reserved keys out of the request's ranges.
    pub(super) fn of(operation: &mut Operation, most_operations: usize) -> Result<Self> {
        let mut survey = Self::default();
        survey.visit(operation, most_operations)?;
        if let Operation::Txn(txn) = operation {
            Writes::of_either_branch(txn)?;
        }
        Ok(survey)
    }

    fn visit(&mut self, operation: &mut Operation, allowance: usize) -> Result<()> {
        match operation {
            Operation::Range(range) => {
                self.needs.push(Need::Read(visible(&mut range.key, &mut range.range_end)?));
                let known = SortOrder::is_valid(range.sort_order)
                    && SortTarget::is_valid(range.sort_target);
                refuse_if(!known, Fault::InvalidSort)
            }
            Operation::Put(put) => self.visit_put(put),
            Operation::DeleteRange(delete) => {
                let span = visible(&mut delete.key, &mut delete.range_end)?;
                self.write(span, delete.prev_kv);
                Ok(())
            }
            Operation::Txn(txn) => self.visit_txn(txn, allowance),
        }
    }

    fn visit_put(&mut self, put: &PutRequest) -> Result<()> {
        refuse_if(put.key.is_empty(), Fault::EmptyKey)?;
        refuse_if(put.ignore_value && !put.value.is_empty(), Fault::ValueProvided)?;
        refuse_if(put.ignore_lease && put.lease != 0, Fault::LeaseProvided)?;
        self.write(Span::key(&put.key), put.prev_kv);
        self.leases.extend(Some(put.lease).filter(|id| *id != 0));
        Ok(())
    }

    fn visit_txn(&mut self, txn: &mut TxnRequest, allowance: usize) -> Result<()> {
        let widest = txn.compare.len().max(txn.success.len()).max(txn.failure.len());
        let allowance = allowance.checked_sub(widest).ok_or(Fault::TooManyOperations)?;
        for compare in &mut txn.compare {
            self.needs.push(Need::Read(visible(&mut compare.key, &mut compare.range_end)?));
            if !CompareResult::is_valid(compare.result) || !CompareTarget::is_valid(compare.target)
            {
                return Err(Status::invalid_argument("a comparison is of an unknown kind"));
            }
        }
        let mut steps = txn.success.iter_mut().chain(&mut txn.failure);
        steps.try_for_each(|it| {
            self.visit(it.request.as_mut().ok_or(Fault::KeyNotFound)?, allowance)
        })
    }

    fn write(&mut self, span: Span, returns_previous: bool) {
        let read = returns_previous.then(|| Need::Read(span.clone()));
        self.needs.push(Need::Write(span));
        self.needs.extend(read);
    }
}

fn visible(key: &mut Bytes, range_end: &mut Bytes) -> Result<Span> {
    refuse_if(key.is_empty(), Fault::EmptyKey)?;
    Ok(reserved::hide(key, range_end))
}

impl Writes {
    /// Only one branch runs, so the two may write the same keys.
    fn of_either_branch(txn: &TxnRequest) -> Result<Self> {
        let mut writes = Self::of(&txn.success)?;
        writes.add(Self::of(&txn.failure)?);
        Ok(writes)
    }

    /// Refuses steps that put a key twice, or both put and delete it.
    fn of(steps: &[RequestOp]) -> Result<Self> {
        let mut all = Self::default();
        for step in steps.iter().filter_map(|step| step.request.as_ref()) {
            let mut own = Self::default();
            match step {
                Operation::Range(_) => {}
                Operation::Put(put) => own.puts.extend([put.key.clone()]),
                Operation::DeleteRange(it) => own.deletes.push(Span::new(&it.key, &it.range_end)),
                Operation::Txn(txn) => own = Self::of_either_branch(txn)?,
            }
            let twice = !all.puts.is_disjoint(&own.puts) || all.undoes(&own) || own.undoes(&all);
            refuse_if(twice, Fault::DuplicateKey)?;
            all.add(own);
        }
        Ok(all)
    }

    fn undoes(&self, other: &Self) -> bool {
        let first_put = |span: &Span| other.puts.range::<Bytes, _>(&span.start..).next();
        self.deletes.iter().any(|span| first_put(span).is_some_and(|key| span.contains(key)))
    }

    fn add(&mut self, other: Self) {
        self.puts.extend(other.puts);
        self.deletes.extend(other.deletes);
    }
}
