//! Tells a channel which of its subscriptions have something, so that it never asks the others.

use crate::session::Traffic;
use crate::{ChannelFacts, ChannelView};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Wake, Waker};

/// The part of a channel that others reach: queues to wake it, and operators to look at it.
pub(crate) struct Inbox {
    pub waker: Waker,
    ready: Mutex<VecDeque<u32>>,
    pub facts: Mutex<ChannelFacts>,
    pub unsettled: AtomicU32,
    pub unconfirmed: AtomicU32,
    pub uncommitted: AtomicU32,
    pub traffic: Traffic,
}

struct Doorbell {
    inbox: Arc<Inbox>,
    subscription: u32,
}

impl Inbox {
    pub fn new(waker: Waker, number: u16) -> Arc<Inbox> {
        let (ready, unsettled, unconfirmed, uncommitted, traffic) = Default::default();
        Arc::new(Inbox {
            waker,
            ready,
            facts: ChannelFacts { number, ..ChannelFacts::default() }.into(),
            unsettled,
            unconfirmed,
            uncommitted,
            traffic,
        })
    }

    pub fn view(&self) -> ChannelView {
        ChannelView {
            facts: *self.facts.lock(),
            unsettled: self.unsettled.load(Relaxed),
            unconfirmed: self.unconfirmed.load(Relaxed),
            uncommitted: self.uncommitted.load(Relaxed),
            traffic: self.traffic.counts(),
            rates: Default::default(),
        }
    }

    pub fn waker_for(self: &Arc<Self>, subscription: u32) -> Waker {
        Arc::new(Doorbell { inbox: self.clone(), subscription }).into()
    }

    pub fn forget(&self, subscription: u32) {
        self.ready.lock().retain(|ready| *ready != subscription);
    }

    #[inline]
    pub fn next(&self) -> Option<u32> {
        self.ready.lock().pop_front()
    }
}

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        let mut ready = self.inbox.ready.lock();
        if ready.back() != Some(&self.subscription) {
            ready.push_back(self.subscription);
        }
        drop(ready);
        self.inbox.waker.wake_by_ref();
    }
}
