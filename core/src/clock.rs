//! The broker's time.

use std::time::{Instant, SystemTime};

/// Milliseconds since 1970.
pub type Millis = u64;

/// A time that never comes.
pub(crate) const NEVER: Millis = Millis::MAX;

/// Reads the wall clock once and then counts steadily, so that a jump of it expires nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    started: Instant,
    started_at: Millis,
}

impl Clock {
    pub fn start() -> Clock {
        Clock { started: Instant::now(), started_at: wall_time() }
    }

    pub fn now(&self) -> Millis {
        self.started_at + self.started.elapsed().as_millis() as Millis
    }
}

pub(crate) fn wall_time() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as Millis)
}
