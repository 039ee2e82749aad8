use std::fs;

use runtime::{ContainerSpec, Seccomp};
use serde_json::{Value, json};
use testkit::need;

use crate::bench::{Bench, assert_says};

fn localhost(bench: &Bench, profile: &str) -> Seccomp {
    let path = bench.scratch.path().join("profile.json");
    fs::write(&path, profile).unwrap();
    Seccomp::Localhost(path)
}

fn allowing_all_but(rules: Value) -> String {
    json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules}).to_string()
}

#[tokio::test]
async fn a_profile_refuses_what_it_names_in_further_commands_too() {
    let bench = need!(Bench::start().await);
    let profile = allowing_all_but(json!([
        {"names": ["mkdir", "mkdirat", "of_another_machine"], "action": "SCMP_ACT_ALLOW"},
        {"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO", "errnoRet": 28},
        {"name": "sync", "action": "SCMP_ACT_KILL_PROCESS", "comment": "", "args": null},
    ]));
    let profile = localhost(&bench, &format!("\u{feff}{profile}\r\n"));
    let container = bench.idle(|spec| spec.security.seccomp = profile).await;
    let script = "grep -hE '^(NoNewPrivs|Seccomp):' /proc/1/status; mkdir /a 2>&1; sync; echo $?";
    let output = bench.ask(&container, script).await;
    assert_says(&output, "NoNewPrivs:\t0\nSeccomp:\t2\n");
    assert_says(&output, "No space left on device\n159\n");
}

#[tokio::test]
async fn a_profile_need_allow_only_what_the_command_itself_calls() {
    let bench = need!(Bench::start().await);
    let names = ["execve", "brk", "arch_prctl", "mprotect", "getuid", "write", "exit_group"];
    let rules = json!([{"names": names, "action": "SCMP_ACT_ALLOW"}]);
    let profile = json!({"defaultAction": "SCMP_ACT_ERRNO", "syscalls": rules}).to_string();
    for no_new_privileges in [false, true] {
        let output = bench.output_with("", |spec| {
            spec.command = vec!["cat".into(), "/etc/passwd".into()];
            spec.security.seccomp = localhost(&bench, &profile);
            spec.security.no_new_privileges = no_new_privileges;
        });
        assert_says(&output.await, "can't open '/etc/passwd': Operation not permitted");
    }
}

#[tokio::test]
async fn rules_compare_all_64_bits_and_heed_their_circumstances() {
    let bench = need!(Bench::start().await);
    let pivot: u64 = (1 << 32) + 5;
    let sizes = [5, 6, pivot - 1, pivot, pivot + 1, 2 << 32].map(|size| size.to_string()).join(" ");
    let script =
        format!("for n in {sizes}; do truncate -s $n /f 2>&- && echo -n . || echo -n x; done");
    let test =
        |op: &str, value: u64| json!({"index": 1, "op": format!("SCMP_CMP_{op}"), "value": value});
    let masked = json!({"index": 1, "op": "SCMP_CMP_MASKED_EQ", "value": pivot - 3, "valueTwo": 1_u64 << 32});
    let any_file = json!({"index": 0, "op": "SCMP_CMP_LT", "value": 1000});
    let no_file = json!({"index": 0, "op": "SCMP_CMP_GT", "value": 1000});
    for (mut rule, refused) in [
        (json!({"args": [test("EQ", pivot)]}), "...x.."),
        (json!({"args": [test("NE", pivot)]}), "xxx.xx"),
        (json!({"args": [test("GT", pivot)]}), "....xx"),
        (json!({"args": [test("GE", pivot), any_file]}), "...xxx"),
        (json!({"args": [no_file, test("GE", pivot)]}), "......"),
        (json!({"args": [test("LT", pivot)]}), "xxx..."),
        (json!({"args": [test("LE", pivot)]}), "xxxx.."),
        (json!({"args": [masked]}), "..xx.."),
        (json!({"args": [test("EQ", 6), test("EQ", pivot)]}), ".x.x.."),
        (json!({"includes": {"caps": ["CAP_CHOWN"], "minKernel": "4.8"}}), "xxxxxx"),
        (json!({"includes": {"caps": ["CAP_CHOWN"], "arches": ["s390x"]}}), "......"),
        (json!({"excludes": {"caps": ["CAP_SYS_ADMIN"]}}), "xxxxxx"),
        (json!({"excludes": {"caps": ["CAP_SYS_ADMIN", "CAP_CHOWN"]}}), "......"),
    ] {
        (rule["name"], rule["action"]) = (json!("ftruncate"), json!("SCMP_ACT_ERRNO"));
        let profile = localhost(&bench, &allowing_all_but(json!([rule])));
        let output = bench.output_with(&script, |spec| spec.security.seccomp = profile).await;
        assert_eq!(output, refused, "{rule}");
    }
}

#[tokio::test]
async fn a_profile_that_cannot_be_applied_whole_stops_the_container() {
    let bench = need!(Bench::start().await);
    let rule = |action: &str, args: Value| {
        allowing_all_but(json!([{"names": ["sync"], "action": action, "args": args}]))
    };
    let many = json!([{"names": vec!["sync"; 3000], "action": "SCMP_ACT_ERRNO"}]);
    for (profile, reason) in [
        (String::new(), "EOF"),
        (r#"{"defaultAction": "SCMP_ACT_ALLOW", "sycalls": []}"#.into(), "unknown field `sycalls`"),
        (rule("SCMP_ACT_NOTIFY", json!([])), "\"SCMP_ACT_NOTIFY\" is not supported"),
        (rule("SCMP_ACT_LOG", json!([{"index": 6, "op": "SCMP_CMP_EQ"}])), "no argument"),
        (rule("SCMP_ACT_LOG", json!([{"index": 0, "op": "="}])), "not a comparison"),
        (rule("SCMP_ACT_LOG", json!([])).replace("sync", "sync "), "\"sync \" is not the name"),
        (allowing_all_but(many), "more rules than the kernel takes"),
    ] {
        let adjust = |spec: &mut ContainerSpec| spec.security.seccomp = localhost(&bench, &profile);
        assert_says(&bench.refusal(adjust).await, reason);
    }
}
