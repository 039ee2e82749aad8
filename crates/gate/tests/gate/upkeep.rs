//! Compaction, defragmentation and recovery, with nobody asking.

use std::time::Duration;

use gate::{Config, Retention};
use store::etcd::proto::*;
use testkit::etcd::Options;
use testkit::{isolation, need, wait};
use tonic::Code;

use crate::fixture::{Site, User, config, deleting, then};

const QUOTA: u64 = 2 << 20;

fn keeping(age: Option<Duration>, revisions: Option<u64>) -> Config {
    Config { retention: Retention { age, revisions }, defragment_bytes: Some(1 << 20), ..config() }
}

fn is_compacted(user: &User, revision: i64) -> bool {
    user.refusal(RangeRequest { revision, ..RangeRequest::key("a") }).is_some()
}

/// Writes some megabytes, and deletes them.
fn churn(user: &User) {
    for key in 0..8 {
        user.put(format!("bulk/{key}"), vec![key; 500_000]);
    }
    user.ok(deleting("bulk/"));
}

#[test]
fn old_history_goes_and_the_embedded_file_shrinks() {
    need!(isolation::enter());
    let site = Site::embedded(keeping(Some(Duration::from_secs(1)), None), u64::MAX);
    let user = site.user(None);
    churn(&user);
    wait::until("the file to shrink", || user.ok(StatusRequest {}).db_size < 200_000);
    assert!(is_compacted(&user, 9));
}

#[test]
fn one_gate_of_two_compacts_and_defragments_every_member_until_it_stops() {
    need!(isolation::enter());
    let options = Options { members: 3, ..Options::default() };
    let mut site = need!(Site::in_front(|| keeping(None, Some(2)), options));
    let user = site.user(None);
    churn(&user);
    // etcd counts pages as free only after later writes.
    wait::until("every member to be defragmented", || {
        user.put("a", "");
        site.metric("defragmentations_total")[0] >= 3
    });
    let statuses = site.etcd.as_ref().unwrap().etcdctl_ok(&["endpoint", "status", "-w", "fields"]);
    let sizes = statuses.lines().filter_map(|line| line.strip_prefix("\"DBSize\" : "));
    assert_eq!(
        sizes.filter(|size| size.parse::<u64>().unwrap() < 2_000_000).count(),
        3,
        "{statuses}"
    );
    assert!(matches!(site.metric("compactions_total")[..], [(1..), 0]));
    assert_eq!(site.metric("defragmentations_total")[1], 0);

    site.stop_first_gate();
    let [old, kept, ..] = [(); 4].map(|()| user.put("a", ""));
    wait::until("the other gate to compact", || is_compacted(&user, old));
    assert!(!is_compacted(&user, kept + 2));

    site.etcd.as_mut().unwrap().kill(2);
    wait::until("defragmenting to be refused", || {
        user.refusal(DefragmentRequest {}).expect("it went ahead").1.contains("out of service")
    });
}

#[test]
fn a_full_store_refuses_puts_allows_deletes_and_recovers() {
    need!(isolation::enter());
    let config = || keeping(Some(Duration::from_secs(3600)), None);
    let flags = &[&*format!("--quota-backend-bytes={QUOTA}")];
    let in_front = need!(Site::in_front(config, Options { flags, ..Options::default() }));
    for site in [Site::embedded(config(), QUOTA), in_front] {
        let user = site.user(None);
        let put = |key: &str| user.refusal(PutRequest::new(key.to_owned(), vec![0; 200_000]));
        let refusal = (0..200).find_map(|key| put(&format!("bulk/{key}")));
        let full = (Code::ResourceExhausted, "etcdserver: mvcc: database space exceeded".into());
        assert_eq!(refusal, Some(full));
        wait::until("the alarm", || {
            let _ = put("bulk/more");
            !user.ok(AlarmRequest::default()).alarms.is_empty()
        });
        assert!(user.ok(RangeRequest::prefix("bulk/1")).count > 0);

        // As kube-apiserver deletes.
        user.ok(then([Operation::DeleteRange(deleting("bulk/"))]));
        wait::until("room", || put("bulk/again").is_none());
        wait::until("the alarm to end", || user.ok(AlarmRequest::default()).alarms.is_empty());
    }
}
