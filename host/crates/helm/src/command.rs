//! The Helm command lines. Users' text only ever follows `=` or `--`, and values go through standard input.
//!
//! Helm is never asked to undo a failure or to prune its history: it would delete without asking the guard.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use shturval_api::ExtraArgs;
use shturval_artifacts::Archive;
use shturval_policy::action::Stamp;
use shturval_policy::release::{Labels, ReleaseName, Verb};
use shturval_util::json::{self, Values};
use shturval_util::secrets::Secrets;
use shturval_util::yaml;
use tokio_util::sync::CancellationToken;

use super::post_render;
use crate::error::HelmError;
use crate::post_render::Transform;
use crate::process::{DRY_RUN, Helm};

/// Time for Helm to notice its own time-out and record the failure.
const OVERTIME: Duration = Duration::from_secs(30);
/// Helm's time-out is for each stage: hooks before, waiting, and hooks after.
const STAGES: u32 = 3;
/// As `--history-max`.
const KEEP_ALL: u32 = 0;

/// What a dry run has rendered.
pub(super) struct Rendered {
    pub manifest: String,
    /// Each with its `manifest`.
    pub hooks: Vec<Value>,
}

/// What every Helm command needs.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// The release to work on.
    pub release: &'a ReleaseName,
    /// The service's `extraargs`, which become Helm's flags.
    pub extra: &'a ExtraArgs,
    /// The values of an install or upgrade. Every command also uses them to keep secrets out of its errors.
    pub values: &'a Values,
    /// What else its errors must not show.
    pub secrets: &'a Secrets,
    /// Stops Helm when it is cancelled.
    pub interrupt: &'a CancellationToken,
}

/// An install or an upgrade.
#[derive(Clone)]
pub struct Deployment<'a> {
    /// The release, with its flags and values.
    pub target: Target<'a>,
    /// Which of the two it is.
    pub verb: Verb,
    /// The chart to deploy.
    pub archive: &'a Archive,
    /// The labels of the new revision. None removes one that an upgrade would inherit.
    pub labels: Labels,
    /// More of them, which depend on the revision's number.
    pub stamp: &'a Stamp,
}

/// What a chart is told about a cluster that Helm does not ask.
#[derive(Default)]
pub struct Capabilities {
    /// None leaves Helm's own.
    pub kube_version: Option<String>,
    /// Each `GROUP/VERSION` or `GROUP/VERSION/KIND`, besides Helm's own.
    pub api_versions: Vec<String>,
}

impl Capabilities {
    /// Adds these kinds, each given after its API version. A chart may ask for either.
    pub fn add_kinds(&mut self, kinds: impl Iterator<Item = (String, String)>) {
        self.api_versions.extend(kinds.flat_map(|(version, kind)| [format!("{version}/{kind}"), version]));
    }
}

struct Arguments(Vec<OsString>);

impl Arguments {
    fn flags(&mut self, flags: &[(&str, bool)]) {
        self.0.extend(flags.iter().filter(|(_, on)| *on).map(|(name, _)| format!("--{name}").into()));
    }

    fn option(&mut self, name: &str, value: Option<impl std::fmt::Display>) {
        self.0.extend(value.map(|value| format!("--{name}={value}").into()));
    }

    /// How objects are written. Forcing conflicts lets an upgrade pass a `kubectl scale`.
    fn applying(&mut self, extra: &ExtraArgs) {
        let server_side = extra.is_server_side();
        self.option("server-side", Some(server_side));
        self.flags(&[
            ("force-conflicts", server_side),
            ("force-replace", extra.force_replace),
            ("wait-for-jobs", extra.wait_for_jobs),
        ]);
    }
}

impl Helm {
    /// `has_history` says whether any revision is stored.
    pub(super) async fn deploy(
        &self,
        deployment: Deployment<'_>,
        transform: Option<Transform<'_>>,
        has_history: bool,
    ) -> Result<()> {
        // With this flag, Helm has the API server search all Secrets of the namespace a second time.
        let replace = (has_history && deployment.verb == Verb::Install).then_some("--replace");
        self.install_or_upgrade(deployment, transform, replace.as_slice()).await.map(drop)
    }

    /// What [`Helm::deploy`] would apply.
    pub(super) async fn render(
        &self,
        deployment: Deployment<'_>,
        transform: Option<Transform<'_>>,
    ) -> Result<Rendered> {
        let printed = self.install_or_upgrade(deployment, transform, &[DRY_RUN, "--output=json"]).await?;
        let release: Value = serde_json::from_str(&printed).context("Helm's dry run printed no JSON")?;
        Ok(Rendered { manifest: json::text(&release["manifest"]).into(), hooks: json::items(&release["hooks"]).into() })
    }

    /// The objects and hooks of a chart. No cluster is asked, so this needs no guard, and `lookup` finds nothing.
    pub async fn template(
        &self,
        target: Target<'_>,
        verb: Verb,
        archive: &Archive,
        capabilities: &Capabilities,
    ) -> Result<Vec<Value>> {
        let mut arguments = Arguments(vec!["template".into(), "--values=-".into()]);
        arguments.option("namespace", Some(&target.release.namespace));
        arguments.option("kube-version", capabilities.kube_version.as_ref());
        capabilities.api_versions.iter().for_each(|version| arguments.option("api-versions", Some(version)));
        arguments.flags(&[
            ("is-upgrade", verb == Verb::Upgrade),
            ("no-hooks", target.extra.no_hooks),
            ("skip-schema-validation", target.extra.skip_schema_validation),
        ]);
        let (archive, input) = (Some(archive.path.as_os_str().into()), values_document(target.values));
        crate::manifest::all_objects(&self.finish(arguments, target, archive, input).await?)
    }

    async fn install_or_upgrade(
        &self,
        deployment: Deployment<'_>,
        transform: Option<Transform<'_>>,
        more: &[&str],
    ) -> Result<String> {
        let Deployment { target, verb, archive, labels, .. } = deployment;
        let (extra, is_upgrade) = (target.extra, verb == Verb::Upgrade);
        let mut arguments = self.arguments(verb.name(), target);
        arguments.applying(extra);
        arguments.0.extend(more.iter().chain(&["--values=-"]).map(OsString::from));
        arguments.flags(&[
            ("reset-values", is_upgrade),
            ("skip-crds", extra.skip_crds),
            ("skip-schema-validation", extra.skip_schema_validation),
            ("take-ownership", extra.take_ownership),
            // Server-side apply rejects the same mistakes, without the download of the whole schema.
            ("disable-openapi-validation", extra.disable_openapi_validation.unwrap_or(extra.is_server_side())),
        ]);
        arguments.option("history-max", is_upgrade.then_some(KEEP_ALL));
        arguments.option("description", extra.description.as_ref());
        for (label, value) in labels {
            arguments
                .option("labels", value.or(is_upgrade.then(|| "null".into())).map(|value| format!("{label}={value}")));
        }
        let input = values_document(target.values);
        let archive = Some(archive.path.as_os_str().into());
        let Some(transform) = transform else {
            return self.finish(arguments, target, archive, input).await;
        };
        post_render::install_plugin(&self.home.join("plugins"), &self.own_binary)?;
        let listener = post_render::Listener::new(&self.home)?;
        arguments.0.extend(listener.arguments());
        listener.serve_during(self.finish(arguments, target, archive, input), transform).await
    }

    pub(super) async fn roll_back(&self, target: Target<'_>, revision: u32) -> Result<()> {
        let mut arguments = self.arguments("rollback", target);
        arguments.applying(target.extra);
        arguments.option("history-max", Some(KEEP_ALL));
        self.finish(arguments, target, Some(revision.to_string().into()), String::new()).await.map(drop)
    }

    /// Runs the tests of the newest revision. The command has no flags for waiting or hooks.
    pub(super) async fn test(&self, target: Target<'_>) -> Result<()> {
        let mut extra = target.extra.clone().without_waiting();
        extra.no_hooks = false;
        let arguments = self.arguments("test", Target { extra: &extra, ..target });
        self.finish(arguments, target, None, String::new()).await.map(drop)
    }

    /// The revisions stay, as the list of objects to wait for.
    pub(super) async fn uninstall(&self, target: Target<'_>) -> Result<()> {
        let mut arguments = self.arguments("uninstall", target);
        arguments.flags(&[("ignore-not-found", true), ("keep-history", true)]);
        self.finish(arguments, target, None, String::new()).await.map(drop)
    }

    fn arguments(&self, verb: &str, Target { release, extra, .. }: Target) -> Arguments {
        let mut arguments = Arguments(vec![verb.into()]);
        arguments.option("namespace", Some(&release.namespace));
        arguments.option("timeout", Some(format!("{}ms", extra.timeout.unwrap_or(self.timeout).as_millis())));
        arguments.option("wait", extra.wait);
        arguments.flags(&[("no-hooks", extra.no_hooks)]);
        arguments
    }

    async fn finish(
        &self,
        mut arguments: Arguments,
        target: Target<'_>,
        last: Option<OsString>,
        input: String,
    ) -> Result<String> {
        arguments.0.extend(["--".into(), target.release.name.as_str().into()].into_iter().chain(last));
        let timeout = target.extra.timeout.unwrap_or(self.timeout);
        let result = self.run(arguments.0, input, timeout * STAGES + timeout.min(OVERTIME), target.interrupt).await;
        result.map_err(|error| HelmError::new(&format!("{error:#}"), target.values, target.secrets).into())
    }
}

/// Helm silently drops a last line that has no line feed and exactly fills its buffer.
fn values_document(values: &Values) -> String {
    yaml::as_json(&Value::Object(values.clone())) + "\n"
}
