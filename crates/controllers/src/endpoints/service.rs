//! What the endpoint controllers keep of a Service.

use objects::meta::Meta;
use objects::selector::LabelSelector;
use serde_json::{Value, json};

use super::backend::Backend;
use super::present;
use crate::labels::Labels;

const HEADLESS: &str = "service.kubernetes.io/headless";

#[derive(PartialEq)]
pub(super) struct Service {
    pub(super) uid: String,
    labels: Labels,
    /// `None` if its endpoints are not the controllers' to keep.
    selector: Option<LabelSelector>,
    ports: Box<[Port]>,
    /// The first is the primary one.
    pub(super) families: Vec<Family>,
    pub(super) is_headless: bool,
    pub(super) is_terminating: bool,
    /// Whether pods that are not Ready are published as if they were.
    pub(super) publishes_all: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Family {
    V4,
    V6,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Port {
    name: String,
    protocol: String,
    app_protocol: Option<String>,
    target: Target,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Number(i64),
    Name(String),
}

/// A Service's ports, each with the number that it has on one pod.
pub(super) type Served<'a> = Vec<(&'a Port, i64)>;

impl Service {
    pub(super) fn read(service: &Value) -> Self {
        let selector = LabelSelector::from_labels(service.at("/spec/selector")).ok();
        let is_alias = service.text("/spec/type") == "ExternalName";
        let mut families =
            Vec::from_iter(service.texts("/spec/ipFamilies").filter_map(Family::named));
        if families.is_empty() {
            families.push(Family::V4);
        }
        Self {
            uid: service.uid().into(),
            labels: Labels::of(service),
            selector: selector.filter(|selector| !selector.is_empty() && !is_alias),
            ports: service.items("/spec/ports").iter().map(Port::read).collect(),
            families,
            is_headless: service.text("/spec/clusterIP") == "None",
            is_terminating: service.is_terminating(),
            publishes_all: service.flag("/spec/publishNotReadyAddresses"),
        }
    }

    pub(super) fn selects(&self, pod: &Backend) -> bool {
        self.selector.as_ref().is_some_and(|selector| pod.labels.satisfy(selector))
    }

    pub(super) fn has_selector(&self) -> bool {
        self.selector.is_some()
    }

    pub(super) fn has_ports(&self) -> bool {
        !self.ports.is_empty()
    }

    /// Its ports, less those whose target is a name that the pod does not have.
    pub(super) fn ports_on(&self, pod: &Backend) -> Served<'_> {
        let served = self.ports.iter().filter_map(|port| match &port.target {
            Target::Number(number) => Some((port, *number)),
            Target::Name(name) => Some((port, pod.port(name, &port.protocol)?)),
        });
        served.collect()
    }

    /// The labels of what is published for it: its own, and the `reserved` ones.
    pub(super) fn published_labels(&self, reserved: &[(&str, &str)]) -> Value {
        let own = self.labels.iter().filter(|(key, _)| *key != HEADLESS);
        let headless = self.is_headless.then_some((HEADLESS, ""));
        own.chain(headless).chain(reserved.iter().copied()).collect()
    }
}

impl Family {
    pub(super) fn named(name: &str) -> Option<Self> {
        [Self::V4, Self::V6].into_iter().find(|family| family.name() == name)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::V4 => "IPv4",
            Self::V6 => "IPv6",
        }
    }
}

impl Port {
    fn read(port: &Value) -> Self {
        Self {
            name: port.text("/name").into(),
            protocol: port.text("/protocol").into(),
            app_protocol: port["appProtocol"].as_str().map(String::from),
            target: match &port["targetPort"] {
                Value::String(name) => Target::Name(name.clone()),
                number => Target::Number(number.as_i64().unwrap_or_default()),
            },
        }
    }

    pub(super) fn document(&self, number: i64) -> Value {
        let Self { name, protocol, app_protocol, .. } = self;
        present(
            json!({"name": name, "port": number, "protocol": protocol, "appProtocol": app_protocol}),
        )
    }
}
