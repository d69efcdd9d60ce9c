//! The instant queries of Prometheus's HTTP API, which VictoriaMetrics, Thanos and Mimir have too.

use shturval_plugin_sdk::probing::HttpResponse;
use shturval_plugin_sdk::{Value, items, json, serde_json};

const QUERY_PATH: &str = "/api/v1/query";
/// Unless this is false, Thanos answers with success while a store is down. The others ignore it.
const PARTIAL: &str = "partial_response";

/// The answer to a query.
pub struct Answer {
    /// Without those that are NaN, which is what a ratio is while there is no traffic.
    pub samples: Vec<Sample>,
    /// Whether the server says that some of its storage did not answer.
    pub is_partial: bool,
}

/// One value of one series.
pub struct Sample {
    pub labels: Value,
    pub value: f64,
}

/// `base` may have a path prefix and parameters of its own.
pub fn query_url(base: &str, query: &str) -> String {
    let base = base.split('#').next().unwrap_or_default();
    let (path, parameters) = base.split_once('?').unwrap_or((base, ""));
    let path = path.trim_end_matches('/').trim_end_matches(QUERY_PATH);
    let has_chosen = parameters.contains(PARTIAL);
    let mut parameters = form_urlencoded::Serializer::new(parameters.to_owned());
    if !has_chosen {
        parameters.append_pair(PARTIAL, "false");
    }
    format!("{path}{QUERY_PATH}?{}", parameters.append_pair("query", query).finish())
}

/// What [`read`] goes by. The time of each sample is new in every reply.
pub fn decisive_paths() -> Vec<Vec<String>> {
    let paths = ["status", "isPartial", "data.resultType", "data.result.*.metric", "data.result.*.value.1"];
    paths.iter().map(|path| path.split('.').map(String::from).collect()).collect()
}

/// Fails with why the reply has no numbers.
pub fn read(response: &HttpResponse) -> Result<Answer, String> {
    let reply: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    if let Some(error) = reply["error"].as_str().filter(|_| reply["status"] == "error") {
        return Err(format!("the query has failed: {error}"));
    }
    if !response.is_success() || reply["status"] != "success" {
        return Err(format!("{}, and no result of a query", crate::reply::describe(response.status)));
    }
    let result = &reply["data"]["result"];
    let points: Vec<(&Value, &Value)> = match reply["data"]["resultType"].as_str().unwrap_or_default() {
        "scalar" => vec![(&Value::Null, result)],
        "vector" => items(result).iter().map(|series| (&series["metric"], &series["value"])).collect(),
        "matrix" => return Err("the query gives a range of values; sum it up, as max_over_time does".into()),
        other => return Err(format!("the query gives a result of the type {other:?}, and no number")),
    };
    let mut samples = Vec::new();
    for (labels, point) in points {
        let value: f64 = point[1].as_str().and_then(|text| text.parse().ok()).ok_or("a series has no number")?;
        let labels = if labels.is_object() { labels.clone() } else { json!({}) };
        samples.extend((!value.is_nan()).then_some(Sample { labels, value }));
    }
    Ok(Answer { samples, is_partial: reply["isPartial"] == true })
}

impl Sample {
    /// Such as `0.2 for {code="500"}`.
    pub fn describe(&self) -> String {
        let labels = self.labels.as_object().into_iter().flatten().map(|(name, value)| format!("{name}={value}"));
        match labels.collect::<Vec<_>>().join(", ") {
            labels if labels.is_empty() => self.value.to_string(),
            labels => format!("{} for {{{labels}}}", self.value),
        }
    }
}
