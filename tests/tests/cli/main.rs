//! The commands that need no cluster.

mod authoring;
mod files;
mod scripts;

use shturval_tests::*;

/// Runs the binary in the repository's root.
fn command(arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
    run(cli(arguments).current_dir(source("")), input)
}

#[test]
fn the_operator_says_what_is_wrong_with_helm() {
    let workspace = Workspace::default();
    let start = || {
        run(cli(&["--repo-cache=.", "--repo-config=."]).current_dir(&workspace.path).env("PATH", &workspace.path), "")
    };
    assert_contains(&start().stderr, "Helm 4.0 or later must be on the PATH, but `helm` could not be run");
    let helm = workspace.write("helm", "#!/bin/sh\necho v3.19.0\n");
    std::fs::set_permissions(helm, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let ran = start();
    assert!(ran.code == 1 && ran.stderr.contains("says \"v3.19.0\""), "{ran:?}");
}

#[test]
fn every_command_has_an_example() {
    let plugin =
        ["new", "build", "test", "check", "inspect", "manifest", "push", "import"].map(|name| vec!["plugin", name]);
    for path in ["status", "explain", "plan", "validate", "crds", "completions"]
        .map(|name| vec![name])
        .into_iter()
        .chain(plugin)
    {
        assert_contains(
            &command(&[&path[..], &["--help"]].concat(), "").ok(),
            &format!("shturval-operator {}", path.join(" ")),
        );
    }
    assert_contains(&command(&["completions", "bash"], "").ok(), "validate");
}

#[test]
fn a_closed_pipe_is_no_panic() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = cli(&["crds"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
