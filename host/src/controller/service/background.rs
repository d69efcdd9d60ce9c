//! The task that runs beside a service's passes: its monitor, and the reporter of both.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use shturval_engine::{Assignment, Monitor, Supervisor};
use shturval_policy::action::RECHECK;
use shturval_policy::notices::Notice;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::basis;
use super::report::Reporter;
use crate::controller::context::Context;

/// The task ends with the result, or when the operator stops.
pub fn start(context: Arc<Context>, name: &str, monitor: Monitor, reporter: Arc<Reporter>) -> AbortOnDropHandle<()> {
    let task = async move {
        while !context.stopping.is_cancelled() {
            let work =
                async { tokio::join!(monitor.run(&context.engine, &context.watches, &*context), reporter.run()) };
            if AssertUnwindSafe(context.stopping.run_until_cancelled(work)).catch_unwind().await.is_err() {
                tracing::error!("the monitor panicked and is started again");
                tokio::time::sleep(RECHECK).await;
            }
        }
    };
    AbortOnDropHandle::new(tokio::spawn(task.instrument(tracing::error_span!("monitor", name))))
}

impl Supervisor for Context {
    fn is_current(&self, assignment: &Assignment) -> bool {
        self.broken_watch().is_none() && basis::is_unedited(self, &assignment.snapshot, &assignment.selection)
    }

    fn notify(&self, assignment: &Assignment, notice: Notice) {
        self.events.emit(&*assignment.snapshot.service, notice);
    }
}
