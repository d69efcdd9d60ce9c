//! Gives an install the [passwords](shturval_policy::passwords) that an earlier one has left beside its data.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use shturval_api::{Address, ObjectRef, namespace_of};
use shturval_cluster::Cluster;
use shturval_helm::{Documents, Payload, Request, manifest};
use shturval_policy::passwords::{self, Doubt, Sources};
use shturval_policy::plan::Loss;
use shturval_util::{json, text};

use crate::pass::Pass;
use crate::survey::data_near;

/// How many fields a message has room for.
const MAX_DOUBTS_SHOWN: usize = 10;

/// The passwords that a rendering has been given.
#[derive(Default)]
pub(crate) struct Kept {
    /// The hooks that have them.
    pub secrets: Vec<ObjectRef>,
    /// What the user is told of each.
    pub warnings: Vec<String>,
    /// What may not fit them.
    pub loss: Option<Loss>,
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
    let namespaces = found.values().flat_map(|secret| [&**home, namespace_of(secret, home)]).collect();
    let data = data_near(cluster, request.release, objects.iter().collect(), namespaces).await?;
    let Some(data) = data else { return Ok(Kept::default()) };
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
    let mut kept = Kept { loss: loss_of(&restored.doubts, &objects, &hooks), ..Kept::default() };
    if let Some(notes) = payload.info.get_mut("notes") {
        *notes = objects.pop().unwrap_or_default();
    }
    documents.replace(objects, payload)?;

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

/// These fields of the `objects` may depend on a password that has been discarded for the one in the `hooks`.
fn loss_of(doubts: &[Doubt], objects: &[Value], hooks: &str) -> Option<Loss> {
    let describe = |Doubt { position, field }: &Doubt| match &objects[*position] {
        Value::String(_) => "the notes".to_owned(),
        object => format!("{field} of {}", ObjectRef::of(object)),
    };
    let effect = format!(
        "keep the password in the hook {hooks}, although the chart may have derived {} from the one that it has made \
         up instead (if it has, set the password in the values)",
        text::listed(doubts.iter().map(describe), MAX_DOUBTS_SHOWN, ", "),
    );
    // The names of the objects may be made up too.
    let subject = doubts.iter().map(|it| json!([objects[it.position].get("kind"), it.field])).collect();
    (!doubts.is_empty()).then_some(Loss { effect, subject })
}

/// With `tpl`, a chart can run any of its files or values as a template.
async fn sources_of(request: &Request<'_>) -> Result<Sources> {
    let files = request.archive.files().await?;
    let texts = files.iter().map(|file| String::from_utf8_lossy(&file.content).into_owned());
    let values = json::scalars(&request.values.clone().into());
    Ok(Sources(texts.chain(values).filter(|text| text.contains("{{")).collect()))
}

async fn find(cluster: &Cluster, object: &Value, home: &str) -> Result<Option<(Address, Value)>> {
    let found = cluster.find(object, home, false).await;
    let found = found.with_context(|| format!("cannot read {}", ObjectRef::of(object)))?;
    Ok(found.and_then(|(address, live)| Some((address, live?))))
}
