//! The same chart through the operator and through plain Helm.

use crate::*;

fn hook(object: Value, events: &str, weight: i32, policy: &str) -> Value {
    let mut hook = chart_hook(object, events);
    hook["metadata"]["annotations"]["helm.sh/hook-weight"] = weight.to_string().into();
    if !policy.is_empty() {
        hook["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = policy.into();
    }
    hook
}

/// It has hooks of every event and policy, and objects that stay, change, come and go.
fn chart(version: &str, own: &str) -> Chart {
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "migrator"}});
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]}});
    let kept = with_metadata(config_map("kept", json!({})), "annotations", json!({"helm.sh/resource-policy": "keep"}));
    let objects = [
        hook(job("zebra", "fine"), "pre-install,pre-upgrade,pre-rollback", -1, "hook-succeeded"),
        hook(job("bee", "fine"), "pre-install,pre-upgrade,pre-delete", 3, ""),
        hook(job("ant", "fine"), "pre-install,post-upgrade,post-delete", 3, "before-hook-creation,hook-failed"),
        hook(job("check", "fine"), "test", 0, ""),
        hook(account, "pre-install,pre-upgrade,post-rollback", -5, "before-hook-creation,hook-succeeded"),
        hook(config_map("stamp", json!({"at": "{{ .Release.Revision }}"})), "post-install,post-upgrade", 0, ""),
        deployment(json!({}), json!({"image": format!("app:{version}")})),
        config_map(own, json!({"isUpgrade": "{{ .Release.IsUpgrade }}"})),
        service,
        kept,
        claim("data"),
    ];
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\nstringData: {key: {{ randAlpha 9 }} }\n";
    let key = "apiVersion: v1\nkind: Secret\nmetadata: {name: post-install, annotations: {helm.sh/hook: post-install} }\n\
               stringData:\n  tagged: !!binary aGk=\n  block: |\n    END";
    let seen = "{{ if lookup \"v1\" \"Service\" .Release.Namespace \"web\" }}again{{ end }}";
    Chart::new("mirror", version)
        .file("templates/all.yaml", documents(&objects))
        .file("templates/secret.yaml", secret)
        .file(
            "templates/seen.yaml",
            format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: seen}}\ndata: {{it: '{seen}'}}"),
        )
        .file("templates/key.yaml", format!("{key}\n---\n{}", key.replace("post-install", "post-upgrade")))
        .file("templates/NOTES.txt", "revision {{ .Release.Revision }}")
}

#[test]
fn every_change_leaves_what_helm_leaves_and_helm_can_go_on_from_it() {
    let workspace = Workspace::default();
    let versions = [chart("1.0.0", "old"), chart("2.0.0", "new")]
        .map(|chart| (chart.version.clone(), workspace.write(&chart.file_name(), chart.archive()).into()));
    let chart = PublicChart { name: "mirror".into(), versions: versions.into(), values: json!({"a": [1.5, null]}) };
    let helm3 = std::env::var("HELM3").expect("HELM3 is not set; run this through make");
    assert_eq!(Twins::start().compare(&chart, &[&helm3, "helm"]), Ok(()));
}
