//! What a restore did, and what it leaves for a person to do.

use std::fmt::Display;
use std::path::PathBuf;

use apiserver::backup::{Merged, Snapshot};
use jiff::Timestamp;
use objects::enrolment::{ENROLMENTS, GROUP, REVOCATIONS, Revoked};
use objects::meta::Meta;
use serde_json::{Value, json};
use store::Revision;

pub(super) struct Report {
    taken: Timestamp,
    /// Where revocations were looked for, and how many were new there.
    sources: Vec<(String, usize)>,
    /// Revocations after this time are lost. There is none if the cluster's own store was read.
    known_until: Option<Timestamp>,
    /// The nodes that count, and the nodes whose invitations can be spent.
    nodes: Vec<String>,
    invitations: Vec<String>,
    entries: usize,
    revision: Revision,
    replaced: Option<PathBuf>,
    needs_flag: bool,
}

impl Report {
    pub(super) fn new(taken: Timestamp) -> Self {
        Self {
            taken,
            sources: Vec::new(),
            known_until: Some(taken),
            nodes: Vec::new(),
            invitations: Vec::new(),
            entries: 0,
            revision: Revision::default(),
            replaced: None,
            needs_flag: false,
        }
    }

    /// Notes a backup that was `taken` at some time, or else a store.
    pub(super) fn merged(
        &mut self,
        source: impl Display,
        merged: &Merged,
        taken: Option<Timestamp>,
    ) {
        if merged.is_later || merged.revocations > 0 {
            self.sources.push((source.to_string(), merged.revocations));
        }
        if merged.is_later {
            self.known_until = self.known_until.zip(taken).map(|(known, taken)| known.max(taken));
        }
    }

    pub(super) fn finish(
        mut self,
        restored: &Snapshot,
        revision: Revision,
        replaced: Option<PathBuf>,
        needs_flag: bool,
    ) -> Self {
        let revocations = restored.objects(GROUP, REVOCATIONS);
        let is_void = |it: Revoked| revocations.iter().any(|own| own.name() == it.to_string());
        for enrolment in restored.objects(GROUP, ENROLMENTS) {
            let (uid, name) = (enrolment.uid(), enrolment.name().to_owned());
            if is_void(Revoked::Enrolment(uid)) {
                continue;
            }
            let is_open = enrolment.has("/spec/invitation") && !is_void(Revoked::Invitation(uid));
            if is_open { &mut self.invitations } else { &mut self.nodes }.push(name);
        }
        Self { entries: restored.size(), revision, replaced, needs_flag, ..self }
    }

    pub(super) fn document(&self) -> Value {
        let source = |(source, count): &(String, usize)| json!({"from": source, "count": count});
        let doubts =
            |since| json!({"since": since, "nodes": self.nodes, "invitations": self.invitations});
        json!({
            "taken": self.taken,
            "entries": self.entries,
            "revision": self.revision.to_string(),
            "replaced": self.replaced.as_ref().map(|path| path.display().to_string()),
            "mergedRevocations": Value::from_iter(self.sources.iter().map(source)),
            "revokeAgainIfRevoked": self.known_until.map(doubts),
            "needsSealingKeyFlag": self.needs_flag,
        })
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let Self { taken, entries, .. } = self;
        let mut lines = vec![format!("Restored {entries} entries, as they were at {taken:.0}.")];
        for (source, count) in &self.sources {
            lines.push(format!("Later revocations taken over from {source}: {count}."));
        }
        if let Some(replaced) = &self.replaced {
            lines.push(format!("What was replaced is kept in {}.", replaced.display()));
        }
        if let Some(since) = self.known_until {
            lines.push(format!(
                "Nothing here knows what was revoked after {since:.0}. Before others can reach the \
                 server, run `bulkhead revoke` again for:"
            ));
            for (what, names) in [
                ("each of these nodes that was revoked since", &self.nodes),
                ("each of these invitations, which may have been spent since", &self.invitations),
            ] {
                lines
                    .extend((!names.is_empty()).then(|| format!("- {what}: {}", names.join(", "))));
            }
            lines.push("- each certificate that was revoked since".to_owned());
        }
        lines.push(match self.needs_flag {
            true => "Now start `bulkhead up`, with the same --sealing-key.".to_owned(),
            false => "Now start `bulkhead up`.".to_owned(),
        });
        lines
    }
}
