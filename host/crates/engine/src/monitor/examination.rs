//! Finds out how one object has drifted. A suspicion counts only once a dry run has confirmed it.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use serde_json::{Value, json};
use shturval_api::{Address, IgnoreRules, Kind, Service, names};
use shturval_cluster::repair::{self, Method};
use shturval_cluster::{ApiResult, Cluster, Live, Reads};
use shturval_policy::drift::{self, Declared};
use shturval_policy::managers;
use shturval_policy::plan::{self, Former, Loss};
use shturval_policy::{deletion, replicas};
use shturval_util::{digest, json, text};
use tokio::sync::Notify;

use super::shared::Shared;
use super::view::{Observed, View};

/// How one object differs from its declaration, as the API server has confirmed.
pub(super) enum Drift {
    Missing(Declared),
    /// Declared fields have other values.
    Edited {
        declared: Declared,
        live: Value,
        fields: Vec<String>,
        method: Method,
    },
    /// People have added these fields.
    Extended {
        live: Value,
        fields: Vec<String>,
    },
}

impl Drift {
    pub fn live(&self) -> Option<&Value> {
        match self {
            Self::Missing(_) => None,
            Self::Edited { live, .. } | Self::Extended { live, .. } => Some(live),
        }
    }

    pub fn fields(&self) -> &[String] {
        match self {
            Self::Missing(_) => &[],
            Self::Edited { fields, .. } | Self::Extended { fields, .. } => fields,
        }
    }

    pub fn describe(&self, address: &Address) -> String {
        let fields = text::listed(self.fields(), 5, ", ");
        match self {
            Self::Missing(_) => format!("{address} was deleted"),
            Self::Edited { .. } => format!("{address} was edited at {fields}"),
            Self::Extended { .. } => format!("{address} was added to at {fields}"),
        }
    }

    /// Bases the repair on this later state of the object, if only its controller has written to it since. Returns
    /// whether that is so.
    pub fn catch_up(&mut self, latest: Option<Value>) -> bool {
        let (Self::Edited { live, .. }, Some(latest)) = (self, latest) else { return false };
        let latest = Live::new(latest).parse();
        let is_same = content_hash(latest.clone()) == content_hash(live.clone());
        if is_same {
            *live = latest;
        }
        is_same
    }

    /// The data that the repair would have Kubernetes delete.
    pub fn loss(&self) -> Option<Loss> {
        let Self::Edited { declared, live, .. } = self else { return None };
        plan::loss_of_write(&declared.0, live, &declared_by_release(declared))
    }

    /// For a Secret with edits that are older than the service: the annotation that exempts those keys from repair. The
    /// age of an edit is that of its author's last one, so it cannot be relied on later.
    pub async fn exemption(
        &self,
        cluster: &Cluster,
        address: &Address,
        service: &Service,
    ) -> ApiResult<Option<String>> {
        let Self::Edited { declared, live, .. } = self else { return Ok(None) };
        if !plan::is_lasting_secret(live) {
            return Ok(None);
        }
        let created = service.metadata.creation_timestamp.as_ref().map(|time| time.0);
        let is_older = |entry: &&Value| json::text(&entry["time"]).parse().ok() < created;
        let Some(mut whole) = cluster.get(address).await? else { return Ok(None) };
        whole["metadata"]["managedFields"] = managers::of(&whole).iter().filter(is_older).cloned().collect();
        let keys = plan::replaced_keys(&declared.0, &whole, &declared_by_release(declared));
        let pointers = keys.keys().map(|key| json::child("/data", key)).chain(drift::ignored_fields(&whole));
        Ok((!keys.is_empty()).then(|| pointers.collect::<Vec<_>>().join(",")))
    }

    pub async fn repair(&self, cluster: &Cluster, address: &Address) -> ApiResult<()> {
        match self {
            Self::Missing(declared) => repair::write(cluster, address, declared, None, Method::Apply).await,
            Self::Edited { declared, live, method, .. } => {
                repair::write(cluster, address, declared, Some(live), *method).await
            }
            Self::Extended { live, fields } => repair::remove(cluster, address, live, fields).await,
        }
    }
}

fn declared_by_release(declared: &Declared) -> Former {
    Former { copies: vec![declared.0.clone().into()], has_gaps: true, ..Former::default() }
}

/// What earlier examinations of an object have found, so that a change of its status costs no request.
#[derive(Default)]
pub(super) struct Evidence {
    /// Follows the autoscalers.
    autoscalers: Option<Reads>,
    /// A hash of the suspects and their values at the last dry run, and which of them it confirmed.
    dry_run: Option<(String, Vec<String>, Method)>,
    /// A hash of the content in which no additions were found, and the terms of that search.
    without_additions: Option<(String, u64)>,
}

impl Evidence {
    pub fn is_empty(&self) -> bool {
        self.autoscalers.is_none() && self.dry_run.is_none() && self.without_additions.is_none()
    }

    /// Whether the same object may call for another verdict now.
    pub fn is_stale(&self) -> bool {
        self.autoscalers.as_ref().is_some_and(Reads::are_stale)
    }

    pub fn forget_dry_runs(&mut self) {
        self.dry_run = None;
    }
}

/// One look at one object.
pub(super) struct Examination<'a> {
    pub shared: &'a Shared<'a>,
    pub view: &'a View,
    /// Notified when an autoscaler changes.
    pub wake: &'a Arc<Notify>,
    pub ignore_rules: &'a IgnoreRules,
    pub address: &'a Address,
    pub is_shared: bool,
}

impl Examination<'_> {
    pub async fn run(&self, object: &Observed, evidence: &mut Evidence) -> Result<Option<Drift>> {
        let View { assignment, release, .. } = self.view;
        let mut declared = Declared::new(object.parse_declared(release), self.address, &assignment.snapshot.release);
        let live = object.live.as_ref().map(|live| live.parse());
        let ignored = self.ignore_rules.pointers(self.address, &declared.0);
        if declared.is_spared(live.as_ref(), &ignored) {
            return Ok(None);
        }
        let Some(live) = live else { return Ok(Some(Drift::Missing(declared))) };
        declared.yield_to(&live, self.is_shared, &ignored);
        let suspects = self.suspects(&mut declared, &live, evidence).await?;
        let (fields, method) = self.confirm(&declared, &live, suspects, evidence).await?;
        if !fields.is_empty() {
            self.keep_replicas(&mut declared, &live).await?;
            return Ok(Some(Drift::Edited { declared, live, fields, method }));
        }
        // What people set on a volume, such as its reclaim policy, is what keeps its data.
        let is_storage = deletion::is_storage(&self.address.kind);
        // An adopted object had its labels and settings before the release had it.
        let is_adopted = live["metadata"]["annotations"][names::ADOPTED].is_string();
        if !self.view.is_strict() || is_storage || is_adopted {
            return Ok(None);
        }
        self.additions(&declared, live, &ignored, evidence).await
    }

    /// The declared fields that differ, once those that a controller has a say in are given up.
    async fn suspects(&self, declared: &mut Declared, live: &Value, evidence: &mut Evidence) -> Result<Vec<String>> {
        let mut suspects = drift::suspects(&declared.0, live);
        if !suspects.is_empty() && drift::is_webhook_configuration(live) {
            declared.yield_to_controllers(&self.with_managers().await?);
            suspects = drift::suspects(&declared.0, live);
        }
        if !suspects.iter().any(|pointer| pointer == replicas::POINTER) {
            evidence.autoscalers = None;
            return Ok(suspects);
        }
        let reads = Reads::followed(&self.shared.watches.queries, self.wake);
        let autoscalers = reads.list(&Kind::of::<HorizontalPodAutoscaler>(true), &self.address.namespace, "").await?;
        evidence.autoscalers = Some(reads);
        if autoscalers.iter().any(|autoscaler| replicas::is_scaled_by(autoscaler, self.address)) {
            declared.yield_field(replicas::POINTER, live);
            suspects.retain(|pointer| pointer != replicas::POINTER);
        }
        Ok(suspects)
    }

    /// An upgrade may have applied an autoscaler's number in Helm's name. A repair that left it out would reset it.
    async fn keep_replicas(&self, declared: &mut Declared, live: &Value) -> Result<()> {
        let Some(number) = replicas::of(live).filter(|number| *number != replicas::DEFAULT) else { return Ok(()) };
        if replicas::of(&declared.0).is_none() && replicas::is_helms(&self.with_managers().await?) {
            json::map_at(&mut declared.0, &["spec"]).insert("replicas".into(), number.into());
        }
        Ok(())
    }

    async fn confirm(
        &self,
        declared: &Declared,
        live: &Value,
        suspects: Vec<String>,
        evidence: &mut Evidence,
    ) -> Result<(Vec<String>, Method)> {
        if suspects.is_empty() {
            // The last dry run may have seen this state already, and so have confirmed too much.
            evidence.forget_dry_runs();
            return Ok((suspects, Method::Apply));
        }
        let hash = digest::fingerprint(&suspects.iter().map(|it| json!([it, live.pointer(it)])).collect());
        let (fields, method) = match evidence.dry_run.take().filter(|(known, ..)| *known == hash) {
            Some((_, fields, method)) => (fields, method),
            None => repair::confirm(&self.shared.engine.cluster, self.address, declared, live, &suspects).await?,
        };
        evidence.dry_run = Some((hash, fields.clone(), method));
        Ok((fields, method))
    }

    async fn additions(
        &self,
        declared: &Declared,
        watched: Value,
        ignored: &[String],
        evidence: &mut Evidence,
    ) -> Result<Option<Drift>> {
        if evidence.without_additions == Some((content_hash(watched), self.view.drift_terms())) {
            return Ok(None);
        }
        let live = self.with_managers().await?;
        let mut fields = drift::additions(&declared.0, &live, ignored);
        if drift::is_exempt(&live) {
            return Ok(None);
        }
        if !fields.is_empty() {
            fields = repair::confirm_removal(&self.shared.engine.cluster, self.address, &live, fields).await?;
        }
        if !fields.is_empty() {
            return Ok(Some(Drift::Extended { live, fields }));
        }
        evidence.without_additions = Some((content_hash(Live::new(live).parse()), self.view.drift_terms()));
        Ok(None)
    }

    /// The object with its `managedFields`, which the watch does not keep. Null if it is gone.
    async fn with_managers(&self) -> Result<Value> {
        Ok(self.shared.engine.cluster.get(self.address).await?.unwrap_or_default())
    }
}

/// Stays the same while only the status changes, or the counter that a Deployment's controller keeps outside it.
fn content_hash(mut object: Value) -> String {
    for pointer in ["/status", "/metadata/resourceVersion", "/metadata/annotations/deployment.kubernetes.io~1revision"]
    {
        json::remove(&mut object, pointer);
    }
    digest::fingerprint(&object)
}
