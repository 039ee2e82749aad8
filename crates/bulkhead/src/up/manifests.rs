//! The objects of `--apply`: read and put to the [`check`] before anything starts.

mod check;

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use objects::meta::Meta;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use self::check::Checker;
use crate::api::{self, Api};
use crate::manifests::{self, Depth, Manifest};
use crate::terminal;

/// How long a kind that was just defined may take to be served.
const ESTABLISHING: Duration = Duration::from_secs(3);

/// All objects, in the order in which they are applied.
pub(super) struct Manifests(Vec<Manifest>);

/// What applying came to.
#[derive(Default)]
pub(super) struct Applied {
    pub(super) pods: Vec<Name>,
    pub(super) secrets: Vec<Name>,
}

/// A namespaced object.
pub(super) struct Name {
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Manifests {
    pub(super) fn read(paths: &[PathBuf], with_example: bool) -> Result<Self> {
        let mut manifests = manifests::read(paths, Depth::Top)?;
        if with_example {
            manifests.extend(manifests::parse(&"the example".into(), crate::example::MANIFESTS)?);
        }
        if !manifests.is_empty() {
            let checker = Checker::new();
            for manifest @ Manifest { place, object } in &manifests {
                manifest.require("metadata.name")?;
                checker.check(object).map_err(|fault| anyhow!("{place}: {fault}"))?;
            }
            refuse_rivals(&manifests)?;
        }
        manifests.sort_by_key(Manifest::turn);
        Ok(Self(manifests))
    }

    /// An object that the server refuses gets a line, and does not hold back the others.
    pub(super) async fn apply(self, api: &Api) -> Applied {
        let (mut applied, mut count) = (Applied::default(), 0);
        for manifest in &self.0 {
            match manifest.apply(api).await {
                Ok(stored) => applied.note(&stored),
                Err(error) => {
                    terminal::error(format_args!("{}: not applied: {error}", manifest.place));
                    continue;
                }
            }
            count += 1;
        }
        match (count, self.0.len()) {
            (_, 0) => {}
            (1, 1) => terminal::say("Applied 1 object."),
            (_, all) if count == all => terminal::say(format_args!("Applied {all} objects.")),
            (_, all) => terminal::say(format_args!("Applied only {count} of {all} objects.")),
        }
        applied
    }
}

/// The second of two differing copies would silently undo the first.
fn refuse_rivals(manifests: &[Manifest]) -> Result<()> {
    let mut seen = HashMap::new();
    for manifest @ Manifest { place, object } in manifests {
        let (kind, name) = (object.text("/kind"), object.name());
        let identity = (object.text("/apiVersion"), kind, manifest.namespace_or("default"), name);
        if let Some(first) = seen.insert(identity, manifest).filter(|it| it.object != *object) {
            bail!("{place}: {kind} {name} differs from its copy in {}; keep one", first.place);
        }
    }
    Ok(())
}

impl Manifest {
    /// What others depend on goes first, and pods last, so that they start with all they need.
    fn turn(&self) -> u8 {
        match self.object.text("/kind") {
            "Namespace" => 0,
            "CustomResourceDefinition" => 1,
            "Pod" => 3,
            _ => 2,
        }
    }

    async fn apply(&self, api: &Api) -> Result<Value> {
        let resource = self.resource(api).await?;
        let namespace =
            if resource.flag("/namespaced") { self.namespace_or("default") } else { "" };
        let (api_version, name) = (self.object.text("/apiVersion"), self.object.name());
        let path = api::object_path(api_version, resource.text("/name"), namespace, name);
        let answer = api.apply(&path, &self.object).await?;
        for warning in &answer.warnings {
            terminal::warning(format_args!("{}: {warning}", self.place));
        }
        answer.into_object()
    }

    /// The kind's entry in discovery.
    async fn resource(&self, api: &Api) -> Result<Value> {
        let (api_version, kind) = (self.object.text("/apiVersion"), self.object.text("/kind"));
        let give_up = Instant::now() + ESTABLISHING;
        loop {
            let listed = api.get(&api::version_path(api_version)).await?.body;
            let is_it = |it: &&Value| it.text("/kind") == kind && !it.text("/name").contains('/');
            match listed.items("/resources").iter().find(is_it) {
                Some(resource) => return Ok(resource.clone()),
                None if Instant::now() < give_up => sleep(ESTABLISHING / 100).await,
                None => bail!("{api_version} has no kind {kind}; add its CustomResourceDefinition"),
            }
        }
    }
}

impl Applied {
    fn note(&mut self, stored: &Value) {
        let name = Name { namespace: stored.namespace().into(), name: stored.name().into() };
        match (stored.text("/apiVersion"), stored.text("/kind")) {
            ("v1", "Pod") => self.pods.push(name),
            ("v1", "Secret") => self.secrets.push(name),
            _ => {}
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.namespace, self.name)
    }
}
