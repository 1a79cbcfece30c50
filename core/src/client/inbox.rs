//! Tells a channel which of its subscriptions have something, so that it never asks the others.

use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Wake, Waker};

pub(super) struct Inbox {
    pub waker: Waker,
    ready: Mutex<VecDeque<u32>>,
}

struct Doorbell {
    inbox: Arc<Inbox>,
    subscription: u32,
}

impl Inbox {
    pub fn new(waker: Waker) -> Arc<Inbox> {
        Arc::new(Inbox { waker, ready: Mutex::default() })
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
