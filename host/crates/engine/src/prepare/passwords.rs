//! Gives an install the [passwords](shturval_policy::passwords) that an earlier one has left beside its data.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::Value;
use shturval_api::{Address, Kind, ObjectRef, namespace_of};
use shturval_cluster::Cluster;
use shturval_helm::{Documents, Payload};
use shturval_policy::passwords;
use shturval_util::text;

/// The passwords that a rendering has been given.
#[derive(Default)]
pub(crate) struct Kept {
    /// The hooks that have them.
    pub secrets: Vec<ObjectRef>,
    /// What the user is told of each.
    pub warnings: Vec<String>,
}

/// For a release in the namespace `home`. `render_again` is awaited only if there is such a Secret, and some data.
pub(super) async fn keep(
    cluster: &Cluster,
    home: &str,
    payload: &mut Payload,
    render_again: impl Future<Output = Result<Payload>>,
) -> Result<Kept> {
    let mut kept = Kept::default();
    if payload.hooks.iter().all(|hook| hook.kind != "Secret") {
        return Ok(kept);
    }
    let documents = Documents::of(payload)?;
    let (mut objects, mut live) = (documents.objects(), BTreeMap::new());
    for (position, secret) in objects.iter().enumerate().filter(|(_, it)| passwords::is_made_once(it)) {
        live.extend(find(cluster, secret, home).await?.map(|(_, live)| (position, live)));
    }
    let Some(data) = data_near(cluster, live.values(), &objects, home).await? else { return Ok(kept) };
    let again = Documents::of(&render_again.await?)?.objects();
    // The notes may print a password too.
    objects.extend(payload.info.get("notes").cloned());
    for (position, keys) in passwords::keep(&mut objects, again, &live)? {
        let (secret, keys) = (ObjectRef::of(&live[&position]), text::listed(keys, 5, ", "));
        kept.warnings.push(format!(
            "the hook {secret} keeps what it has for {keys}, which may be the password to the data of {data}; \
             if it is not, delete the Secret to have it made anew"
        ));
        kept.secrets.push(secret);
    }
    if let Some(notes) = payload.info.get_mut("notes") {
        *notes = objects.pop().unwrap_or_default();
    }
    documents.replace(objects, payload)?;
    Ok(kept)
}

/// Something that stores data which one of these Secrets may open. A Job or a controller may have made it.
async fn data_near(
    cluster: &Cluster,
    secrets: impl Iterator<Item = &Value>,
    objects: &[Value],
    home: &str,
) -> Result<Option<Address>> {
    let namespaces: BTreeSet<_> = secrets.flat_map(|secret| [home, namespace_of(secret, home)]).collect();
    for object in objects.iter().filter(|object| !namespaces.is_empty() && passwords::stores_data(object)) {
        if let Some((address, _)) = find(cluster, object, home).await? {
            return Ok(Some(address));
        }
    }
    let kind = Kind::of::<PersistentVolumeClaim>(true);
    for namespace in namespaces {
        let claims = cluster.list_metadata(&kind, namespace, "").await;
        if let Some(claim) = claims.with_context(|| format!("cannot list the claims in {namespace}"))?.first() {
            return Ok(Some(kind.at(namespace, &claim.name)));
        }
    }
    Ok(None)
}

async fn find(cluster: &Cluster, object: &Value, home: &str) -> Result<Option<(Address, Value)>> {
    let found = cluster.find(object, home, false).await;
    let found = found.with_context(|| format!("cannot read {}", ObjectRef::of(object)))?;
    Ok(found.and_then(|(address, live)| Some((address, live?))))
}
