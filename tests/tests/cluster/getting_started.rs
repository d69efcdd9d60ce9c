//! Runs the commands of the getting-started page, and compares what they print with the page.

use shturval_tests::*;

const PUBLIC_REPOSITORY: &str = "https://stefanprodan.github.io/podinfo";
/// As much of podinfo's chart as the page uses.
const DEPLOYMENT: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ .Release.Name }}-podinfo", namespace: "{{ .Release.Namespace }}"}
spec:
  replicas: {{ .Values.replicaCount }}
  selector: {matchLabels: {app: podinfo} }
  template:
    metadata: {labels: {app: podinfo} }
    spec: {containers: [{name: podinfo, image: "podinfo:{{ .Values.image.tag }}"}]}
"#;

/// Whether `printed` has the text of `shown`, in which `…` stands for anything. Blanks count as one.
fn matches(printed: &str, shown: &str) -> bool {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let printed = words(printed);
    shown.split('…').map(words).try_fold(&printed[..], |rest, part| Some(rest.split_once(&part)?.1)).is_some()
}

#[test]
fn the_getting_started_page_works_as_it_is_written() {
    let world = World::start(&[]);
    let chart = Chart::new("podinfo", "6.14.1").file("values.yaml", "image: {tag: fine}");
    world.charts.add(&chart.file("templates/deployment.yaml", DEPLOYMENT));
    let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let (mut failures, mut printed) = (Vec::new(), String::new());
    for CodeBlock { place, language, text } in CodeBlock::all_of("docs/getting-started.md") {
        if language == "text" {
            assert!(matches(&printed, &text), "{place} shows something other than:\n{printed}");
            continue;
        }
        let mut shell = world.command("bash", &["-e", "-c", &text.replace(PUBLIC_REPOSITORY, &world.chart_server.url)]);
        shell.current_dir(&world.workspace.path).env("XDG_CACHE_HOME", binary().with_file_name("cache"));
        let ran = run(shell.env("PATH", &path), "");
        printed = ran.stderr + &ran.stdout;
        failures.extend((ran.code != 0).then(|| (ran.code, text.lines().last().unwrap().to_owned())));
    }
    // The page announces these two.
    assert_eq!(failures, [(1, "shturval-operator health web".into()), (1, "shturval-operator wait web".into())]);
    assert!(world.api.find("Namespace", "web").is_none());
}
