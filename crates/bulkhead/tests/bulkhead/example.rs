//! The README's first command.

use std::process::Command;

use testkit::cluster::Cluster;
use testkit::process::{Process, Signal};
use testkit::{isolation, need};

use crate::BULKHEAD;
use crate::fixtures::{EXAMPLES, assert_says, refusal};

#[test]
fn example_shows_that_the_node_has_one_secret_and_is_refused_the_other() {
    need!(isolation::enter());
    let mut cluster = Cluster::new(BULKHEAD, &[]);
    let story = "\
Node local is Ready.
Applied 4 objects.
Pod example/reader is running.
Node local may read Secret example/for-the-pod.
Node local is refused Secret example/for-nobody (403): no pod there uses it.
";
    assert_says(include_str!("../../../../README.md"), &[story]);
    let kubeconfig = format!("export KUBECONFIG={}", cluster.kubeconfig().display());

    for flags in [&["--example"][..], &["--apply", EXAMPLES]] {
        cluster.up_with(cluster.command().args(flags).current_dir("/"));
        cluster.process().wait_for_line("is refused");
        testkit::wait::until("the pod's log", || {
            let log = cluster.admin().get("/api/v1/namespaces/example/pods/reader/log").text();
            log == "I have my Secret: 11 bytes in /secret/password, on a read-only tmpfs.\n"
        });
        let finished = cluster.stop(Signal::INT);
        assert_eq!(finished.stdout, format!("{kubeconfig}\n{story}Stopping the pods.\n"));
        assert_eq!((finished.code, &*finished.stderr), (Some(0), ""));
    }
}

#[test]
fn examples_program_tells_what_it_really_finds() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "abc").unwrap();
    let mut program = Process::spawn(Command::new(BULKHEAD).arg("example").arg(file.path()));
    assert_says(&program.wait_for_line("Secret"), &["3 bytes", "writable"]);
    program.signal(Signal::TERM);
    assert_eq!(program.finish().code, Some(0));

    let absent = file.path().with_extension("absent");
    assert_says(&refusal(Command::new(BULKHEAD).arg("example").arg(absent)), &["cannot read"]);
}
