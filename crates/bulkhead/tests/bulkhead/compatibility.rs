//! Bulkhead beside stock Kubernetes, and under stock's own clients.

mod differential;
mod helm;
mod kubectl;
mod not_acted_on;
mod stock_components;

use testkit::cluster::Cluster;
use testkit::isolation;

/// The API server alone, in a network of the calling thread's own.
pub(crate) fn bare_cluster() -> Option<Cluster> {
    isolation::enter()?;
    Some(Cluster::start(crate::BULKHEAD, &["--no-node", "--no-controllers"]))
}
