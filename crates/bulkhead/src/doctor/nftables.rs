//! Whether the node can have its table, and whether another will drop its pods' packets.

use std::path::PathBuf;
use std::process::Command;

use node::network::{BRIDGE, TUNNEL};
use objects::meta::Meta;
use serde_json::Value;

use super::kernel::{is_root, on_path};
use super::verdict::{AS_ROOT, Check, Verdict};

const CHECK: Check = Check("nftables");

enum Seen {
    NoProgram,
    NotRoot,
    Failure(String),
    Ruleset(Value),
}

pub(super) fn check() -> Verdict {
    judge(&look())
}

fn look() -> Seen {
    if !is_root() {
        // sudo gives the agent a PATH with these.
        let roots = ["/usr/local/sbin/nft", "/usr/sbin/nft", "/sbin/nft"].map(PathBuf::from);
        let is_there = on_path("nft").is_some() || roots.iter().any(|file| file.is_file());
        return if is_there { Seen::NotRoot } else { Seen::NoProgram };
    }
    let Some(program) = on_path("nft") else { return Seen::NoProgram };
    match Command::new(program).args(["--json", "--terse", "list", "ruleset"]).output() {
        Ok(output) if output.status.success() => {
            Seen::Ruleset(serde_json::from_slice(&output.stdout).unwrap_or_default())
        }
        Ok(output) => {
            let complaint = String::from_utf8_lossy(&output.stderr);
            Seen::Failure(complaint.lines().next().unwrap_or("it gave no reason").to_owned())
        }
        Err(error) => Seen::Failure(error.to_string()),
    }
}

fn judge(seen: &Seen) -> Verdict {
    match seen {
        Seen::NoProgram => CHECK.fault(
            "there is no nft on the PATH, so pods get no Services and cannot leave the node",
            "install the package nftables",
        ),
        Seen::NotRoot => CHECK.unchecked("nft is there, but only root can see the rules", AS_ROOT),
        Seen::Failure(reason) => CHECK.fault(
            format!("nft cannot list the rules: {reason}"),
            "run `modprobe nf_tables`; if this runs in a container, make that one privileged",
        ),
        Seen::Ruleset(ruleset) => match dropping_chain(ruleset.items("/nftables")) {
            Some(chain) => CHECK.warning(
                format!("the chain {chain} drops forwarded packets, pods' among them"),
                format!("accept those from and to {BRIDGE} and {TUNNEL} in that table"),
            ),
            None => CHECK.ok("nft works, and no other table drops forwarded packets by default"),
        },
    }
}

/// A table that names Bulkhead's links is taken to have been told about them.
fn dropping_chain(entries: &[Value]) -> Option<String> {
    let makes_exception = |chain: &Value| {
        let rules = entries.iter().map(|entry| &entry["rule"]);
        let mut rules =
            rules.filter(|it| ["family", "table"].iter().all(|key| it[key] == chain[key]));
        rules.any(|rule| rule["expr"].to_string().contains("\"bulkhead"))
    };
    let chain = entries.iter().map(|entry| &entry["chain"]).find(|chain| {
        matches!(chain.text("/family"), "ip" | "inet")
            && (chain.text("/hook"), chain.text("/policy")) == ("forward", "drop")
            && !makes_exception(chain)
    })?;
    Some(["/family", "/table", "/name"].map(|at| chain.text(at)).join(" "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::verdict::Status::{Fault, Ok, Unchecked, Warning};
    use super::*;

    #[test]
    fn nft_must_work_and_no_table_may_drop_what_pods_send() {
        let ruleset = |family, hook, policy, excepting| {
            let chain = json!({"family": family, "table": "filter", "name": "F", "hook": hook, "policy": policy});
            let rule =
                json!({"family": family, "table": excepting, "expr": [{"right": "bulkhead0"}]});
            Seen::Ruleset(json!({"nftables": [{"metainfo": {}}, {"chain": chain}, {"rule": rule}]}))
        };
        for (seen, status, saying) in [
            (Seen::NoProgram, Fault, "install the package nftables"),
            (Seen::NotRoot, Unchecked, "as root"),
            (Seen::Failure("not supported".into()), Fault, "not supported"),
            (ruleset("ip", "forward", "drop", "bulkhead"), Warning, "ip filter F drops"),
            (ruleset("inet", "forward", "drop", "bulkhead"), Warning, "bulkhead0 and bulkhead-vx"),
            (ruleset("ip", "forward", "drop", "filter"), Ok, "works"),
            (ruleset("ip", "forward", "accept", "bulkhead"), Ok, "works"),
            (ruleset("ip", "input", "drop", "bulkhead"), Ok, "works"),
            (ruleset("ip6", "forward", "drop", "bulkhead"), Ok, "works"),
        ] {
            judge(&seen).assert_is(status, saying);
        }
    }
}
