//! Where a webhook is. The server may have no pod network, so a Service is resolved here, and a pod
//! is reached through its node.

use std::io;

use channels::Pipe;
use objects::meta::Meta;
use objects::pod;
use objects::selector::LabelSelector;
use policy::{Proof, Resource};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use url::{Host, Position, Url};

use crate::nodes;
use crate::server::Shared;
use crate::storage::Cursor;

/// How many of a Service's endpoints are tried for one call.
const MOST_ROUTES: usize = 3;

pub(super) struct Destination {
    /// What its certificate must name.
    pub(super) host: String,
    /// The `Host` header.
    pub(super) authority: String,
    pub(super) path: String,
    port: u16,
    /// The namespace and the name of its Service, if it has one.
    service: Option<(String, String)>,
}

/// One way to a destination.
pub(super) struct Route {
    host: String,
    port: u16,
    pod: Option<Value>,
    /// The life of the pod's node.
    pub(super) node: Option<Proof>,
}

impl Destination {
    /// Reads a `clientConfig`.
    pub(super) fn read(config: &Value) -> Result<Self, String> {
        let Some(service) = config.get("service") else {
            return Self::of_url(config.text("/url")).ok_or("its url is not an https URL".into());
        };
        let (namespace, name) = (service.text("/namespace"), service.text("/name"));
        let port = port_at(service, "/port").ok_or("its Service has no port")?;
        let host = format!("{name}.{namespace}.svc");
        Ok(Self {
            authority: format!("{host}:{port}"),
            host,
            path: format!("/{}", service.text("/path").trim_start_matches('/')),
            port,
            service: Some((namespace.to_owned(), name.to_owned())),
        })
    }

    fn of_url(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok().filter(|url| url.scheme() == "https")?;
        Some(Self {
            host: match url.host()? {
                Host::Ipv6(address) => address.to_string(),
                host => host.to_string(),
            },
            authority: url[Position::BeforeHost..Position::AfterPort].to_owned(),
            path: url.path().to_owned(),
            port: url.port_or_known_default()?,
            service: None,
        })
    }

    /// The ways to it as they are now, in the order to try them. There is at least one.
    pub(super) fn routes(&self, server: &Shared) -> Result<Vec<Route>, String> {
        let Some((namespace, name)) = &self.service else {
            return Ok(vec![Route::direct(&self.host, self.port)]);
        };
        let fault = |what: &str| format!("Service {namespace}/{name} {what}");
        let service = Resource::new("", "services").within(namespace).named(name);
        let service = server.storage.look_up(service).ok_or_else(|| fault("does not exist"))?;
        let spec = &service.document["spec"];
        if spec["type"] == "ExternalName" {
            return Ok(vec![Route::direct(spec.text("/externalName"), self.port)]);
        }
        let is_wanted = |port: &&Value| port["port"] == self.port && port["protocol"] == "TCP";
        let port = spec.items("/ports").iter().find(is_wanted);
        let port = port.ok_or_else(|| fault(&format!("has no TCP port {}", self.port)))?;

        let slices = slices(server, namespace, name).ok_or_else(|| fault("cannot be looked up"))?;
        let mut endpoints =
            Vec::from_iter(slices.iter().flat_map(|it| ready(it, port.text("/name"))));
        fastrand::shuffle(&mut endpoints);
        let route = |(endpoint, port)| Route::to_endpoint(server, namespace, endpoint, port);
        let routes = Vec::from_iter(endpoints.into_iter().filter_map(route).take(MOST_ROUTES));
        if routes.is_empty() { Err(fault("has no endpoints available")) } else { Ok(routes) }
    }
}

impl Route {
    fn direct(host: &str, port: u16) -> Self {
        Self { host: host.to_owned(), port, pod: None, node: None }
    }

    /// Nothing, if the endpoint has outlived its pod or its node.
    fn to_endpoint(server: &Shared, namespace: &str, endpoint: &Value, port: u16) -> Option<Self> {
        let mut route = Self::direct(endpoint.texts("/addresses").next()?, port);
        let (target, mut node) = (&endpoint["targetRef"], endpoint.text("/nodeName"));
        if target["kind"] == "Pod" {
            // Whoever writes a slice gets no way into another namespace's pods.
            let pod = Resource::new("", "pods").within(namespace).named(target.text("/name"));
            let pod = server.storage.look_up(pod)?.document;
            if pod::is_finished(&pod) || !["", pod.uid()].contains(&target.text("/uid")) {
                return None;
            }
            node = route.pod.insert(pod).text("/spec/nodeName");
        }
        if node.is_empty() {
            return Some(route);
        }
        // A revoked node soon has no Enrolment, and could then be charged with nothing.
        let uid = server.storage.with_policy(|it| it.enrolment_of(node).map(str::to_owned))?;
        let node = Some(Proof::Enrolment { node: node.to_owned(), uid });
        Some(Self { node, ..route }).filter(|route| route.stands(server))
    }

    /// Whether its node, if it has one, has not been revoked.
    pub(super) fn stands(&self, server: &Shared) -> bool {
        server.storage.with_policy(|state| self.node.iter().all(|it| state.vouch(it).is_ok()))
    }

    /// Tells connections by this route from all others.
    pub(super) fn key(&self) -> String {
        format!("{} {} {}", self.host, self.port, self.pod.as_ref().map_or("", Meta::uid))
    }

    pub(super) async fn dial(&self, server: &Shared) -> io::Result<Pipe> {
        let mut detour = String::new();
        if let Some(pod) = &self.pod {
            match nodes::dial_pod(server, pod, self.port).await {
                Ok(stream) => return Ok(Box::new(stream)),
                Err(error) => detour = format!(" (and through its node: {error})"),
            }
        }
        let stream = TcpStream::connect((&*self.host, self.port)).await.map_err(|error| {
            let Self { host, port, .. } = self;
            io::Error::other(format!("cannot reach {host}, port {port}: {error}{detour}"))
        })?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }
}

fn slices(server: &Shared, namespace: &str, service: &str) -> Option<Vec<Value>> {
    let all = Resource::new("discovery.k8s.io", "endpointslices").within(namespace);
    let own = LabelSelector::from_labels(&json!({"kubernetes.io/service-name": service})).ok()?;
    let page = server.storage.own("list", all).ok()?.list(&own, &Cursor::default(), None).ok()?;
    Some(page.objects.iter().map(|slice| slice.document()).collect())
}

/// A slice's ready endpoints, each with the number of the port that has this name.
fn ready<'a>(slice: &'a Value, name: &str) -> impl Iterator<Item = (&'a Value, u16)> + use<'a> {
    let port = slice.items("/ports").iter().find(|port| port.text("/name") == name);
    let port = port.and_then(|port| port_at(port, "/port"));
    let port = port.filter(|_| slice["addressType"] != "FQDN");
    let endpoints = slice.items("/endpoints").iter();
    endpoints
        .filter(|it| it["conditions"]["ready"] != false)
        .filter_map(move |it| Some((it, port?)))
}

fn port_at(value: &Value, pointer: &str) -> Option<u16> {
    value.integer(pointer)?.try_into().ok()
}
