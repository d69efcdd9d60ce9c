//! Gives an install the [passwords](shturval_policy::passwords) that an earlier one has left beside its data.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::{Value, json};
use shturval_api::{Address, Kind, ObjectRef, Service, names, namespace_of};
use shturval_cluster::Cluster;
use shturval_helm::{Documents, Payload, Request, manifest};
use shturval_policy::marks;
use shturval_policy::passwords::{self, Doubt, Sources};
use shturval_util::{json, text};

use crate::pass::Pass;

/// How many fields a message has room for.
const MAX_DOUBTS_SHOWN: usize = 10;

/// The passwords that a rendering has been given.
#[derive(Default)]
pub(crate) struct Kept {
    /// The hooks that have them.
    pub secrets: Vec<ObjectRef>,
    /// What the user is told of each.
    pub warnings: Vec<String>,
}

/// For the `payload` that has been rendered for this request. `render_again` is awaited only if there is such a Secret,
/// and some data.
pub(super) async fn keep(
    pass: &Pass<'_>,
    request: Request<'_>,
    payload: &mut Payload,
    render_again: impl Future<Output = Result<Payload>>,
) -> Result<Kept> {
    let (cluster, home) = (&pass.engine.cluster, &request.release.namespace);
    let mut found = HashMap::new();
    for hook in payload.hooks.iter().filter(|hook| hook.kind == "Secret") {
        for secret in manifest::readable_objects(&hook.manifest).into_iter().filter(passwords::is_made_once) {
            let live = find(cluster, &secret, home).await?;
            found.extend(live.map(|(_, live)| (ObjectRef::of(&secret).to_string(), live)));
        }
    }
    if found.is_empty() {
        return Ok(Kept::default());
    }
    let documents = Documents::of(payload)?;
    let mut objects = documents.objects();
    let Some(data) = data_near(cluster, found.values(), &objects, home).await? else { return Ok(Kept::default()) };
    let made_once = objects.iter().enumerate().filter(|(_, object)| passwords::is_made_once(object));
    let live: BTreeMap<_, _> =
        made_once.filter_map(|(at, it)| Some((at, found.get(&ObjectRef::of(it).to_string())?.clone()))).collect();
    let secrets: BTreeMap<_, _> = live.iter().map(|(position, secret)| (*position, ObjectRef::of(secret))).collect();
    let (again, sources) = (render_again.await?, sources_of(&request).await?);
    let mut templates = documents.templates();
    // The notes may print a password too.
    objects.extend(payload.info.get("notes").cloned());
    templates.resize(objects.len(), String::new());
    let restore = move || {
        let mut twins = Documents::of(&again)?.objects();
        twins.extend(again.info.get("notes").cloned());
        let restored = passwords::keep(&mut objects, &templates, &mut twins, &live, &sources)?;
        anyhow::Ok((objects, restored))
    };
    let (mut objects, restored) = tokio::task::spawn_blocking(restore).await??;
    restored.passwords.iter().for_each(|password| request.secrets.add(password));
    let hooks = text::listed(restored.keys.keys().map(|position| &secrets[position]), 3, ", ");
    ensure_approved(&pass.snapshot.service, &request, &restored.doubts, &objects)
        .with_context(|| format!("a password is kept in the hook {hooks}"))?;
    if let Some(notes) = payload.info.get_mut("notes") {
        *notes = objects.pop().unwrap_or_default();
    }
    documents.replace(objects, payload)?;

    let mut kept = Kept::default();
    for (position, keys) in restored.keys {
        let (secret, keys) = (&secrets[&position], text::listed(keys, 5, ", "));
        kept.warnings.push(format!(
            "the hook {secret} keeps what it has for {keys}, which may be the password to the data of {data}; \
             if it is not, delete each Secret that has it"
        ));
        kept.secrets.push(secret.clone());
    }
    Ok(kept)
}

/// Fails unless the user has said that these fields of the `objects` do not depend on a password.
fn ensure_approved(service: &Service, request: &Request, doubts: &[Doubt], objects: &[Value]) -> Result<()> {
    // The names of the objects may be made up too.
    let fields: Vec<_> = doubts.iter().map(|it| json!([objects[it.position].get("kind"), it.field])).collect();
    let approval = marks::hash(&json!([service.name(), request.archive.name, request.archive.version, fields]));
    let describe = |Doubt { position, field }: &Doubt| match &objects[*position] {
        Value::String(_) => "the notes".to_owned(),
        object => format!("{field} of {}", ObjectRef::of(object)),
    };
    ensure!(
        doubts.is_empty() || service.annotation(names::APPROVE) == Some(&approval),
        "the chart may have derived {} from the one that it has made up instead; if it has, set the password in the \
         values, and if not, annotate the service with {}={approval}",
        text::listed(doubts.iter().map(describe), MAX_DOUBTS_SHOWN, ", "),
        names::APPROVE,
    );
    Ok(())
}

/// With `tpl`, a chart can run any of its files or values as a template.
async fn sources_of(request: &Request<'_>) -> Result<Sources> {
    let files = request.archive.files().await?;
    let texts = files.iter().map(|file| String::from_utf8_lossy(&file.content).into_owned());
    let values = json::scalars(&request.values.clone().into());
    Ok(Sources(texts.chain(values).filter(|text| text.contains("{{")).collect()))
}

/// Something that stores data which one of these Secrets may open. A Job or a controller may have made it.
async fn data_near(
    cluster: &Cluster,
    secrets: impl Iterator<Item = &Value>,
    objects: &[Value],
    home: &str,
) -> Result<Option<Address>> {
    let namespaces: BTreeSet<_> = secrets.flat_map(|secret| [home, namespace_of(secret, home)]).collect();
    for object in objects.iter().filter(|object| passwords::stores_data(object)) {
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
