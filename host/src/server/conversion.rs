//! `/convert`. Our versions have one schema, and our own CRDs need no webhook; a standard installation's may call it.

use std::collections::BTreeMap;

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use shturval_metrics::METRICS;

/// Its fields stay text, so that nothing in them can change. kube's own envelope would parse them, and one object that
/// nests deeper than the parser goes would then fail the list of all.
type Object = BTreeMap<String, Box<RawValue>>;

/// A ConversionReview, which is read with its request and written with its response.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    api_version: String,
    kind: String,
    #[serde(skip_serializing)]
    request: Request,
    #[serde(skip_deserializing)]
    response: Response,
}

#[derive(Default, Deserialize)]
struct Request {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    desired_api_version: Box<RawValue>,
    objects: Vec<Object>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    uid: String,
    result: Value,
    converted_objects: Vec<Object>,
}

pub async fn convert(Json(mut review): Json<Review>) -> Json<Review> {
    let Request { uid, desired_api_version, mut objects } = std::mem::take(&mut review.request);
    for object in &mut objects {
        object.insert("apiVersion".into(), desired_api_version.clone());
    }
    review.response = Response { uid, result: json!({"status": "Success"}), converted_objects: objects };
    METRICS.webhook_answered("/convert", "200");
    Json(review)
}
