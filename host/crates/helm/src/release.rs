//! One revision of a release, as Helm stores it: JSON, gzipped, in base64, in a Secret.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use shturval_api::Address;
use shturval_artifacts::ChartFile;
use shturval_cluster::{ApiResult, Cluster};
use shturval_policy::release::{Labels, Release, State};
use shturval_util::json::{self, Values};
use shturval_util::text;
use shturval_util::units::Bytes;

use super::manifest;

/// A Secret holds 1 MiB, and manifests compress about twentyfold.
const MAX_DECODED: Bytes = Bytes::mib(128);

#[derive(Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    info: Value,
    chart: StoredChart,
    config: Option<Values>,
    #[serde(default)]
    manifest: String,
    #[serde(default)]
    apply_method: String,
    hooks: Option<Vec<StoredHook>>,
}

#[derive(Deserialize)]
struct StoredHook {
    #[serde(default)]
    events: Value,
}

#[derive(Deserialize)]
struct StoredChart {
    metadata: Value,
}

/// The revision that one of Helm's Secrets holds.
pub fn decode(secret: &Value) -> Result<Release> {
    let stored: Stored = payload(secret)?;
    let state = State::deserialize(&stored.info["status"]).unwrap_or_default();
    let is_leaving = matches!(state, State::Uninstalling | State::Uninstalled);
    let time = |value: &Value| json::text(value).parse::<Timestamp>().ok();
    let began = time(&stored.info[if is_leaving { "deleted" } else { "last_deployed" }]);
    let created = time(&secret["metadata"]["creationTimestamp"]).unwrap_or_default();
    let mut release = Release {
        revision: stored.version,
        state,
        chart: json::text(&stored.chart.metadata["name"]).into(),
        version: json::text(&stored.chart.metadata["version"]).into(),
        values: stored.config.unwrap_or_default(),
        since: began.unwrap_or(created),
        created,
        // Helm records the operation nowhere else, once the revision has failed.
        is_upgrade: ["Preparing upgrade", "Upgrade", "Rollback"]
            .iter()
            .any(|verb| json::text(&stored.info["description"]).starts_with(verb)),
        is_rollback: json::text(&stored.info["description"]).starts_with("Rollback"),
        rolled_back_to: json::text(&stored.info["description"])
            .strip_prefix("Rollback to ")
            .and_then(|it| it.parse().ok()),
        is_server_side: stored.apply_method == "ssa",
        has_pre_upgrade_hooks: stored
            .hooks
            .iter()
            .flatten()
            .any(|hook| json::items(&hook.events).contains(&"pre-upgrade".into())),
        labels: BTreeMap::deserialize(&secret["metadata"]["labels"]).unwrap_or_default(),
        ..Release::default()
    };
    release.labels.retain(|label, _| label.starts_with(shturval_api::names::GROUP));
    for document in manifest::documents(&stored.manifest) {
        match manifest::objects(document) {
            Ok(objects) => release.objects.extend(objects.iter().map(|object| object.to_string().into())),
            Err(error) => {
                release.unreadable = Some(format!("{error:#}"));
                release.outlines.push(manifest::outline(document));
            }
        }
    }
    Ok(release)
}

fn payload<T: DeserializeOwned>(secret: &Value) -> Result<T> {
    let decode = || {
        // Once for the Secret, once for Helm.
        let bytes = BASE64_STANDARD.decode(BASE64_STANDARD.decode(json::text(&secret["data"]["release"]))?)?;
        let is_gzip = bytes.starts_with(&[0x1f, 0x8b]);
        let bytes =
            if is_gzip { text::read_at_most(flate2::read::GzDecoder::new(&bytes[..]), MAX_DECODED)? } else { bytes };
        // serde's message may quote the release's values.
        serde_json::from_slice(&bytes).ok().context("it is not the JSON of a release")
    };
    decode().with_context(|| format!("Secret {} holds no Helm release", json::text(&secret["metadata"]["name"])))
}

fn encode(release: &Value) -> Result<String> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    gzip.write_all(release.to_string().as_bytes())?;
    Ok(BASE64_STANDARD.encode(BASE64_STANDARD.encode(gzip.finish()?)))
}

async fn fetch(cluster: &Cluster, address: &Address) -> Result<(Value, Values)> {
    let secret = cluster.get(address).await?.with_context(|| format!("{address} is gone"))?;
    let release = payload(&secret)?;
    Ok((secret, release))
}

/// Edits a stored revision, for what Helm has no command for. Nothing is written if the edit changes nothing.
pub(super) async fn rewrite(cluster: &Cluster, address: &Address, edit: impl FnOnce(&mut Value)) -> Result<()> {
    let (secret, stored) = fetch(cluster, address).await?;
    let stored = Value::Object(stored);
    let mut release = stored.clone();
    edit(&mut release);
    if release != stored {
        let metadata = json!({"resourceVersion": secret["metadata"]["resourceVersion"], "labels": {"status": release["info"]["status"]}});
        cluster.patch(address, &json!({"metadata": metadata, "data": {"release": encode(&release)?}})).await?;
    }
    Ok(())
}

/// Changes the state of the revision in the Secret at `address`, both in its payload and in its `status` label.
pub async fn set_state(cluster: &Cluster, address: &Address, state: State) -> Result<()> {
    rewrite(cluster, address, |stored| drop(json::map_at(stored, &["info"]).insert("status".into(), json!(state))))
        .await
}

/// Sets or removes labels on a revision's Secret. Helm carries a revision's labels along when it rewrites it.
pub async fn set_labels(cluster: &Cluster, address: &Address, labels: &Labels) -> ApiResult<()> {
    cluster.patch(address, &json!({"metadata": {"labels": labels}})).await.map(drop)
}

/// The text of a revision's manifest.
pub(super) async fn stored_manifest(cluster: &Cluster, address: &Address) -> Result<String> {
    Ok(fetch(cluster, address).await?.1.get("manifest").map_or("", json::text).into())
}

/// The namespace that a revision's objects go to. Flux can store a release in another.
pub async fn stored_namespace(cluster: &Cluster, address: &Address) -> Result<String> {
    Ok(fetch(cluster, address).await?.1.get("namespace").map_or("", json::text).into())
}

/// The hooks of a revision's chart, each with its `events` and `manifest`.
pub(super) async fn stored_hooks(cluster: &Cluster, address: &Address) -> Result<Vec<Value>> {
    Ok(fetch(cluster, address).await?.1.get("hooks").map_or(&[][..], json::items).into())
}

/// The objects of those hooks.
pub async fn stored_hook_objects(cluster: &Cluster, address: &Address) -> Result<Vec<Value>> {
    let hooks = stored_hooks(cluster, address).await?;
    let objects = hooks.iter().map(|hook| manifest::all_objects(json::text(&hook["manifest"])));
    Ok(objects.collect::<Result<Vec<_>>>()?.concat())
}

/// The chart that a revision was made from. Helm keeps no subcharts, and only the data of its two YAML files.
pub async fn stored_chart(cluster: &Cluster, address: &Address) -> Result<Vec<ChartFile>> {
    let chart = fetch(cluster, address).await?.1.remove("chart").unwrap_or_default();
    let mut files = Vec::new();
    for (path, key) in [("Chart.yaml", "metadata"), ("values.yaml", "values")] {
        files.push(ChartFile { path: path.into(), content: shturval_util::yaml::print(&chart[key])?.into_bytes() });
    }
    for file in json::items(&chart["templates"]).iter().chain(json::items(&chart["files"])) {
        files.push(ChartFile {
            path: json::text(&file["name"]).into(),
            content: BASE64_STANDARD.decode(json::text(&file["data"]))?,
        });
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn secret(encoded: &str) -> Value {
        json!({"metadata": {"name": "s"}, "data": {"release": encoded}})
    }

    proptest! {
        #![proptest_config(shturval_util::seeded!())]

        #[test]
        fn an_encoded_release_decodes(revision: u32, text: String) {
            let stored = json!({
                "version": revision,
                "info": {"status": "pending-upgrade"},
                "chart": {"metadata": {"name": text}},
                "config": {"a": text},
                "manifest": "kind: A\n---\n[\n---\nkind: B",
            });
            let release = decode(&secret(&encode(&stored).unwrap())).unwrap();
            prop_assert_eq!((release.revision, release.state, &release.chart), (revision, State::PendingUpgrade, &text));
            prop_assert_eq!(&release.values["a"], &text);
            prop_assert!(release.objects.len() == 2 && release.unreadable.is_some());
        }

        #[test]
        fn damage_is_an_error_that_names_the_secret(mut bytes: Vec<u8>, looks_gzipped: bool) {
            if looks_gzipped {
                bytes.splice(0..0, [0x1f, 0x8b, 8]);
            }
            let error = decode(&secret(&BASE64_STANDARD.encode(BASE64_STANDARD.encode(bytes)))).unwrap_err();
            prop_assert_eq!(error.to_string(), "Secret s holds no Helm release");
        }
    }
}
