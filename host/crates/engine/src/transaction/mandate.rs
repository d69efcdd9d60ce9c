//! The right of a running operator to change releases.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shturval_cluster::{Cluster, Presence, Tenure};
use shturval_policy::plan::{Fault, FaultKind};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// How soon a change that only waits notices that it may not go on.
const TENURE_POLL: Duration = Duration::from_millis(500);

/// What the changes of all services share.
pub struct Authority {
    /// This process's Lease.
    pub presence: Arc<Presence>,
    cluster: Cluster,
    timeout: Duration,
    max_history: u32,
    stopping: CancellationToken,
    abort: CancellationToken,
}

impl Authority {
    /// `timeout` is for a service that names none. Once `stopping` is cancelled, the process makes no further pass.
    /// Cancelling `abort` leaves every change to the next process.
    pub fn new(
        cluster: &Cluster,
        presence: Arc<Presence>,
        timeout: Duration,
        max_history: u32,
        stopping: CancellationToken,
        abort: CancellationToken,
    ) -> Self {
        // The writes of a large chart must not delay a repair.
        Self { presence, cluster: cluster.with_own_queue().impatient(), timeout, max_history, stopping, abort }
    }

    /// For one change. It has to be asked for before the reads that the change rests on.
    pub async fn mandate(&self) -> Mandate {
        let (Tenure { writer, holds }, abort) = (self.presence.tenure().await, self.abort.clone());
        let holds = Arc::new(move || holds() && !abort.is_cancelled());
        Mandate {
            interrupt: CancellationToken::new(),
            cluster: self.cluster.fenced(holds.clone()),
            tenure: Tenure { writer, holds },
            granted: Instant::now(),
            timeout: self.timeout,
            max_history: self.max_history,
            stopping: self.stopping.clone(),
            ticket: Mutex::default(),
        }
    }
}

/// The right to make one change. It ends for good when the process's Lease lapses.
pub struct Mandate {
    /// Cancelling it fails the change.
    pub interrupt: CancellationToken,
    /// It sends nothing once the mandate has ended.
    pub(super) cluster: Cluster,
    pub(super) tenure: Tenure,
    pub(super) granted: Instant,
    pub(super) timeout: Duration,
    pub(super) max_history: u32,
    pub(super) stopping: CancellationToken,
    /// Its place among the changes that run at once.
    ticket: Mutex<Option<Box<dyn Send>>>,
}

impl Mandate {
    /// The same, which holds this ticket for as long as it needs its place in the queue.
    pub fn holding(self, ticket: impl Send + 'static) -> Self {
        Self { ticket: Mutex::new(Some(Box::new(ticket))), ..self }
    }

    pub(super) fn leave_queue(&self) {
        self.ticket.lock().take();
    }

    /// Abandons the work if the change is interrupted, or the mandate ends.
    pub(super) async fn bound<T, E: From<Fault>>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let lapse = async {
            while (self.tenure.holds)() {
                tokio::time::sleep(TENURE_POLL).await;
            }
        };
        let lost = || FaultKind::Lost.because("this process has lost its Lease, or has to stop").into();
        tokio::select! {
            biased;
            () = lapse => Err(lost()),
            () = self.interrupt.cancelled() => {
                Err(FaultKind::Inconclusive.because("it was stopped, because a retry was asked for").into())
            }
            result = work => result.map_err(|error| if (self.tenure.holds)() { error } else { lost() }),
        }
    }
}
