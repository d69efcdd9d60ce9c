//! The queue for Helm. A service does not wait in it: it is woken for another pass when its turn has come.

use std::sync::Arc;

use parking_lot::Mutex;
use shturval_policy::queue::{self, Demand};
use tokio::sync::Notify;

/// The changes that run Helm, and those that wait to.
pub struct Queue {
    limit: usize,
    entries: Mutex<Entries>,
}

/// Each is oldest first.
#[derive(Default)]
struct Entries {
    waiting: Vec<Arc<Entry>>,
    running: Vec<Arc<Entry>>,
}

struct Entry {
    demand: Demand,
    wake: Arc<Notify>,
}

/// A place in the queue, and then among those that run. Dropping it gives either up.
pub struct Ticket {
    queue: Arc<Queue>,
    entry: Arc<Entry>,
}

impl Queue {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, entries: Mutex::default() })
    }

    /// If it is not its turn at once, `wake` is notified when it is.
    pub fn join(self: &Arc<Self>, demand: Demand, wake: &Arc<Notify>) -> Ticket {
        let (entry, mut entries) = (Arc::new(Entry { demand, wake: wake.clone() }), self.entries.lock());
        entries.waiting.push(entry.clone());
        self.admit(&mut entries);
        Ticket { queue: self.clone(), entry }
    }

    /// Returns those whose turn has come.
    fn admit(&self, Entries { waiting, running }: &mut Entries) -> Vec<Arc<Entry>> {
        let demands = |entries: &[Arc<Entry>]| entries.iter().map(|entry| entry.demand).collect::<Vec<_>>();
        let before = running.len();
        while let Some(position) = queue::next(&demands(waiting), &demands(running), self.limit) {
            running.push(waiting.remove(position));
        }
        running[before..].into()
    }
}

impl Ticket {
    pub fn demand(&self) -> Demand {
        self.entry.demand
    }

    pub fn is_admitted(&self) -> bool {
        self.queue.entries.lock().running.iter().any(|entry| Arc::ptr_eq(entry, &self.entry))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let entries = &mut *self.queue.entries.lock();
        for list in [&mut entries.waiting, &mut entries.running] {
            list.retain(|entry| !Arc::ptr_eq(entry, &self.entry));
        }
        self.queue.admit(entries).iter().for_each(|entry| entry.wake.notify_one());
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_service_is_woken_for_its_turn_and_one_that_has_left_takes_none() {
        let (queue, wakes) = (Queue::new(1), <[Arc<Notify>; 3]>::default());
        let demand = Demand { is_critical: false, is_exclusive: false };
        let [running, leaving, staying] = wakes.each_ref().map(|wake| queue.join(demand, wake));
        assert_eq!([&running, &leaving, &staying].map(Ticket::is_admitted), [true, false, false]);
        drop((leaving, running));
        assert!(staying.is_admitted());
        assert_eq!(wakes.map(|wake| wake.notified().now_or_never().is_some()), [false, false, true]);
    }
}
