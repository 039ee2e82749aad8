use std::collections::BTreeMap;

use super::{API_SERVICE, Cluster, Service, within};

impl Cluster {
    /// The environment variables for the `kubernetes` Service, and for those of a `namespace`.
    pub fn variables(&self, namespace: Option<&str>) -> BTreeMap<String, String> {
        let mut services: BTreeMap<_, _> =
            self.services.get(API_SERVICE).map(|api| ("kubernetes", api)).into_iter().collect();
        let own = namespace.into_iter().flat_map(|namespace| within(&self.services, namespace));
        services.extend(own.filter(|(_, service)| service.address.is_some()));
        services.into_iter().flat_map(|(name, service)| describe(name, service)).collect()
    }
}

fn describe(name: &str, service: &Service) -> Vec<(String, String)> {
    let (Some(address), Some(first)) = (service.address, service.ports.first()) else {
        return Vec::new();
    };
    let mut variables = Vec::new();
    let mut set = |suffix: String, value: String| {
        variables.push((format!("{name}_{suffix}").replace('-', "_").to_uppercase(), value));
    };
    set("service_host".into(), address.to_string());
    set("service_port".into(), first.number.to_string());
    set("port".into(), format!("{}://{address}:{}", first.protocol, first.number));
    for port in &service.ports {
        let (protocol, number) = (port.protocol, port.number);
        if !port.name.is_empty() {
            set(format!("service_port_{}", port.name), number.to_string());
        }
        // As Docker's links had them.
        let link = format!("port_{number}_{protocol}");
        set(format!("{link}_proto"), protocol.to_string());
        set(format!("{link}_port"), number.to_string());
        set(format!("{link}_addr"), address.to_string());
        set(link, format!("{protocol}://{address}:{number}"));
    }
    variables
}
