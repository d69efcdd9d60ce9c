//! Finds the objects in the `crds/` folders of a chart and its enabled subcharts.

use anyhow::{Context, Result};
use serde_json::Value;
use shturval_api::Service;
use shturval_artifacts::{Archive, ChartCache, ChartFile, Repository};
use shturval_helm::manifest;
use shturval_policy::release::Release;
use shturval_util::json::{self, Values, items, text};
use shturval_util::yaml;

pub async fn objects(archive: &Archive, values: &Values) -> Result<Vec<Value>> {
    if !archive.has_crds {
        return Ok(Vec::new());
    }
    let (files, values) = (archive.files().await?, Value::Object(values.clone()));
    tokio::task::spawn_blocking(move || collect(&files, "", &[&values], manifest::all_objects)).await?
}

/// What says which objects those are, under each of two sets of values.
pub async fn outlines(archive: &Archive, values: [&Values; 2]) -> Result<[Vec<Value>; 2]> {
    if !archive.has_crds {
        return Ok(Default::default());
    }
    let (files, values) = (archive.files().await?, values.map(|values| Value::Object(values.clone())));
    let collect_both = move || {
        let [former, new] = values.map(|values| collect(&files, "", &[&values], manifest::outlines));
        Ok([former?, new?])
    };
    tokio::task::spawn_blocking(collect_both).await?
}

/// The objects of the chart that a release was made from.
pub async fn objects_of_release(
    release: &Release,
    repository: &Repository,
    cache: &ChartCache,
    service: &Service,
) -> Result<Vec<Value>> {
    let archive = crate::repository::chart_of(repository, cache, service, release).await?;
    objects(&archive, &release.values).await
}

/// The objects of the chart under `root` and of its enabled subcharts. `overrides` are values, the strongest first.
fn collect(
    files: &[ChartFile],
    root: &str,
    overrides: &[&Value],
    parse: fn(&str) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let read = |file: &ChartFile| shturval_util::text::decode(&file.content).with_context(|| file.path.clone());
    let data = |path: String| match files.iter().find(|file| file.path == path) {
        Some(file) => yaml::parse(&read(file)?).context(path),
        None => Ok(Value::Null),
    };
    let mut objects = Vec::new();
    let is_manifest = |path: &str| {
        path.starts_with(&format!("{root}crds/")) && [".yaml", ".yml", ".json"].iter().any(|it| path.ends_with(it))
    };
    for file in files.iter().filter(|file| is_manifest(&file.path)) {
        objects.extend(parse(&read(file)?).with_context(|| file.path.clone())?);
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
                    parse,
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
            let found = collect(&files, "", &[&values], manifest::all_objects).unwrap();
            assert_eq!(found.iter().map(|it| text(&it["kind"])).collect::<String>(), expected, "{values}");
        }
    }
}
