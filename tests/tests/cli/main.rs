//! The commands that need no cluster.

mod adopt;
mod authoring;
mod checks;
mod files;
mod hooks;
mod kustomize;
mod languages;
mod manual;
mod notify;
mod render;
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

/// The lines of the help's section whose heading starts like this, without their indentation.
fn section<'a>(help: &'a str, heading: &str) -> impl Iterator<Item = &'a str> {
    let lines = help.lines().skip_while(move |line| !line.starts_with(heading)).skip(1);
    lines.map_while(|line| line.strip_prefix("  "))
}

#[test]
fn every_command_has_an_example() {
    let (mut pending, mut checked) = (vec![String::new()], Vec::new());
    while let Some(path) = pending.pop() {
        let arguments: Vec<_> = path.split_whitespace().chain(["--help"]).collect();
        let help = command(&arguments, "").ok();
        let names = section(&help, "Commands:").filter_map(|line| line.split(' ').next());
        let children: Vec<_> = names.filter(|name| !["", "help"].contains(name)).collect();
        pending.extend(children.iter().map(|name| format!("{path} {name}")));
        if children.is_empty() {
            let call = format!("shturval-operator{path}");
            assert!(section(&help, "Example").any(|line| line.contains(&call)), "no example of {call}:\n{help}");
            checked.push(path);
        }
    }
    assert!(checked.contains(&" plan".into()) && checked.contains(&" plugin push".into()), "{checked:?}");
}

#[test]
fn completions_name_the_commands() {
    assert_contains(&command(&["completions", "bash"], "").ok(), "validate");
}

#[test]
fn a_closed_pipe_is_no_panic() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = cli(&["crds"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
