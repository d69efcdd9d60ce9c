//! Finds the stored objects that a new definition of their kind would prune.

use anyhow::{Context, Result, ensure};
use kube::api::ListParams;
use serde_json::Value;
use shturval_api::Kind;
use shturval_cluster::Cluster;
use shturval_policy::crds::{self, Stored};
use shturval_util::json::{map_at, text};

/// How many objects are held in memory at once.
const PAGE: u32 = 250;

/// One object for each field that `new` would prune. Nothing is read unless its schema lacks something of `live`.
pub(crate) async fn at_risk(cluster: &Cluster, live: &Value, new: &Value) -> Stored {
    let mut found = Vec::new();
    for version in crds::versions_at_risk(live, new) {
        let read = read(cluster, live, new, version).await;
        let context = || format!("its objects cannot be read in version {}", text(&version["name"]));
        found.extend(read.with_context(context).map_err(|error| format!("{error:#}"))?);
    }
    Ok(found)
}

async fn read(cluster: &Cluster, live: &Value, new: &Value, version: &Value) -> Result<Vec<Value>> {
    let (spec, mut roomier) = (&live["spec"], new.clone());
    let (wanted, served) =
        (format!("{}/{}", text(&spec["group"]), text(&version["name"])), crds::served_versions(live));
    // Any other version shows at least whether there are objects.
    let api_version = served.iter().find(|it| **it == wanted).or(served.first()).context("no version is served")?;
    let kind = Kind {
        api_version: api_version.clone(),
        name: text(&spec["names"]["kind"]).into(),
        plural: text(&spec["names"]["plural"]).into(),
        namespaced: spec["scope"] == "Namespaced",
    };
    let (mut found, mut page) = (Vec::new(), ListParams::default().limit(PAGE));
    loop {
        let (objects, next) = cluster.list_page::<Value>(&kind, "", &page).await?;
        ensure!(objects.is_empty() || *api_version == wanted, "that is not served");
        for mut object in objects {
            map_at(&mut object, &[]).insert("apiVersion".into(), kind.api_version.clone().into());
            found.extend((!crds::make_room(live, &mut roomier, &object).is_empty()).then_some(object));
        }
        let Some(next) = next else { return Ok(found) };
        page = page.continue_token(&next);
    }
}
