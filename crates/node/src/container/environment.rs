//! A container's environment variables, and `$(NAME)` references to them.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::api::core::v1::{Container, EnvFromSource, EnvVarSource};
use objects::names;
use runtime::Variable;

use super::downward;
use crate::Confidential;
use crate::pod::Facts;
use crate::sources::Key;

/// The most text that one container's variables and arguments may come to. It is more than Linux
/// passes to a program. Without it, a few variables that double each other would end the agent.
const LIMIT: usize = 8 << 20;

/// Variables by name. Values may be secret, so `Debug` shows only the names.
#[derive(Default)]
pub struct Environment {
    variables: BTreeMap<String, String>,
    /// The bytes of all that was set or expanded, even if it was replaced since.
    spent: usize,
}

impl Environment {
    /// Takes `envFrom` and then `env` in order, a later value replacing an earlier one.
    pub fn of(container: &Container, facts: &Facts) -> Result<Self, String> {
        Self::on_top_of(BTreeMap::new(), container, facts)
    }

    /// As [`of`](Self::of), beginning with these `variables`.
    pub(super) fn on_top_of(
        variables: BTreeMap<String, String>,
        container: &Container,
        facts: &Facts,
    ) -> Result<Self, String> {
        let mut environment = Self { variables, spent: 0 };
        for source in container.env_from.iter().flatten() {
            environment.import(source, facts)?;
        }
        for variable in container.env.iter().flatten() {
            let value = match &variable.value_from {
                Some(source) => look_up(source, &container.name, facts)?,
                None => Some(environment.expand(variable.value.as_deref().unwrap_or_default())?),
            };
            if let Some(value) = value {
                environment.set(variable.name.clone(), value)?;
            }
        }
        Ok(environment)
    }

    /// Only the values that are written in the spec, which is all that a probe's command can name.
    pub(super) fn of_literals(container: &Container) -> Self {
        let literals = container
            .env
            .iter()
            .flatten()
            .filter_map(|it| Some((it.name.clone(), it.value.clone()?)));
        Self { variables: literals.collect(), spent: 0 }
    }

    /// Replaces each `$(NAME)` that names a variable, and each `$$` with `$`.
    pub fn expand(&mut self, text: &str) -> Result<String, String> {
        self.expand_with(text, |_| ())
    }

    /// As [`expand`](Self::expand), but a variable that is unset or empty is an error.
    pub fn expand_strictly(&mut self, text: &str) -> Result<String, String> {
        let mut missing = None;
        let expanded = self.expand_with(text, |name| missing = Some(name.to_owned()))?;
        missing.map_or(Ok(expanded), |name| Err(format!("the variable {name:?} has no value")))
    }

    /// The variables, sorted by name.
    pub fn into_variables(self) -> Vec<Variable> {
        self.variables.into_iter().map(|(name, value)| Variable { name, value }).collect()
    }

    fn expand_with(
        &mut self,
        text: &str,
        mut on_missing: impl FnMut(&str),
    ) -> Result<String, String> {
        let mut expanded = String::new();
        let mut rest = text;
        // Searching these again for every `$(` that is never closed would take quadratic time.
        let unclosed = text.rsplit(')').next().unwrap_or_default().len();
        while let Some((before, after)) = rest.split_once('$') {
            expanded += before;
            let open = after.strip_prefix('(').filter(|open| open.len() > unclosed);
            let Some((name, tail)) = open.and_then(|open| open.split_once(')')) else {
                expanded.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            let length = self.variables.get(name).map_or(0, String::len);
            if length == 0 {
                on_missing(name);
            }
            self.spend(length)?;
            match self.variables.get(name) {
                Some(value) => expanded += value,
                None => expanded.extend(["$(", name, ")"]),
            }
            rest = tail;
        }
        Ok(expanded + rest)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.spent += bytes;
        if self.spent > LIMIT {
            let limit = LIMIT >> 20;
            return Err(format!(
                "its variables and arguments come to more than {limit} MiB: use a volume"
            ));
        }
        Ok(())
    }

    fn import(&mut self, source: &EnvFromSource, facts: &Facts) -> Result<(), String> {
        let prefix = source.prefix.as_deref().unwrap_or_default();
        let secret = source.secret_ref.iter().map(|from| (Key::secret(&from.name), from.optional));
        let map =
            source.config_map_ref.iter().map(|from| (Key::config_map(&from.name), from.optional));
        for (source, optional) in map.chain(secret) {
            for (key, value) in facts.sources.all(&source, optional)?.into_iter().flatten() {
                self.set(format!("{prefix}{key}"), text(&source, key, value)?)?;
            }
        }
        Ok(())
    }

    fn set(&mut self, name: String, value: String) -> Result<(), String> {
        names::variable_name(&name)
            .map_err(|rule| format!("{name:?} cannot name a variable: {rule}"))?;
        if value.contains('\0') {
            return Err(format!("the variable {name:?} holds a NUL byte: use a volume for it"));
        }
        self.spend(name.len() + value.len())?;
        self.variables.insert(name, value);
        Ok(())
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.variables.keys()).finish()
    }
}

fn look_up(from: &EnvVarSource, container: &str, facts: &Facts) -> Result<Option<String>, String> {
    let (source, key, optional) = if let Some(field) = &from.field_ref {
        return downward::field(facts, &field.field_path).map(Some);
    } else if let Some(resource) = &from.resource_field_ref {
        return downward::resource(facts, resource, container).map(Some);
    } else if let Some(from) = &from.secret_key_ref {
        (Key::secret(&from.name), &from.key, from.optional)
    } else if let Some(from) = &from.config_map_key_ref {
        (Key::config_map(&from.name), &from.key, from.optional)
    } else {
        return Err("a variable's valueFrom names no source that this node knows".into());
    };
    facts.sources.one(&source, key, optional)?.map(|value| text(&source, key, value)).transpose()
}

fn text(source: &Key, key: &str, value: &Confidential) -> Result<String, String> {
    str::from_utf8(value.expose())
        .map(str::to_owned)
        .map_err(|_| format!("the key {key:?} of {source} is not text: use a volume for it"))
}
