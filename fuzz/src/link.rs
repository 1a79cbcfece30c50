//! A session that is driven as the gateway would, with no socket.

use crate::local_peer;
use std::sync::Arc;
use std::task::Wake;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use trivium_core::session::{Entrance, Flushed, Output, Protocol, Session, Status};

/// How long a session may wait for the disk before the script goes on without it.
const PATIENCE: Duration = Duration::from_millis(5);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub struct Link {
    /// Dropped when it closes.
    session: Option<Box<dyn Session>>,
    input: Vec<u8>,
    /// All that the session has written.
    pub heard: Vec<u8>,
}

impl Link {
    pub fn new(protocol: &impl Protocol, now: Instant) -> Link {
        let waker = Arc::new(Unpark(thread::current())).into();
        let session = protocol.accept(local_peer(Entrance::default()), waker, now);
        Link { session: Some(Box::new(session)), input: Vec::new(), heard: Vec::new() }
    }

    pub fn is_open(&self) -> bool {
        self.session.is_some()
    }

    /// The bytes wait for the next turn, so that several frames can share a read.
    pub fn send(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
    }

    pub fn turn(&mut self, now: Instant) {
        let Some(session) = &mut self.session else { return };
        let mut output = Output::default();
        let mut give_up_at = None;
        while session.status() != Status::Closed {
            let was_paused = session.status() == Status::Paused;
            if !was_paused && !self.input.is_empty() {
                let used = session.receive(&self.input, now, &mut output);
                self.input.drain(..used);
                while session.flush(now) == Flushed::Partly {}
            }
            let is_held_up = was_paused || session.status() == Status::Paused;
            if session.status() != Status::Closed {
                session.poll(now, &mut output);
            }
            if !is_held_up || *give_up_at.get_or_insert_with(|| Instant::now() + PATIENCE) < Instant::now() {
                break;
            }
            if session.status() == Status::Paused {
                thread::park_timeout(PATIENCE);
            }
        }
        output.slices().for_each(|slice| self.heard.extend_from_slice(slice));
        self.session.take_if(|session| session.status() == Status::Closed);
    }
}
