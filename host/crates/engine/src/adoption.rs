//! Objects that a revision renders, and that are there already without being the release's. Helm refuses them all.
//! The release's own namespace and its own CRDs are made a part of it instead.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use shturval_api::{Address, ObjectRef, Reason, names};
use shturval_cluster::OPERATOR;
use shturval_policy::deletion;
use shturval_policy::notices::Notice;
use shturval_policy::release::{ReleaseName, Verb};
use tokio::sync::OnceCell;

use crate::pass::Pass;
use crate::prepare::PreparedDeploy;
use crate::shared;

/// An object that may become the release's.
pub struct Adoptable {
    address: Address,
    live: Value,
}

/// Those of the rendered objects that Helm would refuse. Fails if one of them must stay as it is.
pub async fn survey(pass: &Pass<'_>, prepared: &PreparedDeploy<'_>, rendered: &[Value]) -> Result<Vec<Adoptable>> {
    let Pass { engine, snapshot, .. } = pass;
    let current = snapshot.history.current().filter(|_| prepared.deploy.verb() == Verb::Upgrade);
    let known: Vec<_> = current.iter().flat_map(|it| it.parsed_objects()).map(|it| ObjectRef::of(&it)).collect();
    let (former_crds, mut adoptable) = (OnceCell::new(), Vec::new());
    let is_new = |object: &&Value| object["metadata"]["name"].is_string() && !known.contains(&ObjectRef::of(object));
    for object in rendered.iter().filter(is_new) {
        let Some(address) = engine.cluster.locate(object, &snapshot.release.namespace).await? else { continue };
        let Some(live) = engine.cluster.get(&address).await? else { continue };
        let owner = ReleaseName::owning(&live);
        let is_own = owner.as_ref() == Some(&snapshot.release);
        let is_shared =
            shared::is_marked(object) && shared::is_shared(&engine.defaults.hooks, &snapshot.service, &live).await;
        if is_shared || (is_own && live["metadata"]["labels"][names::MANAGED_BY] == "Helm") {
            continue;
        }
        let refusal = format!("{address} exists, and is not this release's");
        if let Some(owner) = pass.sharing().living_owner(&live).await? {
            bail!("{refusal}: release {} owns it", owner.name);
        }
        let is_own_namespace = deletion::is_namespace(&address.kind) && address.name == snapshot.release.namespace;
        if !is_own_namespace && !is_own {
            let crds = prepared.crds(pass).context(refusal.clone())?;
            crds.check_move(&address, object, &live, &former_crds).await.context(refusal)?;
        }
        adoptable.push(Adoptable { address, live });
    }
    Ok(adoptable)
}

/// Gives the objects the marks by which Helm knows its own. They say `keep`: there is no telling who else needs them.
pub async fn adopt(Pass { engine, snapshot, notify, .. }: &Pass<'_>, objects: &[Adoptable]) -> Result<()> {
    let ReleaseName { namespace, name } = &snapshot.release;
    for Adoptable { address, live } in objects {
        let mut annotations = json!({
            names::RELEASE_NAME: name,
            names::RELEASE_NAMESPACE: namespace,
            names::RESOURCE_POLICY: "keep",
            names::ADOPTED: "true",
        });
        // It was written in Helm's name, so Helm would remove it, and forget the other services that need the CRD.
        if let Some(appliers) = live["metadata"]["annotations"].get(names::APPLIED_BY) {
            annotations[names::APPLIED_BY] = appliers.clone();
        }
        let metadata = json!({
            "name": address.name,
            "uid": live["metadata"]["uid"],
            "labels": {names::MANAGED_BY: "Helm"},
            "annotations": annotations,
        });
        let marks = json!({"apiVersion": address.kind.api_version, "kind": address.kind.name, "metadata": metadata});
        engine.cluster.apply(address, &marks, OPERATOR).await.with_context(|| format!("cannot adopt {address}"))?;
    }
    if !objects.is_empty() {
        let adopted = shturval_util::text::listed(objects.iter().map(|object| &object.address), 10, ", ");
        notify(Notice::normal(Reason::ObjectAdopted, format!("these are a part of the release now: {adopted}")));
    }
    Ok(())
}
