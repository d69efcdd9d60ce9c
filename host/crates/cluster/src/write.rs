//! Writes one object of a change in Helm's name: by server-side apply, or another way if only that objects.

use serde_json::Value;
use shturval_policy::managers;
use shturval_policy::plan::{Method, Write};

use crate::apply::unite_owners;
use crate::client::Cluster;
use crate::error::{ApiError, ApiResult};
use crate::request::Writer;

/// A write that has gone through.
pub struct Written {
    /// The object as the API server has it now, or would after a dry run.
    pub object: Value,
    /// Why it was not written as its method first asks. It may quote a secret.
    pub fallback: Option<String>,
}

/// Makes the write, or only tries it.
pub async fn send(cluster: &Cluster, write: &Write, dry_run: bool) -> ApiResult<Written> {
    // An apply needs a name.
    if matches!(write.method, Method::Merge | Method::Replace) || write.address.name.is_empty() {
        return plainly(cluster, write, dry_run).await;
    }
    if !dry_run {
        hand_fields_over(cluster, write).await;
    }
    match cluster.apply(&write.address, &write.object, Writer::helm(dry_run)).await {
        // If the object is valid by itself, the fault is in what the apply has merged it with.
        Err(refusal) if write.method == Method::Apply && (refusal.defies_apply() || refusal.code == 422) => {
            let Written { object, fallback } = plainly(cluster, write, dry_run).await?;
            Ok(Written { object, fallback: fallback.or(Some(format!("server-side apply refuses it: {refusal}"))) })
        }
        applied => applied.map(|object| Written { object, fallback: None }),
    }
}

/// An apply removes only the fields that it alone owns.
async fn hand_fields_over(cluster: &Cluster, write: &Write) {
    let Some(live) = write.live.as_deref().filter(|live| managers::united(live, write.data_fields(live)).is_some())
    else {
        return;
    };
    // The change may be the very one that mends the webhook which refuses this.
    if let Err(error) = unite_owners(cluster, &write.address, live.clone(), |live| write.data_fields(live)).await {
        tracing::warn!(code = error.code, "cannot hand the fields of {} over to Helm's apply", write.address);
    }
}

/// A create or an update. It drops the unknown fields that are the chart's own.
async fn plainly(cluster: &Cluster, write: &Write, dry_run: bool) -> ApiResult<Written> {
    // Since the survey, the object's status may have moved on, or its fields have been handed over.
    let live = match write.live {
        Some(_) => cluster.get(&write.address).await?.map(Into::into),
        None => None,
    };
    let (body, writer) = (Write { live, ..write.clone() }.plain(), Writer::helm(dry_run));
    let refusal = match cluster.write_strictly(&write.address, &body, writer).await {
        Ok(object) => return Ok(Written { object, fallback: None }),
        Err(refusal) => refusal,
    };
    let Some((_, fields)) = refusal.message.split_once("strict decoding error: ") else { return Err(refusal) };
    if let Some(field) = write.typo(fields) {
        let message = format!(
            "it has the unknown field {field}, which is named like a key of the service's values; correct that key, or \
             have the field dropped with extraargs disable-openapi-validation: \"true\""
        );
        return Err(ApiError { code: 400, message });
    }
    let object = cluster.write_plainly(&write.address, &body, writer).await?;
    Ok(Written { object, fallback: Some(format!("the API server drops what it does not know: {fields}")) })
}
