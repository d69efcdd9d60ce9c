//! `adopt -f`, which needs no cluster.

use insta::assert_snapshot;

use crate::*;

/// What is printed, which has to be valid, and to have every warning as a comment too.
fn converted(arguments: &[&str]) -> String {
    let ran = command(&[&["adopt"], arguments].concat(), "");
    let validated = command(&["validate", "-f=-", "-o=json"], &ran.stdout).json();
    assert_eq!((ran.code, &validated["findings"]), (1, &json!([])), "{ran:?}");
    for line in ran.stderr.lines() {
        assert_contains(&ran.stdout, line.rsplit(": ").next().unwrap());
    }
    ran.stdout
}

#[test]
fn all_of_a_helm_release_is_carried_over_or_named() {
    assert_snapshot!(converted(&["--secrets", "-f=tests/moving-in/flux.yaml"]));
}

#[test]
fn all_of_an_application_is_carried_over_or_named() {
    assert_snapshot!(converted(&["-f=tests/moving-in/argo"]));
}

#[test]
fn a_field_of_any_type_in_any_place_is_never_dropped_without_a_word() {
    let chart =
        json!({"spec": {"chart": "app", "version": "1.0.0", "sourceRef": {"kind": "HelmRepository", "name": "r"}}});
    let fields = [
        "values",
        "valuesFrom",
        "postRenderers",
        "dependsOn",
        "driftDetection",
        "upgrade",
        "test",
        "suspend",
        "timeout",
        "future",
    ];
    let odd = [json!(7), json!([7]), json!({"odd": {"key": 7}})];
    let cases: Vec<_> = fields
        .iter()
        .flat_map(|field| odd.iter().map(move |value| (*field, value)))
        .filter(|it| *it != ("values", &odd[2]))
        .collect();
    let release = |(index, (field, value)): (usize, &(&str, &Value))| {
        let (metadata, spec) =
            (json!({"name": format!("r{index}"), "namespace": "n"}), json!({"chart": chart, *field: value}));
        json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": metadata, "spec": spec})
    };
    let list = json!({"kind": "List", "items": cases.iter().enumerate().map(release).collect::<Value>()});
    let said = command(&["adopt", "-f=-", "--repo=r"], list.to_string()).stderr;
    for (index, (field, value)) in cases.iter().enumerate() {
        let is_about_it =
            |line: &str| line.contains(&format!("HelmRelease r{index} ")) && line.contains(&format!("spec.{field}"));
        assert!(said.lines().any(is_about_it), "{field}: {value}\n{said}");
    }
}

#[test]
fn files_with_nothing_to_work_on_say_so() {
    let other = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
    let ran = command(&["adopt", "-f=-"], other);
    assert!(ran.code == 2 && ran.stderr.contains("found no HelmRelease or Application"), "{ran:?}");
    assert_contains(&command(&["validate", "-f=-"], other).ok(), "warning: nothing was checked");
}
