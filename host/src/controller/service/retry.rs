//! The annotation `retry`. Each new value ends the service's back-offs, and a Helm run that is under way.

use shturval_api::Service;
use tokio_util::sync::CancellationToken;

use super::ServiceActor;
use super::converge::Attempts;

fn is_new(token: Option<&str>, known: Option<&str>) -> bool {
    token.is_some() && token != known
}

impl ServiceActor {
    pub(super) fn notice_retry(&mut self, service: &Service) {
        if is_new(service.retry_token(), self.retry_token.as_deref()) {
            self.retry_token = service.retry_token().map(String::from);
            self.attempts = Attempts { has_changed_objects: true, ..Attempts::default() };
            self.merges.clear();
            self.clean_ups.clear();
            // It holds the back-offs of drift repair.
            self.watched = None;
        }
    }

    /// Runs `work` to its end, and cancels `interrupt` if a retry is asked for meanwhile.
    pub(super) async fn until_retried<T>(&self, interrupt: &CancellationToken, work: impl Future<Output = T>) -> T {
        tokio::pin!(work);
        let result = loop {
            tokio::select! {
                result = &mut work => break result,
                () = self.wake.notified() => {}
            }
            let service = self.context.services.get(&self.name);
            if service.is_some_and(|service| is_new(service.retry_token(), self.retry_token.as_deref())) {
                interrupt.cancel();
            }
        };
        // The wake-ups that were taken here are meant for the next pass.
        self.wake.notify_one();
        result
    }
}
