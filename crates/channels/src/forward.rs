//! Port-forward. Each TCP connection is two streams: its bytes, and why it could not be made.

mod calling;
mod serving;

pub use calling::{Forwarded, connect, until_closed};
pub use serving::{Client, MOST_PORTS, accept};

const DATA: &str = "data";
const ERROR: &str = "error";

/// Headers of a SPDY stream. The two of a pair have the same id.
const PORT: &str = "port";
const REQUEST_ID: &str = "requestid";
