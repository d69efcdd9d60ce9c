//! Publishes a service's state: to its status, its Events, the other services and the metrics.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use shturval_api::{Mode, Service, ServiceStatus};
use shturval_cluster::ApiResult;
use shturval_metrics::METRICS;
use shturval_policy::dependencies::PeerReport;
use shturval_policy::summarize::{Summary, summarize};

use crate::controller::context::Context;
use crate::controller::status::StatusWriter;

/// The only writer of one service's status.
pub struct Reporter {
    context: Arc<Context>,
    /// What was last written.
    status: ServiceStatus,
    writer: StatusWriter,
}

impl Reporter {
    pub fn new(context: Arc<Context>, service: &Service) -> Self {
        let status = service.status.clone().unwrap_or_default();
        Self { context, writer: StatusWriter::new(service.status.as_ref(), &status.conditions), status }
    }

    /// `has_release` is what the other services have to go by.
    pub async fn publish(&mut self, summary: &Summary<'_>, has_release: bool) -> ApiResult<()> {
        let (context, service) = (&self.context, &*summary.snapshot.service);
        let (status, notices) = summarize(&self.status, summary, Timestamp::now());
        self.writer.write(context, service, &status, &status.conditions).await?;
        notices.into_iter().for_each(|notice| context.events.emit(service, notice));
        self.status = status;

        // After the write, so that no dependent starts before its dependency is seen to be ready.
        let (is_ready, mode) = (self.status.ready, summary.memory.mode().unwrap_or(service.mode()));
        let report = PeerReport { sources: summary.snapshot.sources(), is_ready, mode, has_release };
        if context.peers.publish(service.name(), Some(report)) || !is_ready {
            context.patches.wake_matching(|patch| patch.target() == service.name());
        }
        METRICS.service_is(service.name(), (mode != Mode::Absent).then_some(is_ready));
        Ok(())
    }
}
