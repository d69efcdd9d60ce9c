//! Has the checks of some services look now, ahead of their interval. Before a revision is blamed for ill health, that
//! tells whether a dependency is down too.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{broadcast, mpsc};

/// Two looks at the longest `timeout`, since a check may be in the middle of one.
const PATIENCE: Duration = Duration::from_secs(2 * 60 + 10);
/// For a new verdict to get from its check to the other services.
const SPREADING_TIME: Duration = Duration::from_secs(1);
/// The inquiries that a busy check can miss. One that it sees stands for those that it has missed.
const BACKLOG: usize = 16;

/// A check holds this until it has looked. Nothing is ever sent on it.
pub(super) type Inquiry = mpsc::Sender<Infallible>;

/// The way to the checks of each service, by its name.
#[derive(Default)]
pub struct Inquiries(Mutex<HashMap<String, broadcast::Sender<Inquiry>>>);

impl Inquiries {
    pub(super) fn subscribe(&self, service: &str) -> broadcast::Receiver<Inquiry> {
        let mut senders = self.0.lock();
        if !senders.contains_key(service) {
            senders.retain(|_, sender| sender.receiver_count() > 0);
        }
        senders.entry(service.into()).or_insert_with(|| broadcast::Sender::new(BACKLOG)).subscribe()
    }

    /// Returns once each check of these services has looked, and what it has found is known.
    pub async fn make(&self, services: &[String]) {
        let (inquiry, mut answers) = mpsc::channel(1);
        let ask = |service: &&String| self.0.lock().get(*service).is_some_and(|it| it.send(inquiry.clone()).is_ok());
        let asked = services.iter().filter(ask).count();
        drop(inquiry);
        if asked > 0 {
            let _ = tokio::time::timeout(PATIENCE, answers.recv()).await;
            tokio::time::sleep(SPREADING_TIME).await;
        }
    }
}
