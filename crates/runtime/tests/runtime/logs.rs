use std::fs::{self, File};
use std::future;
use std::io::{ErrorKind, Write};

use futures::{StreamExt, TryStreamExt};
use runtime::logs::{self, Options};
use tokio::sync::oneshot;

use crate::bench::{patiently, read_log};

fn record(second: u32, rest: &str) -> String {
    format!("2026-01-01T00:00:{second:02}.5Z {rest}\n")
}

#[tokio::test]
async fn options_select_from_all_files_of_a_log() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("0.log");
    fs::write(folder.path().join("0.log.1"), record(1, "stdout F one") + &record(2, "stderr P t"))
        .unwrap();
    let unfinished = "2026-01-01T00:00:05.5Z stdout F not yet";
    fs::write(&path, record(3, "stderr F wo") + &record(4, "stdout F ") + unfinished).unwrap();
    let all = Options::default;
    let stamped = "2026-01-01T00:00:02.500000000Z two\n2026-01-01T00:00:04.500000000Z \n";
    for (options, expected) in [
        (all(), "one\ntwo\n\n"),
        (Options { tail_lines: Some(0), ..all() }, ""),
        (Options { tail_lines: Some(1), ..all() }, "\n"),
        (Options { tail_lines: Some(3), timestamps: true, ..all() }, stamped),
        (Options { tail_lines: Some(99), ..all() }, "one\ntwo\n\n"),
        (Options { limit_bytes: Some(6), ..all() }, "one\ntw"),
        (Options { since: "2026-01-01T00:00:02Z".parse().ok(), ..all() }, "two\n\n"),
    ] {
        assert_eq!(read_log(&path, options.clone()).await, expected, "{options:?}");
    }

    logs::remove(&path).unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    let missing = logs::read(path, all(), future::ready(())).await.err().unwrap();
    assert_eq!(missing.kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_follower_reads_across_rotations_until_the_end() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let mut first = File::create(path("log")).unwrap();
    first.write_all(record(1, "stdout F one").as_bytes()).unwrap();
    let (end, ended) = oneshot::channel::<()>();
    let follow = Options { follow: true, ..Options::default() };
    let mut log = logs::read(path("log"), follow, async { drop(ended.await) }).await.unwrap();
    assert_eq!(log.next().await.unwrap().unwrap(), "one\n");

    first.write_all(record(2, "stdout F two").as_bytes()).unwrap();
    fs::rename(path("log"), path("log.2")).unwrap();
    fs::write(path("log.1"), record(3, "stdout F three")).unwrap();
    fs::write(path("log"), record(4, "stdout F four")).unwrap();
    drop(end);
    let rest = patiently(log.map_ok(Vec::from).try_concat()).await.unwrap();
    assert_eq!(rest, b"two\nthree\nfour\n");
}

#[tokio::test]
async fn a_follower_stops_at_its_limit_while_the_container_runs() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, record(1, "stdout F one")).unwrap();
    let options = Options { follow: true, limit_bytes: Some(2), ..Options::default() };
    let log = logs::read(file.path().into(), options, future::pending()).await.unwrap();
    assert_eq!(patiently(log.map_ok(Vec::from).try_concat()).await.unwrap(), b"on");
}
