//! Makes a snapshot of manifests, as they would be on a new cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{Result, ensure};
use objects::edit::Edit;
use objects::meta::Meta;
use policy::Homes;
use policy::reach::{Origin, Snapshot, account_of};
use serde_json::Value;

use super::listing;
use super::progress::Progress;
use crate::manifests::{self, Depth, Manifest, Place};

/// A file of this size is first tried as a dump of a cluster, which is never all in memory as objects.
const LARGE: usize = 4 << 20;
const MOST_WAITING: usize = 256;

/// The kinds of which a later object replaces an earlier one, and whether they have a namespace.
const REPLACED: [(&str, bool); 6] = [
    ("ClusterRole", false),
    ("ClusterRoleBinding", false),
    ("NodeScope", false),
    ("Role", true),
    ("RoleBinding", true),
    ("ServiceAccount", true),
];

pub(super) fn title(paths: &[PathBuf]) -> String {
    Vec::from_iter(paths.iter().map(|path| manifests::name_of(path))).join(", ")
}

pub(super) fn read(
    paths: &[PathBuf],
    namespace: Option<&str>,
    progress: &mut Progress,
) -> Result<Snapshot> {
    let mut snapshot = Snapshot::new(Origin::Files);
    apiserver::default_roles(true).for_each(|object| snapshot.add(object));
    let mut all = Vec::new();
    for path in paths {
        let mut count = 0;
        for file in manifests::files(path, Depth::Recursive)? {
            let (name, mut bytes) = (manifests::name_of(&file), Vec::new());
            manifests::open(&file)?
                .read_to_end(&mut bytes)
                .map_err(manifests::unreadable(&file))?;
            let rest = match stream(&name, &bytes, &mut snapshot, progress) {
                Some((added, rest)) => {
                    count += added;
                    rest
                }
                None => manifests::parse(&name, &bytes)?,
            };
            count += rest.len();
            all.extend(rest);
        }
        ensure!(count > 0, "{} holds no object", manifests::name_of(path));
    }
    settle_namespaces(&mut all, namespace, &mut snapshot);
    conflicts(&all).into_iter().for_each(|conflict| snapshot.gap(conflict));
    all.into_iter().for_each(|manifest| snapshot.add(manifest.object));
    Ok(snapshot)
}

/// Adds those items of a large JSON list that have a namespace, and gives their number and the
/// others. If it turns out to be no such list, no harm is done by adding them again.
fn stream(
    file: &Arc<str>,
    bytes: &[u8],
    snapshot: &mut Snapshot,
    progress: &mut Progress,
) -> Option<(usize, Vec<Manifest>)> {
    if bytes.len() < LARGE {
        return None;
    }
    // Taking an object in costs as much as parsing it, so each has a thread.
    let (parsed, waiting) = mpsc::sync_channel(MOST_WAITING);
    thread::scope(|threads| {
        threads.spawn(|| waiting.into_iter().for_each(|object| snapshot.add(object)));
        let sorted = sort_items(file, bytes, &parsed, progress);
        drop(parsed);
        sorted
    })
}

fn sort_items(
    file: &Arc<str>,
    bytes: &[u8],
    parsed: &mpsc::SyncSender<Value>,
    progress: &mut Progress,
) -> Option<(usize, Vec<Manifest>)> {
    let (mut added, mut rest) = (0, Vec::new());
    let take = |object: Value| {
        if object.text("/apiVersion").is_empty()
            || object.text("/kind").is_empty()
            || object.has("/items")
        {
            return Err("it is for the general reader");
        }
        if object.namespace().is_empty() {
            rest.push(Manifest { place: Place { file: Arc::clone(file), line: 1 }, object });
        } else {
            parsed.send(object).map_err(|_| "nothing takes the objects")?;
            added += 1;
            progress.show(format_args!("Reading objects: {added}"));
        }
        Ok(())
    };
    listing::read(bytes, take).ok()?;
    Some((added, rest))
}

/// Two versions of one object, as in a folder with overlays. The one that is dropped may be the
/// worse. What a cluster has stored is meant to be replaced.
fn conflicts(all: &[Manifest]) -> Vec<String> {
    let (mut seen, mut conflicts) = (BTreeMap::new(), Vec::new());
    for Manifest { place, object } in all.iter().filter(|it| it.object.uid().is_empty()) {
        let (kind, name) = (object.text("/kind"), object.name());
        let Some((_, has_namespace)) = REPLACED.iter().find(|it| it.0 == kind && !name.is_empty())
        else {
            continue;
        };
        let mut contents = object.clone();
        contents.remove("/metadata");
        let key = (kind, has_namespace.then(|| object.namespace()), name);
        if let Some((earlier, other)) = seen.insert(key, (place, contents.clone()))
            && other != contents
        {
            conflicts.push(format!(
                "{kind} {name:?} at {earlier} is replaced by another at {place}; give only one"
            ));
        }
    }
    conflicts
}

/// Gives a namespace to every object that has none. A file's own workloads are the best guide.
fn settle_namespaces(all: &mut [Manifest], given: Option<&str>, snapshot: &mut Snapshot) {
    let homes = Homes::of(all.iter().map(|it| &it.object));
    let mut hints: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for Manifest { place, object } in &*all {
        for home in homes.expected(object) {
            hints.entry(Arc::clone(&place.file)).or_default().insert(home);
        }
    }
    let everywhere: BTreeSet<_> = hints.values().flatten().copied().collect();
    let mut told = BTreeSet::new();
    for manifest in all.iter_mut().filter(|it| it.object.namespace().is_empty()) {
        let file = &manifest.place.file;
        let hinted = hints.get(file).unwrap_or(&everywhere);
        let namespace = given.or(hinted.first().copied()).unwrap_or(homes.fallback());
        if account_of(&manifest.object).is_some()
            && !hinted.is_empty()
            && told.insert(Arc::clone(file))
        {
            let these = format!("the objects in {file} that name no namespace");
            match given {
                Some(_) if hinted.contains(namespace) => {}
                Some(_) => snapshot.gap(format!(
                    "{these} are put in {namespace:?}, but bindings expect them in one of {hinted:?}"
                )),
                None if hinted.len() > 1 => snapshot.gap(format!(
                    "{these} could be in any of {hinted:?}; say which with --namespace"
                )),
                None => snapshot.note(format!(
                    "By their bindings, {these} are taken to be in {namespace:?}."
                )),
            }
        }
        // Where a kind has no namespace, it is not looked at.
        manifest.object.set("/metadata/namespace", namespace);
    }
}
