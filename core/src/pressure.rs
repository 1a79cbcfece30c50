//! How short the broker is of memory and disk, and who waits for that to pass.

use crate::Shortage;
use crate::client::Presence;
use crate::queue::Squeeze;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};

/// While all queues together hold less, nothing goes to disk to save memory.
pub(crate) const COMFORTABLE: usize = 2 << 20;
/// What they may hold at most, if the memory limit allows it.
const BUDGET: u64 = 128 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Enough = 0,
    /// Publishers are held back, except those that also have deliveries to settle.
    Short = 1,
    /// Even their reserve is used up.
    Exhausted = 2,
}

pub(crate) struct Pressure {
    memory: AtomicU8,
    disk: AtomicU8,
    /// What the first publishes of clients may still take while the disk is short.
    disk_allowance: AtomicU64,
    /// What queues hold in memory and could move to disk.
    resident: AtomicUsize,
    budget: usize,
    waiting: Mutex<Vec<Arc<Presence>>>,
}

impl Pressure {
    pub fn new(memory_limit: u64) -> Pressure {
        let budget = BUDGET.min(memory_limit / 4) as usize;
        let (memory, disk, disk_allowance, resident, waiting) = Default::default();
        Pressure { memory, disk, disk_allowance, resident, budget, waiting }
    }

    fn gauge(&self, of: Shortage) -> &AtomicU8 {
        match of {
            Shortage::Memory => &self.memory,
            Shortage::Disk => &self.disk,
        }
    }

    #[inline]
    pub fn is_at(&self, level: Level, of: Shortage) -> bool {
        self.gauge(of).load(SeqCst) >= level as u8
    }

    pub fn shortage_at(&self, level: Level) -> Option<Shortage> {
        [Shortage::Disk, Shortage::Memory].into_iter().find(|of| self.is_at(level, *of))
    }

    pub fn set(&self, of: Shortage, level: Level) {
        let was_short = self.gauge(of).swap(level as u8, SeqCst) != Level::Enough as u8;
        match (was_short, level != Level::Enough) {
            (false, true) => tracing::warn!("the broker is {of}, and holds publishers back"),
            (true, false) => tracing::info!("the broker is no longer {of}"),
            _ => return,
        }
        self.wake_waiting();
    }

    pub fn allow_disk(&self, bytes: u64) {
        self.disk_allowance.store(bytes, Relaxed);
    }

    /// Takes from the allowance. A client is held back only after its first publishes, so without this,
    /// clients that keep reconnecting would leave no room for the acks that free space.
    pub fn claim_disk(&self, size: usize) -> bool {
        self.disk_allowance.try_update(Relaxed, Relaxed, |left| left.checked_sub(size as u64)).is_ok()
    }

    /// Has a client woken when pressure changes. It must look again after this call.
    pub fn wait(&self, client: &Arc<Presence>) {
        if !client.is_waiting.swap(true, SeqCst) {
            let mut waiting = self.waiting.lock();
            if waiting.len() == waiting.capacity() {
                waiting.retain(|client| Arc::strong_count(client) > 1);
            }
            waiting.push(client.clone());
        }
    }

    pub fn wake_waiting(&self) {
        let waiting = std::mem::take(&mut *self.waiting.lock());
        for client in waiting {
            client.is_waiting.store(false, SeqCst);
            client.waker.wake_by_ref();
        }
    }

    pub fn resident(&self) -> usize {
        self.resident.load(Relaxed)
    }

    #[inline]
    pub fn account(&self, before: usize, after: usize) {
        if before != after {
            self.resident.fetch_add(after.wrapping_sub(before), Relaxed);
        }
    }

    pub fn squeeze(&self) -> Squeeze {
        match self.resident() {
            resident if resident > self.budget || self.is_at(Level::Short, Shortage::Memory) => Squeeze::All,
            resident if resident > self.budget / 2 => Squeeze::Sheddable,
            resident if resident > COMFORTABLE => Squeeze::Waiting,
            _ => Squeeze::None,
        }
    }
}
