//! Changes the table, through the program `nft`.

use std::io;

use tokio::process::Command;

use crate::folder::absent_is_fine;
use crate::network::program;
use crate::network::rules::Table;

/// Runs a script as one transaction. Without the program, the error is `NotFound`.
pub(in crate::network) async fn apply(script: &str) -> io::Result<()> {
    if script.is_empty() {
        return Ok(());
    }
    match program::run(Command::new("nft").args(["-f", "-"]), script.as_bytes()).await {
        Ok(output) if output.has_succeeded => Ok(()),
        Ok(output) => Err(io::Error::other(format!("nft failed: {}", output.complaint()))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(io::Error::new(error.kind(), "the program nft is missing; install nftables"))
        }
        Err(error) => Err(io::Error::other(format!("nft cannot be run: {error}"))),
    }
}

pub(in crate::network) async fn remove() -> io::Result<()> {
    absent_is_fine(apply(&Table::removal()).await)
}
