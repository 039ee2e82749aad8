//! `matchConditions`: CEL expressions that narrow what a webhook hears of.
//!
//! An [`expression`] is compiled with a [`meter`] in it, and may ask the [`authorizer`].

mod authorizer;
mod expression;
mod meter;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use cel::Context;
use objects::field_error::{ErrorKind, FieldError};
use objects::meta::Meta;
use policy::Identity;
use serde_json::Value;

use self::expression::{Expression, Fault};
use super::client::excerpt;
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::storage::Storage;

pub(super) struct Conditions(Vec<Condition>);

struct Condition {
    name: String,
    source: String,
    compiled: OnceLock<Result<Expression, Fault>>,
}

impl Conditions {
    pub(super) fn read(listed: &[Value]) -> Self {
        let read = |condition: &Value| Condition {
            name: condition.text("/name").to_owned(),
            source: condition.text("/expression").to_owned(),
            compiled: OnceLock::new(),
        };
        Self(listed.iter().map(read).collect())
    }

    /// Whether all hold of an `AdmissionRequest`. One that is false settles it, whatever fails.
    pub(super) fn hold(
        &self,
        request: &Value,
        storage: &Arc<Storage>,
        identity: &Arc<Identity>,
    ) -> Result<bool, String> {
        if self.0.is_empty() {
            return Ok(true);
        }
        self.hold_in(request, || {
            let mut context = expression::context();
            if self.refer_to("authorizer") {
                authorizer::add_to(&mut context, request, storage, identity)?;
            }
            Ok(context)
        })
    }

    fn hold_in(
        &self,
        request: &Value,
        context: impl FnOnce() -> Result<Context<'static, 'static>, String> + Send,
    ) -> Result<bool, String> {
        expression::with_room(|| self.evaluate(context()?, request))
            .unwrap_or_else(|| Err("the conditions could not be evaluated".to_owned()))
    }

    fn evaluate(&self, mut context: Context, request: &Value) -> Result<bool, String> {
        for name in ["object", "oldObject"].into_iter().filter(|name| self.refer_to(name)) {
            context.add_variable_from_value(name, to_cel(&request[name]));
        }
        let fields =
            request.entries("").filter(|(key, _)| !["object", "oldObject"].contains(&&***key));
        context.add_variable_from_value("request", to_map(fields));

        meter::start();
        let mut failure = None;
        for condition in &self.0 {
            let compiled = condition.compiled().as_ref().map_err(Fault::to_string);
            match compiled.and_then(|expression| expression.holds(&context)) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(why) => _ = failure.get_or_insert((&condition.name, why)),
            }
        }
        failure.map_or(Ok(true), |(name, why)| Err(excerpt(&format!("condition {name:?}: {why}"))))
    }

    fn refer_to(&self, variable: &str) -> bool {
        let mut compiled = self.0.iter().filter_map(|it| it.compiled().as_ref().ok());
        compiled.any(|expression| expression.refers_to(variable))
    }
}

impl Condition {
    fn compiled(&self) -> &Result<Expression, Fault> {
        self.compiled.get_or_init(|| Expression::compile(&self.source))
    }
}

/// Refuses a configuration with a new expression that is not CEL, and warns of those that this
/// server cannot evaluate.
pub(crate) fn check_expressions(call: &Call, old: Option<&Value>, new: &Value) -> Result<()> {
    let old = old.into_iter().flat_map(|old| old.items("/webhooks"));
    let known = Vec::from_iter(old.flat_map(|hook| hook.items("/matchConditions")));
    let mut faults = Vec::new();
    for (place, hook) in new.items("/webhooks").iter().enumerate() {
        for (index, condition) in hook.items("/matchConditions").iter().enumerate() {
            let path = format!("webhooks[{place}].matchConditions[{index}].expression");
            match Expression::compile(condition.text("/expression")) {
                Ok(_) => {}
                Err(fault @ Fault::Invalid(_)) if !known.contains(&condition) => {
                    faults.push(FieldError::new(ErrorKind::Invalid, path, fault.to_string()));
                }
                Err(fault) => call.warnings.extend([format!(
                    "{path}: {fault}, so requests that reach it follow the failure policy"
                )]),
            }
        }
    }
    if faults.is_empty() {
        Ok(())
    } else {
        Err(ApiError::invalid(call.served(), new.name(), &faults))
    }
}

/// Whole numbers are signed, as in Kubernetes. The crate's own conversion makes them unsigned.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or(f64::NAN).into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => cel::Value::List(Arc::new(items.iter().map(to_cel).collect())),
        Value::Object(fields) => to_map(fields.iter()),
    }
}

fn to_map<'a>(fields: impl Iterator<Item = (&'a String, &'a Value)>) -> cel::Value {
    fields.map(|(key, value)| (key.clone(), to_cel(value))).collect::<HashMap<_, _>>().into()
}

#[cfg(test)]
mod tests;
