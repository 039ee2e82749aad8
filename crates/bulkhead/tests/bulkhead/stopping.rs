//! What becomes of the pods and the agent when `up` ends.

use std::os::unix::process::CommandExt;

use objects::meta::Meta;
use rustix::process::{kill_process, kill_process_group};
use testkit::cluster::{Cluster, NODE, traces};
use testkit::process::Signal;
use testkit::{need, wait};

use crate::BULKHEAD;
use crate::fixtures::{Busybox, PODS, Resident, assert_says, wait_for_log};

fn is_adopted_after(signal: Signal) {
    let busybox = need!(Busybox::in_isolation());
    let mut cluster = Cluster::start(BULKHEAD, &[]);
    let resident = Resident::start(&cluster, &busybox);
    let process = resident.process().unwrap();
    let before = cluster.wait_for_pod("default", Resident::NAME);

    let code = cluster.stop(signal).code;
    assert_eq!(code, (signal == Signal::TERM).then_some(0));
    wait::until("the agent to exit", || cluster.agents().is_empty());
    assert_eq!(resident.process(), Some(process));

    cluster.up();
    cluster.process().wait_for_line("is Ready");
    assert_eq!(wait_for_log(&cluster.admin(), Resident::NAME, "started"), "started\n");
    let after = cluster.wait_for_pod("default", Resident::NAME);
    assert_eq!(after["status"]["containerStatuses"], before["status"]["containerStatuses"]);
    assert_eq!(resident.process(), Some(process));

    cluster.admin().delete(&format!("{PODS}/{}", Resident::NAME)).ok();
    wait::until("the adopted pod to be stopped", || resident.process().is_none());
}

#[test]
fn pods_run_on_after_sigterm_and_are_adopted() {
    is_adopted_after(Signal::TERM);
}

#[test]
fn pods_run_on_after_a_kill_and_are_adopted() {
    is_adopted_after(Signal::KILL);
}

#[test]
fn interrupt_leaves_nothing_behind_and_the_next_start_runs_the_pods_again() {
    let busybox = need!(Busybox::in_isolation());
    let links = traces::links();
    let mut cluster = Cluster::start(BULKHEAD, &[]);
    let resident = Resident::start(&cluster, &busybox);
    resident.assert_wiped_by(&mut cluster, |cluster| {
        let finished = cluster.stop(Signal::INT);
        assert_eq!((finished.code, &*finished.stderr), (Some(0), ""));
    });
    assert_eq!(traces::links(), links);

    cluster.up();
    wait::until("the pod to run again", || resident.process().is_some());
}

#[test]
fn interrupt_of_the_whole_process_group_stops_the_pods_while_the_server_answers() {
    let busybox = need!(Busybox::in_isolation());
    let mut cluster = Cluster::new(BULKHEAD, &[]);
    cluster.up_with(cluster.command().process_group(0));
    let resident = Resident::start(&cluster, &busybox);
    // It ignores SIGTERM, so stopping takes the whole grace period.
    cluster.admin().post(PODS, &busybox.pod("stubborn", "own", "trap '' TERM; echo deaf")).ok();
    wait_for_log(&cluster.admin(), "stubborn", "deaf");
    let mut node =
        cluster.admin().watch(&format!("/api/v1/nodes?watch=1&fieldSelector=metadata.name={NODE}"));
    assert!(node.any(|event| event["object"].condition_holds("Ready")));

    resident.assert_wiped_by(&mut cluster, |cluster| {
        kill_process_group(cluster.process().pid(), Signal::INT).unwrap();
        assert_eq!(cluster.process().finish().code, Some(0));
    });
    assert!(node.any(|event| !event["object"].condition_holds("Ready")));
}

#[test]
fn second_interrupt_ends_up_and_the_agent_finishes_alone() {
    let busybox = need!(Busybox::in_isolation());
    let mut cluster = Cluster::start(BULKHEAD, &[]);
    Resident::start(&cluster, &busybox).assert_wiped_by(&mut cluster, |cluster| {
        let agent = cluster.agents()[0];
        kill_process(agent, Signal::STOP).unwrap();
        wait::until("up to end", || {
            cluster.process().signal(Signal::INT);
            cluster.process().status().is_some()
        });
        assert_eq!(cluster.process().finish().code, Some(2));
        let _ = kill_process(agent, Signal::CONT);
        wait::until("the agent to exit", || cluster.agents().is_empty());
    });
}

#[test]
fn crashed_agent_is_started_again_and_keeps_the_pods() {
    let busybox = need!(Busybox::in_isolation());
    let mut cluster = Cluster::start(BULKHEAD, &[]);
    let resident = Resident::start(&cluster, &busybox);
    let (process, agents) = (resident.process(), cluster.agents());
    assert_eq!(agents.len(), 1);
    assert_ne!(agents[0], cluster.process().pid());

    kill_process(agents[0], Signal::KILL).unwrap();
    assert_says(&cluster.process().wait_for_line("starting it again"), &["agent", "SIGKILL"]);
    cluster.admin().post(PODS, &busybox.pod("later", "own", "true")).ok();
    cluster.wait_for_pod("default", "later");
    assert_eq!(resident.process(), process);
}

#[test]
fn interrupt_just_after_the_agent_crashed_still_stops_the_pods() {
    let busybox = need!(Busybox::in_isolation());
    let mut cluster = Cluster::start(BULKHEAD, &[]);
    Resident::start(&cluster, &busybox).assert_wiped_by(&mut cluster, |cluster| {
        kill_process(cluster.agents()[0], Signal::KILL).unwrap();
        assert_eq!(cluster.stop(Signal::INT).code, Some(0));
    });
}
