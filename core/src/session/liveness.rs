//! Handshake deadlines, keep-alives and heartbeats, which all protocols have under some name.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    /// Nothing has been sent for a whole interval.
    Heartbeat,
    /// The client was silent for too long, or its time ran out.
    Timeout,
}

#[derive(Debug)]
pub struct Liveness {
    heard: Instant,
    spoke: Instant,
    /// Milliseconds, with zero for never: an idle connection should be small.
    patience: u32,
    interval: u32,
    /// Whether input renews the client's time. In a handshake it does not, or a trickle could last for ever.
    renews: bool,
}

impl Liveness {
    /// Gives the client `limit` from now, whatever it sends: for a handshake, or for the answer to a close.
    pub fn within(limit: Duration, now: Instant) -> Liveness {
        Liveness { renews: false, ..Liveness::established(Some(limit), None, now) }
    }

    /// Allows the client `silence`, and owes it a sign of life every `interval`.
    pub fn established(silence: Option<Duration>, interval: Option<Duration>, now: Instant) -> Liveness {
        let millis = |span: Option<Duration>| span.map_or(0, |span| span.as_millis().try_into().unwrap_or(u32::MAX));
        Liveness { heard: now, spoke: now, patience: millis(silence), interval: millis(interval), renews: true }
    }

    /// Call on input, and on every poll while paused: a client that is not read can't be blamed for silence.
    #[inline]
    pub fn heard(&mut self, now: Instant) {
        if self.renews {
            self.heard = now;
        }
    }

    #[inline]
    pub fn spoke(&mut self, now: Instant) {
        self.spoke = now;
    }

    /// A heartbeat that this reports counts as sent.
    pub fn check(&mut self, now: Instant) -> Option<Due> {
        if after(self.heard, self.patience).is_some_and(|due| due <= now) {
            return Some(Due::Timeout);
        }
        after(self.spoke, self.interval).filter(|due| *due <= now)?;
        self.spoke = now;
        Some(Due::Heartbeat)
    }

    pub fn deadline(&self) -> Option<Instant> {
        after(self.heard, self.patience).into_iter().chain(after(self.spoke, self.interval)).min()
    }
}

fn after(start: Instant, millis: u32) -> Option<Instant> {
    (millis > 0).then(|| start + Duration::from_millis(millis.into()))
}
