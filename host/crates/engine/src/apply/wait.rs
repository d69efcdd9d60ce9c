//! The steps that wait for an object.

use std::time::Duration;

use serde_json::Value;
use shturval_api::Address;
use shturval_policy::plan::readiness::{self, Readiness, Strategy};
use shturval_policy::plan::{Fault, FaultKind, Until};
use tokio::time::{Instant, timeout_at};

use super::Executor;

/// The pause between looks at an object that is going. It doubles, since most are gone at once.
const FIRST_POLL: Duration = Duration::from_millis(20);
const LONGEST_POLL: Duration = Duration::from_secs(1);

impl Executor<'_> {
    pub(super) async fn wait(&self, address: &Address, until: Until, deadline: Instant) -> Result<(), Fault> {
        match until {
            Until::Readable => {
                let read = self.cluster.metadata(address).await;
                read.map(drop).map_err(|error| error.fault().during(format!("cannot read {address}")))
            }
            Until::Ready(strategy) => self.await_ready(address, strategy, deadline).await,
            Until::Gone => match timeout_at(deadline, self.await_gone(address)).await {
                Ok(()) => Ok(()),
                Err(_) => Err(self.overdue(address, format!("{address} is not gone after {:?}", self.timeout)).await),
            },
        }
    }

    async fn await_ready(&self, address: &Address, strategy: Strategy, deadline: Instant) -> Result<(), Fault> {
        let mut lack = String::from("it has not been looked at");
        let judge = |object: Option<&Value>| {
            match object.map_or(Readiness::Waiting("it does not exist".into()), |it| readiness::of(it, strategy)) {
                Readiness::Ready => return Some(Ok(())),
                Readiness::Failed(why) => {
                    return Some(Err(FaultKind::Failed.because(format!("{address} has failed: {why}"))));
                }
                Readiness::Waiting(why) => lack = why,
            }
            None
        };
        match timeout_at(deadline, self.cluster.await_object(address, None, judge)).await {
            Ok(verdict) => verdict,
            Err(_) => {
                Err(self.overdue(address, format!("{address} is not ready after {:?}: {lack}", self.timeout)).await)
            }
        }
    }

    /// One that somebody has made again is not waited for.
    async fn await_gone(&self, address: &Address) {
        let mut pause = FIRST_POLL;
        while !self.cluster.metadata(address).await.is_ok_and(|live| live.is_none_or(|live| !live.is_deleted())) {
            tokio::time::sleep(pause).await;
            pause = LONGEST_POLL.min(pause * 2);
        }
    }

    /// The fault of a wait whose time is up. The object is not to blame if it could not even be seen.
    pub(super) async fn overdue(&self, address: &Address, message: String) -> Fault {
        match self.cluster.metadata(address).await {
            Ok(_) => FaultKind::Failed.because(message),
            Err(error) => error.fault().during(format!("cannot read {address}")),
        }
    }
}
