//! Three members and two servers under load, each process killed in turn.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use objects::meta::Meta;
use porcupine_rs::{Model, Operation, check_operations};
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::etcd::{Etcd, Options};
use testkit::process::Signal;
use testkit::{isolation, need, wait};

use super::{BARE, pair};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const WRITERS: usize = 4;
/// How many requests succeed before each kill, and how many more before the restart.
const BURST: usize = 40;

/// One ConfigMap's one value. Every write is of a new number.
#[derive(Clone, Debug)]
struct Register;

#[derive(Clone, Copy, Debug)]
enum Step {
    Write(i64),
    Read(i64),
}

impl Model for Register {
    type State = i64;
    type Op = Step;
    type Metadata = ();

    fn init() -> i64 {
        0
    }

    fn step(held: &i64, step: &Step) -> (bool, i64) {
        match *step {
            Step::Write(value) => (true, value),
            Step::Read(value) => (value == *held, *held),
        }
    }
}

/// When a write whose outcome is unknown is taken to have returned.
const NEVER: i64 = i64::MAX;

#[derive(Default)]
struct Load {
    clock: AtomicI64,
    succeeded: AtomicUsize,
    /// The clients rest once this many requests have succeeded.
    wanted: AtomicUsize,
    /// Ends the requests.
    is_done: AtomicBool,
    /// Ends the watch.
    is_over: AtomicBool,
    history: Mutex<Vec<Operation<Register>>>,
    /// The values that the watch has reported, in order.
    events: Mutex<Vec<i64>>,
}

/// Raises a flag when it is dropped, so that threads end even if the test fails.
struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

fn value(map: &Value) -> i64 {
    map.text("/data/value").parse().unwrap()
}

impl Load {
    fn now(&self) -> i64 {
        self.clock.fetch_add(1, SeqCst) + 1
    }

    fn work(&self, servers: &[Client; 2], first: usize) {
        for turn in first.. {
            let is_wanted = || self.succeeded.load(SeqCst) < self.wanted.load(SeqCst);
            wait::until("more load to be wanted", || is_wanted() || self.is_done.load(SeqCst));
            if self.is_done.load(SeqCst) {
                return;
            }
            self.request(&servers[turn % 2], turn % 3 != 0);
        }
    }

    /// Returns the value that was written, if that was acknowledged.
    fn request(&self, server: &Client, is_write: bool) -> Option<i64> {
        let (path, call_time) = (format!("{MAPS}/register"), self.now());
        let reply = if is_write {
            let patch = json!({"data": {"value": call_time.to_string()}}).to_string();
            server.request("PATCH", &path).body("application/merge-patch+json", patch).try_send()
        } else {
            server.request("GET", &path).try_send()
        };
        let (op, return_time) = match reply.as_ref().map(|reply| (reply.status, reply)) {
            Ok((200, _)) if is_write => (Step::Write(call_time), self.now()),
            Ok((200, reply)) => (Step::Read(value(&reply.json())), self.now()),
            Ok((504, _)) | Err(_) if is_write => (Step::Write(call_time), NEVER),
            // Any other failure promises that nothing happened.
            _ => return None,
        };
        let operation = Operation { client_id: None, call_time, return_time, op, metadata: None };
        self.history.lock().unwrap().push(operation);
        self.succeeded.fetch_add(usize::from(return_time != NEVER), SeqCst);
        Some(call_time).filter(|_| return_time != NEVER)
    }

    /// One watch, which is resumed on the other server whenever it ends.
    fn watch(&self, servers: &[Client; 2], mut version: String) {
        for server in servers.iter().cycle().take_while(|_| !self.is_over.load(SeqCst)) {
            let path = format!("{MAPS}?watch=true&resourceVersion={version}");
            let Ok(Ok(mut watch)) = server.request("GET", &path).try_watch() else { continue };
            while !self.is_over.load(SeqCst) {
                match watch.next_within(Duration::from_millis(100)) {
                    Ok(Some(event)) if event["type"] == "MODIFIED" => {
                        version = event.text("/object/metadata/resourceVersion").into();
                        self.events.lock().unwrap().push(value(&event["object"]));
                    }
                    Ok(_) => break,
                    Err(_) => {}
                }
            }
        }
    }

    fn kill_under_load(&self, kill: impl FnOnce()) {
        let wait_for_burst = || {
            let goal = self.succeeded.load(SeqCst) + BURST;
            wait::until("requests to succeed", || self.succeeded.load(SeqCst) >= goal);
        };
        self.wanted.store(usize::MAX, SeqCst);
        wait_for_burst();
        kill();
        wait_for_burst();
        self.wanted.store(0, SeqCst);
    }

    /// Waits until a new write has reached the watch.
    fn settle(&self, server: &Client) {
        let written = wait::until_some("a write", || self.request(server, true));
        wait::until("the watch", || self.events.lock().unwrap().contains(&written));
    }
}

#[test]
fn killing_any_one_process_loses_no_write_and_no_event_and_the_history_is_linearizable() {
    need!(isolation::enter());
    let mut etcd = need!(Etcd::start(Options { members: 3, ..Options::default() }));
    let mut clusters = pair(&etcd.endpoints(), BARE);
    let servers = &clusters.each_ref().map(|cluster| cluster.admin());
    let register = json!({"metadata": {"name": "register"}, "data": {"value": "0"}});
    let version = servers[0].post(MAPS, &register).ok().text("/metadata/resourceVersion").into();

    let load = &Load::default();
    thread::scope(|threads| {
        let _watching = Raise(&load.is_over);
        threads.spawn(|| load.watch(servers, version));
        let working = Raise(&load.is_done);
        let work = |first| threads.spawn(move || load.work(servers, first));
        let workers: Vec<_> = (0..WRITERS).map(work).collect();
        // Both servers begin with the first member. One that hangs closes no connection.
        load.kill_under_load(|| etcd.process_mut(0).signal(Signal::STOP));
        etcd.restart(0);
        for member in [1, 2, 0] {
            load.kill_under_load(|| etcd.kill(member));
            etcd.restart(member);
        }
        for (cluster, server) in clusters.iter_mut().zip(servers) {
            load.kill_under_load(|| drop(cluster.stop(Signal::KILL)));
            cluster.up();
            load.settle(server);
        }
        drop(working);
        workers.into_iter().for_each(|worker| worker.join().unwrap());
        load.settle(&servers[0]);
    });

    let events = load.events.lock().unwrap();
    let mut unexplained: HashSet<_> = events.iter().copied().collect();
    assert_eq!(unexplained.len(), events.len(), "a write took effect twice");
    let mut history = load.history.lock().unwrap();
    history.retain(|operation| {
        let Step::Write(value) = operation.op else { return true };
        let has_happened = unexplained.remove(&value);
        assert!(has_happened || operation.return_time == NEVER, "write {value} was lost");
        has_happened
    });
    assert_eq!(unexplained, HashSet::new(), "these were reported as failures");
    assert!(check_operations(&history));

    // The check can fail: no read may see the first value after all that.
    let [call_time, return_time] = [load.now(), load.now()];
    history.truncate(20);
    let op = Step::Read(0);
    history.push(Operation { client_id: None, call_time, return_time, op, metadata: None });
    assert!(!check_operations(&history));
}
