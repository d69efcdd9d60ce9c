//! The mutating and validating webhooks, at kubebuilder's paths. They fail open, so the controllers rely on neither.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use kube::ResourceExt;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::api::rules::{self, Finding, Known};
use crate::api::{Patch, Repo, Service, ShturvalPlugin, crds, names};
use crate::cluster::{Cluster, Kind, Lenient, METADATA, found};
use crate::helm::{Record, ReleaseName};
use crate::json::text;
use crate::metrics::METRICS;

/// Well within the webhook's own time-out. What cannot be looked up in this time earns no warning.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
pub struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    object: Option<Box<RawValue>>,
    old_object: Option<Box<RawValue>>,
}

impl Request {
    /// The new object, and the old one if there is one. What does not parse is left to the schema.
    fn objects<K>(&self) -> Option<(K, Option<K>)>
    where
        Lenient<K>: DeserializeOwned,
    {
        let parse = |raw: &Option<Box<RawValue>>| {
            serde_json::from_str::<Lenient<K>>(raw.as_ref()?.get()).ok().map(|object| object.0)
        };
        Some((parse(&self.object)?, parse(&self.old_object)))
    }

    fn keeps_spec(&self) -> bool {
        #[derive(Deserialize)]
        struct WithSpec {
            spec: Box<RawValue>,
        }
        let spec = |raw: &Option<Box<RawValue>>| {
            serde_json::from_str::<WithSpec>(raw.as_ref()?.get()).ok().map(|it| it.spec.get().to_owned())
        };
        spec(&self.object) == spec(&self.old_object)
    }
}

pub async fn review(
    State(cluster): State<Cluster>,
    Path(webhook): Path<String>,
    Json(Review { request }): Json<Review>,
) -> Result<Json<Value>, StatusCode> {
    let (verb, rest) = webhook.split_once("-ops-shturval-tech-").ok_or(StatusCode::NOT_FOUND)?;
    let (_, kind) = rest
        .split_once('-')
        .filter(|(version, _)| ["v1alpha1", "v1beta1", "v1beta2"].contains(version))
        .ok_or(StatusCode::NOT_FOUND)?;
    let names = crds::ALL
        .iter()
        .map(|crd| &crd["spec"]["names"])
        .find(|names| names["singular"] == kind)
        .ok_or(StatusCode::NOT_FOUND)?;
    let mut response = match verb {
        "mutate" if names["kind"] == "ShturvalServiceConfig" => {
            mirror_class(&request).unwrap_or(json!({"allowed": true}))
        }
        "mutate" => json!({"allowed": true}),
        "validate" => {
            verdict(findings(&cluster, text(&names["kind"]), &request).await.unwrap_or_default(), request.keeps_spec())
        }
        _ => return Err(StatusCode::NOT_FOUND),
    };
    response["uid"] = request.uid.into();
    METRICS.webhook_answered(&format!("/{webhook}"), "200");
    Ok(Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})))
}

fn mirror_class(request: &Request) -> Option<Value> {
    let (service, _) = request.objects::<Service>()?;
    let mut labels = service.labels().clone();
    match rules::class_label(&service) {
        Some(class) => labels.insert(names::CLASS_LABEL.into(), class.into()),
        None => labels.remove(names::CLASS_LABEL),
    };
    let patch = json!([{"op": "add", "path": "/metadata/labels", "value": labels}]).to_string();
    (labels != *service.labels())
        .then(|| json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)}))
}

/// An update that leaves the spec alone is never denied: a finalizer must always be able to go.
fn verdict(findings: Vec<Finding>, keeps_spec: bool) -> Value {
    let (errors, warnings): (Vec<_>, Vec<_>) = findings.iter().partition(|finding| finding.is_error() && !keeps_spec);
    let lines = |findings: Vec<&Finding>| {
        findings.iter().map(|finding| crate::text::one_line(&finding.to_string(), 1000)).collect::<Vec<_>>()
    };
    match errors.is_empty() {
        true => json!({"allowed": true, "warnings": lines(warnings)}),
        false => {
            json!({"allowed": false, "warnings": lines(warnings), "status": {"code": 403, "message": lines(errors).join("; ")}})
        }
    }
}

async fn findings(cluster: &Cluster, kind: &str, request: &Request) -> Option<Vec<Finding>> {
    let is_news = !request.keeps_spec();
    match kind {
        "ShturvalServiceConfig" => {
            let (service, old) = request.objects::<Service>()?;
            let mut findings = rules::service(&service);
            findings.extend(rules::unreadable(&service.metadata));
            if is_news {
                findings.extend(
                    tokio::time::timeout(LOOKUP_TIMEOUT, surroundings(cluster, &service, old.as_ref()))
                        .await
                        .unwrap_or_default(),
                );
            }
            Some(findings)
        }
        "ShturvalServicePatch" => {
            let (patch, _) = request.objects::<Patch>()?;
            let mut findings: Vec<_> =
                patch.lost_deletions().map(|lost| Finding::warning("/spec/customvalues", lost)).into_iter().collect();
            findings.extend(rules::unreadable(&patch.metadata));
            if is_news
                && let Ok(services) =
                    tokio::time::timeout(LOOKUP_TIMEOUT, existing::<Service>(cluster, &[patch.target().into()])).await
            {
                findings.extend(rules::patch_references(&patch, &Known { services, ..Known::default() }));
            }
            Some(findings)
        }
        "ShturvalRepoConfig" => Some(rules::repo(&request.objects::<Repo>()?.0).into_iter().collect()),
        _ => Some(rules::plugin(&request.objects::<ShturvalPlugin>()?.0.spec)),
    }
}

async fn surroundings(cluster: &Cluster, service: &Service, old: Option<&Service>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some((old, refusal)) = old.and_then(|old| Some((old, rules::namespace_move(old, service)?))) {
        let records = ReleaseName::new(old.location(), old.name()).list(cluster).await.unwrap_or_default();
        findings.extend(records.last().is_some_and(Record::is_present).then_some(refusal));
    }
    let repos = existing::<Repo>(cluster, std::slice::from_ref(&service.spec.reponame)).await;
    let known = Known { repos, services: existing::<Service>(cluster, &service.spec.dependency).await };
    findings.into_iter().chain(rules::service_references(service, &known)).collect()
}

/// In doubt, a name exists.
async fn existing<K: kube::Resource<DynamicType = ()>>(
    cluster: &Cluster,
    names: &[String],
) -> std::collections::BTreeSet<String> {
    let mut known = std::collections::BTreeSet::new();
    for name in names {
        let reply = found(cluster.read::<IgnoredAny>(&Kind::of::<K>(false).at("", name).path(), METADATA).await);
        known.extend((!matches!(reply, Ok(None))).then(|| name.clone()));
    }
    known
}
