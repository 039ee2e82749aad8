//! An acknowledged write outlives a crash.

mod random_kills;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;

use objects::meta::Meta;
use serde_json::json;
use testkit::cluster::Cluster;
use testkit::process::Signal;
use testkit::{isolation, need, wait};

use crate::BULKHEAD;

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

#[test]
fn kill_under_concurrent_writes_loses_none_that_was_acknowledged() {
    need!(isolation::enter());
    let mut cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    let acknowledged = Mutex::new(BTreeMap::new());
    for round in 1..=3 {
        let admin = cluster.admin();
        let write_until_killed = |writer: usize| {
            for count in 0.. {
                let name = format!("r{round}-w{writer}-{count}");
                let object = json!({"metadata": {"name": name}, "data": {"of": name.repeat(40)}});
                match admin.request("POST", CONFIG_MAPS).json(&object).try_send() {
                    Ok(reply) => acknowledged.lock().unwrap().insert(name, reply.ok()),
                    Err(_) => return,
                };
            }
        };
        let enough = acknowledged.lock().unwrap().len() + 150;
        thread::scope(|scope| {
            for writer in 0..8 {
                scope.spawn(move || write_until_killed(writer));
            }
            let is_busy = || (acknowledged.lock().unwrap().len() >= enough).then_some(());
            let was_busy = wait::at_most(wait::PATIENCE, is_busy);
            assert_eq!((cluster.stop(Signal::KILL).code, was_busy), (None, Some(())));
        });

        cluster.up();
        let listed = cluster.admin().get(CONFIG_MAPS).ok();
        let stored = BTreeMap::from_iter(listed.items("/items").iter().map(|it| (it.name(), it)));
        for (name, written) in acknowledged.lock().unwrap().iter() {
            let found = stored.get(&**name).map(|it| (&it["metadata"], &it["data"]));
            assert_eq!(found, Some((&written["metadata"], &written["data"])));
        }
    }
}
