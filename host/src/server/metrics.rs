//! `/metrics`, for callers whom the API server knows and allows to get that path.

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};
use k8s_openapi::api::authentication::v1::TokenReview;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use serde_json::json;
use shturval_api::Kind;
use shturval_cluster::Cluster;
use shturval_metrics::METRICS;

/// The content type of the reply.
const FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The route of the metrics. Without a cluster to ask, anybody may read them.
pub fn metrics(guard: Option<Cluster>) -> Router {
    let serve = async |State(guard): State<Option<Cluster>>, headers: HeaderMap| {
        if let Some(cluster) = guard {
            authorise(&cluster, &headers).await?;
        }
        Ok::<_, StatusCode>(([(CONTENT_TYPE, FORMAT)], METRICS.encode()))
    };
    Router::new().route("/metrics", get(serve)).with_state(guard)
}

async fn authorise(cluster: &Cluster, headers: &HeaderMap) -> Result<(), StatusCode> {
    let credentials = headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok()?.split_once(' '));
    let (_, token) =
        credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or(StatusCode::UNAUTHORIZED)?;
    let ask = async |kind: std::sync::Arc<Kind>, spec| {
        let reply = cluster.create(&kind, "", &json!({"spec": spec})).await;
        reply
            .inspect_err(|error| tracing::warn!(%error, "cannot check a caller of /metrics"))
            .or(Err(StatusCode::INTERNAL_SERVER_ERROR))
    };
    let review = ask(Kind::of::<TokenReview>(false), json!({"token": token})).await?;
    if review["status"]["authenticated"] != true {
        return Err(StatusCode::UNAUTHORIZED);
    }
    let (user, wanted) = (&review["status"]["user"], json!({"path": "/metrics", "verb": "get"}));
    let question = json!({"user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"], "nonResourceAttributes": wanted});
    let access = ask(Kind::of::<SubjectAccessReview>(false), question).await?;
    if access["status"]["allowed"] == true { Ok(()) } else { Err(StatusCode::FORBIDDEN) }
}
