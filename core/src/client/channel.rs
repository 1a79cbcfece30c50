//! A channel, and the flush that applies what it has staged.

use super::Connection;
use super::confirms::Confirms;
use super::consuming::Subscription;
use super::inbox::Inbox;
use super::permits::{Clearance, KnownKeys};
use super::settling::Outstanding;
use crate::access::Counted;
use crate::catalog::{Edit, Id};
use crate::clock::Millis;
use crate::cluster::{Answer, Dispatcher, Parcels, Request};
use crate::ledger::Ledger;
use crate::pressure::Level;
use crate::publish::{Batch, Progress, forward};
use crate::queue::Queue;
use crate::session::{Flushed, TrafficCounts};
use crate::store::Position;
use crate::{ChannelFacts, Completion, Result, Settlement, Shortage, SubscriptionId, Tags};
use slab::Slab;
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Instant;

/// An ordered stream of a client's operations. Dropping it flushes, ends its subscriptions and requeues what is
/// unsettled. Publishes, settlements and state changes are staged until `flush`; every other operation flushes first.
pub struct Channel {
    pub(super) connection: Arc<Connection>,
    pub(super) inbox: Arc<Inbox>,
    pub(super) staging: Option<Box<Staging>>,
    pub(super) confirms: Confirms,
    pub(super) subscriptions: Slab<Subscription>,
    /// By tag.
    pub(super) unsettled: Ledger<Outstanding>,
    pub(super) last_tag: u64,
    /// Subscriptions that wait for the shared prefetch, in turn.
    pub(super) starved: Vec<u32>,
    pub(super) shared_prefetch: u32,
    /// The subscription of a `get` that waits for the disk.
    pub(super) getting: Option<u32>,
    /// The position for which the log will wake this channel.
    awaited: Cell<Position>,
    written: Position,
    /// In a cluster, once it has sent anything to another home.
    pub(super) dispatcher: Option<Arc<Dispatcher>>,
}

/// Taken from a thread's spares at the first staged operation, until the flush ends, so an idle channel holds nothing.
#[derive(Default)]
pub(super) struct Staging {
    pub batch: Batch,
    /// Subscription, receipt, and what to do.
    pub settlements: Vec<(u32, u64, Settlement)>,
    pub has_requeues: bool,
    pub state: Vec<Edit>,
    /// Settlements and state for other homes.
    pub followers: Parcels,
    pub counts: TrafficCounts,
    /// The exchange that the client may publish to, and the keys that it may use there.
    pub cleared: Option<(Id, Clearance)>,
    pub cleared_keys: Option<KnownKeys>,
    pub refused: Vec<u64>,
    /// Queues that have dead letters to pass on.
    pub outgoing: Vec<Arc<Queue>>,
}

thread_local! {
    #[expect(clippy::vec_box, reason = "channels take the boxes")]
    static SPARE: RefCell<Vec<Box<Staging>>> = const { RefCell::new(Vec::new()) };
}

const MAX_SPARE: usize = 2;

impl Staging {
    #[inline]
    pub fn of<'a>(slot: &'a mut Option<Box<Staging>>, connection: &Connection) -> &'a mut Staging {
        slot.get_or_insert_with(|| Staging::borrow(connection))
    }

    #[inline(never)]
    fn borrow(connection: &Connection) -> Box<Staging> {
        let mut staging = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        staging.batch.now = connection.vhost.node.clock.now();
        staging
    }
}

impl Channel {
    pub(super) fn new(connection: Arc<Connection>, waker: Waker, number: u16) -> Channel {
        let inbox = Inbox::new(waker, number);
        connection.presence.details.lock().channels.push(inbox.clone());
        if number != 0 {
            connection.count(Counted::Channels, true);
        }
        Channel {
            connection,
            inbox,
            staging: None,
            confirms: Confirms::default(),
            subscriptions: Slab::new(),
            unsettled: Ledger::default(),
            last_tag: 0,
            starved: Vec::new(),
            shared_prefetch: 0,
            getting: None,
            awaited: Cell::new(0),
            written: 0,
            dispatcher: None,
        }
    }

    /// Changes what operators are told about the channel, apart from its number.
    pub fn describe(&self, change: impl FnOnce(&mut ChannelFacts)) {
        let mut facts = self.inbox.facts.lock();
        let number = facts.number;
        change(&mut facts);
        facts.number = number;
    }

    #[inline]
    pub(super) fn note_traffic(&self, counts: TrafficCounts) {
        self.inbox.traffic.add(counts);
        self.inbox.unsettled.store(self.unsettled.len() as u32, Relaxed);
        self.connection.presence.entrance.traffic.add(counts);
        self.connection.vhost.node.agenda.note_traffic();
    }

    pub(super) fn now(&self) -> Millis {
        self.connection.vhost.node.clock.now()
    }

    /// Applies what is staged, locking each queue once. Cheap when nothing is. The completion covers all it wrote.
    #[inline]
    pub fn flush(&mut self) -> Completion {
        let Some(mut staging) = self.staging.take() else { return Completion::DONE };
        let connection = self.connection.clone();
        let together = (!staging.state.is_empty()).then(|| connection.vhost.node.atomically());
        let completion = self.apply(&mut staging);
        drop(together);
        release(staging);
        completion
    }

    /// Like `flush`, but with many queues to fill it may stop at `until`, and must then be called again. Confirms wait
    /// for the last part.
    #[inline]
    pub fn flush_until(&mut self, until: Instant) -> Flushed {
        // State has to be written together with the publishes.
        if let Some(Staging { batch, state, refused, outgoing, .. }) = self.staging.as_deref_mut()
            && state.is_empty()
            && batch.hand_over_most(&self.connection.vhost.node, until, refused, outgoing) == Flushed::Partly
        {
            return Flushed::Partly;
        }
        self.flush_first();
        Flushed::Wholly
    }

    pub(super) fn apply(&mut self, staging: &mut Staging) -> Completion {
        // Publishes go first: a worker that publishes its result and then acks must never have only the ack on disk.
        staging.batch.hand_over(Some(&mut staging.refused), &mut staging.outgoing);
        let published = staging.batch.finish();
        let has_state = !staging.state.is_empty() || !staging.followers.is_empty();
        let settled = self.apply_settlements(staging);
        let has_parcels = !staging.batch.parcels.is_empty();
        let dispatched =
            self.dispatch(std::mem::take(&mut staging.batch.parcels), std::mem::take(&mut staging.followers));

        let node = &self.connection.vhost.node;
        let logged = published.logged.max(settled).max(node.define(std::mem::take(&mut staging.state)));
        let end = if node.cluster.is_some() { dispatched } else { logged };
        self.confirms.flushed(end, has_state);
        self.confirms.refuse(&staging.refused);
        let counts = std::mem::take(&mut staging.counts);
        self.note_traffic(counts);
        if counts.published > 0 {
            let lacks_disk = || node.log.is_congested() || node.pressure.is_at(Level::Short, Shortage::Disk);
            let is_outrun = || node.clustered().is_congested() || node.clustered().shortage_elsewhere().is_some();
            if published.used_disk && lacks_disk()
                || has_parcels && is_outrun()
                || node.pressure.is_at(Level::Short, Shortage::Memory)
            {
                self.connection.presence.is_held.store(true, Relaxed);
            }
        }

        self.written = self.written.max(end);
        Completion(end)
    }

    /// Returns the number by which that is complete, or zero if there is nothing to send.
    #[inline]
    pub(super) fn dispatch(&mut self, publishes: Parcels, followers: Parcels) -> u64 {
        if publishes.is_empty() && followers.is_empty() {
            return 0;
        }
        let Connection { vhost, presence, .. } = &*self.connection;
        let new = || Dispatcher::new(vhost.node.clone(), presence.clone(), self.inbox.waker.clone());
        self.dispatcher.get_or_insert_with(new).dispatch(publishes, followers)
    }

    /// Flushes, and in a cluster waits until that has arrived, so that what follows finds it done.
    pub(super) fn catch_up(&mut self) {
        self.flush_first();
        self.dispatcher.iter().for_each(|dispatcher| dispatcher.drain());
    }

    /// Covers what every flush so far wrote, those that other operations made included.
    pub fn written(&self) -> Completion {
        Completion(self.written)
    }

    /// If not, the channel is woken when it is.
    #[inline]
    pub fn is_complete(&self, Completion(position): Completion) -> bool {
        match &self.dispatcher {
            Some(dispatcher) => position <= dispatcher.complete(),
            None => is_synced(position, &self.connection, &self.inbox, &self.awaited),
        }
    }

    /// The next token whose work is flushed and safe, in the order given. Call until `None` on every poll.
    #[inline]
    pub fn next_confirm(&mut self) -> Option<(u64, crate::Outcome)> {
        let next = match &self.dispatcher {
            Some(dispatcher) => {
                let complete = dispatcher.complete();
                self.confirms.refuse(&dispatcher.take_refused());
                self.confirms.pop(|flush| flush <= complete)
            }
            None => self.confirms.pop(|position| is_synced(position, &self.connection, &self.inbox, &self.awaited)),
        };
        if next.is_none() {
            self.inbox.unconfirmed.store(self.confirms.len() as u32, Relaxed);
        }
        next
    }

    /// Stages a change to the opaque state that is kept with the subscription's queue if that is durable. It is
    /// atomic on disk with the rest of its flush, whose confirms all wait for it. A publish may flush what was staged
    /// before it, so stage this after the publish that it belongs with.
    pub fn set_state(&mut self, SubscriptionId(id): SubscriptionId, key: &[u8], value: Option<&[u8]>) {
        if let Some(Subscription { queue, .. }) =
            self.subscriptions.get(id as usize).filter(|found| found.queue.nature.is_stored)
        {
            let staging = Staging::of(&mut self.staging, &self.connection);
            match queue.home() {
                Some(home) => {
                    let (queue, key, value) = (queue.id, key.to_vec(), value.map(<[u8]>::to_vec));
                    staging.followers.add(home, Request::SetState { queue, key, value });
                }
                None => staging.state.push(Edit::state(queue.id, key, value)),
            }
        }
    }

    /// That state, sorted by key.
    pub fn state(&mut self, SubscriptionId(id): SubscriptionId) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        self.catch_up();
        let Some(Subscription { queue, .. }) = self.subscriptions.get(id as usize) else { return Ok(Vec::new()) };
        match queue.ask(Request::State(queue.id), |queue| Answer::State(queue.vhost.node.catalog.state_of(queue.id)))? {
            Answer::State(state) => Ok(state),
            _ => Ok(Vec::new()),
        }
    }

    /// Keeps the order of operations. Whoever waits for what was staged does so through a confirm.
    #[inline]
    pub(crate) fn flush_first(&mut self) {
        let _unawaited = self.flush();
    }
}

#[inline]
fn is_synced(position: Position, connection: &Connection, inbox: &Inbox, awaited: &Cell<Position>) -> bool {
    let log = &connection.vhost.node.log;
    if position == 0 || position <= log.synced() {
        return true;
    }
    // A wake is already on its way if the channel waits for this or an earlier position that is not synced yet.
    if awaited.get() <= position && awaited.get() > log.synced() {
        return false;
    }
    awaited.set(position);
    log.sync_to(position, &inbox.waker)
}

/// Passes on the dead letters that a flush made, unless the keeper is quicker, and gives the staging back.
pub(super) fn release(mut staging: Box<Staging>) {
    for queue in staging.outgoing.drain(..) {
        if forward(&queue, &mut staging.batch) != Progress::Done {
            queue.vhost.node.agenda.forward_soon(queue.clone());
        }
    }
    staging.refused.clear();
    (staging.cleared, staging.cleared_keys) = (None, None);
    staging.settlements.shrink_to(16 * 1024);
    SPARE.with_borrow_mut(|spare| spare.extend((spare.len() < MAX_SPARE).then_some(staging)));
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.flush_first();
        let is_stopping = self.connection.vhost.node.is_stopping.load(Relaxed);
        // Subscriptions end last, or the consumer that takes over would get newer messages before the requeued ones.
        self.pause_subscriptions(is_stopping);
        // At a stop, what is unsettled stays so. The last checkpoint has it as redelivered.
        if !is_stopping {
            self.unsettled.values_mut().for_each(|outstanding| outstanding.is_reserved = false);
            self.settle(Tags::All, Settlement::Fail).ok();
            self.flush_first();
        }
        let ending = self.subscriptions.iter().filter(|(_, own)| !is_stopping || own.queue.spec.role.is_subscriber());
        let ids: Vec<_> = ending.map(|(id, _)| SubscriptionId(id as u32)).collect();
        self.end_subscriptions(&ids);
        self.catch_up();

        let mut details = self.connection.presence.details.lock();
        details.channels.retain(|other| !Arc::ptr_eq(other, &self.inbox));
        if self.inbox.facts.lock().number != 0 {
            details.rare.get_or_insert_default().traffic.add(self.inbox.traffic.counts());
            self.connection.count(Counted::Channels, false);
        }
    }
}
