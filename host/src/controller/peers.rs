//! What each service's actor has last concluded, for the others to see. A status would not do: after a restart it is
//! old, and a standard CRD prunes the generation from it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use shturval_policy::dependencies::PeerReport;
use tokio::sync::Notify;

/// The reports of all services, and who waits for a change in them.
#[derive(Default)]
pub struct Peers {
    reports: RwLock<HashMap<String, PeerReport>>,
    waiting: Mutex<HashMap<String, Arc<Notify>>>,
}

impl Peers {
    pub fn report(&self, service: &str) -> Option<PeerReport> {
        self.reports.read().get(service).cloned()
    }

    /// Replaces a service's report, and returns whether this is news.
    pub fn publish(&self, service: &str, report: Option<PeerReport>) -> bool {
        let old = match &report {
            Some(report) => self.reports.write().insert(service.into(), report.clone()),
            None => self.reports.write().remove(service),
        };
        if old != report {
            self.wake_waiting();
        }
        old != report
    }

    /// If `check` finds something to wait for, the service is woken by the next change to any other.
    pub fn wait_if<T>(&self, service: &str, wake: &Arc<Notify>, check: impl FnOnce() -> Option<T>) -> Option<T> {
        // First, so that a change during the check is not missed.
        self.waiting.lock().insert(service.into(), wake.clone());
        let wait = check();
        if wait.is_none() {
            self.waiting.lock().remove(service);
        }
        wait
    }

    pub fn wake_waiting(&self) {
        self.waiting.lock().drain().for_each(|(_, wake)| wake.notify_one());
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use shturval_api::Mode;

    use super::*;

    #[test]
    fn a_waiting_service_is_woken_once_by_news_even_during_its_check() {
        let (peers, wake) = (Peers::default(), Arc::new(Notify::new()));
        let is_woken = || wake.notified().now_or_never().is_some();
        let publish = |is_ready| {
            peers.publish(
                "network",
                Some(PeerReport {
                    sources: Default::default(),
                    is_ready,
                    is_sound: is_ready,
                    mode: Mode::Auto,
                    has_release: true,
                }),
            )
        };
        peers.wait_if("web", &wake, || Some(publish(false)));
        assert!(is_woken());

        peers.wait_if("web", &wake, || Some(()));
        assert_eq!((publish(false), is_woken()), (false, false));
        assert_eq!((publish(true), is_woken()), (true, true));

        peers.wait_if("web", &wake, || None::<()>);
        assert_eq!((publish(false), is_woken()), (true, false));
    }
}
