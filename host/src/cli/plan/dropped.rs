//! Asks the operator's guard what would become of the objects that leave a release.

use anyhow::Result;
use serde_json::Value;
use shturval_api::{ObjectRef, Service};
use shturval_cluster::ApiError;
use shturval_engine::{Engine, Pass};
use shturval_helm::Storage;
use shturval_policy::deletion::Purpose;
use shturval_policy::release::ReleaseName;
use tokio::sync::OnceCell;

use super::diff::ObjectChange;
use super::report::Plan;

/// Knows which objects the other releases have, once that is needed.
pub struct DroppedObjects<'a> {
    /// The uninstall of any other may come first, and a plan must never promise to keep what then goes.
    staying: Vec<&'a Service>,
    claims_read: OnceCell<()>,
}

impl<'a> DroppedObjects<'a> {
    pub fn new(staying: Vec<&'a Service>) -> Self {
        Self { staying, claims_read: OnceCell::new() }
    }

    /// Corrects the plan's objects: some that the manifest drops are kept, and a failed revision's go too.
    /// `crds` are those of the new chart's `crds/`, which the operator would have applied by then.
    pub async fn show(
        &self,
        pass: &Pass<'_>,
        rendered: &[Value],
        crds: &[Value],
        purpose: Purpose,
        plan: &mut Plan,
    ) -> Result<()> {
        let guard = pass.guard(&pass.snapshot.history);
        let mut dropped = match guard.preview(rendered, purpose).await {
            Err(error) if error.downcast_ref::<ApiError>().is_some_and(|error| error.code == 403) => {
                plan.notes.push(format!("objects that are shown as removed may be kept: {error:#}"));
                return Ok(());
            }
            dropped => dropped?,
        };
        // Reading every other release takes a while, and can only make a difference to an object that would go.
        if dropped.iter().any(|candidate| !candidate.is_kept()) && !self.claims_read.initialized() {
            self.claims_read.get_or_init(|| self.read_claims(pass.engine)).await;
            dropped = guard.preview(rendered, purpose).await?;
        }
        let namespace = &pass.snapshot.release.namespace;
        for candidate in dropped {
            let object = ObjectRef::of(&candidate.declared);
            let has_moved = crds.iter().any(|crd| ObjectRef::of(crd).key(namespace) == object.key(namespace));
            let change = if candidate.is_kept() || has_moved { "kept" } else { "removed" };
            match plan.objects.iter_mut().find(|shown| shown.object.key(namespace) == object.key(namespace)) {
                Some(shown) => shown.change = change,
                None if candidate.exists() => plan.objects.push(ObjectChange::without_diff(object, change)),
                None => {}
            }
            plan.notes.extend(candidate.notice());
        }
        Ok(())
    }

    async fn read_claims(&self, engine: &Engine) {
        for service in &self.staying {
            let release = &ReleaseName::of(service);
            match Storage::new(&engine.cluster, release).history().await {
                Ok(history) => {
                    let (claims, _) = engine.sharing(service, release).claims_of(&history).await;
                    engine.claims.publish(service.name(), Some(claims));
                }
                // The operator can read what this user may not.
                Err(error) if error.is::<ApiError>() => {}
                Err(_) => engine.claims.mark_unreadable(service.name()),
            }
        }
    }
}
