//! The service `KV`.

mod survey;

use prost::Message;
use store::etcd::proto::*;

use self::survey::Survey;
use super::lease;
use crate::access::Need;
use crate::backend::wrong_answer;
use crate::caller::Caller;
use crate::status::{Fault, Result, refuse_if};

macro_rules! handlers {
    ($($name:ident: $kind:ident($request:ty) -> $response:ty;)*) => {$(
        pub(super) async fn $name(caller: Caller, request: $request) -> Result<$response> {
            match execute(&caller, request.encoded_len(), Operation::$kind(request)).await? {
                Answer::$kind(response) => Ok(response),
                _ => Err(wrong_answer()),
            }
        }
    )*};
}

handlers! {
    range: Range(RangeRequest) -> RangeResponse;
    put: Put(PutRequest) -> PutResponse;
    delete_range: DeleteRange(DeleteRangeRequest) -> DeleteRangeResponse;
    txn: Txn(TxnRequest) -> TxnResponse;
}

async fn execute(caller: &Caller, bytes: usize, mut operation: Operation) -> Result<Answer> {
    let limits = caller.limits();
    let Survey { needs, leases } = Survey::of(&mut operation, limits.txn_operations)?;
    refuse_if(bytes > limits.request_bytes && operation.writes(), Fault::TooLarge)?;
    let permit = caller.authorize(&needs).await?;
    if leases.is_empty() {
        return permit.execute(operation).await;
    }
    let _attaching = caller.attaching().read().await;
    for id in leases {
        lease::check_keys(&permit, id, Need::Write).await?;
    }
    permit.execute(operation).await
}

pub(super) async fn compact(
    caller: Caller,
    request: CompactionRequest,
) -> Result<CompactionResponse> {
    caller.authorize(&[]).await?.compact(request).await
}
