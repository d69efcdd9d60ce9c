//! The same installs and upgrades without the operator, five at a time. Each returns the seconds of each version.

use shturval_tests::*;

use crate::fleet::{NAMESPACE, chart, names, values};
use crate::timed;

pub const VERSIONS: [&str; 2] = ["1.0.0", "1.1.0"];

fn prepared() -> (ControlPlane, Server) {
    let (plane, server) = (ControlPlane::start(), Repository::of(VERSIONS.map(chart)).serve());
    plane.api.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}));
    plane.helm(&["repo", "add", "bench", &server.url]).ok();
    (plane, server)
}

/// As the user `operator`, whose writes the API server audits.
fn seconds(plane: &ControlPlane, program: &str, arguments: &[&str], input: &str) -> f64 {
    timed(|| drop(run(plane.command(program, arguments).env("KUBECONFIG", plane.kubeconfig("operator")), input).ok()))
}

pub fn helm(count: usize) -> [f64; 2] {
    let (plane, _server) = prepared();
    let set = "--set=replicas=0,replicaCount=0,fullnameOverride=NAME";
    VERSIONS.map(|version| {
        let arguments = [
            "-P5",
            "-INAME",
            "helm",
            "upgrade",
            "--install",
            "NAME",
            "bench/web",
            "--version",
            version,
            "-n",
            NAMESPACE,
            set,
        ];
        seconds(&plane, "xargs", &arguments, &names(count).join("\n"))
    })
}

/// `needs` gives the names that the release with this number waits for.
pub fn helmfile<'a, const N: usize>(
    names: &[String],
    needs: impl Fn(usize) -> Vec<&'a str>,
    versions: [&str; N],
) -> [f64; N] {
    let ((plane, server), helmfile) =
        (prepared(), std::env::var("HELMFILE").expect("HELMFILE is not set; run this through make"));
    versions.map(|version| {
        let release = |(number, name): (usize, &String)| {
            let needs: Vec<_> = needs(number).iter().map(|name| format!("{NAMESPACE}/{name}")).collect();
            json!({"name": name, "namespace": NAMESPACE, "chart": "bench/web", "version": version, "values": [values(name)], "needs": needs})
        };
        let state = json!({"repositories": [{"name": "bench", "url": server.url}], "releases": names.iter().enumerate().map(release).collect::<Value>()});
        let file = plane.workspace.write("helmfile.yaml", serde_saphyr::to_string(&state).unwrap());
        seconds(&plane, &helmfile, &["--file", &file, "sync", "--concurrency=5"], "")
    })
}
