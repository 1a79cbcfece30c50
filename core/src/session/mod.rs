//! What a protocol adapter offers to the connection driver: bytes and the time go in, bytes and a deadline come out.

mod liveness;
mod output;
mod peer;

pub use crate::publish::bytes_handed_over;
pub use liveness::{Due, Liveness};
pub use output::Output;
pub use peer::{Entrance, Peer, Traffic, TrafficCounts};

use crate::{Broker, Format};

use std::task::Waker;
use std::time::Instant;

/// One protocol, and whatever its connections share.
pub trait Protocol: Send + Sync + 'static {
    type Session: Session;

    /// How the other protocols read this one's properties.
    const FORMAT: Format;

    fn new(broker: Broker) -> Self;

    /// Starts a session for a new connection. `waker` makes the driver call [`Session::poll`].
    fn accept(&self, peer: Peer, waker: Waker, now: Instant) -> Self::Session;
}

/// One connection's protocol state. The driver drops it as soon as it is closed or the socket is lost, and that
/// releases all it holds in the core.
pub trait Session: Send + 'static {
    /// Handles the frames at the start of `input` and returns how many bytes it used. The rest is offered again:
    /// in the next turn if it used any, or else with more after it, or once a pause has ended.
    fn receive(&mut self, input: &[u8], now: Instant, output: &mut Output) -> usize;

    /// Applies what `receive` published or settled, and follows each call of that. If it stops at `until`, it is called
    /// again in later turns. Meanwhile the session is neither read, polled nor written, but may be shut down.
    fn flush(&mut self, until: Instant) -> Flushed;

    /// Writes what is due: confirms, heartbeats, and deliveries until [`Output::is_full`]. Called after a flush,
    /// on a wake, at the deadline, and when an output that was full has room again.
    fn poll(&mut self, now: Instant, output: &mut Output);

    fn status(&self) -> Status;

    /// When `poll` must be called even if nothing happens.
    fn deadline(&self) -> Option<Instant>;

    /// Tells the client that the broker is stopping, and closes.
    fn shut_down(&mut self, output: &mut Output);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Flushed {
    Wholly,
    Partly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Reading,
    /// Wants no input until a wake: it waits for the core, or its publishes are held back.
    Paused,
    /// Over. The driver sends what is in the output and closes the socket.
    Closed,
}
