//! `kill -9` at random moments of writing, compacting, rotating keys and starting.
//!
//! `BULKHEAD_KILLS` raises the number of kills, and `BULKHEAD_FUZZ_SEED` chooses other moments.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use objects::meta::Meta;
use policy::operations::KEYS;
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::cluster::Cluster;
use testkit::process::{Process, Signal};
use testkit::{isolation, need, wait};

use crate::BULKHEAD;
use crate::fixtures::SECRETS;

/// Each Secret's value, by its name.
type Contents = BTreeMap<String, String>;

fn revision(object: &Value) -> u64 {
    object.resource_version().parse().unwrap()
}

fn list(admin: &Client) -> (u64, Contents) {
    let list = admin.get(SECRETS).ok();
    let content = |secret: &Value| (secret.name().to_owned(), secret.text("/data/key").to_owned());
    (revision(&list), list.items("/items").iter().map(content).collect())
}

/// What one writer did to the Secrets that are its alone, until the server died.
#[derive(Default)]
struct Written {
    /// The last acknowledged state of each. None is a deletion.
    acknowledged: BTreeMap<String, Option<String>>,
    /// The write that got no answer, and so may have happened.
    in_doubt: (String, Option<String>),
    /// Those of its creations and updates.
    revisions: Vec<u64>,
}

fn write(
    admin: &Client,
    id: usize,
    before: &Contents,
    mut rng: Rng,
    done: &AtomicUsize,
) -> Written {
    let mut written = Written::default();
    loop {
        let name = format!("w{id}-{}", rng.u8(..12));
        let exists = written.acknowledged.get(&name).map(Option::is_some);
        let (path, bytes) = (format!("{SECRETS}/{name}"), rng.usize(8..20_000));
        let value = BASE64_STANDARD.encode(rng.u64(..).to_be_bytes().repeat(bytes / 8));
        let secret = json!({"metadata": {"name": name}, "data": {"key": value}});
        let (request, value) = match exists.unwrap_or(before.contains_key(&name)) {
            false => (admin.request("POST", SECRETS).json(&secret), Some(value)),
            true if rng.u8(..4) == 0 => (admin.request("DELETE", &path), None),
            true => (admin.request("PUT", &path).json(&secret), Some(value)),
        };
        let Ok(reply) = request.try_send() else {
            return Written { in_doubt: (name, value), ..written };
        };
        let answer = reply.ok();
        written.revisions.extend(value.is_some().then(|| revision(&answer)));
        written.acknowledged.insert(name, value);
        done.fetch_add(1, Relaxed);
    }
}

/// A watcher's copy of the Secrets.
struct Replica {
    reached: u64,
    contents: Contents,
    seen: BTreeSet<u64>,
}

impl Replica {
    /// Applies events until it has reached `goal`, which it reports, or the watch ends.
    fn follow(&mut self, admin: &Client, goal: u64) -> bool {
        let path = format!("{SECRETS}?watch=true&resourceVersion={}", self.reached);
        let Ok(watch) = admin.request("GET", &path).try_watch() else { return false };
        for event in watch.unwrap() {
            let (secret, name) = (&event["object"], event["object"].name().to_owned());
            let was = match event.text("/type") {
                "ERROR" if secret["code"] == 410 => return false,
                "ERROR" => panic!("the watch failed: {event}"),
                "DELETED" => self.contents.remove(&name),
                _ => self.contents.insert(name, secret.text("/data/key").to_owned()),
            };
            assert_eq!(was.is_none(), event["type"] == "ADDED", "an event was skipped");
            assert!(revision(secret) > self.reached, "an event came out of order");
            self.reached = revision(secret);
            self.seen.insert(self.reached);
            if self.reached >= goal {
                return true;
            }
        }
        false
    }
}

/// Runs writers, a watcher and rotations, and kills the server among them.
fn load_and_kill(cluster: &mut Cluster, rng: &mut Rng, replica: &mut Replica) -> Vec<Written> {
    let (admin, done) = (&cluster.admin(), &AtomicUsize::new(0));
    let before = &replica.contents.clone();
    thread::scope(|scope| {
        let writers = [0, 1, 2, 3].map(|id| {
            let rng = rng.fork();
            scope.spawn(move || write(admin, id, before, rng, done))
        });
        scope.spawn(|| replica.follow(admin, u64::MAX));
        scope.spawn(|| while admin.request("POST", KEYS).json(&json!({})).try_send().is_ok() {});
        let enough = rng.usize(1..150);
        let was_busy =
            wait::at_most(wait::PATIENCE, || (done.load(Relaxed) >= enough).then_some(()));
        assert_eq!((cluster.stop(Signal::KILL).code, was_busy), (None, Some(())));
        writers.map(|writer| writer.join().unwrap()).into()
    })
}

/// Kills a server that is recovering, or has only just done so.
fn kill_while_starting(cluster: &Cluster, rng: &mut Rng) {
    let work = Duration::from_millis(rng.u64(..400));
    let mut server = Process::spawn(&mut cluster.command());
    server.wait_until("some work", |it| {
        (it.cpu_time() >= work || it.stdout().contains("KUBECONFIG=")).then_some(())
    });
    server.signal(Signal::KILL);
    server.finish();
}

#[test]
fn no_kill_loses_a_write_lowers_a_revision_or_leaves_a_gap_in_a_watch() {
    need!(isolation::enter());
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let mut rng = Rng::with_seed(setting("BULKHEAD_FUZZ_SEED").unwrap_or(1));
    let flags = ["--no-node", "--no-controllers", "--store-history", "20ms"];
    let mut cluster = Cluster::start(BULKHEAD, &flags);
    for kill in 0..setting("BULKHEAD_KILLS").unwrap_or(5) {
        let (start, mut expected) = list(&cluster.admin());
        let mut replica = Replica { reached: start, contents: expected.clone(), seen: [].into() };
        let writers = load_and_kill(&mut cluster, &mut rng, &mut replica);
        if rng.bool() {
            kill_while_starting(&cluster, &mut rng);
        }
        cluster.up();
        let admin = cluster.admin();
        let (end, found) = list(&admin);

        assert!(end >= replica.reached, "kill {kill}: a watcher saw what was not kept");
        for Written { mut acknowledged, in_doubt: (name, value), revisions } in writers {
            for revision in revisions {
                assert!(start < revision && revision <= end, "kill {kill}: the revision fell");
                let was_skipped = revision <= replica.reached && !replica.seen.contains(&revision);
                assert!(!was_skipped, "kill {kill}: the watch skipped revision {revision}");
            }
            if found.get(&name) == value.as_ref() {
                acknowledged.insert(name, value);
            }
            expected.retain(|name, _| !acknowledged.contains_key(name));
            expected.extend(acknowledged.into_iter().filter_map(|(name, it)| Some((name, it?))));
        }
        assert!(found == expected, "kill {kill}: an acknowledged write was lost");

        // The watch either goes on with nothing missing, or is told to list again.
        let name = format!("after-{kill}");
        let mark = admin.post(SECRETS, &json!({"metadata": {"name": name}})).ok();
        if replica.follow(&admin, revision(&mark)) {
            assert!(replica.contents == list(&admin).1, "kill {kill}: the watch has a gap");
        }
    }
}

/// Above, history is so short that a watch may always be told to list again. Here it may not.
#[test]
fn a_watch_from_before_a_kill_gets_every_acknowledged_write_in_order() {
    need!(isolation::enter());
    let path = "/api/v1/namespaces/default/configmaps";
    let mut cluster = Cluster::start(BULKHEAD, &["--no-node", "--no-controllers"]);
    let (admin, done) = (cluster.admin(), AtomicUsize::new(0));
    let start = revision(&admin.post(path, &json!({"metadata": {"name": "count"}})).ok());
    let put = |admin: &Client, count: usize| {
        let object = json!({"metadata": {"name": "count"}, "data": {"count": count.to_string()}});
        Some(admin.request("PUT", &format!("{path}/count")).json(&object).try_send().ok()?.ok())
    };
    let acknowledged = thread::scope(|scope| {
        let writer = scope.spawn(|| {
            Vec::from_iter(std::iter::from_fn(|| put(&admin, done.fetch_add(1, Relaxed))))
        });
        let was_busy = wait::at_most(wait::PATIENCE, || (done.load(Relaxed) > 50).then_some(()));
        assert_eq!((cluster.stop(Signal::KILL).code, was_busy), (None, Some(())));
        writer.join().unwrap()
    });

    cluster.up();
    let watch = cluster.admin().watch(&format!("{path}?watch=true&resourceVersion={start}"));
    let events = watch.take(acknowledged.len()).map(|mut event| event["object"].take());
    assert_eq!(Vec::from_iter(events), acknowledged);
}
