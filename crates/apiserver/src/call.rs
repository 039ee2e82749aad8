//! An authorized request for a resource, with all that its handler needs.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, header};
use jiff::Timestamp;
use objects::field_error::{ErrorKind, FieldError};
use objects::kind::Subresource;
use objects::managed::Writer;
use policy::Resource;

use crate::catalog::Served;
use crate::error::{ApiError, Result};
use crate::reply::Warnings;
use crate::request::{Query, Strictness};
use crate::server::Shared;
use crate::storage::{Access, Storage};

const LONGEST_MANAGER: usize = 128;

pub(crate) struct Call {
    pub(crate) server: Arc<Shared>,
    pub(crate) access: Access,
    pub(crate) query: Query,
    pub(crate) headers: HeaderMap,
    pub(crate) options: WriteOptions,
    pub(crate) warnings: Warnings,
}

/// The query parameters that creates, updates and patches share.
#[derive(Default)]
pub(crate) struct WriteOptions {
    pub(crate) dry_run: bool,
    pub(crate) strictness: Strictness,
    /// Who is recorded as owning the fields that the write sets.
    pub(crate) manager: String,
}

impl Call {
    pub(crate) fn new(
        server: Arc<Shared>,
        access: Access,
        query: Query,
        headers: HeaderMap,
        warnings: Warnings,
    ) -> Result<Self> {
        let access = access.reporting_to(&warnings);
        let mut call =
            Self { server, access, query, headers, options: WriteOptions::default(), warnings };
        let options = match call.verb() {
            "create" => "CreateOptions",
            "update" => "UpdateOptions",
            "patch" => "PatchOptions",
            _ => return Ok(call),
        };
        call.options =
            call.write_options().map_err(|fault| ApiError::invalid_options(options, fault))?;
        Ok(call)
    }

    /// A call that the server makes on its own account.
    pub(crate) fn own(server: &Arc<Shared>, verb: &str, target: Resource) -> Result<Self> {
        let (access, query) =
            (server.storage.own(verb, target)?, Query::parse("fieldManager=bulkhead"));
        Self::new(Arc::clone(server), access, query, HeaderMap::new(), Warnings::default())
    }

    pub(crate) fn storage(&self) -> &Arc<Storage> {
        &self.server.storage
    }

    pub(crate) fn verb(&self) -> &str {
        &self.access.permit().request().verb
    }

    pub(crate) fn served(&self) -> &Arc<Served> {
        self.access.served()
    }

    pub(crate) fn subresource(&self) -> Option<&Subresource> {
        self.served().subresource(&self.access.target().subresource)
    }

    /// Who is writing, for the record of managed fields.
    pub(crate) fn writer(&self) -> Writer<'_> {
        let subresource = self.subresource().map(|subresource| subresource.name);
        Writer { manager: &self.options.manager, subresource, now: Timestamp::now() }
    }

    /// A header's value, or `""`.
    pub(crate) fn header(&self, name: &HeaderName) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    fn write_options(&self) -> Result<WriteOptions, FieldError> {
        let strictness = match self.query.text("fieldValidation") {
            "" | "Warn" => Strictness::Warn,
            "Ignore" => Strictness::Ignore,
            "Strict" => Strictness::Strict,
            _ => {
                return Err(FieldError::new(
                    ErrorKind::NotSupported,
                    "fieldValidation",
                    "use Ignore, Warn or Strict",
                ));
            }
        };
        let manager = match self.query.text("fieldManager") {
            "" => self
                .header(&header::USER_AGENT)
                .chars()
                .take_while(|&c| c != '/')
                .filter(|c| !c.is_control())
                .take(LONGEST_MANAGER)
                .collect(),
            long if long.len() > LONGEST_MANAGER => {
                return Err(FieldError::new(
                    ErrorKind::TooLong,
                    "fieldManager",
                    format!("at most {LONGEST_MANAGER} bytes"),
                ));
            }
            odd if odd.contains(char::is_control) => {
                return Err(FieldError::new(
                    ErrorKind::Invalid,
                    "fieldManager",
                    "must be printable",
                ));
            }
            manager => manager.to_owned(),
        };
        Ok(WriteOptions { dry_run: is_dry_run(self.query.all("dryRun"))?, strictness, manager })
    }
}

/// Reads the values of `dryRun`.
pub(crate) fn is_dry_run<'a>(
    mut values: impl Iterator<Item = &'a str>,
) -> Result<bool, FieldError> {
    values.try_fold(false, |_, value| match value {
        "All" => Ok(true),
        _ => Err(FieldError::new(ErrorKind::NotSupported, "dryRun", "the only value is All")),
    })
}
