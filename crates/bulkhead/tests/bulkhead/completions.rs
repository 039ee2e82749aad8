//! The scripts of `bulkhead completions`.

use std::process::Command;

use testkit::{need, needs};

use crate::BULKHEAD;
use crate::fixtures::{assert_says, succeed};

#[test]
fn bash_completes_commands_flags_and_values_but_nothing_hidden() {
    let bash = need!(needs::program("bash"));
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(bulkhead "$@") COMP_CWORD=$#
        _bulkhead bulkhead "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [
        ("who", "who-can"),
        ("up --conf", "--config"),
        ("can-i --as-n", "--as-node"),
        ("store auth enable --dr", "--dry-run"),
        ("up --log-format j", "json"),
        ("age", ""),
    ] {
        let mut command = Command::new(&bash);
        assert_eq!(
            succeed(command.args(["-c", script, BULKHEAD]).args(typed.split(' '))).trim(),
            offered
        );
    }
}

#[test]
fn zsh_and_fish_each_get_their_own_script() {
    for (shell, mark) in [("zsh", "#compdef bulkhead"), ("fish", "complete -c bulkhead")] {
        let script = succeed(Command::new(BULKHEAD).args(["completions", shell]));
        assert_says(&script, &[mark, "listen-client-urls"]);
    }
}
