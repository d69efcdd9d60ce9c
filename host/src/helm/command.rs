//! The Helm command lines. Users' text only ever follows `=` or `--`, and values go through standard input.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::post_render::{self, Transform};
use super::{ExtraArgs, Helm, ReleaseName, redact};
use crate::json::{self, Values};
use crate::yaml;

/// Time for Helm to notice its own time-out and record the failure.
const OVERTIME: Duration = Duration::from_secs(30);

const TOO_LARGE: &str = "may not be more than 1048576 bytes";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Install,
    Upgrade,
}

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub release: &'a ReleaseName,
    pub extra: &'a ExtraArgs,
    /// Also used to keep secrets out of error messages.
    pub values: &'a Values,
}

pub struct Deployment<'a> {
    pub target: Target<'a>,
    pub verb: Verb,
    pub archive: &'a Path,
    /// None removes a label that an earlier revision has.
    pub labels: BTreeMap<&'static str, Option<String>>,
    pub transform: Option<Transform<'a>>,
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
        let server_side = !extra.client_side && !extra.force_replace;
        self.option("server-side", Some(server_side));
        self.flags(&[
            ("force-conflicts", server_side),
            ("force-replace", extra.force_replace),
            ("wait-for-jobs", extra.wait_for_jobs),
        ]);
    }
}

impl Helm {
    pub async fn deploy(&self, deployment: Deployment<'_>) -> Result<()> {
        self.install_or_upgrade(deployment, &[]).await.map(drop)
    }

    /// The manifest that [`Helm::deploy`] would apply.
    pub async fn render(&self, deployment: Deployment<'_>) -> Result<String> {
        let printed = self.install_or_upgrade(deployment, &["--dry-run=server", "--output=json"]).await?;
        let release: Value = serde_json::from_str(&printed).context("Helm's dry run printed no JSON")?;
        Ok(json::text(&release["manifest"]).into())
    }

    async fn install_or_upgrade(&self, deployment: Deployment<'_>, more: &[&str]) -> Result<String> {
        let Deployment { target, verb, archive, labels, transform } = deployment;
        let (extra, is_upgrade) = (target.extra, verb == Verb::Upgrade);
        let mut arguments = self.arguments(if is_upgrade { "upgrade" } else { "install" }, target);
        arguments.applying(extra);
        arguments.0.extend(more.iter().chain(&["--values=-"]).map(OsString::from));
        arguments.flags(&[
            ("replace", !is_upgrade),
            ("reset-values", is_upgrade),
            ("cleanup-on-fail", is_upgrade && extra.cleanup_on_fail),
            ("rollback-on-failure", extra.rollback_on_failure),
            ("skip-crds", extra.skip_crds),
            ("skip-schema-validation", extra.skip_schema_validation),
            ("take-ownership", extra.take_ownership),
            // Server-side apply rejects the same mistakes, without the download of the whole schema.
            (
                "disable-openapi-validation",
                extra.disable_openapi_validation.unwrap_or(!extra.client_side && !extra.force_replace),
            ),
        ]);
        arguments.option("history-max", is_upgrade.then_some(self.max_history));
        arguments.option("description", extra.description.as_ref());
        for (label, value) in labels {
            arguments
                .option("labels", value.or(is_upgrade.then(|| "null".into())).map(|value| format!("{label}={value}")));
        }
        let input = yaml::as_json(&Value::Object(target.values.clone()));
        let Some(transform) = transform else {
            return self.finish(arguments, target, Some(archive.into()), input).await;
        };
        let listener = post_render::Listener::new(&self.home)?;
        arguments.0.extend(listener.arguments());
        listener.serve_during(self.finish(arguments, target, Some(archive.into()), input), transform).await
    }

    pub async fn roll_back(&self, target: Target<'_>, revision: u32) -> Result<()> {
        let mut arguments = self.arguments("rollback", target);
        arguments.applying(target.extra);
        arguments.option("history-max", Some(self.max_history));
        self.finish(arguments, target, Some(revision.to_string().into()), String::new()).await.map(drop)
    }

    pub async fn uninstall(&self, target: Target<'_>) -> Result<()> {
        let mut arguments = self.arguments("uninstall", target);
        arguments.flags(&[("ignore-not-found", true)]);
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
        // Helm's time-out is per stage: hooks before, waiting, hooks after, and as much again to roll back.
        let stages = if target.extra.rollback_on_failure { 6 } else { 3 };
        let result = self.run(arguments.0, input, timeout * stages + timeout.min(OVERTIME)).await;
        result.map_err(|error| anyhow!(with_cure(redact::message(&format!("{error:#}"), target.values))))
    }
}

/// Whether Helm failed because the release does not fit its Secret, which no retry will change.
pub fn is_too_large(error: &str) -> bool {
    error.contains(TOO_LARGE)
}

fn with_cure(error: String) -> String {
    let cures = [
        (
            "duplicate entries for key",
            "the chart lists an entry twice, which server-side apply rejects; set extraargs server-side: \"false\"",
        ),
        (TOO_LARGE, "Helm keeps a release in one Secret of at most 1 MiB; make the chart or its values smaller"),
    ];
    match cures.iter().find(|(symptom, _)| error.contains(symptom)) {
        Some((_, cure)) => format!("{error} ({cure})"),
        None => error,
    }
}
