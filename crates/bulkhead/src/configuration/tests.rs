use std::fs;

use super::*;

/// Parses `command`, in which FILE is a file that holds `text`. So is it in the error.
fn parsed(
    command: &str,
    variables: &[(&str, &str)],
    text: impl AsRef<[u8]>,
) -> Result<ArgMatches, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let path = file.path().to_str().unwrap();
    let word = |word: &str| OsString::from(if word == "FILE" { path } else { word });
    let words = ["bulkhead"].into_iter().chain(command.split(' ')).map(word).collect();
    let environment = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| word(it.1));
    let (mut found, _) =
        matches(words, &environment).map_err(|error| error.to_string().replace(path, "FILE"))?;
    CommandLine::from_arg_matches(&found).unwrap();
    while let Some((_, inner)) = found.remove_subcommand() {
        found = inner;
    }
    Ok(found)
}

fn values(found: &ArgMatches, id: &str) -> String {
    let raw = found.get_raw(id).into_iter().flatten();
    Vec::from_iter(raw.map(|value| value.to_str().unwrap())).join(" ")
}

#[test]
fn flag_beats_variable_which_beats_file_which_beats_default() {
    let file = "max-pods: 1\ntls-san: [a, b]\nno-node: true\nlog: info";
    let variables = [
        ("BULKHEAD_MAX_PODS", "2"),
        ("BULKHEAD_TLS_SAN", "c,d"),
        ("BULKHEAD_NO_NODE", "false"),
        ("BULKHEAD_LOG", "debug"),
    ];
    let typed = "--log trace up --max-pods 3 --tls-san e --no-node --config FILE";
    for (command, variables, expected) in [
        ("up", &[][..], ["110", "", "false", "warn"]),
        ("up --config FILE", &[], ["1", "a b", "true", "info"]),
        ("up", &[("BULKHEAD_CONFIG", "FILE")], ["1", "a b", "true", "info"]),
        ("up --config FILE", &[("BULKHEAD_CONFIG", "/absent")], ["1", "a b", "true", "info"]),
        ("up --config FILE", &variables, ["2", "c d", "false", "debug"]),
        (typed, &variables, ["3", "e", "true", "trace"]),
    ] {
        let found = parsed(command, variables, file).unwrap();
        let found = ["max_pods", "tls_san", "no_node", "log"].map(|id| values(&found, id));
        assert_eq!(found, expected, "{command} {variables:?}");
    }
}

#[test]
fn value_stays_the_text_that_was_written() {
    let file = "log: off\nnode-name: 007\neviction-hard: ''\ndata-dir: --no-node a=b\napply: []";
    let found = parsed("up --config FILE", &[], file).unwrap();
    let ids = ["log", "node_name", "eviction_hard", "data_dir", "no_node", "apply"];
    assert_eq!(ids.map(|id| values(&found, id)), ["off", "007", "", "--no-node a=b", "false", ""]);
}

#[test]
fn file_may_be_empty_or_json_or_saved_on_windows() {
    let wide = Vec::from_iter("\u{feff}max-pods: 7\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    for (file, expected) in [
        (&b""[..], "110"),
        (b"---\n# max-pods: 7\n", "110"),
        (br#"{"max-pods": 7}"#, "7"),
        (b"\xef\xbb\xbfmax-pods: 7 # few\r\n", "7"),
        (&wide, "7"),
    ] {
        assert_eq!(values(&parsed("up --config FILE", &[], file).unwrap(), "max_pods"), expected);
    }
}

#[test]
fn mistake_in_the_file_is_named_by_line_and_key() {
    for (file, expected) in [
        ("\ndataDir: /x", "FILE:2: `bulkhead up` has no setting dataDir; did you mean data-dir?"),
        ("colour: red", "FILE:1: `bulkhead up` has no setting colour; `bulkhead up --help`"),
        ("config: other.yaml", "FILE:1: `bulkhead up` has no setting config"),
        ("listen: 6443", "FILE:1: listen: give an IP address and a port"),
        ("max-pods: many", "FILE:1: max-pods: give a whole number"),
        ("node-grace: 0", "FILE:1: node-grace: 0 is not in 1..=86400"),
        ("log-format: xml", "FILE:1: log-format: give one of text, json"),
        ("no-node: maybe", "FILE:1: no-node: give true or false"),
        ("no-node: []", "FILE:1: no-node: give one value"),
        ("data-dir: [a, b]", "FILE:1: data-dir: give one value"),
        ("data-dir: ''", "FILE:1: data-dir: it is empty"),
        ("data-dir:\n\nlog: info", "FILE:1: data-dir: give a value"),
        ("tls-san: [a, 'b:1']", "FILE:1: tls-san: give a DNS name"),
        ("tls-san: [[a], b]", "FILE:1: tls-san: give a value or a list"),
        ("etcd:\n  prefix: /a", "FILE:1: etcd: give a value or a list"),
        ("log: info\nlog: debug", "FILE:2: log is also on line 1"),
        ("- log", "FILE:1: expected a flag's name"),
        ("log: info\n  a: b", "FILE:2: this is not YAML"),
    ] {
        let error = parsed("up --max-pods 1 --config FILE", &[], file).unwrap_err();
        assert!(error.starts_with(&format!("error: {expected}")), "{error}");
    }
    for (path, expected) in [("/absent", "file /absent: No such"), ("/dev/zero", "too large")] {
        let error = parsed(&format!("up --config {path}"), &[], "").unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn mistake_in_a_variable_is_named_by_it() {
    let error = parsed("up", &[("BULKHEAD_POD_RANGE", "10/8")], "").unwrap_err();
    assert!(error.starts_with("error: BULKHEAD_POD_RANGE: give an IPv4 range"), "{error}");
}

#[test]
fn no_mistake_quotes_a_token() {
    for file in [
        "token:hush",
        "{token:hush}",
        "token=hush\nlog: info",
        "token hush: a",
        "tokn: hush",
        "token: [hush, hush]",
        "token: {hush: a}",
        "token: *hush",
        "token: !hush!a b",
        "token: 'hush",
        "token: hush\ntoken: hush",
        "server: https://a\n  token hush",
    ] {
        let error = parsed("join --config FILE", &[], file).unwrap_err();
        assert!(error.contains("FILE:") && !error.contains("hush"), "{error}");
    }
    for rest in ["--help", "--max-pods", "--unknown"] {
        let error = parsed(&format!("join --config FILE {rest}"), &[], "token: hush").unwrap_err();
        assert!(!error.contains("hush"), "{error}");
    }
}

#[test]
fn rules_between_flags_hold_wherever_they_come_from() {
    assert!(parsed("guard run", &[], "").unwrap_err().contains("--dir"));
    assert_eq!(values(&parsed("guard run --config FILE", &[], "dir: /a").unwrap(), "dir"), "/a");

    let etcd = [("BULKHEAD_ETCD_ENDPOINTS", "http://a:1")];
    let conflict = parsed("up --config FILE", &etcd, "store-history: 1m").unwrap_err();
    assert!(conflict.contains("note: --store-history comes from FILE:1"), "{conflict}");
    assert!(conflict.contains("comes from BULKHEAD_ETCD_ENDPOINTS"), "{conflict}");

    let lack = parsed("up --config FILE", &[], "etcd-prefix: /a").unwrap_err();
    assert!(lack.contains("--etcd-endpoints") && lack.contains("comes from FILE:1"), "{lack}");
    parsed("up --config FILE", &etcd, "etcd-prefix: /a").unwrap();
}

#[test]
fn restore_takes_what_it_shares_with_up_and_still_refuses_a_misspelling() {
    let command = "restore --config FILE -- monday.backup";
    let found = parsed(command, &[], "listen: 0.0.0.0:1\ndata-dir: /a").unwrap();
    assert_eq!(["data_dir", "file"].map(|id| values(&found, id)), ["/a", "monday.backup"]);
    assert!(parsed(command, &[], "datadir: /a").unwrap_err().contains("did you mean data-dir?"));
}

#[test]
fn other_commands_take_no_settings() {
    let variables = [("BULKHEAD_CONFIG", "/absent"), ("BULKHEAD_MAX_PODS", "1")];
    let agent = parsed("agent --kubeconfig a --data-dir b --node-name c", &variables, "").unwrap();
    assert_eq!(values(&agent, "max_pods"), "110");
    assert!(parsed("revoke edge --config FILE", &[], "").is_err());
}

#[test]
fn packaged_files_are_valid_as_they_are_and_with_every_suggestion_taken() {
    for (name, command) in
        [("server", "up"), ("node", "join"), ("gate", "store serve"), ("guard", "guard run")]
    {
        let path = format!("{}/../../packaging/config/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
        let text = fs::read_to_string(path).unwrap();
        // A space follows the # of prose, and none that of a suggestion.
        let taken = text.replace("\n# ", "\n## ").replace("\n#", "\n");
        assert_ne!(text, taken);
        for text in [text, taken] {
            parsed(&format!("{command} --config FILE"), &[], text).unwrap();
        }
    }
}
