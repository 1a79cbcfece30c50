//! How the broker's own threads sleep until there is work.

use parking_lot::{Condvar, Mutex};
use std::sync::Arc;
use std::task::Wake;
use std::time::Duration;

/// A ring that nobody waits for is remembered, so none is missed.
#[derive(Default)]
pub(crate) struct Bell {
    rung: Mutex<bool>,
    sleeper: Condvar,
}

impl Bell {
    pub fn ring(&self) {
        *self.rung.lock() = true;
        self.sleeper.notify_one();
    }

    pub fn wait(&self, limit: Option<Duration>) {
        let mut rung = self.rung.lock();
        match limit {
            _ if *rung => {}
            Some(limit) => drop(self.sleeper.wait_for(&mut rung, limit)),
            None => self.sleeper.wait(&mut rung),
        }
        *rung = false;
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}
