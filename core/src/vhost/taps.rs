//! Taps show copies of messages as they are published. With none open they cost one look at a flag.

use super::Vhost;
use crate::access::{Action, Principal};
use crate::queue::Queue;
use crate::routing::Exchange;
use crate::{Message, TopicTrie};
use parking_lot::{Mutex, RwLock};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

/// What a tap holds between two drains. Further matches are skipped.
const MAX_MESSAGES: usize = 100;
const MAX_BYTES: usize = 4 << 20;
const MAX_QUEUE_NAMES: usize = 20;
/// The messages that are looked at between two drains. This is what keeps a tap cheap under load.
const BUDGET: i32 = 10_000;

#[derive(Default)]
pub(crate) struct Taps {
    any: AtomicBool,
    /// The messages that may still be looked at before the next drain.
    budget: AtomicI32,
    open: RwLock<Vec<Arc<Catcher>>>,
}

struct Catcher {
    principal: Arc<Principal>,
    exchange: Option<String>,
    pattern: TopicTrie<()>,
    caught: Mutex<(Vec<Tapped>, usize)>,
    is_full: AtomicBool,
    missed: AtomicBool,
}

#[derive(Clone, Debug)]
pub struct Tapped {
    pub message: Message,
    /// The first few of the queues that it reached.
    pub queues: Vec<String>,
    pub queue_count: usize,
}

/// Closes when it is dropped.
pub struct Tap {
    vhost: Arc<Vhost>,
    catcher: Arc<Catcher>,
}

impl Taps {
    /// The first message of a read is always wanted, so that a flood hides no quiet publisher.
    #[inline]
    pub fn want(&self, is_first: bool) -> bool {
        self.any.load(Relaxed) && (is_first || self.budget.load(Relaxed) > 0)
    }

    pub fn offer<'a>(
        &self,
        message: &Message,
        exchange: &Exchange,
        queues: impl Iterator<Item = &'a Arc<Queue>> + Clone,
    ) {
        let mut has_room = false;
        for catcher in self.open.read().iter() {
            let is_full = catcher.is_full.load(Relaxed);
            has_room |= !is_full;
            let mut matches = false;
            if catcher.exchange.as_ref().is_none_or(|name| name == exchange.name()) {
                catcher.pattern.for_each_match(message.key(), |()| matches = true);
            }
            if matches && is_full {
                catcher.missed.store(true, Relaxed);
            } else if matches && catcher.may_see(message, exchange) {
                let names = queues.clone().take(MAX_QUEUE_NAMES).map(|queue| queue.name().into()).collect();
                let mut caught = catcher.caught.lock();
                caught.0.push(Tapped { message: message.clone(), queues: names, queue_count: queues.clone().count() });
                caught.1 += message.size();
                catcher.is_full.store(caught.0.len() >= MAX_MESSAGES || caught.1 >= MAX_BYTES, Relaxed);
            }
        }
        if !has_room || self.budget.fetch_sub(1, Relaxed) <= 1 {
            self.budget.store(0, Relaxed);
            self.open.read().iter().for_each(|catcher| catcher.missed.store(true, Relaxed));
        }
    }
}

impl Catcher {
    /// Whether its user could have bound a queue to get this message, or read the queue that it names.
    fn may_see(&self, message: &Message, exchange: &Exchange) -> bool {
        if exchange.is_default() {
            return str::from_utf8(message.key()).is_ok_and(|queue| self.principal.may(Action::Read, queue));
        }
        self.principal.may(Action::Read, exchange.name())
            && self.principal.may_use_key(Action::Read, exchange, Some(message.key()))
    }
}

impl Tap {
    pub(crate) fn open(
        vhost: Arc<Vhost>,
        principal: Arc<Principal>,
        exchange: Option<String>,
        pattern: TopicTrie<()>,
    ) -> Tap {
        let (caught, is_full, missed) = Default::default();
        let catcher = Arc::new(Catcher { principal, exchange, pattern, caught, is_full, missed });
        let mut open = vhost.taps.open.write();
        open.push(catcher.clone());
        vhost.taps.any.store(true, Relaxed);
        vhost.taps.budget.store(BUDGET, Relaxed);
        drop(open);
        Tap { vhost, catcher }
    }

    /// What it has caught since the last call, and whether that is only a sample of what passed.
    pub fn drain(&self) -> (Vec<Tapped>, bool) {
        let mut caught = self.catcher.caught.lock();
        self.catcher.is_full.store(false, Relaxed);
        self.vhost.taps.budget.store(BUDGET, Relaxed);
        (std::mem::take(&mut *caught).0, self.catcher.missed.swap(false, Relaxed))
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        let mut open = self.vhost.taps.open.write();
        open.retain(|other| !Arc::ptr_eq(other, &self.catcher));
        self.vhost.taps.any.store(!open.is_empty(), Relaxed);
    }
}
