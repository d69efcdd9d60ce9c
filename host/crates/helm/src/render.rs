//! The Helm command lines. Users' text only ever follows `=` or `--`, and values go through standard input.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use shturval_api::{ExtraArgs, Version};
use shturval_artifacts::Archive;
use shturval_cluster::Cluster;
use shturval_policy::release::{ReleaseName, Verb};
use shturval_util::json::{self, Values};
use shturval_util::secrets::Secrets;
use shturval_util::{folder, yaml};
use tempfile::NamedTempFile;
use tokio::process::Command;

use crate::lookup_proxy::{LookupProxy, Observer};
use crate::payload::Payload;
use crate::process::{self, Helm};
use crate::{manifest, redact};

/// What `helm template` adds to an error. No command of ours has that flag.
const DEBUG_ADVICE: &str = "\n\nUse --debug flag to render out invalid YAML";

/// A chart to render, and what for.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The release that it is for.
    pub release: &'a ReleaseName,
    /// What `.Release` says is happening.
    pub verb: Verb,
    /// The chart.
    pub archive: &'a Archive,
    /// The user's values.
    pub values: &'a Values,
    /// The service's `extraargs`.
    pub extra: &'a ExtraArgs,
    /// What an error must not show, besides the secrets among the values.
    pub secrets: &'a Secrets,
}

/// What a chart is told about a cluster that Helm does not ask.
#[derive(Clone, Default)]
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

/// What a chart's `lookup` finds.
#[derive(Clone, Copy)]
enum Lookup<'a> {
    Real,
    Nothing,
    /// What the proxy with this kubeconfig answers.
    Proxied(&'a Path),
}

impl Helm {
    /// The revision that follows the one with the number `previous`, as Helm would store it.
    ///
    /// This is a dry run with Helm's storage driver `memory`. Templates see the real cluster through `lookup` and
    /// `.Capabilities`, but Helm has no client with which to write. Nor does it read the release or its objects, so it
    /// cannot fail on one that is broken, pending or of an unserved kind.
    pub async fn render(&self, request: Request<'_>, previous: u32) -> Result<Payload> {
        self.dry_run(request, previous, Lookup::Real).await
    }

    /// The objects and hooks of an upgrade in which `lookup` finds nothing. Unlike [`Self::template`], it tells the
    /// chart its true revision, and no API version that the cluster lacks. Helm cannot do the same for an install.
    pub async fn upgrade_without_lookup(&self, request: Request<'_>, previous: u32) -> Result<Vec<Value>> {
        let payload = self.dry_run(Request { verb: Verb::Upgrade, ..request }, previous, Lookup::Nothing).await?;
        objects_and_hooks(&payload, request)
    }

    /// The objects and hooks that [`Self::render`] would give. The `observer` sees all that `lookup` finds in the
    /// `cluster`.
    pub async fn render_observed(
        &self,
        request: Request<'_>,
        previous: u32,
        cluster: &Cluster,
        observer: Observer,
    ) -> Result<Vec<Value>> {
        let proxy = LookupProxy::bind(cluster, observer, &self.home).await?;
        let kubeconfig = proxy.kubeconfig().to_owned();
        let payload = proxy.serve(self.dry_run(request, previous, Lookup::Proxied(&kubeconfig))).await?;
        objects_and_hooks(&payload, request)
    }

    async fn dry_run(&self, request: Request<'_>, previous: u32, lookup: Lookup<'_>) -> Result<Payload> {
        let mode = if matches!(lookup, Lookup::Nothing) { "client" } else { "server" };
        let history = (request.verb == Verb::Upgrade).then(|| self.history_file(request.release, previous));
        let history = history.transpose().context("cannot write a temporary file for Helm")?;
        let mut flags = vec![format!("--dry-run={mode}"), "--output=json".into()];
        flags.extend(history.is_some().then(|| "--reset-values".into()));
        let mut command = self.command(&arguments(request.verb.name(), flags, request));
        command.env("HELM_DRIVER", "memory");
        command.env("HELM_MEMORY_DRIVER_DATA", history.as_ref().map_or(Path::new("/dev/null"), NamedTempFile::path));
        if let Lookup::Proxied(kubeconfig) = lookup {
            command.env("KUBECONFIG", kubeconfig).env_remove("HELM_KUBECONTEXT");
        }

        let payload = Payload::parse(&self.finish(command, request).await?).context("Helm has printed no release")?;
        // Its exit status alone is no proof that Helm has got its inputs whole.
        let (version, wanted) = (payload.chart()?.1, &request.archive.version);
        ensure!(
            Version::parse(&version) == Version::parse(wanted),
            "Helm has rendered version {version}, not {wanted}"
        );
        let is_whole = json::same_values(&payload.values()?, request.values);
        ensure!(is_whole, "what Helm has rendered does not have the values that it was given");
        Ok(payload)
    }

    /// The objects and hooks of a chart. No cluster is asked, so `lookup` finds nothing.
    pub async fn template(&self, request: Request<'_>, capabilities: &Capabilities) -> Result<Vec<Value>> {
        let mut flags: Vec<_> = capabilities.api_versions.iter().map(|it| format!("--api-versions={it}")).collect();
        flags.extend(capabilities.kube_version.iter().map(|version| format!("--kube-version={version}")));
        flags.extend((request.verb == Verb::Upgrade).then(|| "--is-upgrade".into()));
        flags.extend(request.extra.no_hooks.then(|| "--no-hooks".into()));
        let printed = self.finish(self.command(&arguments("template", flags, request)), request).await?;
        manifest::all_objects(&String::from_utf8_lossy(&printed))
    }

    /// All that an upgrade takes from the revision before it.
    fn history_file(&self, release: &ReleaseName, previous: u32) -> std::io::Result<NamedTempFile> {
        let mut file = folder::ensure(&self.home).and_then(NamedTempFile::new_in)?;
        let info = json!({"status": "deployed"});
        let history =
            json!([{"name": release.name, "namespace": release.namespace, "version": previous, "info": info}]);
        file.write_all(history.to_string().as_bytes())?;
        Ok(file)
    }

    async fn finish(&self, command: Command, request: Request<'_>) -> Result<Vec<u8>> {
        let Request { archive, values, extra, secrets, .. } = request;
        // Helm silently drops a last line that has no line feed and exactly fills its buffer.
        let input = yaml::as_json(&Value::Object(values.clone())) + "\n";
        let timeout = self.timeout.max(extra.timeout.unwrap_or_default());
        let printed = self.in_turn(archive.size, process::run(command, input, timeout)).await;
        let cause = |error: anyhow::Error| format!("{error:#}").replace(DEBUG_ADVICE, "");
        printed.map_err(|error| anyhow!(redact::message(&cause(error), values, secrets)))
    }
}

fn objects_and_hooks(payload: &Payload, request: Request) -> Result<Vec<Value>> {
    let mut objects = manifest::all_objects(&payload.manifest)?;
    objects.extend(payload.hook_objects().into_iter().filter(|_| !request.extra.no_hooks));
    Ok(objects)
}

fn arguments(verb: &str, mut flags: Vec<String>, Request { release, archive, extra, .. }: Request) -> Vec<OsString> {
    flags.extend(extra.skip_schema_validation.then(|| "--skip-schema-validation".into()));
    flags.extend([
        format!("--namespace={}", release.namespace),
        "--values=-".into(),
        "--".into(),
        release.name.clone(),
    ]);
    [verb.into()]
        .into_iter()
        .chain(flags.into_iter().map(OsString::from))
        .chain([archive.path.clone().into()])
        .collect()
}
