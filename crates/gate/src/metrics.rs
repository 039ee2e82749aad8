//! What `/metrics` reports. Labels come from fixed sets, so no caller can make the page grow.

use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::call::Call;

pub(crate) struct Metrics {
    registry: Registry,
    denials: Family<[(&'static str, &'static str); 1], Counter>,
    pub(crate) compactions: Counter,
    pub(crate) defragmentations: Counter,
    pub(crate) upkeep_failures: Counter,
    pub(crate) full: Gauge,
    pub(crate) file_bytes: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("bulkhead_gate");
        macro_rules! registered {
            ($($name:ident: $kind:ident $help:literal,)*) => {{
                $(let $name = $kind::default();
                registry.register(stringify!($name), $help, Clone::clone(&$name));)*
                Self { registry, $($name,)* }
            }};
        }
        registered! {
            denials: Family "Calls that were denied",
            compactions: Counter "Compactions that this gate made by itself",
            defragmentations: Counter "Members that this gate defragmented by itself",
            upkeep_failures: Counter "Rounds of upkeep that failed",
            full: Gauge "Whether the store is past its quota",
            file_bytes: Gauge "The size of the largest member's database",
        }
    }
}

impl Metrics {
    pub(crate) fn count_denial(&self, call: Call) {
        self.denials.get_or_create(&[("call", call.name())]).inc();
    }

    pub(crate) fn report(&self) -> String {
        let mut page = String::new();
        text::encode(&mut page, &self.registry).expect("a string takes any text");
        page
    }
}
