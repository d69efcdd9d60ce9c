//! The CRDs in a chart's `crds/`. Helm applies them on install alone, and over whatever is there, so we do it instead.

mod chart;
mod compare;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::Change;
use super::shared::Sharing;
use crate::api::{Service, names};
use crate::cluster::{Address, Cluster, Kind, Write, Writer};
use crate::drift;
use crate::helm::{FIELD_MANAGER, Neighbours, Release, ReleaseName};
use crate::json::{items, map_at, text};
use crate::repo::{ChartCache, Constraint, Repository};

const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(60);
const CA_BUNDLE: &str = "/spec/conversion/webhook/clientConfig/caBundle";

/// The `crds/` of one install or upgrade.
pub struct ChartCrds<'a> {
    pub sharing: Sharing<'a>,
    pub change: &'a Change,
    /// The revision that an upgrade starts from.
    pub deployed: Option<&'a Release>,
    /// For the chart of that revision.
    pub repository: &'a Repository,
    pub cache: &'a ChartCache,
}

impl ChartCrds<'_> {
    /// Returns why each CRD that was skipped was. A dry run finds that out and changes nothing.
    pub async fn apply(&self, is_dry_run: bool) -> Result<Vec<String>> {
        let Sharing { cluster, claims, release, .. } = self.sharing;
        let (unchanged, former) = (self.unchanged().await?, OnceCell::new());
        let (mut skipped, mut applied) = (Vec::new(), Vec::new());
        for object in chart::objects(&self.change.archive, &self.change.event.values).await? {
            let kind = cluster.served_kind(text(&object["apiVersion"]), text(&object["kind"])).await?;
            let address = kind.at(&release.namespace, text(&object["metadata"]["name"]));
            if find(&unchanged, &object).is_some() && cluster.metadata(&address).await?.is_some() {
                continue;
            }
            // Or the older of two charts that come at once could have the last word.
            let _turn = claims.lock(&address.identity()).await;
            let live = cluster.get(&address).await?;
            if let Some(live) = &live
                && let Some(objection) = self.objection(&address, &object, live, &former).await?
            {
                skipped.push(format!("{address} is skipped: {objection}"));
            } else if !is_dry_run {
                let (object, writer) =
                    (to_apply(object, live.as_ref(), release), Writer { manager: FIELD_MANAGER, dry_run: false });
                let written = cluster.write::<Value>(Write::Apply, address.path(), &object, writer).await;
                written.with_context(|| format!("cannot apply {address}"))?;
                applied.extend((kind == Kind::crd()).then_some(address));
            }
        }
        wait_until_established(cluster, &applied).await?;
        Ok(skipped)
    }

    /// The objects that the deployed revision has brought already, from the same version of the chart.
    async fn unchanged(&self) -> Result<Vec<Value>> {
        let archive = &self.change.archive;
        match self.deployed.filter(|it| it.chart == archive.name && it.version == archive.version) {
            Some(deployed) => chart::objects(archive, &deployed.values).await,
            None => Ok(Vec::new()),
        }
    }

    async fn objection(
        &self,
        address: &Address,
        new: &Value,
        live: &Value,
        former: &OnceCell<Vec<Value>>,
    ) -> Result<Option<String>> {
        let Sharing { cluster, release, .. } = self.sharing;
        let (owner, applier) = (ReleaseName::owning(live), live["metadata"]["annotations"][names::APPLIED_BY].as_str());
        // One that has moved from a chart's templates to its `crds/` still names that release.
        let is_templated = applier.is_none() || self.sharing.claimant(&address.identity()).is_some();
        if let Some(owner) = owner.as_ref().filter(|owner| *owner != release && is_templated) {
            return Ok(Some(format!("release {} owns it", owner.name)));
        }
        if let Some(version) = compare::dropped_storage(live, new) {
            return Ok(Some(format!("it would drop version {version}, in which objects are stored")));
        }
        let Some(loss) = compare::first_loss(live, new) else { return Ok(None) };
        match applier {
            Some(service) if service == release.name => Ok(None),
            Some(service) => {
                let exists = cluster.metadata(&Kind::of::<Service>(false).at("", service)).await?.is_some();
                Ok(exists.then(|| format!("it would drop {loss}, which service {service} has applied")))
            }
            None if owner.is_some() => Ok(None),
            // It is taken for this service's own if it has nothing that the deployed chart's copy lacks.
            None => {
                let former = find(former.get_or_init(|| self.deployed_objects()).await, new);
                let is_own = former.is_some_and(|former| compare::first_loss(live, former).is_none());
                let cure = format!("to apply it anyway, annotate it {}={}", names::APPLIED_BY, release.name);
                Ok((!is_own).then(|| format!("it would drop {loss}, which may be another service's; {cure}")))
            }
        }
    }

    /// Empty if that chart cannot be had any more. The copy that Helm stores has no subcharts.
    async fn deployed_objects(&self) -> Vec<Value> {
        let Some(deployed) = self.deployed else { return Vec::new() };
        let objects = async {
            let version = Constraint::parse(&deployed.version)?;
            let archive =
                self.repository.fetch(self.cache, &deployed.chart, &version, self.change.pass_credentials).await?;
            chart::objects(&archive, &deployed.values).await
        };
        objects.await.unwrap_or_default()
    }
}

fn find<'a>(objects: &'a [Value], wanted: &Value) -> Option<&'a Value> {
    objects.iter().find(|it| it["kind"] == wanted["kind"] && it["metadata"]["name"] == wanted["metadata"]["name"])
}

/// We apply under Helm's name, so whatever Helm once wrote and the object leaves out would be removed.
fn to_apply(mut object: Value, live: Option<&Value>, release: &ReleaseName) -> Value {
    map_at(&mut object, &["metadata", "annotations"]).insert(names::APPLIED_BY.into(), release.name.clone().into());
    let Some(live) = live else { return object };
    // With these, a later revision can take it back into its templates.
    for (section, key) in [
        ("labels", names::MANAGED_BY),
        ("annotations", names::RELEASE_NAME),
        ("annotations", names::RELEASE_NAMESPACE),
        ("annotations", names::RESOURCE_POLICY),
    ] {
        let is_wanted = live["metadata"]["annotations"][names::PINNED].is_null() || key != names::RESOURCE_POLICY;
        if let Some(value) = live["metadata"][section].get(key).filter(|_| is_wanted) {
            map_at(&mut object, &["metadata", section]).entry(key).or_insert(value.clone());
        }
    }
    if let Some(bundle) = live.pointer(CA_BUNDLE).filter(|_| is_injected(&object, live))
        && let Some(client) = object.pointer_mut("/spec/conversion/webhook/clientConfig")
    {
        map_at(client, &[]).insert("caBundle".into(), bundle.clone());
    }
    object
}

/// Whether the live CA bundle is not the chart's to set.
fn is_injected(new: &Value, live: &Value) -> bool {
    let field = CA_BUNDLE.replace('/', "/f:");
    let mut managers = items(&live["metadata"]["managedFields"]).iter();
    let has_injector = managers.any(|it| it["manager"] != FIELD_MANAGER && it["fieldsV1"].pointer(&field).is_some());
    has_injector || new.pointer(CA_BUNDLE).is_none_or(Value::is_null) || !drift::injected_bundles(new).is_empty()
}

async fn wait_until_established(cluster: &Cluster, crds: &[Address]) -> Result<()> {
    let deadline = Instant::now() + ESTABLISH_TIMEOUT;
    let is_established = |it: &Value| it["type"] == "Established" && it["status"] == "True";
    for address in crds {
        while !items(&cluster.get(address).await?.unwrap_or_default()["status"]["conditions"])
            .iter()
            .any(is_established)
        {
            ensure!(Instant::now() < deadline, "{address} was not established within {ESTABLISH_TIMEOUT:?}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
    Ok(())
}
