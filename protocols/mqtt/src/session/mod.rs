//! Packets to the core's operations and back.
//!
//! A session is one queue with a binding for each filter. `handshake` gets a client as far as a [`Connection`], whose
//! work is spread over the other files by the packets that it concerns.

mod acks;
mod answer;
mod connection;
mod courier;
mod deliver;
mod flights;
mod handshake;
mod lifetime;
mod publish;
mod record;
mod share;
mod subscribe;
mod will;

pub use lifetime::{client_id_of, session_queue};
pub use publish::apply_prefix;

use crate::Common;
use crate::codec::{Fault, Reason};
use crate::sys::Traffic;
use connection::Connection;
use handshake::{Handshake, Opened};
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;
use trivium_core::session::{Due, Flushed, Liveness, Output, Peer, Session, Status};
use trivium_core::{Error, ErrorKind};

/// One MQTT connection.
pub struct MqttSession {
    liveness: Liveness,
    state: State,
}

#[expect(clippy::large_enum_variant, reason = "nearly every session is open")]
enum State {
    Opening(Box<Handshake>),
    Open(Connection),
    Closed,
}

/// What lasts for one call from the driver. Scratch space lives here, so that an idle connection has none.
struct Turn<'o> {
    now: Instant,
    output: &'o mut Output,
    traffic: Traffic,
    key: Vec<u8>,
    properties: Vec<u8>,
}

impl Turn<'_> {
    /// The buffer to append one packet to.
    #[inline]
    fn packet(&mut self) -> &mut Vec<u8> {
        self.traffic.packets_sent += 1;
        self.output.buffer()
    }
}

/// Why a connection is over.
enum End {
    /// The client said so.
    Goodbye,
    Because(Fault),
    /// The client is not told why.
    Silently(Fault),
}

impl From<Fault> for End {
    fn from(fault: Fault) -> End {
        End::Because(fault)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        let reason = match (&error, error.kind()) {
            (Error::MessageTooLarge { .. }, _) => Reason::PACKET_TOO_LARGE,
            (Error::NoMajority, _) => Reason::IMPLEMENTATION_SPECIFIC,
            (Error::LimitReached { .. }, _) => Reason::QUOTA_EXCEEDED,
            (Error::UnknownVhost(_), _) | (_, ErrorKind::LoginRefused) => Reason::BAD_LOGIN,
            (_, ErrorKind::AccessRefused | ErrorKind::VhostRefused | ErrorKind::Locked) => Reason::NOT_AUTHORIZED,
            (_, ErrorKind::Exhausted) => Reason::QUOTA_EXCEEDED,
            (_, ErrorKind::NotFound | ErrorKind::PreconditionFailed) => Reason::IMPLEMENTATION_SPECIFIC,
        };
        reason.because(error.to_string())
    }
}

impl MqttSession {
    pub(crate) fn new(common: Arc<Common>, peer: Peer, waker: Waker, now: Instant) -> MqttSession {
        let liveness = Liveness::within(common.broker.settings().handshake_timeout, now);
        MqttSession { liveness, state: State::Opening(Box::new(Handshake::new(common, peer, waker))) }
    }

    /// Does some work, closes if that ends the connection, and counts the traffic.
    fn take_turn(
        &mut self,
        now: Instant,
        output: &mut Output,
        work: impl FnOnce(&mut Self, &mut Turn<'_>) -> Result<(), End>,
    ) {
        let before = output.len();
        let mut turn = Turn { now, output, traffic: Traffic::default(), key: Vec::new(), properties: Vec::new() };
        let result = work(self, &mut turn);
        let common = match (&mut self.state, &result) {
            (State::Opening(handshake), Err(End::Because(fault))) => handshake.refuse(fault, &mut turn),
            (State::Opening(handshake), _) => &handshake.common,
            (State::Open(connection), Err(end)) => connection.close(end, &mut turn),
            (State::Open(connection), _) => &connection.common,
            (State::Closed, _) => return,
        };
        turn.traffic.bytes_sent = (turn.output.len() - before) as u64;
        common.statistics.count(&turn.traffic);
        if result.is_err() {
            self.state = State::Closed;
        }
    }

    fn advance_handshake(&mut self, turn: &mut Turn<'_>) -> Result<(), End> {
        if let State::Opening(handshake) = &mut self.state
            && let Some(Opened { connection, silence }) = handshake.advance(turn)?
        {
            self.liveness = Liveness::established(silence, None, turn.now);
            self.state = State::Open(connection);
        }
        Ok(())
    }

    fn read(&mut self, rest: &mut &[u8], turn: &mut Turn<'_>) -> Result<(), End> {
        if let State::Opening(handshake) = &mut self.state {
            handshake.receive(rest, turn)?;
            self.advance_handshake(turn)?;
        }
        match &mut self.state {
            State::Open(connection) => connection.receive(rest, turn),
            _ => Ok(()),
        }
    }
}

impl Session for MqttSession {
    fn receive(&mut self, input: &[u8], now: Instant, output: &mut Output) -> usize {
        self.liveness.heard(now);
        let mut rest = input;
        self.take_turn(now, output, |session, turn| {
            let result = session.read(&mut rest, turn);
            turn.traffic.bytes_received = (input.len() - rest.len()) as u64;
            result
        });
        input.len() - rest.len()
    }

    fn flush(&mut self, until: Instant) -> Flushed {
        if let State::Open(connection) = &mut self.state {
            connection.channel.flush_until(until)
        } else {
            Flushed::Wholly
        }
    }

    fn poll(&mut self, now: Instant, output: &mut Output) {
        self.take_turn(now, output, |session, turn| {
            session.advance_handshake(turn)?;
            if let State::Open(connection) = &mut session.state {
                connection.poll(turn)?;
                if connection.was_held_back() {
                    session.liveness.heard(now);
                }
            }
            match session.liveness.check(now) {
                Some(Due::Timeout) => {
                    Err(Reason::KEEP_ALIVE_TIMEOUT.because("the client was silent for too long").into())
                }
                _ => Ok(()),
            }
        });
    }

    fn status(&self) -> Status {
        match &self.state {
            State::Opening(handshake) if handshake.is_waiting() => Status::Paused,
            State::Open(connection) if connection.is_paused() => Status::Paused,
            State::Closed => Status::Closed,
            _ => Status::Reading,
        }
    }

    fn deadline(&self) -> Option<Instant> {
        let report = if let State::Open(connection) = &self.state { connection.next_report() } else { None };
        self.liveness.deadline().into_iter().chain(report).min()
    }

    fn shut_down(&mut self, output: &mut Output) {
        self.take_turn(Instant::now(), output, |_, _| {
            Err(Reason::SHUTTING_DOWN.because("the broker is stopping").into())
        });
    }
}
