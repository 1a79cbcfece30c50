//! What is left of a batch that has more queues to fill than its publisher's turn had time for.
//!
//! A node keeps one at most, which bounds the memory that waits between turns. Whoever else has messages for one of its
//! queues first gives that queue what waits here, so that nothing overtakes it.

use super::destinations::Destinations;
use crate::queue::{Entry, Queue, Trace};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

#[derive(Default)]
pub(crate) struct Remainder {
    is_occupied: AtomicBool,
    /// Taken before any queue's lock.
    rest: Mutex<Option<Rest>>,
}

#[derive(Default)]
pub(super) struct Rest {
    pub destinations: Destinations,
    /// What came of the entries that other publishers handed over.
    pub trace: Trace,
    pub refused: Vec<u64>,
}

impl Remainder {
    /// Takes over the destinations, unless it has another batch's. Returns whether it did.
    pub(super) fn keep(&self, destinations: &mut Destinations) -> bool {
        let mut rest = self.rest.lock();
        let is_free = rest.is_none();
        if is_free {
            *rest = Some(Rest { destinations: std::mem::take(destinations), ..Rest::default() });
            self.is_occupied.store(true, Release);
        }
        is_free
    }

    /// Gives a queue of this node whatever waits for it.
    #[inline]
    pub(super) fn serve(&self, queue: &Arc<Queue>) {
        if self.is_occupied.load(Acquire)
            && let Some(Rest { destinations, trace, refused }) = &mut *self.rest.lock()
            && let Some(arrivals) = destinations.arrivals_for(queue)
        {
            trace.add(queue.enqueue(arrivals, Some(refused), queue.vhost.node.clock.now()));
        }
    }

    /// For the batch that it keeps: empties some more of the destinations, and gives them back after the last.
    pub(super) fn work_off(&self, take: impl FnMut(&Arc<Queue>, &mut Vec<Entry>)) -> Option<Rest> {
        let mut rest = self.rest.lock();
        rest.as_mut()?.destinations.empty_some(take);
        rest.take_if(|rest| rest.destinations.is_unused()).inspect(|_| self.is_occupied.store(false, Release))
    }
}
