//! The licences of dependencies, and the notices that go with a binary.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::root;

/// The notices of a workspace, or why there are none.
fn notices(workspace: &Path, flags: &[&str]) -> Result<String, String> {
    let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
    xtask.arg("notices").args(flags).current_dir(workspace).env("CARGO_NET_OFFLINE", "true");
    let output = xtask.output().unwrap();
    let [printed, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_eq!(printed.is_empty(), !output.status.success(), "{errors}");
    if output.status.success() { Ok(printed) } else { Err(errors) }
}

/// The workspace `product`, with other people's crates beside it.
struct Project(TempDir);

impl Project {
    /// Each crate has a name and a licence, and is in one of the product's tables of dependencies.
    fn using(crates: &[(&str, &str, &str)]) -> Self {
        let project = Self(TempDir::new().unwrap());
        let mut tables = "[workspace]\n".to_owned();
        for (name, licence, table) in crates {
            let field =
                if licence.is_empty() { String::new() } else { format!("license = {licence:?}") };
            project.package(name, &field);
            tables += &format!("[{table}.{name}]\npath = '../{name}'\n");
        }
        project.package("product", &tables);
        project
    }

    fn package(&self, name: &str, rest: &str) {
        let manifest = format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2024'\n");
        self.write(&format!("{name}/Cargo.toml"), &(manifest + rest));
        self.write(&format!("{name}/src/lib.rs"), "");
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn notices(&self, flags: &[&str]) -> Result<String, String> {
        let product = self.0.path().join("product");
        let mut cargo = Command::new(env!("CARGO"));
        let locked = cargo.args(["generate-lockfile", "--offline"]).current_dir(&product).output();
        assert!(locked.as_ref().unwrap().status.success(), "{locked:?}");
        notices(&product, flags)
    }
}

#[test]
fn every_dependency_of_the_binary_has_an_allowed_licence() {
    let notices = notices(&root(), &[]).unwrap_or_else(|why| panic!("{why}"));
    let lists = |name| notices.lines().any(|line| line.starts_with(&format!("{name} ")));
    assert!(lists("tokio") && lists("libsqlite3-sys"));
    assert!(!lists("proptest") && !lists("bulkhead-store"));
}

#[test]
fn a_licence_is_chosen_from_what_the_expression_offers() {
    let cases = [
        ("either", "GPL-3.0-only OR MIT", "MIT"),
        ("slash", "MIT/Apache-2.0", "Apache-2.0"),
        ("both", "(GPL-2.0-only OR MIT) AND ISC", "MIT AND ISC"),
        ("precedence", "MIT OR ISC AND GPL-2.0-only", "MIT"),
        ("exception", "Apache-2.0 WITH LLVM-exception", "Apache-2.0 WITH LLVM-exception"),
    ];
    let project = Project::using(&cases.map(|(name, licence, _)| (name, licence, "dependencies")));
    let notices = project.notices(&[]).unwrap();
    for (name, _, taken) in cases {
        assert!(notices.contains(&format!("\n{name} 1.0.0: {taken} [")), "{name}");
    }
}

#[test]
fn every_crate_without_an_allowed_licence_is_named() {
    let cases = [
        ("copyleft", "GPL-3.0-only", "dependencies"),
        ("both", "MIT AND AGPL-3.0-only", "dependencies"),
        ("brackets", "(MIT OR ISC) AND GPL-2.0-only", "dependencies"),
        ("exception", "MIT WITH Classpath-exception-2.0", "dependencies"),
        ("lookalike", "MIT-advertising", "dependencies"),
        ("own", "LicenseRef-MIT", "dependencies"),
        ("prose", "MIT, mostly", "dependencies"),
        ("silent", "", "dependencies"),
        // Another version of it was read by hand.
        ("rust-criu", "", "dependencies"),
        ("builder", "GPL-3.0-only", "build-dependencies"),
        ("linux", "GPL-3.0-only", "target.'cfg(target_os = \"linux\")'.dependencies"),
    ];
    let project = Project::using(&[&cases[..], &[("fine", "MIT", "dependencies")]].concat());
    project.package("fine", "license = 'MIT'\n[dependencies.deep]\npath = '../deep'");
    project.package("deep", "license = 'SSPL-1.0'");
    let refusal = project.notices(&[]).unwrap_err();
    for name in cases.map(|(name, ..)| name).into_iter().chain(["deep"]) {
        assert!(refusal.contains(&format!("  {name} 1.0.0 ")), "{name}: {refusal}");
    }
    assert!(!refusal.contains("fine"), "{refusal}");
}

#[test]
fn what_does_not_go_into_the_binary_is_not_judged() {
    let project = Project::using(&[
        ("tester", "GPL-3.0-only", "dev-dependencies"),
        ("foreign", "GPL-3.0-only", "target.'cfg(windows)'.dependencies"),
    ]);
    assert!(!project.notices(&[]).unwrap().contains("1.0.0"));
    let refusal = project.notices(&["--target=x86_64-pc-windows-gnu"]).unwrap_err();
    assert!(refusal.contains("foreign 1.0.0") && !refusal.contains("tester"), "{refusal}");
}

#[test]
fn notices_hold_each_text_once_and_the_standard_one_where_a_crate_has_none() {
    let project = Project::using(&["a", "b", "c"].map(|name| (name, "MIT", "dependencies")));
    project.write("a/LICENSE-MIT", "Shared terms\n");
    project.write("a/NOTICE", "A notice");
    project.write("a/vendor/zip/COPYING.txt", "Bundled terms");
    project.write("a/src/license.rs", "Left out");
    project.write("a/tests/data/LICENSE", "Left out");
    project.write("b/licenses/mit.txt", "Shared\r\n  terms");
    project.package("c", "license = 'MIT'\nauthors = ['The c project']");
    let notices = project.notices(&[]).unwrap();
    for once in [
        "a 1.0.0: MIT [1, 2, 3]\nb 1.0.0: MIT [1]\nc 1.0.0: MIT [4, 5]\n",
        "Shared",
        "A notice",
        "Bundled terms",
        "Copyright The c project.",
        "Permission is hereby granted",
    ] {
        assert_eq!(notices.matches(once).count(), 1, "{once}: {notices}");
    }
    assert!(!notices.contains("Left out"));
}
