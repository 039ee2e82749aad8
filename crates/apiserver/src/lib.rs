//! The API server. Internal to Bulkhead.
//!
//! Every request, from the network or from inside the process, takes one path:
//!
//! ```text
//! authenticate → authorize → decode → default, mutate → check conditions → validate → store → reply
//! ```
//!
//! - `transport` accepts connections, and `pipeline` takes each `request` through `authentication`
//!   and `authorization` to its handler, and leaves a record in the `audit` log.
//! - `flow` holds each caller to its share of the server, and has callers take turns.
//! - `verbs` serves every kind in the `catalog` alike, with `admission` on writes. `commands` are
//!   what is not plain storage, such as tokens, logs and exec. Those about a running pod ask
//!   `nodes`, which answer through their `tunnel`. `documents` are discovery, OpenAPI, health and the `metrics`.
//! - `webhooks` are others' servers, which admit writes and convert custom resources.
//! - `enrolment` gives nodes their certificates, and removes those that are revoked.
//! - `usage` asks nodes what they and their pods consume, for `kubectl top`.
//! - `explain` gives the reasons for decisions, to `bulkhead can-i` and `who-can`.
//! - `storage` alone touches the store, and demands a permit. `operations` act on all of it: they
//!   rotate its keys and take a [`backup`], which can be restored while no server runs.
//! - `bootstrap` makes what every cluster starts with, and `upkeep` is the server's own chores.
//! - `peers` are the other servers on a shared store.
//! - `reply` and `error` shape the answer.

mod admission;
mod audit;
mod authentication;
mod authorization;
mod bootstrap;
mod call;
mod catalog;
mod commands;
mod documents;
mod enrolment;
mod error;
mod explain;
mod flow;
mod limits;
mod metrics;
mod nodes;
mod operations;
mod peers;
mod pipeline;
mod reply;
mod request;
mod server;
mod storage;
mod transport;
mod tunnel;
mod upkeep;
mod usage;
mod verbs;
mod webhooks;

pub use audit::AuditConfig;
pub use authorization::{WebhookConfig, WebhookTransport};
pub use bootstrap::roles::defaults as default_roles;
pub use documents::Pending;
pub use enrolment::outlives_restore;
pub use flow::{Pace, Share, Shares};
pub use peers::Sharing;
pub use reply::Body;
pub use server::{Config, Error, Server};
pub use storage::{FeedError, HistoryLimits, backup};
pub use transport::{Local, ServingCertificate};
pub use webhooks::ELECTION_ACCOUNT;
