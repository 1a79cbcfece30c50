//! One connection: frames become operations of the core, and its events become frames.

mod answers;
mod connect;
mod deliver;
mod link;
mod queues;
mod refusal;
mod send;
mod settle;
mod subscribe;
mod subscriptions;
mod transactions;

use crate::codec::{Command, Frame, Framer, Rules, Version, line_ends};
use connect::Handshake;
use link::{Link, Phase};
use refusal::{Refusal, Result};
use send::Batch;
use std::net::SocketAddr;
use std::task::{Poll, Waker};
use std::time::Instant;
use trivium_core::Broker;
use trivium_core::session::{Due, Flushed, Liveness, Output, Peer, Session, Status};

/// CONNECT has no escapes in any version, and a stranger gets little room.
const BEFORE_LOGIN: Rules = Rules { version: Version::V1_0, max_head: 64 * 1024, max_body: 1024 };
const MAX_HEAD: usize = 256 * 1024;

pub struct StompSession {
    state: State,
    framer: Framer,
    rules: Rules,
    liveness: Liveness,
    address: SocketAddr,
}

enum State {
    Connecting(Box<Handshake>),
    Open(Box<Link>),
    Closed,
}

impl StompSession {
    pub(crate) fn new(broker: Broker, peer: Peer, waker: Waker, now: Instant) -> StompSession {
        StompSession {
            liveness: Liveness::within(broker.settings().handshake_timeout, now),
            state: State::Connecting(Box::new(Handshake::new(broker, peer.clone(), waker))),
            framer: Framer::default(),
            rules: BEFORE_LOGIN,
            address: peer.address,
        }
    }

    #[inline]
    fn takes_frames(&self) -> bool {
        match &self.state {
            State::Connecting(handshake) => !handshake.has_begun(),
            State::Open(link) => link.phase == Phase::Reading,
            State::Closed => false,
        }
    }

    #[inline]
    fn handle(&mut self, frame: &Frame<'_>, batch: &mut Batch, now: Instant, output: &mut Output) -> Result<()> {
        match &mut self.state {
            State::Open(link) => link.handle(frame, batch, output),
            State::Connecting(handshake) if frame.command == Command::Connect => {
                handshake.begin(frame)?;
                self.finish_handshake(now, output)
            }
            _ => Err(Refusal::fatal("Illegal command", "the first frame must be CONNECT")),
        }
    }

    fn admit_unfinished(&self, bytes: usize) -> trivium_core::Result<()> {
        match &self.state {
            State::Connecting(handshake) => handshake.broker.admit_unfinished_login(bytes),
            State::Open(link) => link.client.broker().admit_unfinished(bytes),
            State::Closed => Ok(()),
        }
    }

    fn finish_handshake(&mut self, now: Instant, output: &mut Output) -> Result<()> {
        if let State::Connecting(handshake) = &mut self.state
            && let Poll::Ready((link, liveness)) = handshake.poll(now, output)?
        {
            let max_body = link.client.broker().settings().max_message_size;
            self.rules = Rules { version: link.version, max_head: MAX_HEAD, max_body };
            self.liveness = liveness;
            self.state = State::Open(Box::new(link));
        }
        Ok(())
    }

    /// Answers a frame with an ERROR, after the receipts for those before it.
    fn refuse(&mut self, refusal: Refusal, frame: &Frame<'_>, output: &mut Output) {
        let refusal = refusal.with_header("receipt-id", frame.raw("receipt"));
        match &mut self.state {
            State::Open(link) => link.refuse(refusal, frame),
            _ => self.end(&refusal, output),
        }
    }

    /// Closes at once, with an ERROR.
    fn end(&mut self, refusal: &Refusal, output: &mut Output) {
        if !matches!(self.state, State::Closed) {
            refusal.send(self.rules.version, self.address, output);
            self.state = State::Closed;
        }
    }

    fn advance(&mut self, now: Instant, output: &mut Output) -> Result<()> {
        self.finish_handshake(now, output)?;
        if let State::Open(link) = &mut self.state {
            link.poll(output)?;
            if link.phase == Phase::Closed {
                self.state = State::Closed;
            }
        }
        Ok(())
    }

    fn keep_alive(&mut self, now: Instant, output: &mut Output) -> Result<()> {
        match (self.liveness.check(now), &self.state) {
            (Some(Due::Timeout), State::Open(_)) => Err(Refusal::fatal("Timeout", "the client's heart-beats stopped")),
            (Some(Due::Timeout), _) => Err(Refusal::fatal("Timeout", "the client did not log in in time")),
            (Some(Due::Heartbeat), State::Open(_)) if output.is_empty() => {
                output.buffer().push(b'\n');
                output.end_frame();
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

impl Session for StompSession {
    fn receive(&mut self, input: &[u8], now: Instant, output: &mut Output) -> usize {
        self.liveness.heard(now);
        let (mut frame, mut batch, mut used) = (Frame::default(), Batch::default(), 0);
        while self.takes_frames() && !matches!(&self.state, State::Open(link) if link.channel.has_staged_enough()) {
            used += line_ends(&input[used..]);
            let handled = match self.framer.next(&input[used..], self.rules, &mut frame) {
                Ok(false) => match self.admit_unfinished(input.len() - used) {
                    Ok(()) => break,
                    Err(error) => Err(error.into()),
                },
                Ok(true) => {
                    used += frame.size;
                    self.handle(&frame, &mut batch, now, output)
                }
                Err(malformed) => Err(malformed.into()),
            };
            if let Err(refusal) = handled {
                self.refuse(refusal, &frame, output);
            }
        }
        used
    }

    fn flush(&mut self, until: Instant) -> Flushed {
        if let State::Open(link) = &mut self.state { link.channel.flush_until(until) } else { Flushed::Wholly }
    }

    fn poll(&mut self, now: Instant, output: &mut Output) {
        if self.status() == Status::Paused {
            self.liveness.heard(now);
        }
        let before = output.len();
        let advanced = self.advance(now, output);
        if output.len() > before {
            self.liveness.spoke(now);
        }
        if let Err(refusal) = advanced.and_then(|()| self.keep_alive(now, output)) {
            self.end(&refusal, output);
        }
    }

    fn status(&self) -> Status {
        match &self.state {
            State::Closed => Status::Closed,
            State::Open(link) if !link.client.may_read() || link.owes_too_much() => Status::Paused,
            _ if self.takes_frames() => Status::Reading,
            _ => Status::Paused,
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.liveness.deadline()
    }

    fn shut_down(&mut self, output: &mut Output) {
        if let State::Open(link) = &mut self.state {
            link.flush();
            link.answer(output);
            if link.phase == Phase::Closed {
                self.state = State::Closed;
            }
        }
        self.end(&Refusal::fatal("connection_forced", "CONNECTION_FORCED - the broker is shutting down"), output);
    }
}
