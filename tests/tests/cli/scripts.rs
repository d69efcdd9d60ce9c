//! The built-ins `cel`, `lua` and `probe`, and `plugin import`.

use insta::assert_snapshot;

use crate::*;

#[test]
fn the_built_ins_pass_their_cases() {
    for builtin in ["cel", "lua", "probe"] {
        let ran = command(
            &[
                "plugin",
                "test",
                &format!("plugins/builtin/{builtin}"),
                "--plugin",
                &format!("plugins/builtin/components/{builtin}.wasm"),
            ],
            "",
        );
        assert_contains(&ran.ok(), " 0 failed");
    }
}

#[test]
fn imported_checks_run_and_a_syntax_error_has_its_line() {
    let script = "if obj.status.up then\n  return {status = 'Healthy', message = 'up'}\nend\n";
    let argo = |script: &str| json!({"kind": "ConfigMap", "metadata": {"name": "argocd-cm"}, "data": {"resource.customizations.health.example.test_Widget": script}});
    let expressions = json!([{"apiVersion": "example.test/v1", "kind": "Gadget", "current": "status.up"}]);
    let flux = json!({"kind": "HelmRelease", "metadata": {"name": "web"}, "spec": {"targetNamespace": "apps", "healthCheckExprs": expressions}});
    let (workspace, imported) =
        (Workspace::default(), command(&["plugin", "import", "-"], format!("{}\n{flux}", argo(script))).ok());
    let objects = "{apiVersion: example.test/v1, kind: Widget, status: {up: true}}\n---\n{apiVersion: example.test/v1, kind: Gadget, status: {up: false}}";
    let check = |manifests: &str| {
        command(&["plugin", "check", "--plugin", &workspace.write("plugins.yaml", manifests), "-"], objects)
    };
    assert_snapshot!(format!("{imported}\n{}", check(&imported).stdout));

    let broken = check(&command(&["plugin", "import", "-"], argo("local a = 1\nif then\n").to_string()).ok());
    assert!(
        broken.code == 2 && broken.stderr.contains("checks[0] (example.test/Widget)") && broken.stderr.contains("2"),
        "{broken:?}"
    );
}

#[test]
fn the_recipe_for_any_kind_leaves_other_objects_alone() {
    let object = |api_version, kind, status| {
        format!(
            "---\n{{apiVersion: {api_version}, kind: {kind}, status: {{phase: Succeeded, conditions: [{status}]}}}}\n"
        )
    };
    let ready = |status| format!("{{type: Ready, status: '{status}'}}");
    let objects = [
        object("a.test/v1", "A", ready("True")),
        object("a.test/v1", "A", String::new()),
        object("v1", "Pod", ready("False")),
    ];
    let lines = command(
        &["plugin", "check", "--plugin=plugins/recipes/ready-condition.yaml", "-", "-o=json"],
        objects.concat(),
    )
    .json_lines();
    assert_eq!(
        lines.iter().map(|line| (text(&line["status"]), line["plugin"] == "default-health")).collect::<Vec<_>>(),
        [("Healthy", false), ("None", false), ("Healthy", true)]
    );
}
