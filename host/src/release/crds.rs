//! The CRDs in a chart's `crds/`. Helm applies them on install alone, and over whatever is there, so we do it instead.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;

use crate::cluster::{Address, Cluster, Write, Writer};
use crate::helm::{FIELD_MANAGER, ReleaseName, manifest};
use crate::json::{self, Values, items, text};
use crate::repo::{Archive, ChartFile};
use crate::yaml;

const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(60);

/// Returns why each CRD that was skipped was.
pub async fn apply(
    cluster: &Cluster,
    archive: &Archive,
    values: &Values,
    release: &ReleaseName,
) -> Result<Vec<String>> {
    if !archive.has_crds {
        return Ok(Vec::new());
    }
    let (mut skipped, mut applied) = (Vec::new(), Vec::new());
    for object in collect(&archive.files().await?, "", &[&Value::Object(values.clone())])? {
        let kind = cluster.served_kind(text(&object["apiVersion"]), text(&object["kind"])).await?;
        let address = kind.at(&release.namespace, text(&object["metadata"]["name"]));
        if let Some(objection) = cluster.get(&address).await?.and_then(|live| objection(&object, &live, release)) {
            skipped.push(format!("{address} is skipped: {objection}"));
            continue;
        }
        let writer = Writer { manager: FIELD_MANAGER, dry_run: false };
        cluster
            .write::<Value>(Write::Apply, address.path(), &object, writer)
            .await
            .with_context(|| format!("cannot apply {address}"))?;
        applied.extend((kind.name == <CustomResourceDefinition as k8s_openapi::Resource>::KIND).then_some(address));
    }
    let deadline = Instant::now() + ESTABLISH_TIMEOUT;
    for address in &applied {
        while !is_established(cluster, address).await? {
            ensure!(Instant::now() < deadline, "{address} was not established within {ESTABLISH_TIMEOUT:?}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
    Ok(skipped)
}

async fn is_established(cluster: &Cluster, address: &Address) -> Result<bool> {
    let crd = cluster.get(address).await?.unwrap_or_default();
    Ok(items(&crd["status"]["conditions"]).iter().any(|it| it["type"] == "Established" && it["status"] == "True"))
}

fn objection(new: &Value, live: &Value, release: &ReleaseName) -> Option<String> {
    if let Some(owner) = ReleaseName::owning(live).filter(|owner| owner != release) {
        return Some(format!("release {} owns it", owner.name));
    }
    let is_dropped =
        |stored: &&Value| !items(&new["spec"]["versions"]).iter().any(|version| version["name"] == **stored);
    let dropped = items(&live["status"]["storedVersions"]).iter().find(is_dropped)?;
    Some(format!("it would drop version {}, in which objects are stored", text(dropped)))
}

/// The objects of the chart under `root` and of its enabled subcharts. `overrides` are values, the strongest first.
fn collect(files: &[ChartFile], root: &str, overrides: &[&Value]) -> Result<Vec<Value>> {
    let read = |file: &ChartFile| crate::text::decode(&file.content).with_context(|| file.path.clone());
    let data = |path: String| match files.iter().find(|file| file.path == path) {
        Some(file) => yaml::parse(&read(file)?).context(path),
        None => Ok(Value::Null),
    };
    let mut objects = Vec::new();
    let is_manifest = |path: &str| {
        path.starts_with(&format!("{root}crds/")) && [".yaml", ".yml", ".json"].iter().any(|it| path.ends_with(it))
    };
    for file in files.iter().filter(|file| is_manifest(&file.path)) {
        objects.extend(manifest::all_objects(&read(file)?).with_context(|| file.path.clone())?);
    }
    let (chart, defaults, older) = (
        data(format!("{root}Chart.yaml"))?,
        data(format!("{root}values.yaml"))?,
        data(format!("{root}requirements.yaml"))?,
    );
    let layers = [overrides, &[&defaults]].concat();
    let folders = files
        .iter()
        .filter_map(|file| file.path.strip_prefix(root)?.strip_prefix("charts/")?.strip_suffix("/Chart.yaml"));
    for folder in folders.filter(|folder| !folder.contains('/')) {
        let inner_root = format!("{root}charts/{folder}/");
        let (name, inner_defaults) =
            (data(format!("{inner_root}Chart.yaml"))?["name"].take(), data(format!("{inner_root}values.yaml"))?);
        let mut uses: Vec<_> = items(&chart["dependencies"])
            .iter()
            .chain(items(&older["dependencies"]))
            .filter(|it| it["name"] == name)
            .collect();
        uses.extend(uses.is_empty().then_some(&Value::Null));
        for entry in uses {
            let key = entry["alias"].as_str().unwrap_or(text(&name));
            let own: Value = [(key, inner_defaults.clone())].into_iter().collect();
            if is_enabled(entry, &[&layers[..], &[&own]].concat()) {
                // Globals and tags are read from the top at every depth.
                let shared = |layer: &&Value| {
                    ["global", "tags"].map(|it| (it, layer[it].clone())).into_iter().collect::<Value>()
                };
                let inherited: Vec<_> = layers.iter().map(shared).collect();
                objects.extend(collect(
                    files,
                    &inner_root,
                    &inherited.iter().chain(layers.iter().map(|layer| &layer[key])).collect::<Vec<_>>(),
                )?);
                break;
            }
        }
    }
    Ok(objects)
}

/// The first condition that is set decides, and then the tags.
fn is_enabled(dependency: &Value, layers: &[&Value]) -> bool {
    let flag = |pointer: String| layers.iter().find_map(|layer| layer.pointer(&pointer)?.as_bool());
    let condition =
        text(&dependency["condition"]).split(',').find_map(|path| flag(format!("/{}", path.trim().replace('.', "/"))));
    let tags = items(&dependency["tags"]).iter().filter_map(|tag| flag(json::child("/tags", text(tag))));
    condition.or(tags.max()).unwrap_or(true)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_enabled_subcharts_bring_their_crds() {
        let files = [
            (
                "Chart.yaml",
                "dependencies: [{name: a, alias: first, condition: first.enabled}, {name: b, tags: [extra]}]",
            ),
            ("values.yaml", "tags: {extra: false}"),
            ("crds/own.yaml", "kind: Own"),
            ("crds/README.md", "not: [yaml"),
            ("charts/a/Chart.yaml", "name: a"),
            ("charts/a/values.yaml", "enabled: false"),
            ("charts/a/crds/a.yaml", "kind: A"),
            ("charts/b/Chart.yaml", "name: b"),
            ("charts/b/crds/b.yaml", "kind: B"),
        ];
        let files = files.map(|(path, content)| ChartFile { path: path.into(), content: content.into() });
        for (values, expected) in [
            (json!({}), "Own"),
            (json!({"first": {"enabled": true}}), "OwnA"),
            (json!({"tags": {"extra": true}}), "OwnB"),
        ] {
            let found = collect(&files, "", &[&values]).unwrap();
            assert_eq!(found.iter().map(|it| text(&it["kind"])).collect::<String>(), expected, "{values}");
        }
    }
}
