use std::ffi::OsString;

use clap::Parser;
use node::Settings;
use node::eviction::Signal;

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    settings: Settings,
}

fn parse(flags: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Settings, String> {
    let words = ["node".into()].into_iter().chain(flags.into_iter().map(Into::into));
    let parsed = CommandLine::try_parse_from::<_, OsString>(words);
    parsed.map(|line| line.settings).map_err(|error| error.to_string())
}

#[test]
fn settings_reach_another_process_unchanged() {
    let chosen = ["--secret-memory=1.5Gi", "--log-root=-a b", "--eviction-hard=pid.available<0.5%"];
    let network = ["--dns-upstream=", "--always-tunnel", "--node-ip=10.0.0.1", "--cni-conf-dir=a"];
    for flags in [&[][..], &chosen, &network, &["--eviction-hard=", "--cri-endpoint=unix:///a b"]] {
        let settings = parse(flags).unwrap();
        assert_eq!(parse(settings.to_arguments()).unwrap(), settings);
    }
}

#[test]
fn thresholds_are_amounts_or_shares_and_one_that_is_left_out_is_off() {
    let least = |flags: &[&str]| {
        let thresholds = parse(flags).unwrap().eviction_hard;
        [Signal::Memory, Signal::Disk, Signal::Inodes].map(|signal| thresholds.least(signal, 1000))
    };
    assert_eq!(least(&[]), [100 << 20, 100, 50]);
    assert_eq!(
        least(&["--eviction-hard=nodefs.available<1k, memory.available<100%"]),
        [0, 1000, 0]
    );
}

#[test]
fn a_bad_value_is_named() {
    for (flag, complaint) in [
        ("--secret-memory=64m", "\"64m\" is not a size"),
        ("--cri-endpoint=tcp://a:1", "give a socket's path"),
        ("--secret-memory=-1", "\"-1\" is not a size"),
        ("--eviction-hard=memory.available", "is not like"),
        ("--eviction-hard=memory<1", "none of memory.available, nodefs.available"),
        ("--eviction-hard=pid.available<101%", "between 0% and 100%"),
        ("--eviction-hard=pid.available<NaN%", "between 0% and 100%"),
        ("--eviction-hard=pid.available<1,pid.available<2", "given twice"),
    ] {
        let error = parse([flag]).unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }
}
