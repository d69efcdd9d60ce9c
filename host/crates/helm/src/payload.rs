//! One revision of a release, as Helm stores it: JSON, gzipped, in base64, in a Secret.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use k8s_openapi::jiff::Timestamp;
use kube::core::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use shturval_api::names;
use shturval_artifacts::ChartFile;
use shturval_policy::plan::{Hook, Operation};
use shturval_policy::release::{Release, State};
use shturval_util::json::{self, Values};
use shturval_util::units::Bytes;
use shturval_util::{text, yaml};

use super::manifest;

/// A Secret holds 1 MiB, and manifests compress about twentyfold.
const MAX_DECODED: Bytes = Bytes::mib(128);
/// The labels that Helm itself puts on a revision's Secret.
const HELMS_LABELS: [&str; 6] = ["name", "owner", "status", "version", "createdAt", "modifiedAt"];

/// The JSON of a revision. What the operator does not edit, such as the chart, keeps its text.
#[derive(Clone, Serialize)]
pub struct Payload {
    /// The number of the revision.
    pub version: u32,
    /// Its `status`, `description`, `notes` and times.
    pub info: Values,
    /// Its objects, as YAML.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub manifest: String,
    /// The chart's hooks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
    #[serde(flatten)]
    other_fields: BTreeMap<String, Box<RawValue>>,
}

#[derive(Default, Deserialize)]
struct ChartHead {
    metadata: Value,
}

impl Payload {
    /// Reads the JSON. The error quotes nothing of it.
    pub(super) fn parse(text: &[u8]) -> Result<Self> {
        let parse = || {
            let other_fields = serde_json::from_slice(text).ok()?;
            let mut payload =
                Self { version: 0, info: Values::new(), manifest: String::new(), hooks: Vec::new(), other_fields };
            payload.version = payload.take("version").filter(|version| *version > 0)?;
            (payload.info, payload.manifest) = (payload.take("info")?, payload.take("manifest")?);
            payload.hooks = payload.take("hooks")?;
            Some(payload)
        };
        parse().context("it is not the JSON of a release")
    }

    /// Reads what a Secret has under its key `release`.
    pub(super) fn decode(data: &str) -> Result<Self> {
        // Once for the Secret, once for Helm.
        let bytes = BASE64_STANDARD.decode(BASE64_STANDARD.decode(data)?)?;
        match bytes.starts_with(&[0x1f, 0x8b]) {
            true => Self::parse(&text::read_at_most(flate2::read::GzDecoder::new(&bytes[..]), MAX_DECODED)?),
            false => Self::parse(&bytes),
        }
    }

    /// What Helm would put into the Secret, which encodes it once more.
    pub(super) fn encode(&self, level: Compression) -> Result<String> {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), level);
        std::io::Write::write_all(&mut gzip, &serde_json::to_vec(self)?)?;
        Ok(BASE64_STANDARD.encode(gzip.finish()?))
    }

    fn take<T: DeserializeOwned + Default>(&mut self, key: &str) -> Option<T> {
        let field = self.field(key).ok();
        self.other_fields.remove(key);
        field
    }

    fn field<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T> {
        let parsed = serde_json::from_str::<Option<T>>(self.other_fields.get(key).map_or("null", |raw| raw.get()));
        // serde's message may quote the release's values.
        parsed.ok().map(Option::unwrap_or_default).with_context(|| format!("its field {key} cannot be read"))
    }

    /// The values that Helm was given, without the chart's defaults.
    pub fn values(&self) -> Result<Values> {
        self.field("config")
    }

    /// The namespace that its objects go to. Flux can store a release in another.
    pub fn namespace(&self) -> Result<String> {
        self.field("namespace")
    }

    /// The name and the version of its chart.
    pub(super) fn chart(&self) -> Result<(String, String)> {
        let ChartHead { metadata } = self.field::<Option<_>>("chart")?.context("it has no chart")?;
        Ok((json::text(&metadata["name"]).into(), json::text(&metadata["version"]).into()))
    }

    /// The chart that it was made from. Helm keeps no subcharts, and only the data of its two YAML files.
    pub fn chart_files(&self) -> Result<Vec<ChartFile>> {
        let (chart, mut files) = (self.field::<Value>("chart")?, Vec::new());
        for (path, key) in [("Chart.yaml", "metadata"), ("values.yaml", "values")] {
            files.push(ChartFile { path: path.into(), content: yaml::print(&chart[key])?.into_bytes() });
        }
        for file in json::items(&chart["templates"]).iter().chain(json::items(&chart["files"])) {
            let content = BASE64_STANDARD.decode(json::text(&file["data"]))?;
            files.push(ChartFile { path: json::text(&file["name"]).into(), content });
        }
        Ok(files)
    }

    /// False if its chart declares no subchart, and nothing in it shows a trace of one.
    pub fn may_have_subcharts(&self) -> bool {
        let Ok(files) = self.chart_files() else { return true };
        let code: String = files.iter().map(|file| String::from_utf8_lossy(&file.content)).collect();
        let named_by = |keyword: &'static str| code.split(keyword).skip(1).filter_map(|rest| rest.split('"').next());
        let defined: BTreeSet<_> = named_by("define \"").collect();
        let uses_library = named_by("include \"").chain(named_by("template \"")).any(|name| !defined.contains(name));
        let is_from_subchart = |line: &str| line.starts_with("# Source: ") && line.contains("/charts/");
        let declares_one = self.field::<ChartHead>("chart").is_ok_and(|it| it.metadata["dependencies"].is_array());
        uses_library || declares_one || self.manifest.lines().any(is_from_subchart)
    }

    /// The objects of its hooks.
    pub fn hook_objects(&self) -> Vec<Value> {
        self.hooks.iter().flat_map(|hook| manifest::readable_objects(&hook.manifest)).collect()
    }

    /// The Secrets among its objects and hooks. Only documents that may be one are parsed.
    pub fn secrets(&self) -> Vec<Value> {
        let documents = manifest::documents(&self.manifest).chain(self.hooks.iter().map(|hook| &*hook.manifest));
        let has_kind = |line: &str| line.split_once("kind").is_some_and(|(_, rest)| rest.contains("Secret"));
        let objects = documents.filter(|it| it.lines().any(has_kind)).flat_map(manifest::readable_objects);
        objects.filter(|object| object["kind"] == "Secret").collect()
    }

    /// Helm's status of the revision.
    pub fn state(&self) -> State {
        State::deserialize(self.info("status")).unwrap_or_default()
    }

    /// Sets that, and the text that `helm history` shows beside it.
    pub fn set_state(&mut self, state: State, description: Option<&str>) {
        self.info.insert("status".into(), json!(state));
        self.info.extend(description.map(|description| ("description".into(), description.into())));
    }

    /// Tells plain Helm how to write the objects the next time.
    pub fn set_server_side(&mut self, is_server_side: bool) {
        let method = to_raw_value(if is_server_side { "ssa" } else { "csa" });
        self.other_fields.extend(method.ok().map(|method| ("apply_method".into(), method)));
    }

    fn info(&self, key: &str) -> &Value {
        self.info.get(key).unwrap_or(&Value::Null)
    }

    /// The parts that the operator goes by, but for the objects. `secret` is the metadata of its Secret.
    pub(super) fn summary(&self, secret: &ObjectMeta) -> Result<Release> {
        let (state, (chart, version)) = (self.state(), self.chart()?);
        let is_leaving = matches!(state, State::Uninstalling | State::Uninstalled);
        let began = json::text(self.info(if is_leaving { "deleted" } else { "last_deployed" })).parse().ok();
        let created: Timestamp = secret.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default();
        let labels = secret.labels.clone().unwrap_or_default().into_iter();
        let (labels, mut foreign_labels): (BTreeMap<_, _>, BTreeMap<_, _>) =
            labels.partition(|(key, _)| key.starts_with(names::GROUP));
        foreign_labels.retain(|key, _| !HELMS_LABELS.contains(&key.as_str()));
        let (operation, target) = self.operation(labels.get(names::OPERATION_LABEL));
        Ok(Release {
            revision: self.version,
            state,
            chart,
            version,
            values: self.values()?,
            since: began.unwrap_or(created),
            created,
            first_deployed: self.info("first_deployed").clone(),
            is_upgrade: operation != Operation::Install,
            is_rollback: operation == Operation::Rollback,
            rolled_back_to: target.filter(|_| state != State::Failed),
            labels,
            foreign_labels,
            ..Release::default()
        })
    }

    /// The label that says which operation makes this revision, and for a rollback to which `target`.
    pub fn operation_label(&self, operation: Operation, target: Option<u32>) -> String {
        format!("{}.{}{}", self.version, operation.name(), target.map(|it| format!(".{it}")).unwrap_or_default())
    }

    /// Reads that label, unless Helm has copied it from another revision. Helm itself has only the description.
    fn operation(&self, label: Option<&String>) -> (Operation, Option<u32>) {
        let own = label.and_then(|label| label.strip_prefix(&format!("{}.", self.version)));
        let words = own.unwrap_or(json::text(self.info("description"))).to_lowercase();
        if let Some(rest) = words.strip_prefix("rollback") {
            return (Operation::Rollback, rest.trim_start_matches(['.', ' ', 't', 'o']).parse().ok());
        }
        let is_upgrade = words.trim_start_matches("preparing ").starts_with("upgrade");
        (if is_upgrade { Operation::Upgrade } else { Operation::Install }, None)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn payload(stored: Value) -> Payload {
        Payload::parse(stored.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn our_label_says_what_a_revision_is_and_otherwise_helms_description() {
        for (label, description, expected) in [
            (None, "Rollback to 1", (Operation::Rollback, Some(1))),
            (None, "Rollback \"a\" failed: no", (Operation::Rollback, None)),
            (None, "Preparing upgrade", (Operation::Upgrade, None)),
            (None, "Install complete", (Operation::Install, None)),
            (Some("3.upgrade"), "Rollback to 1", (Operation::Upgrade, None)),
            (Some("3.rollback.2"), "", (Operation::Rollback, Some(2))),
            (Some("2.install"), "Upgrade complete", (Operation::Upgrade, None)),
        ] {
            let payload = payload(json!({"version": 3, "info": {"description": description}}));
            assert_eq!(payload.operation(label.map(String::from).as_ref()), expected, "{label:?} {description}");
        }
    }

    proptest! {
        #![proptest_config(shturval_util::seeded!())]

        #[test]
        fn an_encoded_release_decodes_whole(revision in 1..u32::MAX, text: String) {
            let stored = json!({
                "version": revision,
                "info": {"status": "pending-upgrade"},
                "chart": {"metadata": {"name": text}},
                "config": {"a": text},
                "manifest": "kind: A",
                "hooks": [{"kind": "Job", "path": "", "manifest": text, "last_run": {}, "later": 1}],
                "later": [text],
            });
            let encoded = payload(stored.clone()).encode(Compression::fast()).unwrap();
            let decoded = Payload::decode(&BASE64_STANDARD.encode(encoded)).unwrap();
            let release = decoded.summary(&ObjectMeta::default()).unwrap();
            prop_assert_eq!((release.revision, release.state, &release.chart), (revision, State::PendingUpgrade, &text));
            prop_assert_eq!(json!(decoded), stored);
        }

        #[test]
        fn damage_is_an_error(mut bytes: Vec<u8>, looks_gzipped: bool) {
            if looks_gzipped {
                bytes.splice(0..0, [0x1f, 0x8b, 8]);
            }
            prop_assert!(Payload::decode(&BASE64_STANDARD.encode(BASE64_STANDARD.encode(bytes))).is_err());
        }
    }
}
