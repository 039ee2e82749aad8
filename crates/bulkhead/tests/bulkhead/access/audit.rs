//! The audit log of a real server, on a disk that fills.

use std::fs;

use rustix::mount::{MountFlags, mount};
use serde_json::Value;
use testkit::cluster::Cluster;
use testkit::{isolation, need, wait};

use crate::BULKHEAD;
use crate::fixtures::assert_says;

#[test]
fn log_is_on_by_default_and_a_full_disk_is_reported_while_the_server_serves_on() {
    need!(isolation::enter());
    let mut cluster = Cluster::new(BULKHEAD, &["--no-node", "--no-controllers"]);
    let folder = cluster.data_dir().join("audit");
    fs::create_dir_all(&folder).unwrap();
    mount("tmpfs", &folder, "tmpfs", MountFlags::empty(), c"size=16k").unwrap();
    fs::write(folder.join("ballast"), [0; 12 << 10]).unwrap();
    cluster.up();
    let admin = cluster.admin();
    let refused = |name: &str| {
        assert_eq!(admin.anonymous().get(&format!("/api/v1/nodes/{name}")).status, 403)
    };
    let log = || fs::read_to_string(folder.join("audit.log")).unwrap();
    let lost = || {
        let page = admin.get("/metrics").text();
        let count =
            page.lines().find_map(|it| it.strip_prefix("bulkhead_audit_entries_lost_total "));
        count.unwrap().parse::<usize>().unwrap()
    };

    (0..20).for_each(|_| refused("during"));
    let written = || log().matches(r#""verb":"get"}"#).count();
    wait::until("each entry to be written or counted", || written() + lost() == 20);
    assert_says(&cluster.process().stderr(), &["audit entries are being lost", "No space left"]);

    fs::remove_file(folder.join("ballast")).unwrap();
    refused("after");
    wait::until("the log to resume", || log().contains("after") && log().ends_with('\n'));
    let events: Vec<Value> =
        log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let notices = events.iter().filter_map(|it| it["annotations"]["bulkhead.dev/notice"].as_str());
    let admitted =
        notices.map(|notice| notice.rsplit(' ').next().unwrap().parse::<usize>().unwrap());
    assert_eq!(admitted.sum::<usize>(), lost());
    assert_eq!(events[0]["sourceIPs"][0], "127.0.0.1");
}
