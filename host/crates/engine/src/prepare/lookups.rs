//! What a chart may read from the cluster with `lookup`.

use anyhow::{Error, anyhow};
use shturval_artifacts::Archive;
use shturval_cluster::Cluster;
use shturval_helm::Request;
use shturval_util::json::{self, Values};
use shturval_util::text::whole_words;

use crate::redactor::{hiding_passwords, secret_texts_nearby};

/// The lines of a chart and of its values that may call it.
pub(super) async fn lines(archive: &Archive, values: &Values) -> Vec<String> {
    let files = archive.files().await.unwrap_or_default();
    // A value in `values.yaml` or another file may be run as a template, but no CRD's description is.
    let code = files.iter().filter(|file| file.path.contains("templates/") || !file.path.contains("crds/"));
    let code = code.map(|file| String::from_utf8_lossy(&file.content));
    let texts: Vec<_> = code.chain(values.values().flat_map(json::scalars).map(Into::into)).collect();
    let calls_lookup = |line: &&str| whole_words(line, "lookup").next().is_some();
    texts.iter().flat_map(|text| text.lines()).filter(calls_lookup).map(String::from).collect()
}

/// The error of a rendering, without the passwords in the namespaces that the release, its values or those lines name.
pub(super) async fn mask(
    cluster: &Cluster,
    Request { release, archive, values, .. }: Request<'_>,
    error: Error,
) -> Error {
    let lines = lines(archive, values).await;
    if lines.is_empty() {
        return error;
    }
    let quoted = lines.iter().flat_map(|line| line.split(['"', '`'])).map(String::from);
    let named = quoted.chain(values.values().flat_map(json::scalars)).collect();
    let texts = secret_texts_nearby(cluster, &release.namespace, &named).await.unwrap_or_default();
    let names = [&release.name, &release.namespace, &archive.name].map(String::clone);
    anyhow!(hiding_passwords(&texts, names.into()).mask(&format!("{error:#}")))
}
