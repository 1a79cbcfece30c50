//! One channel's parcels. They take the place of a single node's log: flushes are numbered, and complete in order.
//!
//! An ack, or a session's record of a publish, must never be safe without what the channel published before it. Within
//! one group the order of parcels sees to that. For any other home, the parcel waits here until the publishes are safe.

use super::calls::PATIENCE;
use super::wire::{Parcels, Reply, Request};
use super::{Cluster, Home};
use crate::client::Presence;
use crate::node::Node;
use crate::replica::HasEntries;
use crate::{Eviction, Qos, Settlement};
use parking_lot::{Condvar, Mutex};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::task::Waker;

pub(crate) struct Dispatcher {
    node: Arc<Node>,
    presence: Arc<Presence>,
    waker: Waker,
    flushes: Mutex<Flushes>,
    has_answers: Condvar,
    /// The last flush that is complete.
    complete: AtomicU64,
    has_refusals: AtomicBool,
}

#[derive(Default)]
struct Flushes {
    /// The unanswered parcels of each flush, from the first that has any.
    open: VecDeque<u32>,
    last: u64,
    /// The flushes whose publishes are not safe yet, with their groups.
    publishing: VecDeque<(u64, Home)>,
    held: VecDeque<(u64, Home, Vec<Request>)>,
    refused: Vec<u64>,
    /// A parcel that mattered was lost, so nothing completes any more.
    has_failed: bool,
}

/// What the dispatcher remembers of a parcel.
#[derive(Clone, Copy)]
struct Stub {
    flush: u64,
    home: Home,
    publishes: bool,
    /// Whether losing it costs the client its connection.
    matters: bool,
}

impl Dispatcher {
    pub fn new(node: Arc<Node>, presence: Arc<Presence>, waker: Waker) -> Arc<Dispatcher> {
        let (flushes, has_answers, complete, has_refusals) = Default::default();
        Arc::new(Dispatcher { node, presence, waker, flushes, has_answers, complete, has_refusals })
    }

    fn cluster(&self) -> &Cluster {
        self.node.clustered()
    }

    /// Sends `publishes` at once, and `followers` in their turn. Returns the number of the flush.
    pub fn dispatch(self: &Arc<Self>, mut publishes: Parcels, followers: Parcels) -> u64 {
        let mut flushes = self.flushes.lock();
        flushes.last += 1;
        let flush = flushes.last;
        let groups = publishes.by_home.iter().map(|(home, _)| *home).filter(|home| matches!(home, Home::Group(_)));
        flushes.publishing.extend(groups.map(|home| (flush, home)));
        let mut later = Vec::new();
        for (home, mut requests) in followers.by_home {
            // One parcel is one entry of its group, and so survives whole or not at all.
            let may_join = flushes.held.is_empty() && flushes.may_follow(flush, home);
            match publishes.by_home.iter_mut().find(|(other, _)| *other == home).filter(|_| may_join) {
                Some((_, published)) => published.append(&mut requests),
                None => later.push((flush, home, requests)),
            }
        }
        flushes.open.push_back((publishes.by_home.len() + later.len()) as u32);
        flushes.held.extend(later);
        publishes.by_home.into_iter().for_each(|(home, requests)| self.post(&mut flushes, flush, home, requests, true));
        self.advance(&mut flushes);
        drop((flushes, publishes.epoch));
        flush
    }

    fn post(
        self: &Arc<Self>,
        flushes: &mut Flushes,
        flush: u64,
        home: Home,
        mut requests: Vec<Request>,
        publishes: bool,
    ) {
        if flushes.has_failed {
            requests.retain_mut(only_letting_go);
        }
        let mut matters =
            requests.iter().any(|request| matches!(request, Request::SetState { .. } | Request::Settle { .. }));
        requests.for_each_entry(&mut |entry| {
            matters |= entry.message.as_ref().is_some_and(|message| message.label().qos != Qos::AtMostOnce);
        });
        // A queue that was on a node has gone with it, which leaves nothing to be told.
        let stub = Stub { flush, home, publishes, matters: matters && matches!(home, Home::Group(_)) };
        let dispatcher = self.clone();
        let then = Box::new(move |reply| {
            let mut flushes = dispatcher.flushes.lock();
            dispatcher.note(&mut flushes, stub, reply);
            dispatcher.advance(&mut flushes);
        });
        if requests.is_empty() || !self.cluster().post(home, requests, Some(then), &self.node) {
            self.note(flushes, stub, None);
        }
    }

    fn note(&self, flushes: &mut Flushes, stub: Stub, reply: Option<Reply>) {
        let first = flushes.first();
        flushes.open[(stub.flush - first) as usize] -= 1;
        if stub.publishes
            && let Some(place) = flushes.publishing.iter().position(|other| *other == (stub.flush, stub.home))
        {
            flushes.publishing.remove(place);
        }
        match reply {
            Some(Reply { refused, .. }) if !refused.is_empty() => {
                flushes.refused.extend(refused);
                self.has_refusals.store(true, SeqCst);
            }
            None if stub.matters => {
                flushes.has_failed = true;
                self.presence.evict(Eviction::NoMajority);
            }
            _ => {}
        }
    }

    fn advance(self: &Arc<Self>, flushes: &mut Flushes) {
        while flushes.held.front().is_some_and(|(flush, home, _)| flushes.may_follow(*flush, *home))
            && let Some((flush, home, requests)) = flushes.held.pop_front()
        {
            self.post(flushes, flush, home, requests, false);
        }
        let first = flushes.first();
        while flushes.open.pop_front_if(|unanswered| *unanswered == 0).is_some() {}
        if flushes.first() > first {
            if !flushes.has_failed {
                self.complete.store(flushes.first() - 1, SeqCst);
            }
            self.has_answers.notify_all();
            self.waker.wake_by_ref();
        }
    }

    /// The last flush that is complete. The channel is woken when that changes.
    #[inline]
    pub fn complete(&self) -> u64 {
        self.complete.load(SeqCst)
    }

    /// The tickets that have been refused since the last call. They include those of the complete flushes.
    #[inline]
    pub fn take_refused(&self) -> Vec<u64> {
        match self.has_refusals.load(SeqCst) && self.has_refusals.swap(false, SeqCst) {
            true => std::mem::take(&mut self.flushes.lock().refused),
            false => Vec::new(),
        }
    }

    /// Blocks until every parcel is answered or given up.
    pub fn drain(&self) {
        if !self.flushes.lock().open.is_empty() {
            let is_busy = |flushes: &mut Flushes| !flushes.open.is_empty();
            self.cluster().block(|| self.has_answers.wait_while_for(&mut self.flushes.lock(), is_busy, PATIENCE));
        }
    }
}

/// After a failure no ack may count, but the homes that are fine must get back what the channel holds.
fn only_letting_go(request: &mut Request) -> bool {
    if let Request::Settle { settlements, .. } = request {
        settlements.iter_mut().for_each(|(.., settlement)| *settlement = Settlement::Fail);
    }
    matches!(request, Request::Settle { .. } | Request::Stop { .. } | Request::Excuse { .. })
}

impl Flushes {
    fn first(&self) -> u64 {
        self.last + 1 - self.open.len() as u64
    }

    fn may_follow(&self, flush: u64, home: Home) -> bool {
        self.publishing.iter().take_while(|(earlier, _)| *earlier <= flush).all(|(_, group)| *group == home)
    }
}
