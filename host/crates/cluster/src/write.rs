//! Writes one object of a change in Helm's name: by server-side apply, or another way if only that objects.

use std::time::{Duration, Instant};

use serde_json::Value;
use shturval_policy::managers;
use shturval_policy::plan::{Method, Write};

use crate::apply::unite_owners;
use crate::client::Cluster;
use crate::error::{ApiError, ApiResult};
use crate::request::Writer;

/// For how long an API server may go by the old schema of a CRD that has just been written. A field that it drops
/// meanwhile would be lost.
const SCHEMA_LAG: Duration = Duration::from_secs(3);
/// What the list of them follows in the refusal of a strict write.
const UNKNOWN_FIELDS: &str = "strict decoding error: ";

/// A write that has gone through.
pub struct Written {
    /// After the dry run of a write that has suspects, the object as it would be.
    pub object: Value,
    /// Why it was not written as its method first asks. It may quote a secret.
    pub fallback: Option<String>,
}

/// Makes the write, or only tries it.
pub async fn send(cluster: &Cluster, write: &Write, dry_run: bool) -> ApiResult<Written> {
    let is_apply = write.method.is_apply() && !write.address.name.is_empty();
    // An apply removes only the fields that it alone owns.
    let needs_hand_over = |live: &&Value| is_apply && managers::united(live, write.data_fields(live)).is_some();
    let to_hand_over = write.live.as_deref().filter(needs_hand_over);
    let first_choice = async {
        if let Some(live) = to_hand_over.filter(|_| !dry_run) {
            unite_owners(cluster, &write.address, live.clone(), |live| write.data_fields(live)).await?;
        }
        once_schema_is_current(cluster, write, is_apply, dry_run).await
    };
    let refusal = match first_choice.await {
        Ok(object) => return Ok(Written { object, fallback: None }),
        Err(refusal) => refusal,
    };
    if !is_apply {
        return leniently(cluster, write, refusal, dry_run).await;
    }
    // A policy may object to a field that is to go. The hand-over still has that, and so has a dry run without it.
    let may_be_about_old_fields = to_hand_over.is_some() && !refusal.is_passing();
    // If the object is valid by itself, the fault is in what the apply has merged it with.
    if write.method == Method::Apply && (misfits(&refusal) || may_be_about_old_fields) {
        return match strictly(cluster, write, dry_run).await {
            Ok(object) => Ok(Written { object, fallback: Some(format!("server-side apply refuses it: {refusal}")) }),
            Err(refusal) => leniently(cluster, write, refusal, dry_run).await,
        };
    }
    // An apply answers a malformed quantity as it does an outage. A plain write tells the two apart.
    if refusal.code == 500
        && let Err(verdict) = strictly(cluster, write, true).await
        && verdict.code == 400
        && !verdict.message.contains(UNKNOWN_FIELDS)
    {
        return Err(verdict);
    }
    Err(refusal)
}

/// An apply or a strict write, which is sent again while the API server may go by an old schema.
async fn once_schema_is_current(cluster: &Cluster, write: &Write, is_apply: bool, dry_run: bool) -> ApiResult<Value> {
    let may_have_new_schema = !dry_run && write.address.kind.group().contains('.');
    let deadline = Instant::now() + if may_have_new_schema { SCHEMA_LAG } else { Duration::ZERO };
    loop {
        let result =
            if is_apply { apply(cluster, write, dry_run).await } else { strictly(cluster, write, dry_run).await };
        match result {
            Err(error) if misfits(&error) && Instant::now() < deadline => tokio::time::sleep(SCHEMA_LAG / 10).await,
            result => return result,
        }
    }
}

/// Whether the object does not fit the schema that the API server has.
fn misfits(error: &ApiError) -> bool {
    error.defies_apply() || error.code == 422 || error.message.contains(UNKNOWN_FIELDS)
}

async fn apply(cluster: &Cluster, write: &Write, dry_run: bool) -> ApiResult<Value> {
    let (address, writer) = (&write.address, Writer::helm(dry_run));
    if dry_run && !write.suspects.is_empty() {
        return cluster.apply(address, &write.object, writer).await;
    }
    cluster.apply_briefly(address, &write.object, writer).await.map(|_| Value::Null)
}

/// The body of a create or an update.
async fn plain_body(cluster: &Cluster, write: &Write) -> ApiResult<Value> {
    // Since the survey, the object's status may have moved on, or its fields have been handed over.
    let live = match write.live {
        Some(_) => cluster.get(&write.address).await?.map(Into::into),
        None => None,
    };
    Ok(Write { live, ..write.clone() }.plain())
}

/// A create or an update that fails on an unknown field.
async fn strictly(cluster: &Cluster, write: &Write, dry_run: bool) -> ApiResult<Value> {
    cluster.write_strictly(&write.address, &plain_body(cluster, write).await?, Writer::helm(dry_run)).await
}

/// What follows the `refusal` of that: the unknown fields are dropped, if they are the chart's own.
async fn leniently(cluster: &Cluster, write: &Write, refusal: ApiError, dry_run: bool) -> ApiResult<Written> {
    let Some((_, fields)) = refusal.message.split_once(UNKNOWN_FIELDS) else { return Err(refusal) };
    if let Some(field) = write.typo(fields) {
        let message = format!(
            "it has the unknown field {field}, which is named like a key of the service's values; correct that key, or \
             have the field dropped with extraargs disable-openapi-validation: \"true\""
        );
        return Err(ApiError { code: 400, message });
    }
    let object =
        cluster.write_plainly(&write.address, &plain_body(cluster, write).await?, Writer::helm(dry_run)).await?;
    Ok(Written { object, fallback: Some(format!("the API server drops what it does not know: {fields}")) })
}
