//! The task that runs beside a service's passes: its monitor, and the reporter of both.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use shturval_cluster::ApiResult;
use shturval_engine::{Assignment, Monitor, Supervisor};
use shturval_policy::action::RECHECK;
use shturval_policy::notices::Notice;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::report::Reporter;
use super::{basis, freshness};
use crate::controller::context::Context;

/// The task ends with the result, or when the operator stops. It calls `on_findings` whenever the monitor has new ones.
pub fn start(
    context: Arc<Context>,
    name: &str,
    monitor: Monitor,
    reporter: Arc<Reporter>,
    on_findings: impl Fn() + Send + Sync + 'static,
) -> AbortOnDropHandle<()> {
    let task = async move {
        while !context.stopping.is_cancelled() {
            let follow = async {
                let mut reports = monitor.reports();
                while reports.changed().await.is_ok() {
                    on_findings();
                }
            };
            let work = async {
                tokio::join!(monitor.run(&context.engine, &context.watches, &*context), reporter.run(), follow)
            };
            if AssertUnwindSafe(context.stopping.run_until_cancelled(work)).catch_unwind().await.is_err() {
                tracing::error!("the monitor panicked and is started again");
                tokio::time::sleep(RECHECK).await;
            }
        }
    };
    AbortOnDropHandle::new(tokio::spawn(task.instrument(tracing::error_span!("monitor", name))))
}

impl Supervisor for Context {
    fn is_current<'a>(
        &'a self,
        Assignment { snapshot, selection, .. }: &'a Assignment,
    ) -> BoxFuture<'a, ApiResult<bool>> {
        let seems_current = self.broken_watch().is_none() && basis::is_unedited(self, snapshot, selection);
        async move { Ok(seems_current && freshness::is_mode_fresh(self, snapshot).await?) }.boxed()
    }

    fn notify(&self, assignment: &Assignment, notice: Notice) {
        self.tell(&assignment.snapshot.service, notice);
    }
}
