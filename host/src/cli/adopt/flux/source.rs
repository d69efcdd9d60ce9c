//! Where a HelmRelease's chart comes from: a HelmRepository, an OCIRepository, or a HelmChart that names the former.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use shturval_api::Constraint;

use crate::cli::adopt::arguments::Arguments;
use crate::cli::adopt::draft::{Draft, Source};
use crate::cli::adopt::fields::Fields;
use crate::cli::adopt::manifests::slug;
use crate::cli::input::Item;

const NEEDLESS: [&str; 5] = ["interval", "timeout", "type", "layerSelector", "reconcileStrategy"];

/// What a `sourceRef` or a `chartRef` names.
struct Reference {
    kind: String,
    namespace: String,
    name: String,
}

impl Reference {
    fn take(fields: &mut Fields, path: &str, home: &str) -> Option<Self> {
        let mut part = |key| fields.text(&format!("{path}.{key}"));
        part("apiVersion");
        Some(Self { kind: part("kind")?, name: part("name")?, namespace: part("namespace").unwrap_or(home.into()) })
    }

    /// An object that has no namespace yet may get any. Of several, the one nearest to the `user`'s file is meant.
    fn find<'a>(&self, items: &'a [Item], user: &Item) -> Option<&'a Item> {
        let is_there = |item: &Item| {
            [item.namespace(), user.namespace()].contains(&None) || item.namespace() == Some(&self.namespace)
        };
        let namesakes = items.iter().filter(|item| item.is(&self.kind, &self.name) && is_there(item));
        namesakes.max_by_key(|item| (item.namespace() == Some(&self.namespace), item.nearness(user)))
    }

    fn fields_of(&self, item: &Item) -> Fields {
        Fields::new(format!("{} {}: spec", self.kind, self.name), &item.value()["spec"])
    }
}

impl std::fmt::Display for Reference {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// Sets the repository, the chart and the version.
pub fn carry(item: &Item, spec: &mut Fields, items: &[Item], arguments: &Arguments, draft: &mut Draft) -> Result<()> {
    let home = draft.key.0.clone();
    match Reference::take(spec, "chartRef", &home) {
        None => from_template(item, spec, "chart.spec.", &home, (items, arguments), draft)?,
        Some(reference) => {
            let found = reference.find(items, item).with_context(|| format!("{reference} is not in the files"))?;
            let mut fields = reference.fields_of(found);
            match &*reference.kind {
                "OCIRepository" => from_registry(&mut fields, &reference.namespace, draft)?,
                "HelmChart" => from_template(found, &mut fields, "", &reference.namespace, (items, arguments), draft)?,
                _ => bail!("its chart is in {reference}, which is no repository"),
            }
            draft.name_the_rest(&fields, &NEEDLESS, &["ref", "values", "version"]);
        }
    }
    let url = draft.source.spec.as_ref().map_or("", |spec| shturval_util::json::text(&spec["url"]));
    if [url, &draft.spec.chart, &draft.spec.version].iter().any(|text| text.contains("${")) {
        bail!("Flux substitutes a variable in its source; give the objects as the cluster has them");
    }
    if Constraint::parse(&draft.spec.version).is_ok_and(|version| version.exact().is_none()) {
        draft
            .warnings
            .push("its version is a range, and the operator upgrades only once the installed one leaves it".into());
    }
    Ok(())
}

/// From the spec of a HelmChart, whose fields begin with `prefix`.
fn from_template(
    user: &Item,
    chart: &mut Fields,
    prefix: &str,
    home: &str,
    (items, arguments): (&[Item], &Arguments),
    draft: &mut Draft,
) -> Result<()> {
    let at = |field| format!("{prefix}{field}");
    let reference = Reference::take(chart, &at("sourceRef"), home).context("it names no source of a chart")?;
    if reference.kind != "HelmRepository" {
        bail!("its chart is in {reference}; publish it to a Helm repository or a registry first");
    }
    draft.spec.chart = chart.text(&at("chart")).context("it names no chart")?;
    draft.spec.version = chart.text(&at("version")).unwrap_or_default();
    // The chart's own file is the default.
    chart.take_if(&at("valuesFiles"), json!(["values.yaml"]));

    let given = arguments.repos.iter().find(|repo| repo.name == reference.name);
    draft.source = match (given, reference.find(items, user)) {
        (Some(given), _) => given.clone(),
        (None, Some(found)) => {
            let mut fields = reference.fields_of(found);
            let url = fields.text("url").with_context(|| format!("{reference} has no url"))?;
            let spec = access(&mut fields, &url, &reference.namespace, draft);
            draft.name_the_rest(&fields, &NEEDLESS, &[]);
            Source { name: reference.name.clone(), spec: Some(spec) }
        }
        (None, None) => {
            let name = slug(&reference.name);
            draft.warnings.push(format!(
                "{reference} is not in the files; create the ShturvalRepoConfig {name}, or give --repo {name}=URL"
            ));
            Source { name, spec: None }
        }
    };
    // In a registry, the name of a chart may have a path.
    if let (Some((path, name)), Some(spec)) = (draft.spec.chart.rsplit_once('/'), &mut draft.source.spec)
        && let Some(url) = spec["url"].as_str().filter(|url| url.starts_with("oci://"))
    {
        spec["url"] = format!("{}/{path}", url.trim_end_matches('/')).into();
        draft.spec.chart = name.into();
    }
    verification(chart, &at("verify"), &reference.namespace, draft);
    Ok(())
}

/// From the spec of an OCIRepository, whose address is that of one chart.
fn from_registry(fields: &mut Fields, namespace: &str, draft: &mut Draft) -> Result<()> {
    let url = fields.text("url").context("its OCIRepository has no url")?;
    let (parent, chart) = url.trim_end_matches('/').rsplit_once('/').context("its OCIRepository names no chart")?;
    let (range, tag) = (fields.text("ref.semver"), fields.text("ref.tag"));
    let version = range.or(tag.map(|tag| tag.replace('_', "+"))).filter(|version| Constraint::parse(version).is_ok());
    draft.holds.extend(version.is_none().then(|| "its OCIRepository names no version; set spec.version".into()));
    if version.is_some() && fields.text("ref.digest").is_some() {
        draft
            .warnings
            .push(format!("not carried over: {}; the chart is fetched by its version", fields.name("ref.digest")));
    }
    (draft.spec.chart, draft.spec.version) = (chart.into(), version.unwrap_or_default());
    draft.source = Source::at(parent, access(fields, parent, namespace, draft));
    verification(fields, "verify", namespace, draft);
    Ok(())
}

/// The spec of a repository, with what it takes to reach it.
fn access(fields: &mut Fields, url: &str, namespace: &str, draft: &mut Draft) -> Value {
    let mut spec = json!({"url": url});
    // A repository has one Secret, so a second is left, and named.
    if let Some(name) = fields.text("secretRef.name").or_else(|| fields.text("certSecretRef.name")) {
        spec["secretRef"] = json!({"namespace": namespace, "name": name});
    }
    if fields.flag("insecure") == Some(true) {
        spec["insecure"] = true.into();
    }
    if fields.flag("passCredentials") == Some(true) {
        draft.argument("pass-credentials", true);
    }
    fields.take_if("provider", "generic");
    spec
}

/// Only Cosign's keys can be carried over. Anything else is left, and named.
fn verification(fields: &mut Fields, path: &str, namespace: &str, draft: &mut Draft) {
    let is_cosign = fields.peek(path)["provider"].as_str().is_none_or(|provider| provider == "cosign");
    let Some(spec) = draft.source.spec.as_mut().filter(|_| is_cosign) else { return };
    if let Some(name) = fields.text(&format!("{path}.secretRef.name")) {
        fields.text(&format!("{path}.provider"));
        spec["verify"] = json!({"secretRef": {"namespace": namespace, "name": name}});
    }
}
