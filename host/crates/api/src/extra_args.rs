//! `spec.extraargs`: an allow-list, so that a service can never hand Helm a file, a server or a program.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use shturval_util::{text, units};

/// The bytes of `description` that are kept. Helm stores it with every revision.
const MAX_DESCRIPTION: usize = 512;

/// The flags of `helm install` and `helm upgrade`, in Helm 3 or 4, that bear on the result and are not carried out.
const UNSUPPORTED: &str = "ca-file cert-file dependency-update devel dry-run enable-dns f g generate-name \
    history-max insecure-skip-tls-verify key-file keyring kube-apiserver kube-as-group kube-as-user kube-ca-file \
    kube-context kube-insecure-skip-tls-verify kube-tls-server-name kube-token kubeconfig l labels n name-template \
    namespace password plain-http post-renderer post-renderer-args recreate-pods registry-config \
    render-subchart-notes replace repo repository-config reset-then-reuse-values reuse-values set set-file set-json \
    set-literal set-string username values verify version";
/// The same for `helm uninstall`.
const UNSUPPORTED_IN_UNINSTALL: &str = "cascade dry-run keep-history";

/// A service's `spec.extraargs`, parsed. The default is what an empty map means.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExtraArgs {
    /// Helm's time-out for this service. None leaves it to the operator's `--helm-timeout`.
    pub timeout: Option<Duration>,
    /// Helm's wait strategy: `watcher`, `hookOnly` or `legacy`. None if no wait was asked for.
    pub wait: Option<&'static str>,
    /// Whether a wait also lasts until the release's Jobs are complete.
    pub wait_for_jobs: bool,
    /// Whether a failed attempt is undone. Set by `atomic` or `rollback-on-failure`.
    pub rollback_on_failure: bool,
    /// Whether the objects that a failed upgrade created are deleted.
    pub cleanup_on_fail: bool,
    /// Whether the chart's own Helm hooks are skipped. Plugins' hooks still run.
    pub no_hooks: bool,
    /// Whether the chart's `crds/` is left out.
    pub skip_crds: bool,
    /// Whether Helm skips checking the values against the chart's `values.schema.json`.
    pub skip_schema_validation: bool,
    /// Whether every unknown field is dropped, even one that looks like a typo in the values.
    pub disable_openapi_validation: bool,
    /// Whether Helm may take over existing objects that do not belong to the release.
    pub take_ownership: bool,
    /// Set by `server-side: "false"`.
    pub client_side: bool,
    /// Set by `server-side: "true"`: what server-side apply refuses is not tried client-side.
    pub server_side_only: bool,
    /// Whether Helm replaces objects instead of patching them. Set by `force` or `force-replace`.
    pub force_replace: bool,
    /// Set by `create-namespace: "false"`: the release's namespace must exist already.
    pub never_create_namespace: bool,
    /// Text for `helm history`, as one line. None leaves Helm's own.
    pub description: Option<String>,
    /// Whether the repository's credentials are also sent for an archive that is on another host.
    pub pass_credentials: bool,
    /// The keys that are not on the list, each with whether it asks for more than Helm's default.
    unknown: Vec<(String, bool)>,
}

impl ExtraArgs {
    /// Reads the map, whose keys may have leading dashes. A bad value is an error; an unknown key is not.
    pub fn parse(arguments: &BTreeMap<String, String>) -> Result<Self> {
        let mut parsed = Self::default();
        for (key, value) in arguments {
            // A key may have its value in it, as on a command line.
            let (key, value) = key.split_once(['=', ' ']).unwrap_or((key, value));
            parsed.take(key.trim_start_matches('-'), value).with_context(|| format!("extraargs.{key}"))?;
        }
        Ok(parsed)
    }

    fn take(&mut self, key: &str, value: &str) -> Result<()> {
        match key {
            // Helm's own flag needs a unit, but Helm 2 took seconds and manifests outlive tools.
            "timeout" => {
                let timeout = units::parse_duration(value)
                    .or_else(|error| units::parse_duration(&format!("{value}s")).or(Err(error)))?;
                ensure!(!timeout.is_zero(), "must be longer than 0");
                self.timeout = Some(timeout);
            }
            "wait" => {
                let named = ["watcher", "hookOnly", "legacy"].into_iter().find(|strategy| *strategy == value);
                self.wait = if named.is_some() { named } else { flag(value)?.then_some("watcher") };
            }
            "wait-for-jobs" => self.wait_for_jobs = flag(value)?,
            "atomic" | "rollback-on-failure" => self.rollback_on_failure = flag(value)?,
            "cleanup-on-fail" => self.cleanup_on_fail = flag(value)?,
            "no-hooks" => self.no_hooks = flag(value)?,
            "skip-crds" => self.skip_crds = flag(value)?,
            "skip-schema-validation" => self.skip_schema_validation = flag(value)?,
            "disable-openapi-validation" => self.disable_openapi_validation = flag(value)?,
            "take-ownership" => self.take_ownership = flag(value)?,
            "server-side" if value == "auto" => {}
            "server-side" => (self.server_side_only, self.client_side) = (flag(value)?, !flag(value)?),
            "force" | "force-replace" => self.force_replace = flag(value)?,
            "create-namespace" => self.never_create_namespace = !flag(value)?,
            "description" => self.description = Some(text::one_line(value, MAX_DESCRIPTION)),
            "pass-credentials" => self.pass_credentials = flag(value)?,
            _ => {
                let is_off = flag(value).is_ok_and(|is_on| !is_on);
                let is_default = is_off || matches!((key, value), ("dry-run", "none") | ("cascade", "background"));
                self.unknown.push((key.into(), !is_default));
            }
        }
        Ok(())
    }

    /// Names the keys that are not on the list, but not their values: one may be a password.
    pub fn warning(&self) -> Option<String> {
        let keys = text::listed(self.unknown.iter().map(|(key, _)| key), 10, ", ");
        let ignored =
            (!keys.is_empty()).then(|| format!("extraargs that are not on the allow-list are ignored: {keys}"));
        self.bar_to_deploy().or(self.bar_to_uninstall()).or(ignored)
    }

    /// Why no install or upgrade may be made: it would not be the one that is asked for.
    pub fn bar_to_deploy(&self) -> Option<String> {
        self.bar(UNSUPPORTED, "install or upgrade")
    }

    /// The same for an uninstall.
    pub fn bar_to_uninstall(&self) -> Option<String> {
        self.bar(UNSUPPORTED_IN_UNINSTALL, "uninstall")
    }

    fn bar(&self, flags: &str, change: &str) -> Option<String> {
        let is_barred = |(key, is_set): &&(String, bool)| *is_set && flags.split_whitespace().any(|flag| flag == key);
        let keys = text::listed(self.unknown.iter().filter(is_barred).map(|(key, _)| key), 10, ", ");
        (!keys.is_empty()).then(|| {
            format!("extraargs has flags of Helm's that are not carried out, so there is no {change} with them: {keys}")
        })
    }

    /// Whether objects are applied server-side, as they are unless that is turned off or they are replaced.
    pub fn is_server_side(&self) -> bool {
        !self.client_side && !self.force_replace
    }

    /// Adds the wait that `rollback_on_failure` implies: only waiting for the objects shows whether they failed.
    pub fn with_implied_wait(self) -> Self {
        let is_implied = self.rollback_on_failure && self.wait.is_none_or(|strategy| strategy == "hookOnly");
        Self { wait: if is_implied { Some("watcher") } else { self.wait }, ..self }
    }

    /// Keeps that wait, and leaves it to the caller to go back after a failure.
    pub fn without_rollback(self) -> Self {
        Self { rollback_on_failure: false, ..self.with_implied_wait() }
    }

    /// Turns off waiting, and the undoing of a failed attempt.
    /// For the operator's own release: Helm would wait for the Pod that replaces the one that it runs in.
    pub fn without_waiting(self) -> Self {
        Self { wait: None, wait_for_jobs: false, rollback_on_failure: false, cleanup_on_fail: false, ..self }
    }
}

fn flag(value: &str) -> Result<bool> {
    match value.to_ascii_lowercase().as_str() {
        "" | "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => bail!("{value:?} is not true or false"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(pairs: &[(&str, &str)]) -> Result<ExtraArgs> {
        ExtraArgs::parse(&pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect())
    }

    #[test]
    fn keys_take_dashes_and_aliases() {
        let args =
            parse(&[("--atomic=true", ""), ("-wait", "true"), ("timeout", "90"), ("server-side", "false")]).unwrap();
        assert!(args.rollback_on_failure && args.client_side);
        assert_eq!((args.wait, args.timeout), (Some("watcher"), Some(Duration::from_secs(90))));
    }

    #[test]
    fn a_flag_that_would_change_the_result_bars_the_change() {
        for (key, value, bars) in [
            ("verify", "true", [true, false]),
            ("--set a=b", "", [true, false]),
            ("dry-run", "server", [true, true]),
            ("cascade", "orphan", [false, true]),
            ("verify", "False", [false, false]),
            ("debug", "true", [false, false]),
            ("colour-of-the-day", "", [false, false]),
        ] {
            let args = parse(&[(key, value)]).unwrap();
            assert_eq!([args.bar_to_deploy().is_some(), args.bar_to_uninstall().is_some()], bars, "{key}");
        }
    }

    #[test]
    fn an_unknown_key_warns_without_its_value_and_a_bad_value_fails() {
        let warning = parse(&[("--password", "hunter2")]).unwrap().warning().unwrap();
        assert!(warning.ends_with(": password"), "{warning}");
        assert_eq!(
            format!("{:#}", parse(&[("wait", "maybe")]).unwrap_err()),
            "extraargs.wait: \"maybe\" is not true or false"
        );
    }
}
