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

    /// This clock's name for a time on the wall clock. Differences too small to be a jump are left out, so that one
    /// time always gets one name.
    pub fn at_wall_time(&self, time: Millis) -> Millis {
        let jumped = (wall_time() as i64 - self.now() as i64) / 100 * 100;
        time.saturating_add_signed(-jumped)
    }

    pub fn uptime(&self) -> Millis {
        self.now() - self.started_at
    }

    pub fn now(&self) -> Millis {
        self.started_at + self.started.elapsed().as_millis() as Millis
    }
}

fn wall_time() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as Millis)
}
