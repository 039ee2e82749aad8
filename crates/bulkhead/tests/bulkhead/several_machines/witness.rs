//! A pod that fetches one URL again and again, and keeps a record of every try.
//!
//! The record is read from its machine's disk, so it has no gap while the server or a link is down.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::json;
use testkit::machines::Machine;
use testkit::wait;

use super::{PASSWORD, PODS, Shop};

const FAILED: &str = "failed";

/// Each try leaves one line: the page, or that there was none.
const SCRIPT: &str = r#"
    trap exit TERM
    while :; do
      echo "$(timeout 10 wget -q -O - "$URL" || echo failed)" >> /record/tries
      sleep 0.2
    done & wait"#;

pub(super) struct Witness {
    name: &'static str,
    record: PathBuf,
    /// How many tries have been judged.
    judged: usize,
}

impl Witness {
    /// Starts it on `machine`, and waits for the first page from `host`.
    pub(super) fn start(shop: &Shop, name: &'static str, machine: &Machine, host: &str) -> Self {
        let folder = machine.scratch().join(name);
        let container = json!({
            "name": "wget",
            "image": shop.busybox.image,
            "command": ["sh", "-c", SCRIPT],
            "env": [{"name": "URL", "value": format!("http://shop:{PASSWORD}@{host}/")}],
            "volumeMounts": [{"name": "record", "mountPath": "/record"}],
        });
        let volume =
            json!({"name": "record", "hostPath": {"path": folder, "type": "DirectoryOrCreate"}});
        let spec =
            json!({"nodeName": machine.name(), "containers": [container], "volumes": [volume]});
        shop.admin.post(PODS, &json!({"metadata": {"name": name}, "spec": spec})).ok();
        let mut witness = Self { name, record: folder.join("tries"), judged: 0 };
        witness.recovers(1);
        witness
    }

    /// Waits for `more` tries that begin from now on. Returns the pages since the last judgement,
    /// and fails the test if any try since then has failed.
    #[track_caller]
    pub(super) fn always_served(&mut self, more: usize) -> Vec<String> {
        // One may be under way.
        let due = self.unjudged().len() + 1 + more;
        let tries = wait::until_some(&format!("{} to go on", self.name), || {
            Some(self.unjudged()).filter(|tries| tries.len() >= due)
        });
        assert!(!tries.iter().any(|page| page == FAILED), "{} saw {tries:?}", self.name);
        self.judged += tries.len();
        tries
    }

    /// Waits until it has had each of these pages, with no other and no failure.
    #[track_caller]
    pub(super) fn reaches(&mut self, pages: &BTreeSet<String>) {
        let mut seen = BTreeSet::new();
        wait::until(&format!("{} to get {pages:?}", self.name), || {
            seen.extend(self.always_served(0));
            seen == *pages
        });
    }

    /// Forgives failures until `streak` tries that begin from now on have succeeded in a row.
    #[track_caller]
    pub(super) fn recovers(&mut self, streak: usize) {
        let before = self.unjudged().len();
        self.judged += wait::until_some(&format!("{} to be served", self.name), || {
            let tries = self.unjudged();
            let served = tries[before..].iter().rev().take_while(|page| *page != FAILED);
            (served.count() >= streak).then_some(tries.len())
        });
    }

    fn unjudged(&self) -> Vec<String> {
        let record = fs::read_to_string(&self.record).unwrap_or_default();
        let whole = record.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        whole.skip(self.judged).map(str::to_owned).collect()
    }
}
