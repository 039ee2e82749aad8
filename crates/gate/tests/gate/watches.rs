//! The parts of the watch protocol that depend on time, and leases that run out.

use std::time::Duration;

use gate::{Config, Limits};
use store::etcd::proto::*;
use testkit::etcd::Options;
use testkit::{isolation, need};

use crate::fixture::{Site, config, deleting, in_both_modes, keys, then, watching};

fn revision(response: &WatchResponse) -> i64 {
    response.header.as_ref().unwrap().revision
}

#[test]
fn a_lease_that_runs_out_takes_its_keys_along_in_one_revision() {
    in_both_modes(config, |site| {
        let user = site.user(None);
        let (mut stream, _) = user.watch(WatchCreateRequest {
            filters: vec![FilterType::NoPut.into()],
            prev_kv: true,
            ..watching("a/")
        });
        let lease = user.ok(LeaseGrantRequest { ttl: 2, id: 0 }).id;
        let put =
            |key: &'static str| Operation::Put(PutRequest { lease, ..PutRequest::new(key, "v") });
        user.ok(then([put("a/2"), put("a/1")]));
        let ended = stream.next().unwrap();
        assert_eq!(keys(&ended), ["a/1", "a/2"]);
        assert_eq!(ended.events[0].prev_kv.as_ref().unwrap().value, "v");
        assert_eq!(
            user.stream(LeaseKeepAliveRequest { id: lease }).unwrap().next().unwrap().ttl,
            0
        );
    });
}

#[test]
fn progress_is_reported_only_once_every_watch_of_the_stream_has_caught_up() {
    need!(isolation::enter());
    let site = Site::embedded(config(), u64::MAX);
    let user = site.user(None);
    let (gone, start_revision) = (user.put("a/0", ""), user.put("a/1", ""));
    user.ok(CompactionRequest { revision: start_revision, physical: false });
    let (mut stream, _) = user.watch(watching("b/"));
    user.put("b/1", "");
    assert_eq!(keys(&stream.next().unwrap()), ["b/1"]);
    let newest = user.put("elsewhere", "");

    // Going back for these must neither end the first watch nor repeat its event.
    stream.send(WatchAction::Create(WatchCreateRequest { start_revision: gone, ..watching("a/") }));
    assert!(stream.next().unwrap().created);
    let ended = stream.next().unwrap();
    assert_eq!((ended.watch_id, ended.canceled, ended.compact_revision), (1, true, start_revision));
    stream.send(WatchAction::Create(WatchCreateRequest { start_revision, ..watching("a/") }));
    stream.send(WatchAction::Progress(WatchProgressRequest {}));
    let [created, event, progress] = [(); 3].map(|()| stream.next().unwrap());
    assert_eq!((created.watch_id, event.watch_id, keys(&event)), (2, 2, vec!["a/1".into()]));
    assert_eq!((progress.watch_id, revision(&progress), progress.events.len()), (-1, newest, 0));

    stream.send(WatchAction::Cancel(WatchCancelRequest { watch_id: 0 }));
    assert!(stream.next().unwrap().canceled);
    user.put("b/2", "");
    user.put("a/2", "");
    assert_eq!(keys(&stream.next().unwrap()), ["a/2"]);
}

#[test]
fn a_quiet_watch_hears_of_progress_and_a_large_revision_comes_in_fragments() {
    need!(isolation::enter());
    let progress_interval = Duration::from_millis(100);
    let limits = Limits { progress_interval, request_bytes: 4000, ..config().limits };
    let embedded = Site::embedded(Config { limits, ..config() }, u64::MAX);
    let flags = &["--experimental-watch-progress-notify-interval=100ms"];
    let in_front = need!(Site::in_front(config, Options { flags, ..Options::default() }));
    for user in [embedded.user(None), in_front.user(None)] {
        let (mut quiet, _) =
            user.watch(WatchCreateRequest { progress_notify: true, ..watching("q/") });
        let newest = ["a/1", "a/2", "a/3"].map(|key| user.put(key, vec![0; 1500]))[2];
        while revision(&quiet.next().unwrap()) < newest {}
    }

    let user = embedded.user(None);
    let create = WatchCreateRequest { prev_kv: true, fragment: true, ..watching("a/") };
    let (mut stream, _) = user.watch(create);
    user.ok(deleting("a/"));
    let fragments = [(); 2].map(|()| stream.next().unwrap());
    assert_eq!(fragments.map(|it| (it.events.len(), it.fragment)), [(2, true), (1, false)]);
}

#[test]
fn a_watch_from_a_negative_revision_starts_at_the_first() {
    in_both_modes(config, |site| {
        let user = site.user(None);
        user.put("a/1", "");
        let (mut stream, _) =
            user.watch(WatchCreateRequest { start_revision: -1, ..watching("a/") });
        assert_eq!(keys(&stream.next().unwrap()), ["a/1"]);
    });
}
