//! A connection's life: the handshake, the open connection, and the wait for the answer to a close.

mod assembly;
mod channel;
mod channels;
mod connection;
mod exception;
mod handshake;
mod sasl;

use crate::codec::{ConnectionRequest, Frame, FrameKind, HEARTBEAT, MethodId, Reply};
use connection::Connection;
use exception::{Code, Result};
use handshake::{Handshake, OFFER};
use std::net::SocketAddr;
use std::task::Waker;
use std::time::{Duration, Instant};
use trivium_core::Broker;
use trivium_core::session::{Due, Flushed, Liveness, Output, Peer, Session, Status};

/// How long a client has to answer `connection.close`.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct AmqpSession {
    phase: Phase,
    liveness: Liveness,
    peer: SocketAddr,
}

enum Phase {
    Handshake(Box<Handshake>),
    Open(Box<Connection>),
    /// The broker has sent `connection.close`.
    Closing,
    Closed,
}

/// The phase that follows, once the present one is over.
type Next = Result<Option<Phase>>;

impl AmqpSession {
    pub(crate) fn new(broker: Broker, peer: Peer, waker: Waker, now: Instant) -> AmqpSession {
        AmqpSession {
            liveness: Liveness::within(broker.settings().handshake_timeout, now),
            phase: Phase::Handshake(Box::new(Handshake::new(broker, peer.clone(), waker))),
            peer: peer.address,
        }
    }

    /// Returns whether the phase changed.
    fn advance(&mut self, next: Next, now: Instant, output: &mut Output) -> bool {
        self.phase = match next {
            Ok(None) => return false,
            Ok(Some(phase)) => phase,
            Err(exception) => {
                tracing::warn!(peer = %self.peer, reason = ?exception.text(), "closing an AMQP connection");
                self.send_last_confirms(output);
                exception.connection_close().write(output.buffer(), 0);
                Phase::Closing
            }
        };
        self.liveness = match &self.phase {
            Phase::Open(connection) => {
                let period = connection.heartbeat();
                Liveness::established(period.map(|period| period * 2), period.map(|period| period / 2), now)
            }
            _ => Liveness::within(CLOSE_TIMEOUT, now),
        };
        true
    }

    fn send_last_confirms(&mut self, output: &mut Output) {
        if let Phase::Open(connection) = &mut self.phase {
            connection.send_last_confirms(output);
        }
    }

    fn keep_alive(&mut self, now: Instant, output: &mut Output) {
        if self.status() == Status::Paused {
            self.liveness.heard(now);
        }
        if !output.is_empty() {
            self.liveness.spoke(now);
        }
        match self.liveness.check(now) {
            Some(Due::Heartbeat) => output.buffer().extend_from_slice(HEARTBEAT),
            Some(Due::Timeout) => match std::mem::replace(&mut self.phase, Phase::Closed) {
                Phase::Handshake(_) => tracing::warn!(peer = %self.peer, "an AMQP handshake timed out"),
                Phase::Open(_) => tracing::warn!(peer = %self.peer, "an AMQP client missed its heartbeats"),
                Phase::Closing | Phase::Closed => {}
            },
            None => {}
        }
    }
}

impl Session for AmqpSession {
    fn receive(&mut self, input: &[u8], now: Instant, output: &mut Output) -> usize {
        self.liveness.heard(now);
        let mut rest = input;
        loop {
            let next = match &mut self.phase {
                Phase::Handshake(handshake) => handshake.receive(&mut rest, output),
                Phase::Open(connection) => connection.receive(&mut rest, output),
                Phase::Closing => Ok(skip_to_close(&mut rest, output).then_some(Phase::Closed)),
                Phase::Closed => return input.len(),
            };
            if !self.advance(next, now, output) {
                return input.len() - rest.len();
            }
        }
    }

    fn flush(&mut self, until: Instant) -> Flushed {
        if let Phase::Open(connection) = &mut self.phase { connection.flush_until(until) } else { Flushed::Wholly }
    }

    fn poll(&mut self, now: Instant, output: &mut Output) {
        let result = match &mut self.phase {
            Phase::Handshake(handshake) => handshake.poll(output),
            Phase::Open(connection) => connection.poll(output),
            Phase::Closing | Phase::Closed => Ok(()),
        };
        self.advance(result.map(|()| None), now, output);
        self.keep_alive(now, output);
    }

    fn status(&self) -> Status {
        match &self.phase {
            Phase::Handshake(handshake) if handshake.is_paused() => Status::Paused,
            Phase::Open(connection) if connection.is_paused() => Status::Paused,
            Phase::Closed => Status::Closed,
            _ => Status::Reading,
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.liveness.deadline()
    }

    fn shut_down(&mut self, output: &mut Output) {
        self.send_last_confirms(output);
        if let Phase::Open(_) = std::mem::replace(&mut self.phase, Phase::Closed) {
            let exception = Code::ConnectionForced.because("broker forced connection closure with reason 'shutdown'");
            exception.connection_close().write(output.buffer(), 0);
        }
    }
}

/// Drops frames until the client agrees to close, or until they make no sense. Returns whether it came to that.
fn skip_to_close(input: &mut &[u8], output: &mut Output) -> bool {
    loop {
        let frame;
        (frame, *input) = match Frame::parse(input, OFFER.frame_max) {
            Ok(Some(parsed)) => parsed,
            Ok(None) => return false,
            Err(_) => return true,
        };
        if frame.kind == FrameKind::Method && frame.channel == 0 {
            match MethodId::split(frame.payload).and_then(|(id, arguments)| ConnectionRequest::parse(id, arguments)) {
                Ok(ConnectionRequest::Close) => Reply::ConnectionCloseOk.write(output.buffer(), 0),
                Ok(ConnectionRequest::CloseOk) => {}
                _ => continue,
            }
            return true;
        }
    }
}
