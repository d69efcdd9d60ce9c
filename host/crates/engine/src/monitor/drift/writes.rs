//! Writes to an object that has drifted, unless a change or a rival is at work on it.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use shturval_api::{Address, Blocker, Reason, names};
use shturval_cluster::repair;
use shturval_helm::Storage;
use shturval_metrics::METRICS;
use shturval_policy::history;
use shturval_policy::notices::Notice;
use shturval_policy::schedule::CATCH_UP;

use super::{Round, Suspicion};
use crate::monitor::examination::Drift;
use crate::monitor::shared::Shared;
use crate::monitor::view::Observed;

/// How often in a row a repair is sent before the object is examined anew.
const WRITE_TRIES: u32 = 4;

impl Round<'_> {
    /// Has a Secret keep what it held when its service took it over.
    pub(super) async fn exempt(&mut self, object: &Observed, address: &Address, fields: String) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {names::DRIFT_IGNORE_FIELDS: fields}}});
        self.shared.engine.cluster.patch(address, &patch).await?;
        let message = format!(
            "{address} keeps {fields}, which somebody had edited before the service was made; put that into the values"
        );
        self.shared.supervisor.notify(&self.view.assignment, Notice::warning(Reason::ObjectKept, message));
        self.fetch(object).await
    }

    /// Returns why the repair has to wait.
    pub(super) async fn repair(
        &mut self,
        object: &Observed,
        suspicion: &mut Suspicion,
        address: &Address,
        drift: &mut Drift,
    ) -> Result<Option<Blocker>> {
        let (Shared { engine, supervisor, channels, .. }, assignment) = (self.shared, &self.view.assignment);
        let cluster = &engine.cluster;
        // The view may be from before the last repair, which must not count as undone.
        if let Some(interest) = &object.interest
            && interest.live(cluster).await?.map(|it| it.hash) != object.live.as_ref().map(|it| it.hash)
        {
            self.has_outdated_view = true;
            return Ok(None);
        }
        if let Some(left) = suspicion.fight.note_drift(Instant::now()) {
            let whole = cluster.get(address).await?.unwrap_or_default();
            let rival = repair::last_foreign_writer(&whole, drift.fields().first().map_or("", String::as_str));
            let rival = rival.map_or("something".into(), |manager| format!("field manager {manager}"));
            let message =
                format!("{}; {rival} keeps undoing the repair, so repairs are slowed down", drift.describe(address));
            return Ok(Some(Blocker::new(Reason::DriftConflict, message).retry_in(left)));
        }
        let writing = channels.repair.lock().await;
        if !self.write(address, drift).await? {
            self.recheck_in(Some(CATCH_UP));
            return Ok(None);
        }
        drop(writing);
        suspicion.fight.note_repair(Instant::now());
        suspicion.evidence.forget_dry_runs();
        METRICS.drift_repaired(assignment.snapshot.service.name());
        let message = format!("{}, and is put back", drift.describe(address));
        supervisor.notify(assignment, Notice::warning(Reason::DriftRepaired, message));
        self.fetch(object).await.map(|()| None)
    }

    /// An edit sets the object's controller off, whose writes would each void the repair. So the object is read again
    /// along with the last checks. False if those have failed.
    async fn write(&self, address: &Address, drift: &mut Drift) -> Result<bool> {
        let (cluster, mut tries_left) = (&self.shared.engine.cluster, WRITE_TRIES);
        loop {
            let (may_write, latest) = tokio::join!(self.may_write(), cluster.get(address));
            if !may_write? {
                return Ok(false);
            }
            tries_left = if drift.catch_up(latest?) { tries_left - 1 } else { 0 };
            match drift.repair(cluster, address).await {
                Err(conflict) if conflict.code == 409 && tries_left > 0 => {}
                written => return Ok(written.map(|()| true)?),
            }
        }
    }

    /// False if the assignment is outdated, or about to be.
    async fn may_write(&self) -> Result<bool> {
        let (Shared { engine, supervisor, channels, .. }, assignment) = (self.shared, &self.view.assignment);
        let known = &assignment.snapshot.history.records;
        // Helm records an operation before it touches an object, so this shows that the drift is not its work.
        let storage = Storage::new(&engine.cluster, &assignment.snapshot.release);
        let (stored, is_current) = tokio::join!(storage.probe(known), supervisor.is_current(assignment));
        let is_latest = channels.orders.borrow().number == self.view.number;
        Ok(history::same_revisions(&stored?, known) && is_current? && is_latest)
    }
}
