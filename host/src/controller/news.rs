//! What the services have to tell the notifier. Nobody waits to hand it over.

use std::sync::Arc;

use shturval_api::{Service, ServiceStatus};
use shturval_policy::notices::Notice;
use tokio::sync::{Mutex, mpsc};

/// The notifier only sorts these into outboxes, so it keeps up.
const MAX_QUEUED: usize = 16_384;

/// Something about one service.
pub enum News {
    /// The status that it had when this process first saw it, which has been told of already.
    Found(Box<ServiceStatus>),
    Status(Box<ServiceStatus>),
    /// An Event that is in no condition.
    Event(Notice),
    Gone,
}

/// The queue from the services to the notifier.
pub struct Newsfeed {
    sender: mpsc::Sender<(Arc<Service>, News)>,
    pub receiver: Mutex<mpsc::Receiver<(Arc<Service>, News)>>,
}

impl Default for Newsfeed {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED);
        Self { sender, receiver: Mutex::new(receiver) }
    }
}

impl Newsfeed {
    pub fn post(&self, service: &Arc<Service>, news: News) {
        if self.sender.try_send((service.clone(), news)).is_err() {
            tracing::warn!("too much is happening, and a notification may be lost");
        }
    }
}

/// The part of a status that notifications go by.
pub fn digest(status: &ServiceStatus) -> Box<ServiceStatus> {
    let ServiceStatus { ready, revision, .. } = *status;
    let (conditions, current_version) = (status.conditions.clone(), status.current_version.clone());
    Box::new(ServiceStatus { ready, revision, conditions, current_version, ..ServiceStatus::default() })
}
