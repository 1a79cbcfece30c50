//! Taps show copies of messages as they are published. With none open they cost one look at a flag.
//!
//! A message passes only the node of its publisher. So in a cluster, a tap is also a guest on every other node.

use super::Vhost;
use crate::access::{Action, Principal};
use crate::admin::survey::Question;
use crate::catalog::Id;
use crate::clock::Millis;
use crate::queue::Queue;
use crate::routing::Exchange;
use crate::{Message, Syntax, TopicTrie};
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

/// What a tap holds between two drains. Further matches are skipped.
const MAX_MESSAGES: usize = 100;
const MAX_BYTES: usize = 4 << 20;
const MAX_QUEUE_NAMES: usize = 20;
/// The messages that are looked at between two drains. This is what keeps a tap cheap under load.
const BUDGET: i32 = 10_000;
/// A guest that is not drained for this long is closed.
const LEASE: Millis = 10_000;

#[derive(Default)]
pub(crate) struct Taps {
    any: AtomicBool,
    /// The messages that may still be looked at before the next drain.
    budget: AtomicI32,
    open: RwLock<Vec<Arc<Catcher>>>,
    /// Other nodes' taps, each with the end of its lease.
    guests: Mutex<HashMap<Id, (Arc<Catcher>, Millis)>>,
}

/// What a tap looks for.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Interest {
    tap: Id,
    exchange: Option<String>,
    pattern: Vec<u8>,
    syntax: Syntax,
}

struct Catcher {
    /// A guest has none. What it catches is checked on its own node.
    principal: Option<Arc<Principal>>,
    exchange: Option<String>,
    pattern: TopicTrie<()>,
    caught: Mutex<(Vec<Tapped>, usize)>,
    is_full: AtomicBool,
    missed: AtomicBool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tapped {
    pub message: Message,
    /// The first few of the queues that it reached.
    pub queues: Vec<String>,
    pub queue_count: usize,
}

/// Closes when it is dropped.
pub struct Tap {
    vhost: Arc<Vhost>,
    interest: Interest,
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

    fn add(&self, interest: &Interest, principal: Option<Arc<Principal>>) -> Arc<Catcher> {
        let (exchange, mut pattern) = (interest.exchange.clone(), TopicTrie::default());
        pattern.update(&interest.pattern, interest.syntax, |value| *value = Some(()));
        let (caught, is_full, missed) = Default::default();
        let catcher = Arc::new(Catcher { principal, exchange, pattern, caught, is_full, missed });
        let mut open = self.open.write();
        open.push(catcher.clone());
        self.any.store(true, Relaxed);
        self.budget.store(BUDGET, Relaxed);
        catcher
    }

    fn remove(&self, catcher: &Arc<Catcher>) {
        let mut open = self.open.write();
        open.retain(|other| !Arc::ptr_eq(other, catcher));
        self.any.store(!open.is_empty(), Relaxed);
    }

    fn drain(&self, catcher: &Catcher) -> (Vec<Tapped>, bool) {
        let mut caught = catcher.caught.lock();
        catcher.is_full.store(false, Relaxed);
        self.budget.store(BUDGET, Relaxed);
        (std::mem::take(&mut *caught).0, catcher.missed.swap(false, Relaxed))
    }

    /// The first call opens it.
    pub fn drain_for_guest(&self, interest: &Interest, now: Millis) -> (Vec<Tapped>, bool) {
        let mut guests = self.guests.lock();
        let (catcher, until) = guests.entry(interest.tap).or_insert_with(|| (self.add(interest, None), 0));
        *until = now + LEASE;
        self.drain(catcher)
    }

    pub fn dismiss_guests(&self, now: Millis) {
        self.guests.lock().extract_if(|_, (_, until)| *until < now).for_each(|(_, (catcher, _))| self.remove(&catcher));
    }
}

impl Catcher {
    /// Whether its user could have bound a queue to get this message, or read the queue that it names.
    fn may_see(&self, message: &Message, exchange: &Exchange) -> bool {
        let Some(principal) = &self.principal else { return true };
        if exchange.is_default() {
            return str::from_utf8(message.key()).is_ok_and(|queue| principal.may(Action::Read, queue));
        }
        principal.may(Action::Read, exchange.name())
            && principal.may_use_key(Action::Read, exchange, Some(message.key()))
    }
}

impl Tap {
    pub(crate) fn open(
        vhost: Arc<Vhost>,
        principal: Arc<Principal>,
        exchange: Option<&str>,
        pattern: &[u8],
        syntax: Syntax,
    ) -> Tap {
        let (tap, exchange) = (vhost.node.new_id(), exchange.map(Into::into));
        let interest = Interest { tap, exchange, pattern: pattern.into(), syntax };
        Tap { catcher: vhost.taps.add(&interest, Some(principal)), interest, vhost }
    }

    /// What it has caught since the last call, and whether that is only a sample of what passed. In a cluster it
    /// blocks, and other nodes catch from the first call on.
    pub fn drain(&self) -> (Vec<Tapped>, bool) {
        let (mut caught, mut is_sample) = self.vhost.taps.drain(&self.catcher);
        let may_see = |Tapped { message, .. }: &Tapped| {
            let exchange = self.vhost.find_exchange(&String::from_utf8_lossy(message.exchange()));
            exchange.is_some_and(|exchange| self.catcher.may_see(message, &exchange))
        };
        let question = Question::Tap(self.vhost.id, self.interest.clone());
        for (elsewhere, missed) in self.vhost.node.survey::<(Vec<Tapped>, bool)>(&question) {
            caught.extend(elsewhere.into_iter().filter(may_see));
            caught.sort_by_key(|tapped| tapped.message.published_at());
            is_sample |= missed || caught.len() > MAX_MESSAGES;
            caught.truncate(MAX_MESSAGES);
        }
        (caught, is_sample)
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.vhost.taps.remove(&self.catcher);
    }
}
