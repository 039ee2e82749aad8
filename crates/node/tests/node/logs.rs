use std::fs;

use http::StatusCode;
use node::logs::Logs;
use node::tunnel::logs::{Query, choose};
use runtime::ContainerId;
use serde_json::json;

use crate::fixtures::{noon, pod};
use crate::lifecycle::Simulation;

#[test]
fn a_query_sets_every_option() {
    let query =
        "follow=true&previous=true&timestamps=true&tailLines=3&limitBytes=9&sinceSeconds=60&new=1";
    let Query { previous, options } = Query::parse(query, noon()).unwrap();
    assert!(previous && options.follow && options.timestamps);
    assert_eq!((options.tail_lines, options.limit_bytes), (Some(3), Some(9)));
    assert_eq!(options.since.unwrap().to_string(), "2030-01-01T11:59:00Z");

    let since = Query::parse("sinceTime=2030-01-01T13%3A00%3A00%2B01%3A00", noon()).unwrap();
    assert_eq!(since.options.since, Some(noon()));
}

#[test]
fn a_bad_parameter_is_named() {
    for query in ["tailLines=-1", "follow=maybe", "sinceTime=noon", "sinceSeconds=-1"] {
        let (code, line) = Query::parse(query, noon()).unwrap_err();
        assert_eq!(code, StatusCode::BAD_REQUEST);
        assert!(line.contains(query.split('=').next().unwrap()), "{line}");
    }
}

#[test]
fn logs_are_those_of_the_run_that_the_status_shows() {
    let attempt = |pod: &Simulation, name, previous| {
        choose(&pod.pod, &pod.state, name, previous)
            .map(|run| run.attempt)
            .map_err(|(_, line)| line)
    };
    let mut pod = Simulation::new(json!({}));
    assert!(attempt(&pod, "app", false).unwrap_err().contains("waiting to start"));
    assert!(attempt(&pod, "../x", false).unwrap_err().contains("does not exist"));
    pod.settle();
    assert_eq!(attempt(&pod, "app", false), Ok(0));
    assert!(attempt(&pod, "app", true).unwrap_err().contains("no previous run"));
    pod.exit("app", 1);
    assert_eq!([attempt(&pod, "app", false), attempt(&pod, "app", true)], [Ok(1), Ok(0)]);
    pod.exit("app", 1);
    assert_eq!([attempt(&pod, "app", false), attempt(&pod, "app", true)], [Ok(1), Ok(1)]);
}

#[test]
fn a_pods_logs_and_links_have_usable_names_and_go_without_touching_anothers() {
    let root = tempfile::tempdir().unwrap();
    let logs = Logs::open(root.path()).unwrap();
    let names = |folder| {
        Vec::from_iter(
            fs::read_dir(root.path().join(folder)).unwrap().map(|it| it.unwrap().file_name()),
        )
    };
    let (short, mut long) = (pod(json!({})), pod(json!({})));
    (long.metadata.name, long.metadata.uid) = (Some("n".repeat(253)), Some("u-2".into()));
    for pod in [&short, &long] {
        fs::create_dir_all(logs.folder(pod, "app").unwrap()).unwrap();
        logs.link(pod, "app", 0, &ContainerId("ab".repeat(16))).unwrap();
    }
    logs.remove("u-2").unwrap();
    assert_eq!(names("pods"), ["shop_web_u-1"]);
    assert_eq!(names("containers"), [&*format!("web_shop_app-{:0<64}.log", "ab".repeat(16))]);

    long.metadata.name = Some("../up".into());
    assert!(logs.folder(&long, "app").is_err() && logs.folder(&short, "..").is_err());
}
