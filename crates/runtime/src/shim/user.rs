//! Who a container runs as.

use std::collections::BTreeSet;
use std::io;

use rustix::io::Errno;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{
    CapabilitySet, CapabilitySets, Gid, Uid, remove_capability_from_bounding_set, set_capabilities,
    set_keep_capabilities, set_thread_groups, set_thread_res_gid, set_thread_res_uid,
};

use crate::host::ids::IdRange;
use crate::{Error, Result, Security};

#[derive(Clone)]
pub(super) struct User {
    pub(super) uid: u32,
    pub(super) gid: u32,
    /// Includes `gid`. Libcontainer would leave the shim's own groups in place of an empty list.
    pub(super) groups: BTreeSet<u32>,
    pub(super) home: String,
}

/// A line of `/etc/passwd` or `/etc/group`.
struct Line<'a> {
    name: &'a str,
    id: u32,
    rest: Vec<&'a str>,
}

impl User {
    /// `wanted` is the image's `USER`; `passwd` and `group` are the image's files.
    pub(super) fn resolve(
        security: &Security,
        wanted: &str,
        passwd: &str,
        group: &str,
    ) -> Result<Self> {
        // A user in the spec replaces the image's group too.
        let wanted = security.user.map_or_else(|| wanted.to_owned(), |uid| uid.to_string());
        let (user_name, group_name) = wanted.split_once(':').unwrap_or((&wanted, ""));
        let uid = if user_name.is_empty() { 0 } else { look_up("user", user_name, passwd)? };
        let account = lines(passwd)
            .find(|line| line.name == user_name && line.id == uid)
            .or_else(|| lines(passwd).find(|line| line.id == uid));
        let field =
            |index: usize| account.as_ref()?.rest.get(index).filter(|text| !text.is_empty());
        let gid = match (security.group, group_name) {
            (Some(gid), _) => gid,
            (None, "") => field(0).and_then(|gid| gid.parse().ok()).unwrap_or(0),
            (None, name) => look_up("group", name, group)?,
        };
        let mut groups = BTreeSet::from([gid]);
        groups.extend(&security.supplemental_groups);
        if let Some(account) = account.as_ref().filter(|_| !security.ignore_image_groups) {
            let has_member = |line: &Line<'_>| {
                line.rest
                    .first()
                    .is_some_and(|list| list.split(',').any(|name| name == account.name))
            };
            groups.extend(lines(group).filter(has_member).map(|line| line.id));
        }
        // To the kernel the highest id means "stay as you are", which is root.
        if groups.iter().chain([&uid]).any(|id| i32::try_from(*id).is_err()) {
            return Err(Error::InvalidSpec("user and group ids must be below 2^31".to_owned()));
        }
        Ok(Self { uid, gid, groups, home: field(2).unwrap_or(&"/").to_string() })
    }

    /// Whether a pod with its own users has all of this one's ids.
    pub(super) fn fits_a_range(&self) -> bool {
        self.groups.iter().chain([&self.uid]).all(|id| *id < IdRange::LENGTH)
    }

    /// Makes a process of one thread this user, as libcontainer does for a container's first.
    /// It keeps `held` for now, and no program that it runs can gain more than `bounds`.
    pub(super) fn assume(&self, bounds: CapabilitySet, held: CapabilitySet) -> io::Result<()> {
        let all = (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
        for capability in all.filter(|capability| !bounds.contains(*capability)) {
            match remove_capability_from_bounding_set(capability) {
                // The kernel has no more.
                Err(Errno::INVAL) => break,
                removed => removed?,
            }
        }
        set_thread_groups(&Vec::from_iter(self.groups.iter().copied().map(Gid::from_raw)))?;
        set_keep_capabilities(true)?;
        switch_ids(self.uid, self.gid)?;
        let inheritable = CapabilitySet::empty();
        Ok(set_capabilities(
            None,
            CapabilitySets { effective: held, permitted: held, inheritable },
        )?)
    }
}

/// Processes with the same ids still cannot look into this one.
pub(super) fn switch_ids(uid: u32, gid: u32) -> io::Result<()> {
    let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
    set_thread_res_gid(gid, gid, gid)?;
    set_thread_res_uid(uid, uid, uid)?;
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// A number stands for itself, whatever the file says.
fn look_up(kind: &str, name: &str, file: &str) -> Result<u32> {
    let named = || lines(file).find(|line| line.name == name).map(|line| line.id);
    name.parse().ok().or_else(named).ok_or_else(|| {
        Error::InvalidSpec(format!("the image runs as {kind} {name:?}, but has no such {kind}"))
    })
}

fn lines(file: &str) -> impl Iterator<Item = Line<'_>> {
    file.lines().filter_map(|line| {
        let mut fields = line.split(':');
        let (name, id) = (fields.next()?, fields.nth(1)?.parse().ok()?);
        Some(Line { name, id, rest: fields.collect() })
    })
}
