//! The CRDs in a chart's `crds/`. Helm applies them on install alone, and over whatever is there, so we do it instead.

mod appliers;
pub(crate) mod chart;
pub(crate) mod others;
pub(crate) mod stored;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shturval_api::{Address, Kind, names};
use shturval_artifacts::{Archive, Repository};
use shturval_cluster::{ApiResult, Cluster, repair};
use shturval_policy::notices::Notice;
use shturval_policy::release::{Release, ReleaseName};
use shturval_policy::{crds as compare, deletion, drift, managers, plan};
use shturval_util::json::{Values, items, map_at, text};
use tokio::sync::OnceCell;

use crate::shared::Sharing;

pub(crate) use self::appliers::Appliers;

/// What to do about an object that is in the way, and that no release owns.
pub(crate) const TAKE_OVER: &str = "to take it over, set extraargs take-ownership: \"true\"";
const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(60);
const CA_BUNDLE: &str = "/spec/conversion/webhook/clientConfig/caBundle";

/// The `crds/` of one install or upgrade.
pub struct ChartCrds<'a> {
    pub sharing: Sharing<'a>,
    pub archive: &'a Archive,
    /// They say which subcharts are enabled.
    pub values: &'a Values,
    /// The revision that an upgrade starts from.
    pub deployed: Option<&'a Release>,
    /// For the chart of that revision.
    pub repository: &'a Repository,
    pub parsed: Parsed,
}

/// The objects of the new chart and of the deployed one, once they have been needed.
#[derive(Default)]
pub struct Parsed {
    new: OnceCell<Vec<Value>>,
    deployed: OnceCell<Vec<Value>>,
}

/// When `crds/` are applied.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// Nothing is changed.
    DryRun,
    /// The change may yet fail, and the release stay as it is, so no CRD loses anything.
    Before,
    AfterSuccess,
}

/// What has come of a stage.
#[derive(Default)]
pub struct Applied {
    /// Why each CRD that was skipped was.
    pub skipped: Vec<String>,
    /// What each has kept for its stored objects. The change may yet end that use, unless it has succeeded.
    pub kept: Vec<Notice>,
    /// Whether a CRD has kept something that it is to lose after the success.
    pub is_partial: bool,
    /// In a dry run, the objects that would change, each with whether it exists.
    pub due: Vec<(Value, bool)>,
    /// Whether there is any object that the deployed revision has not brought already.
    pub has_work: bool,
}

impl ChartCrds<'_> {
    pub async fn objects(&self) -> Result<&[Value]> {
        Ok(self.parsed.new.get_or_try_init(|| chart::objects(self.archive, self.values)).await?)
    }

    pub async fn apply(&self, stage: Stage) -> Result<Applied> {
        let Sharing { cluster, claims, release, service, .. } = self.sharing;
        let (mut applied, mut written) = (Applied::default(), Vec::new());
        let Some(settled) = self.settled().await? else { return Ok(applied) };
        for mut object in self.objects().await?.iter().filter(|object| find(&settled, object).is_none()).cloned() {
            let kind = cluster.served_kind(text(&object["apiVersion"]), text(&object["kind"])).await?;
            let address = kind.at(&release.namespace, text(&object["metadata"]["name"]));
            applied.has_work = true;
            // Or the older of two charts that come at once could have the last word.
            let _turn = claims.lock(&address.identity()).await;
            let live = cluster.get(&address).await?.unwrap_or_default();
            if let Some(owner) = self.template_owner(&address, &live).await? {
                applied.skipped.push(format!("{address} is skipped: release {} owns it", owner.name));
                if stage != Stage::DryRun {
                    self.note_need(&address, &live).await?;
                }
                continue;
            }
            if let Some(objection) = self.objection(&object, &live).await? {
                applied.skipped.push(format!("{address} is skipped: {objection}"));
                continue;
            }
            if service.spares_data() {
                let stored = Box::pin(stored::at_risk(cluster, &live, &object)).await;
                let kept = plan::retain_schema(&address, &mut object, &live, &stored);
                applied.is_partial |= kept.is_some();
                applied.kept.extend(kept);
            }
            if stage == Stage::DryRun {
                let is_due = !drift::suspects(&object["spec"], &live["spec"]).is_empty()
                    || compare::first_loss(&live, &object).is_some();
                applied.due.extend((is_due || live.is_null()).then(|| (object, !live.is_null())));
            } else {
                let is_partial = self.replace(&address, object, &live, stage).await;
                applied.is_partial |= is_partial.with_context(|| format!("cannot apply {address}"))?;
                written.extend((kind == Kind::crd()).then_some(address));
            }
        }
        wait_until_established(cluster, &written).await?;
        Ok(applied)
    }

    /// Returns whether the CRD has kept something that `object` lacks.
    async fn replace(&self, address: &Address, object: Value, live: &Value, stage: Stage) -> ApiResult<bool> {
        if stage == Stage::Before && compare::first_loss(live, &object).is_some() {
            match self.write(address, compare::widened(live, &object), live).await {
                // If the API server does not take the two joined, the chart's own has to do: the chart may need
                // what it adds.
                Err(error) if error.code == 422 => {}
                written => return written.map(|()| true),
            }
        }
        self.write(address, object, live).await.map(|()| false)
    }

    async fn write(&self, address: &Address, object: Value, live: &Value) -> ApiResult<()> {
        let Sharing { cluster, service, .. } = self.sharing;
        repair::write_leniently(cluster, address, &to_apply(object, live, service.name()), live).await
    }

    /// The outlines of the objects that the deployed revision has brought already, from the same version of the chart,
    /// and that are still there. None if that is all of them, which spares most upgrades the parsing of large schemas.
    async fn settled(&self) -> Result<Option<Vec<Value>>> {
        let (archive, Sharing { cluster, release, .. }) = (self.archive, self.sharing);
        let Some(deployed) = self.deployed.filter(|it| it.chart == archive.name && it.version == archive.version)
        else {
            return Ok(Some(Vec::new()));
        };
        let [former, new] = chart::outlines(archive, [&deployed.values, self.values]).await?;
        let mut settled = Vec::new();
        for outline in new.iter().filter(|outline| find(&former, outline).is_some()) {
            let Some(address) = cluster.locate(outline, &release.namespace).await? else { continue };
            settled.extend(cluster.metadata(&address).await?.map(|_| outline.clone()));
        }
        Ok((settled.len() < new.len()).then_some(settled))
    }

    /// Another release that has the object among its templates. One that has moved it to `crds/` is still named on it.
    async fn template_owner(&self, address: &Address, live: &Value) -> Result<Option<ReleaseName>> {
        let is_claimed = self.sharing.claimant(&address.identity()).is_some();
        let Some(owner) = self.sharing.living_owner(live).await? else { return Ok(None) };
        let has_moved_it = !is_claimed && appliers(live).has_release(self.sharing.cluster, &owner.name).await?;
        Ok((!has_moved_it).then_some(owner))
    }

    /// Why an object that no living release owns may not move into this one's templates. It may if it has come from this
    /// service's `crds/`, or is a CRD that a release has left behind, and nobody loses by it.
    pub async fn objection_to_move(&self, address: &Address, new: &Value, live: &Value) -> Result<Option<String>> {
        let is_left_behind = deletion::is_crd(&address.kind) && ReleaseName::owning(live).is_some();
        let is_own = is_left_behind
            || appliers(live).contains(self.sharing.service.name())
            || find(self.deployed_objects().await, new).is_some();
        if is_own { self.objection(new, live).await } else { Ok(Some(TAKE_OVER.into())) }
    }

    /// So that the owner's uninstall leaves the object to this service.
    async fn note_need(&self, address: &Address, live: &Value) -> Result<()> {
        let (mut appliers, name) = (appliers(live), self.sharing.service.name());
        if !appliers.contains(name) {
            appliers.add_first(name);
            let patch = json!({"metadata": {"annotations": {names::APPLIED_BY: appliers.to_string()}}});
            self.sharing.cluster.patch(address, &patch).await.with_context(|| format!("cannot annotate {address}"))?;
        }
        Ok(())
    }

    /// `live` is null if the object does not exist.
    async fn objection(&self, new: &Value, live: &Value) -> Result<Option<String>> {
        let Sharing { cluster, release, service, .. } = self.sharing;
        if let Some(version) = compare::dropped_storage(live, new).filter(|_| !service.spares_data()) {
            return Ok(Some(format!("it would drop version {version}, in which objects are stored")));
        }
        let Some(loss) = compare::first_loss(live, new) else { return Ok(None) };
        let appliers = appliers(live);
        if !appliers.is_empty() || ReleaseName::owning(live).as_ref() == Some(release) {
            let other = appliers.last_existing(cluster).await?.filter(|other| other != service.name());
            return Ok(other.map(|service| format!("it would drop {loss}, which service {service} has applied")));
        }
        // It is taken for this service's own if it has nothing that the deployed chart's copy lacks.
        let former = find(self.deployed_objects().await, new);
        let is_own = former.is_some_and(|former| compare::first_loss(live, former).is_none());
        let cure = format!("to apply it anyway, annotate it {}={}", names::APPLIED_BY, service.name());
        Ok((!is_own).then(|| format!("it would drop {loss}, which may be another service's; {cure}")))
    }

    /// Empty if that chart cannot be had any more.
    async fn deployed_objects(&self) -> &[Value] {
        let Some(deployed) = self.deployed else { return &[] };
        let fetch = async || {
            let objects =
                chart::objects_of_release(deployed, self.repository, self.sharing.charts, self.sharing.service);
            objects.await.unwrap_or_default()
        };
        self.parsed.deployed.get_or_init(fetch).await
    }
}

fn appliers(live: &Value) -> Appliers {
    Appliers::parse(text(&live["metadata"]["annotations"][names::APPLIED_BY]))
}

fn find<'a>(objects: &'a [Value], wanted: &Value) -> Option<&'a Value> {
    objects.iter().find(|it| it["kind"] == wanted["kind"] && it["metadata"]["name"] == wanted["metadata"]["name"])
}

/// We apply under Helm's name, so whatever Helm once wrote and the object leaves out would be removed.
fn to_apply(mut object: Value, live: &Value, service: &str) -> Value {
    let mut appliers = appliers(live);
    appliers.add_last(service);
    map_at(&mut object, &["metadata", "annotations"]).insert(names::APPLIED_BY.into(), appliers.to_string().into());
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
    let has_injector = managers::of(live)
        .iter()
        .any(|it| it["manager"] != names::HELM_MANAGER && it["fieldsV1"].pointer(&field).is_some());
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
