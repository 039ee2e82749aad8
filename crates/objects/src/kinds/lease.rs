//! Lease.

use serde_json::Value;

use crate::edit::Edit;
use crate::kind::{Kind, Write};
use crate::table::Column;
use crate::validation::Field;

pub(super) fn kind() -> Kind {
    Kind::row("coordination.k8s.io/v1", "Lease", "leases")
        .created_by_update()
        .updated_only_by_version()
        .with_any_finalizers()
        .with_columns([Column::text("Holder", "/spec/holderIdentity"), Column::age()])
        .with_preparation(drop_coordinated_election)
        .with_validation(validate)
}

fn drop_coordinated_election(lease: &mut Value, _: Write) {
    lease.remove("/spec/strategy");
    lease.remove("/spec/preferredHolder");
}

fn validate(lease: Field, _: Option<&Value>) {
    lease.at("spec.leaseDurationSeconds").at_least(1);
    lease.at("spec.leaseTransitions").at_least(0);
}
