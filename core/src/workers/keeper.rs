//! Keeps time for queues, empties their outboxes, and watches memory.

use crate::bell::Bell;
use crate::broker::Shared;
use crate::catalog::Id;
use crate::ceiling::resident_bytes;
use crate::clock::{Millis, NEVER};
use crate::pressure::{COMFORTABLE, Level};
use crate::publish::{Batch, Progress, forward};
use crate::queue::Queue;
use crate::{Eviction, Shortage};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// How often memory is looked at while messages flow.
const ROUND: Millis = 400;
/// A queue counts as idle in the second round without use, so this many follow the last traffic.
const ROUNDS_AFTER_TRAFFIC: u8 = 3;
/// How often an outbox that waits for room tries again.
const RETRY: Millis = 50;

#[derive(Default)]
pub(crate) struct Agenda {
    timers: Mutex<BTreeMap<(Millis, Id), Arc<Queue>>>,
    outgoing: Mutex<Vec<Arc<Queue>>>,
    /// Outboxes that another home has turned away.
    stalled: Mutex<Vec<Arc<Queue>>>,
    /// When the tokens of connections run out.
    token_ends: Mutex<BTreeSet<(Millis, Id)>>,
    has_traffic: AtomicBool,
    pub bell: Bell,
}

impl Agenda {
    /// Moves a queue's timer. Either time may be [`NEVER`].
    pub fn reschedule(&self, queue: &Arc<Queue>, from: Millis, to: Millis) {
        let mut timers = self.timers.lock();
        timers.remove(&(from, queue.id));
        if to != NEVER {
            if timers.first_key_value().is_none_or(|((first, _), _)| to < *first) {
                self.bell.ring();
            }
            timers.insert((to, queue.id), queue.clone());
        }
    }

    pub fn move_token_end(&self, connection: Id, from: Option<Millis>, to: Option<Millis>) {
        let mut ends = self.token_ends.lock();
        from.inspect(|from| _ = ends.remove(&(*from, connection)));
        if let Some(to) = to {
            ends.insert((to, connection));
            self.bell.ring();
        }
    }

    pub fn forward_soon(&self, queue: Arc<Queue>) {
        self.outgoing.lock().push(queue);
        self.bell.ring();
    }

    pub fn forward_later(&self, queue: Arc<Queue>) {
        self.stalled.lock().push(queue);
        self.bell.ring();
    }

    #[inline]
    pub fn note_traffic(&self) {
        if !self.has_traffic.load(Ordering::Relaxed) {
            self.has_traffic.store(true, Ordering::Relaxed);
            self.bell.ring();
        }
    }

    pub fn clear(&self) {
        self.timers.lock().clear();
        self.outgoing.lock().clear();
        self.stalled.lock().clear();
    }
}

pub(crate) struct Keeper<'a> {
    broker: &'a Shared,
    /// Outboxes that can't go on, by their queue's id, and when they try again.
    waiting: BTreeMap<Id, (Arc<Queue>, Progress)>,
    next_retry: Millis,
    next_round: Millis,
    rounds_left: u8,
}

impl<'a> Keeper<'a> {
    pub fn new(broker: &'a Shared) -> Self {
        Keeper { broker, waiting: BTreeMap::new(), next_retry: 0, next_round: 0, rounds_left: ROUNDS_AFTER_TRAFFIC }
    }

    pub fn run(&mut self, stop: &AtomicBool) {
        let node = &self.broker.node;
        while !stop.load(Ordering::Relaxed) {
            let due = self.step();
            node.agenda.bell.wait((due != NEVER).then(|| Duration::from_millis(due.saturating_sub(node.clock.now()))));
        }
    }

    /// Returns when the next step is due.
    pub fn step(&mut self) -> Millis {
        let node = &self.broker.node;
        let now = node.clock.now();
        let due: Vec<_> = node.agenda.timers.lock().range(..=(now, Id::MAX)).map(|(_, queue)| queue.clone()).collect();
        for queue in due {
            queue.tick(now);
            queue.vhost.reap(&queue);
        }
        self.empty_outboxes(now);
        let token_end = self.end_tokens(now);

        let is_watching = |keeper: &Self| keeper.rounds_left > 0 || node.agenda.has_traffic.load(Ordering::Relaxed);
        if is_watching(self) && self.next_round <= now {
            self.watch_memory();
            self.next_round = now + ROUND;
        }
        let timer = node.agenda.timers.lock().first_key_value().map_or(NEVER, |((time, _), _)| *time);
        let retry = if self.waiting.is_empty() { NEVER } else { self.next_retry };
        timer.min(retry).min(token_end).min(if is_watching(self) { self.next_round } else { NEVER })
    }

    /// Returns when the next one runs out.
    fn end_tokens(&self, now: Millis) -> Millis {
        let node = &self.broker.node;
        let mut ends = node.agenda.token_ends.lock();
        for (_, connection) in ends.extract_if(..=(now, Id::MAX), |_| true) {
            node.connections
                .get(&connection)
                .inspect(|presence| presence.evict(Eviction::ByOperator("the token has expired".into())));
        }
        ends.first().map_or(NEVER, |(end, _)| *end)
    }

    fn empty_outboxes(&mut self, now: Millis) {
        let node = &self.broker.node;
        let mut outgoing = std::mem::take(&mut *node.agenda.outgoing.lock());
        if self.next_retry <= now {
            let has_disk = !node.log.is_congested() && !node.pressure.is_at(Level::Exhausted, Shortage::Disk);
            let may_go_on = self.waiting.extract_if(.., |_, (_, why)| has_disk || *why == Progress::WaitsForQueue);
            outgoing.extend(may_go_on.map(|(_, (queue, _))| queue));
            self.next_retry = now + RETRY;
        }
        let stalled = std::mem::take(&mut *node.agenda.stalled.lock());
        self.waiting.extend(stalled.into_iter().map(|queue| (queue.id, (queue, Progress::WaitsForQueue))));
        let mut batch = Batch::default();
        for queue in outgoing {
            node.agenda.note_traffic();
            match forward(&queue, &mut batch) {
                Progress::Done => {}
                Progress::More => node.agenda.forward_soon(queue),
                why => drop(self.waiting.insert(queue.id, (queue, why))),
            }
        }
    }

    fn watch_memory(&mut self) {
        let node = &self.broker.node;
        let limit = node.settings.memory_limit;
        let level = match resident_bytes() {
            used if used <= limit => Level::Enough,
            used if used - limit <= limit / 8 => Level::Short,
            _ => Level::Exhausted,
        };
        node.pressure.set(Shortage::Memory, level);
        let is_busy = node.agenda.has_traffic.swap(false, Ordering::Relaxed) || level != Level::Enough;
        self.rounds_left = if is_busy { ROUNDS_AFTER_TRAFFIC } else { self.rounds_left.saturating_sub(1) };

        if node.pressure.resident() > COMFORTABLE || level != Level::Enough {
            for queue in self.broker.queues() {
                if node.log.is_congested() || node.pressure.is_at(Level::Exhausted, Shortage::Disk) {
                    self.rounds_left = ROUNDS_AFTER_TRAFFIC;
                    break;
                }
                queue.spill_if_idle();
            }
        }
    }
}
