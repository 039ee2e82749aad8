//! From a method and a URL to what the policy is asked.

use http::Method;
use objects::names;
use objects::selector::FieldSelector;
use percent_encoding::percent_decode_str;
use policy::{Request, Resource};

use super::Query;
use crate::commands::streams::is_stream;
use crate::error::ApiError;

/// A request's meaning. It is worked out once, so what is authorized is what is carried out.
pub(crate) struct Route {
    pub(crate) request: Request,
    /// The API version in the path of a resource.
    pub(crate) version: String,
    /// What is wrong with the URL. It is reported after authorization, so that a caller without
    /// rights learns nothing.
    pub(crate) fault: Option<ApiError>,
}

impl Route {
    pub(crate) fn parse(method: &Method, path: &str, query: &Query) -> Self {
        let path = percent_decode_str(path).decode_utf8_lossy();
        let steps: Vec<_> = path.trim_matches('/').split('/').collect();
        match steps.as_slice() {
            ["api", version, rest @ ..] if !rest.is_empty() => {
                Self::of_resource(method, "", version, rest, query)
            }
            ["apis", group, version, rest @ ..] if !rest.is_empty() && !group.is_empty() => {
                Self::of_resource(method, group, version, rest, query)
            }
            _ => {
                let request = Request::path(method.as_str().to_ascii_lowercase(), path);
                Self { request, version: String::new(), fault: None }
            }
        }
    }

    fn of_resource(
        method: &Method,
        group: &str,
        version: &str,
        steps: &[&str],
        query: &Query,
    ) -> Self {
        let mut fault = steps.iter().find_map(|step| {
            let problem =
                if step.is_empty() { "is empty" } else { names::path_segment(step).err()? };
            Some(ApiError::bad_request(format!("{step:?} cannot be a step of a path: {problem}")))
        });
        let (is_watch_path, steps) = match steps {
            ["watch", rest @ ..] if !rest.is_empty() => (true, rest),
            _ => (false, steps),
        };
        let (namespace, steps) = match steps {
            ["namespaces", name] | ["namespaces", name, "status" | "finalize", ..] => {
                (*name, steps)
            }
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", steps),
        };
        if steps.len() > 3 {
            fault = Some(ApiError::no_route());
        }
        let step = |index: usize| steps.get(index).copied().unwrap_or_default();
        let mut target = Resource::new(group, step(0)).within(namespace).named(step(1));
        target.subresource = step(2).to_owned();

        let is_collection = target.name.is_empty();
        let verb = match *method {
            Method::GET | Method::HEAD if is_watch_path || is_collection && query.flag("watch") => {
                "watch"
            }
            _ if is_watch_path => "",
            Method::GET | Method::HEAD if is_collection => "list",
            // A WebSocket opens with a GET, but reading a pod is not running things in it.
            Method::GET | Method::HEAD if is_stream(&target) => "create",
            Method::GET | Method::HEAD => "get",
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE if is_collection => "deletecollection",
            Method::DELETE => "delete",
            _ => "",
        };
        if matches!(verb, "list" | "watch" | "deletecollection") {
            match query.parsed::<FieldSelector>("fieldSelector") {
                Ok(fields) => target.fields = fields.unwrap_or_default(),
                Err(error) => fault = Some(error),
            }
            match query.parsed("labelSelector") {
                Ok(labels) => target.labels = labels.unwrap_or_default(),
                Err(error) => fault = Some(error),
            }
        }
        Self {
            request: Request::new(verb, target.named_by_selector(verb)),
            version: version.to_owned(),
            fault,
        }
    }
}
