//! The mutating and validating webhooks, at kubebuilder's paths. They fail open, so the controllers rely on neither.

use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use http::StatusCode;
use kube::core::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use kube::core::object::HasSpec;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use shturval_api::rules::{self, Finding, Known};
use shturval_api::{Kind, Patch, Repo, Service, ShturvalPlugin, has_finalizer, names};
use shturval_cluster::{Cluster, Lenient};
use shturval_helm::Storage;
use shturval_metrics::METRICS;
use shturval_policy::release::{Record, ReleaseName};
use shturval_util::text;

/// Well within the webhook's own time-out. What cannot be looked up in this time earns no warning.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// Of one error or warning, in bytes.
const MAX_LINE: usize = 1000;

type Request<K> = AdmissionRequest<Lenient<K>>;

/// Answers the webhook at `/VERB-ops-shturval-tech-VERSION-KIND`.
pub async fn review(
    State(cluster): State<Cluster>,
    Path(webhook): Path<String>,
    body: Bytes,
) -> Result<Json<AdmissionReview<DynamicObject>>, StatusCode> {
    let (verb, rest) = webhook.split_once("-ops-shturval-tech-").ok_or(StatusCode::NOT_FOUND)?;
    let Some(("v1alpha1" | "v1beta1" | "v1beta2", kind)) = rest.split_once('-') else {
        return Err(StatusCode::NOT_FOUND);
    };
    let response = match (verb, kind) {
        ("mutate", "shturvalserviceconfig") => mirror_class(&parse(&body)?),
        ("mutate", "shturvalservicepatch") => AdmissionResponse::from(&parse::<Patch>(&body)?),
        ("mutate", "shturvalrepoconfig") => AdmissionResponse::from(&parse::<Repo>(&body)?),
        ("mutate", "shturvalplugin") => AdmissionResponse::from(&parse::<ShturvalPlugin>(&body)?),
        ("validate", "shturvalserviceconfig") => validate_service(&cluster, &parse(&body)?).await,
        ("validate", "shturvalservicepatch") => validate_patch(&cluster, &parse(&body)?).await,
        ("validate", "shturvalrepoconfig") => {
            let request = parse::<Repo>(&body)?;
            verdict(&request, request.object.as_ref().and_then(|repo| rules::repo(&repo.0)))
        }
        ("validate", "shturvalplugin") => {
            let request = parse::<ShturvalPlugin>(&body)?;
            verdict(&request, request.object.iter().flat_map(|plugin| rules::plugin_findings(&plugin.0.spec)))
        }
        _ => return Err(StatusCode::NOT_FOUND),
    };
    METRICS.webhook_answered(&format!("/{webhook}"), "200");
    Ok(Json(response.into_review()))
}

fn parse<K: Resource<DynamicType = ()>>(body: &[u8]) -> Result<Request<K>, StatusCode>
where
    Lenient<K>: DeserializeOwned,
{
    let review: AdmissionReview<Lenient<K>> = serde_json::from_slice(body).or(Err(StatusCode::BAD_REQUEST))?;
    review.try_into().or(Err(StatusCode::BAD_REQUEST))
}

fn keeps_spec<K: Resource<DynamicType = ()> + HasSpec<Spec: Serialize>>(request: &Request<K>) -> bool {
    let spec = |Lenient(object): &Lenient<K>| {
        json!([object.spec(), ([names::UNREADABLE, names::WANTED_RELEASE].map(|key| object.annotations().get(key)))])
    };
    request.object.as_ref().map(spec) == request.old_object.as_ref().map(spec)
}

fn mirror_class(request: &Request<Service>) -> AdmissionResponse {
    let allowed = AdmissionResponse::from(request);
    let Some(Lenient(service)) = request.object.as_ref() else { return allowed };
    let mut labels = service.labels().clone();
    match rules::class_label(service) {
        Some(class) => labels.insert(names::CLASS_LABEL.into(), class.into()),
        None => labels.remove(names::CLASS_LABEL),
    };
    if labels == *service.labels() {
        return allowed;
    }
    let patch = serde_json::from_value(json!([{"op": "add", "path": "/metadata/labels", "value": labels}]));
    patch.ok().and_then(|patch| allowed.clone().with_patch(patch).ok()).unwrap_or(allowed)
}

/// An update that leaves the spec alone is never denied: a finalizer must always be able to go.
fn verdict<K>(request: &Request<K>, findings: impl IntoIterator<Item = Finding>) -> AdmissionResponse
where
    K: Resource<DynamicType = ()> + HasSpec<Spec: Serialize>,
{
    let may_deny = !keeps_spec(request);
    let (errors, warnings): (Vec<_>, Vec<_>) = findings.into_iter().partition(|finding| finding.is_error() && may_deny);
    let line = |finding: &Finding| text::one_line(&finding.to_string(), MAX_LINE);
    let mut response = AdmissionResponse::from(request);
    response.warnings = Some(warnings.iter().map(line).collect());
    if !errors.is_empty() {
        response = response.deny(errors.iter().map(line).collect::<Vec<_>>().join("; "));
        response.result.code = StatusCode::FORBIDDEN.as_u16();
    }
    response
}

async fn validate_service(cluster: &Cluster, request: &Request<Service>) -> AdmissionResponse {
    let Some(Lenient(service)) = &request.object else { return request.into() };
    let mut findings = rules::service(service);
    findings.extend(rules::unreadable(&service.metadata));
    findings.extend(service.lost_nulls().map(|lost| Finding::warning("/spec/customvalues", lost)));
    if !keeps_spec(request) {
        let lookup = surroundings(cluster, service, request.old_object.as_ref().map(|old| &old.0));
        findings.extend(tokio::time::timeout(LOOKUP_TIMEOUT, lookup).await.unwrap_or_default());
    }
    verdict(request, findings)
}

async fn validate_patch(cluster: &Cluster, request: &Request<Patch>) -> AdmissionResponse {
    let Some(Lenient(patch)) = &request.object else { return request.into() };
    let mut findings = Vec::from_iter(patch.lost_nulls().map(|lost| Finding::warning("/spec/customvalues", lost)));
    findings.extend(rules::values_from(&patch.spec.values_from));
    findings.extend(rules::unreadable(&patch.metadata));
    if !keeps_spec(request)
        && let Ok(services) =
            tokio::time::timeout(LOOKUP_TIMEOUT, existing::<Service>(cluster, &[patch.target().into()])).await
    {
        findings.extend(rules::patch_references(patch, &Known { services, ..Known::default() }));
    }
    verdict(request, findings)
}

async fn surroundings(cluster: &Cluster, service: &Service, old: Option<&Service>) -> Vec<Finding> {
    let mut findings = Vec::new();
    // A service whose release is another's has to be able to name a different one.
    let old = old.filter(|old| !is_barred(old));
    let refusal = old.and_then(|old| rules::namespace_move(old, service).or(rules::release_rename(old, service)));
    if let Some((old, refusal)) = old.zip(refusal) {
        let records = Storage::new(cluster, &ReleaseName::of(old)).list().await.unwrap_or_default();
        findings.extend(records.last().is_some_and(Record::is_present).then_some(refusal));
    }
    let repos = existing::<Repo>(cluster, std::slice::from_ref(&service.spec.reponame)).await;
    let known = Known { repos, services: existing::<Service>(cluster, &service.spec.dependency).await };
    findings.into_iter().chain(rules::service_references(service, &known)).collect()
}

fn is_barred(service: &Service) -> bool {
    !service.is_located() && service.status.is_some() && !has_finalizer(service)
}

/// In doubt, a name exists.
async fn existing<K: kube::Resource<DynamicType = ()>>(
    cluster: &Cluster,
    names: &[String],
) -> std::collections::BTreeSet<String> {
    let mut known = std::collections::BTreeSet::new();
    for name in names {
        let reply = cluster.metadata(&Kind::of::<K>(false).at("", name)).await;
        known.extend((!matches!(reply, Ok(None))).then(|| name.clone()));
    }
    known
}
