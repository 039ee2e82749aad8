//! Seccomp profiles in the JSON of the OCI runtime spec, with Docker's `includes` and `excludes`.
//!
//! A field that is not known is an error, since a mistyped one would quietly refuse nothing.

use std::env::consts::ARCH;

use libc::{
    EPERM, SECCOMP_FILTER_FLAG_LOG, SECCOMP_FILTER_FLAG_SPEC_ALLOW, SECCOMP_RET_ACTION_FULL,
    SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_KILL_THREAD, SECCOMP_RET_LOG,
    SECCOMP_RET_TRACE, SECCOMP_RET_TRAP, c_long,
};
use rustix::thread::CapabilitySet;
use serde::Deserialize;
use serde::de::IgnoredAny;
use syscalls::Sysno;

use super::Filter;
use super::program::{ARGUMENT_COUNT, Action, Condition, Relation, Rule, fail_with};
use crate::host::preflight::{kernel_version, version};
use crate::images::architecture;
use crate::shim::capabilities::names;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Profile {
    default_action: String,
    default_errno_ret: Option<u16>,
    flags: Option<Vec<String>>,
    syscalls: Option<Vec<Entry>>,
    // Only this architecture's calls exist, whatever these say.
    #[serde(rename = "architectures")]
    _architectures: Option<IgnoredAny>,
    #[serde(rename = "archMap")]
    _arch_map: Option<IgnoredAny>,
    #[serde(rename = "defaultErrno")]
    _name_of_errno: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Entry {
    name: Option<String>,
    names: Option<Vec<String>>,
    action: String,
    errno_ret: Option<u16>,
    args: Option<Vec<Argument>>,
    includes: Option<Circumstances>,
    excludes: Option<Circumstances>,
    #[serde(rename = "comment")]
    _comment: Option<IgnoredAny>,
    #[serde(rename = "errno")]
    _name_of_errno: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Argument {
    index: u8,
    #[serde(default)]
    value: u64,
    #[serde(default)]
    value_two: u64,
    op: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Circumstances {
    caps: Option<Vec<String>>,
    arches: Option<Vec<String>>,
    min_kernel: Option<String>,
}

fn parse(text: &str) -> Result<Profile, String> {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())
}

/// Whether it keeps to the OCI runtime spec.
pub(super) fn check_portable(text: &str) -> Result<(), String> {
    let is_dockers = |entry: &Entry| {
        let circumstances = entry.includes.iter().chain(&entry.excludes);
        entry.name.is_some() || circumstances.flat_map(|each| each.facts(&[])).next().is_some()
    };
    match parse(text)?.syscalls.iter().flatten().any(is_dockers) {
        true => Err("this node's runtime ignores `name`, `includes` and `excludes`".to_owned()),
        false => Ok(()),
    }
}

pub(super) fn read(text: &str, capabilities: CapabilitySet) -> Result<Filter, String> {
    let profile = parse(text)?;
    let held = names(capabilities);
    let mut rules = Vec::new();
    for entry in profile.syscalls.iter().flatten() {
        let own = entry.rules()?;
        let is_included = entry.includes.iter().flat_map(|each| each.facts(&held)).all(|fact| fact);
        let is_excluded = entry.excludes.iter().flat_map(|each| each.facts(&held)).any(|fact| fact);
        rules.extend(own.into_iter().filter(|_| is_included && !is_excluded));
    }
    // Where rules overlap the strictest wins, in the order that the kernel gives actions.
    rules.sort_by_key(|rule| (rule.action & SECCOMP_RET_ACTION_FULL) as i32);
    let flags = profile.flags.iter().flatten().try_fold(0, |flags, name| match name.as_str() {
        "SECCOMP_FILTER_FLAG_LOG" => Ok(flags | SECCOMP_FILTER_FLAG_LOG),
        "SECCOMP_FILTER_FLAG_SPEC_ALLOW" => Ok(flags | SECCOMP_FILTER_FLAG_SPEC_ALLOW),
        // The process has one thread when it gets the filter.
        "SECCOMP_FILTER_FLAG_TSYNC" => Ok(flags),
        _ => Err(format!("the flag {name:?} is not supported")),
    })?;
    let otherwise = action(&profile.default_action, profile.default_errno_ret)?;
    Ok(Filter { flags, ..Filter::for_command(rules, otherwise)? })
}

impl Entry {
    fn rules(&self) -> Result<Vec<Rule>, String> {
        let action = action(&self.action, self.errno_ret)?;
        let conditions = self.args.iter().flatten().map(Argument::condition);
        let conditions = conditions.collect::<Result<Vec<_>, _>>()?;
        let mut arguments: Vec<_> = conditions.iter().map(|each| each.argument).collect();
        arguments.sort_unstable();
        // As in other runtimes, conditions that share an argument are alternatives.
        let alternatives = match arguments.windows(2).any(|pair| pair[0] == pair[1]) {
            true => conditions.into_iter().map(|condition| vec![condition]).collect(),
            false => vec![conditions],
        };
        let names = || self.name.iter().chain(self.names.iter().flatten());
        let is_plain = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '_');
        if let Some(odd) = names().find(|name| !name.chars().all(is_plain)) {
            return Err(format!("{odd:?} is not the name of a system call"));
        }
        // A profile names the calls of every architecture, so an unknown one is no error.
        let calls = names().filter_map(|name| call(name));
        let rules = calls.flat_map(|call| {
            alternatives.iter().cloned().map(move |conditions| Rule { call, conditions, action })
        });
        Ok(rules.collect())
    }
}

impl Argument {
    fn condition(&self) -> Result<Condition, String> {
        if usize::from(self.index) >= ARGUMENT_COUNT {
            return Err(format!("a call has no argument with the index {}", self.index));
        }
        let (all, value) = (u64::MAX, self.value);
        let (mask, relation, value) = match self.op.as_str() {
            "SCMP_CMP_EQ" => (all, Relation::Equal, value),
            "SCMP_CMP_NE" => (all, Relation::NotEqual, value),
            "SCMP_CMP_GT" => (all, Relation::Above, value),
            "SCMP_CMP_GE" => (all, Relation::AtLeast, value),
            "SCMP_CMP_LT" => (all, Relation::Below, value),
            "SCMP_CMP_LE" => (all, Relation::AtMost, value),
            "SCMP_CMP_MASKED_EQ" => (value, Relation::Equal, self.value_two & value),
            other => return Err(format!("{other:?} is not a comparison")),
        };
        Ok(Condition { argument: self.index, mask, relation, value })
    }
}

impl Circumstances {
    /// Whether each thing that it names is so, for a container that holds these capabilities.
    fn facts(&self, held: &[String]) -> Vec<bool> {
        let is_own = |name: &String| name == ARCH || name == architecture();
        let arches = self.arches.iter().filter(|list| !list.is_empty());
        (self.caps.iter().flatten().map(|name| held.contains(name)))
            .chain(arches.map(|list| list.iter().any(is_own)))
            .chain(self.min_kernel.iter().map(|oldest| kernel_version() >= version(oldest)))
            .collect()
    }
}

fn call(name: &str) -> Option<c_long> {
    // The table has this one under another name on arm64.
    let alias = || (name == "newfstatat").then(|| "fstatat".parse().ok()).flatten();
    name.parse().ok().or_else(alias).map(|call: Sysno| call.id().into())
}

fn action(name: &str, errno: Option<u16>) -> Result<Action, String> {
    let errno = errno.map_or(EPERM, Into::into);
    Ok(match name {
        "SCMP_ACT_ALLOW" => SECCOMP_RET_ALLOW,
        "SCMP_ACT_LOG" => SECCOMP_RET_LOG,
        "SCMP_ACT_TRACE" => SECCOMP_RET_TRACE | errno as u32,
        "SCMP_ACT_ERRNO" => fail_with(errno),
        "SCMP_ACT_TRAP" => SECCOMP_RET_TRAP,
        "SCMP_ACT_KILL" | "SCMP_ACT_KILL_THREAD" => SECCOMP_RET_KILL_THREAD,
        "SCMP_ACT_KILL_PROCESS" => SECCOMP_RET_KILL_PROCESS,
        other => return Err(format!("the action {other:?} is not supported")),
    })
}
