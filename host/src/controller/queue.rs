//! The queue for Helm. A service does not wait in it: it is woken for another pass when its turn has come.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use shturval_policy::queue::{self, Demand, Entry};
use tokio::sync::Notify;

/// The changes that are under way, and those that wait for their turn.
pub struct Queue {
    limit: usize,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    /// Oldest first.
    waiting: Vec<Entry>,
    running: Vec<Entry>,
    /// By the entry's number.
    wakers: HashMap<u64, Arc<Notify>>,
    joined: u64,
}

/// A place in the queue, and then among those that run. Dropping it gives either up.
pub struct Ticket {
    queue: Arc<Queue>,
    entry: Entry,
}

impl Queue {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, entries: Mutex::default() })
    }

    /// If it is not its turn at once, `wake` is notified when it is.
    pub fn join(self: &Arc<Self>, demand: Demand, wake: &Arc<Notify>) -> Ticket {
        let entries = &mut *self.entries.lock();
        entries.joined += 1;
        let entry = Entry { demand, number: entries.joined };
        entries.waiting.push(entry);
        self.admit(entries);
        entries.wakers.insert(entry.number, wake.clone());
        Ticket { queue: self.clone(), entry }
    }

    fn admit(&self, Entries { waiting, running, wakers, .. }: &mut Entries) {
        while let Some(position) = queue::next(waiting, running, self.limit) {
            let entry = waiting.remove(position);
            wakers.get(&entry.number).inspect(|wake| wake.notify_one());
            running.push(entry);
        }
    }
}

impl Ticket {
    pub fn demand(&self) -> Demand {
        self.entry.demand
    }

    pub fn is_admitted(&self) -> bool {
        self.queue.entries.lock().running.contains(&self.entry)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let entries = &mut *self.queue.entries.lock();
        entries.waiting.retain(|entry| *entry != self.entry);
        entries.running.retain(|entry| *entry != self.entry);
        entries.wakers.remove(&self.entry.number);
        self.queue.admit(entries);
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
