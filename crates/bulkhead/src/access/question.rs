//! From what was typed to the request that the server would see.

use anyhow::{Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use objects::names;
use objects::selector::{FieldSelector, LabelSelector};
use serde_json::{Value, json};

use super::resources::{Known, Resources};
use crate::client::Client;
use crate::terminal;

const VERBS: [&str; 15] = [
    "*",
    "get",
    "list",
    "watch",
    "create",
    "update",
    "patch",
    "delete",
    "deletecollection",
    "approve",
    "bind",
    "escalate",
    "impersonate",
    "sign",
    "use",
];

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Typed {
    /// A verb such as get, list or create; for a path, an HTTP method
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    verb: String,
    /// A resource as kubectl names it, with an object's name or without; or a path such as /metrics
    #[arg(value_name = "RESOURCE[/NAME]", value_parser = NonEmptyStringValueParser::new())]
    what: String,
    /// The namespace [default: the context's]
    #[arg(long, short, value_parser = parse_namespace)]
    namespace: Option<String>,
    /// Ask about all namespaces at once
    #[arg(long, short = 'A', conflicts_with = "namespace")]
    all_namespaces: bool,
    /// A subresource, such as log, exec, status or scale
    #[arg(long, value_name = "NAME")]
    subresource: Option<String>,
    /// The field selector of a list or a watch, such as spec.nodeName=a
    #[arg(long, value_name = "SELECTOR")]
    field_selector: Option<FieldSelector>,
    /// Its label selector
    #[arg(long, short = 'l', value_name = "SELECTOR")]
    selector: Option<LabelSelector>,
}

pub(super) struct Question {
    pub(super) verb: String,
    pub(super) about: About,
}

pub(super) enum About {
    Path(String),
    Objects(Box<Objects>),
}

/// An empty string leaves its part open.
pub(super) struct Objects {
    pub(super) kind: Known,
    pub(super) subresource: String,
    pub(super) namespace: String,
    pub(super) name: String,
    fields: Option<String>,
    labels: Option<String>,
}

impl Typed {
    pub(super) async fn resolve(&self, client: &Client) -> Result<Question> {
        let verb = self.verb.to_lowercase();
        let has_selector = self.field_selector.is_some() || self.selector.is_some();
        let is_path = self.what.starts_with('/');
        ensure!(
            !has_selector || !is_path && matches!(&*verb, "list" | "watch" | "deletecollection"),
            "only list, watch and deletecollection take a selector"
        );
        if is_path {
            ensure!(self.subresource.is_none(), "a path has no subresources");
            return Ok(Question { verb, about: About::Path(self.what.clone()) });
        }
        if !VERBS.contains(&&*verb) {
            terminal::warning(format_args!("{verb:?} is not a verb that the server knows"));
        }
        let objects =
            self.objects(&verb, &Resources::discover(client).await?, &client.namespace)?;
        Ok(Question { verb, about: About::Objects(Box::new(objects)) })
    }

    fn objects(&self, verb: &str, resources: &Resources, usual_namespace: &str) -> Result<Objects> {
        let (resource, rest) = self.what.split_once('/').unwrap_or((&self.what, ""));
        ensure!(!self.what.ends_with('/'), "{:?} lacks a name after its slash", self.what);
        let kind = resources.find(resource).cloned().unwrap_or_else(|| unknown(resource));
        let (mut name, subresource) = self.name_and_subresource(&kind, rest)?;
        if verb == "create" && subresource.is_empty() && !name.is_empty() {
            terminal::warning("a create is decided before its object's name is known");
            name = "";
        }
        let namespace = match &self.namespace {
            // A Namespace is in itself, so that a RoleBinding there can grant it.
            _ if kind.group.is_empty() && kind.plural == "namespaces" => name,
            // Binding a ClusterRole in one namespace is a right that one can hold there alone.
            Some(given) if kind.is_namespaced || verb == "bind" => given,
            Some(_) => {
                terminal::warning(format_args!("{} are in no namespace", kind.plural));
                ""
            }
            None if self.all_namespaces || !kind.is_namespaced => "",
            None => usual_namespace,
        };
        Ok(Objects {
            subresource: subresource.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            fields: self.field_selector.as_ref().map(ToString::to_string),
            labels: self.selector.as_ref().map(ToString::to_string),
            kind,
        })
    }

    /// Reads what follows the resource: `NAME`, `NAME/SUBRESOURCE` or, as in roles, `SUBRESOURCE`.
    fn name_and_subresource<'a>(
        &'a self,
        kind: &Known,
        rest: &'a str,
    ) -> Result<(&'a str, &'a str)> {
        Ok(match (&self.subresource, rest.split_once('/')) {
            (Some(subresource), _) => (rest, subresource),
            // The names of signers and users may hold slashes.
            (None, Some(_)) if kind.version.is_empty() && !kind.is_namespaced => (rest, ""),
            (None, Some((_, subresource))) if subresource.contains('/') => {
                bail!("{:?} has too many parts; give RESOURCE/NAME/SUBRESOURCE at most", self.what)
            }
            (None, Some(both)) => both,
            (None, None) if kind.has_subresource(rest) => {
                terminal::warning(format_args!(
                    "taking {rest:?} as a subresource; for an object of that name, add --subresource="
                ));
                ("", rest)
            }
            (None, None) => (rest, ""),
        })
    }
}

/// Roles may name what is not served, so it can be asked about.
fn unknown(typed: &str) -> Known {
    let (plural, group) = typed.split_once('.').unwrap_or((typed, ""));
    if plural != "*" {
        terminal::warning(format_args!("the server has no resource {typed:?}"));
    }
    Known::unserved(if typed == "*" { typed } else { group }, plural, true)
}

pub(super) fn parse_namespace(name: &str) -> Result<String, String> {
    names::dns_label(name).map(|()| name.to_owned()).map_err(|rule| format!("a namespace {rule}"))
}

impl Question {
    /// As the `spec` of an access review has it.
    pub(super) fn attributes(&self) -> Value {
        let selector = |raw: &Option<String>| {
            raw.as_ref().filter(|raw| !raw.is_empty()).map(|raw| json!({"rawSelector": raw}))
        };
        match &self.about {
            About::Path(path) => {
                json!({"nonResourceAttributes": {"verb": self.verb, "path": path}})
            }
            About::Objects(objects) => json!({"resourceAttributes": {
                "verb": self.verb,
                "group": objects.kind.group,
                "version": objects.kind.version,
                "resource": objects.kind.plural,
                "subresource": objects.subresource,
                "namespace": objects.namespace,
                "name": objects.name,
                "fieldSelector": selector(&objects.fields),
                "labelSelector": selector(&objects.labels),
            }}),
        }
    }
}
