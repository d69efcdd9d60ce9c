//! A place in the queue for Helm. While it waits, the service's drift and health are still looked after.

use std::sync::Arc;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio_util::task::AbortOnDropHandle;

/// One service's place in the queue.
#[derive(Default)]
pub struct Slot {
    queued: Option<(oneshot::Receiver<OwnedSemaphorePermit>, AbortOnDropHandle<()>)>,
    held: Option<OwnedSemaphorePermit>,
    is_wanted: bool,
}

impl Slot {
    /// If it is not our turn yet, `wake` is notified when it is.
    pub fn is_granted(&mut self, slots: &Arc<Semaphore>, count: u32, wake: &Arc<Notify>) -> bool {
        self.is_wanted = true;
        if self.held.is_none() {
            self.held = match &mut self.queued {
                Some((turn, _)) => turn.try_recv().ok(),
                None => slots.clone().try_acquire_many_owned(count).ok(),
            };
        }
        if self.held.is_some() {
            self.queued = None;
        } else if self.queued.is_none() {
            let ((sender, turn), acquired, wake) =
                (oneshot::channel(), slots.clone().acquire_many_owned(count), wake.clone());
            let task = tokio::spawn(async move {
                if acquired.await.is_ok_and(|permit| sender.send(permit).is_ok()) {
                    wake.notify_one();
                }
            });
            self.queued = Some((turn, AbortOnDropHandle::new(task)));
        }
        self.held.is_some()
    }

    pub fn take(&mut self) -> Option<OwnedSemaphorePermit> {
        self.held.take()
    }

    /// For the end of a pass. A slot is never kept from one pass to the next.
    pub fn leave_unless_wanted(&mut self) {
        self.held = None;
        if !std::mem::take(&mut self.is_wanted) {
            self.queued = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_queued_service_is_woken_for_its_turn_and_loses_its_place_once_it_stops_asking() {
        let (slots, wake) = (Arc::new(Semaphore::new(1)), Arc::new(Notify::new()));
        let [mut running, mut leaving, mut staying] = <[Slot; 3]>::default();
        assert!(running.is_granted(&slots, 1, &wake));
        let helm = running.take();
        for slot in [&mut leaving, &mut staying] {
            assert!(!slot.is_granted(&slots, 1, &wake));
            slot.leave_unless_wanted();
        }
        // A pass without a change.
        leaving.leave_unless_wanted();

        drop(helm);
        wake.notified().await;
        assert!(staying.is_granted(&slots, 1, &wake));
        staying.leave_unless_wanted();
        assert_eq!(slots.available_permits(), 1);
    }
}
