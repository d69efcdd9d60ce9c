//! Sums a pass up in `Ready`, `Progressing` and `Degraded`, and publishes it.

use shturval_api::condition::{
    Condition, DEGRADED, HEALTHY, INSTALL, PATCH, PROGRESSING, READY, SYNC, UNINSTALL, UPDATE_NAMESPACE,
};
use shturval_api::{Blocker, Mode, Reason};
use shturval_engine::Situation;
use shturval_metrics::METRICS;

use super::{ServiceActor, Stop};
use crate::controller::board::Standing;

/// The first of these that is false is why a service is not ready. Drift that is not repaired does not count: it
/// would hold up every dependent of a service that works.
const GATING: [&str; 4] = [PATCH, UNINSTALL, INSTALL, HEALTHY];

impl ServiceActor {
    pub(super) fn note(&mut self, situation: &Situation, condition: &str, outcome: Result<(Reason, &str), Blocker>) {
        self.retry_in(outcome.as_ref().err().and_then(|blocker| blocker.retry));
        self.status.conditions.report(condition, outcome.as_ref().copied(), situation.service.generation());
    }

    pub(super) async fn report(&mut self, situation: &Situation) -> Result<(), Stop> {
        let (service, mode) = (&situation.service, self.status.applied_mode.unwrap_or(situation.service.mode()));
        self.sum_up(mode, service.is_deleted(), service.generation());
        self.writer
            .write::<Self>(&self.context, service, &self.status, &self.status.conditions)
            .await
            .map_err(Stop::Api)?;

        // After the write, so that no dependent starts before its dependency is seen to be ready.
        let has_release = self.is_changing || self.observed.history.is_present();
        let standing = Standing { sources: situation.sources.clone(), is_ready: self.status.ready, mode, has_release };
        if self.context.board.publish(&self.name, Some(standing)) || !self.status.ready {
            self.context.patches.wake_matching(|patch| patch.target() == self.name);
        }
        METRICS.service_is(&self.name, (mode != Mode::Absent).then_some(self.status.ready));
        Ok(())
    }

    fn sum_up(&mut self, mode: Mode, is_deleted: bool, generation: i64) {
        let conditions = &mut self.status.conditions;
        let failing: Vec<Condition> = GATING
            .iter()
            .chain(&[SYNC, UPDATE_NAMESPACE])
            .filter_map(|kind| conditions.failing(kind).cloned())
            .collect();
        let installed = conditions.get(INSTALL).map(|condition| condition.message.clone()).unwrap_or_default();
        let (is_ready, reason, message) = match (failing.iter().find(|it| GATING.contains(&&*it.kind)), mode) {
            (Some(blocker), _) => (false, blocker.reason.clone(), blocker.message.as_str()),
            (None, Mode::Manual) => {
                (true, Reason::Manual.to_string(), "the mode is manual, so nothing is changed or checked")
            }
            (None, Mode::Auto) if !is_deleted => (true, Reason::Ready.to_string(), installed.as_str()),
            (None, _) => (false, Reason::Absent.to_string(), "the mode is absent, and there is no release"),
        };
        conditions.set(READY, is_ready, reason, message, generation);
        let is_progress =
            |condition: &Condition| condition.is_progress() || (condition.kind == HEALTHY && self.is_rolling_out);
        for (kind, wanted) in [(PROGRESSING, true), (DEGRADED, false)] {
            match failing.iter().find(|condition| is_progress(condition) == wanted) {
                Some(cause) => conditions.set(kind, true, &cause.reason, &cause.message, generation),
                None => conditions.set(
                    kind,
                    false,
                    Reason::Settled,
                    if wanted { "nothing is under way" } else { "nothing has failed" },
                    generation,
                ),
            }
        }
        (self.status.ready, self.status.observed_generation) = (is_ready, generation);
    }
}
