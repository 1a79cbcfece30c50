//! A connection that has logged in. The files beside this one hold its commands.

use super::answers::{Answer, Answers};
use super::refusal::{Refusal, Result};
use super::send::Batch;
use super::subscriptions::Subscriptions;
use super::transactions::Transactions;
use crate::codec::{Command, Frame, Version};
use std::net::SocketAddr;
use std::task::Waker;
use trivium_core::session::Output;
use trivium_core::{Channel, Client, Completion};

pub struct Link {
    pub channel: Channel,
    pub client: Client,
    pub version: Version,
    pub address: SocketAddr,
    pub phase: Phase,
    pub answers: Answers,
    pub subscriptions: Subscriptions,
    pub transactions: Transactions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Reading,
    /// Takes no frames until a SUBSCRIBE has had its receipt.
    Subscribing,
    /// Has only answers left to send.
    Closing,
    Closed,
}

impl Link {
    pub fn new(client: Client, waker: Waker, version: Version, session: &str, address: SocketAddr) -> Link {
        Link {
            channel: client.open_channel(waker),
            client,
            version,
            address,
            phase: Phase::Reading,
            answers: Answers::default(),
            subscriptions: Subscriptions::new(session),
            transactions: Transactions::default(),
        }
    }

    #[inline]
    pub fn handle(&mut self, frame: &Frame<'_>, batch: &mut Batch, output: &mut Output) -> Result<()> {
        match frame.command {
            Command::Send => self.send(frame, batch),
            Command::Ack | Command::Nack => self.settle(frame),
            Command::Subscribe => self.subscribe(frame, output),
            Command::Unsubscribe => self.unsubscribe(frame),
            Command::Begin => self.begin(frame),
            Command::Commit => self.commit(frame),
            Command::Abort => self.abort(frame),
            Command::Disconnect => {
                self.disconnect(frame);
                Ok(())
            }
            Command::Connect => Err(Refusal::fatal("Illegal command", "the client is connected already")),
        }
    }

    /// The receipt for a DISCONNECT vouches for every frame before it, so it waits for all that they wrote.
    fn disconnect(&mut self, frame: &Frame<'_>) {
        self.flush();
        self.receipt_after(frame, self.channel.written());
        self.answer_after(Answer::Close, Completion::DONE);
        self.phase = Phase::Closing;
    }

    pub fn refuse(&mut self, mut refusal: Refusal, frame: &Frame<'_>) {
        // A transaction that has lost a frame must not be committed.
        if frame.raw("transaction").is_some_and(|name| self.transactions.is_open(name)) {
            refusal.make_fatal();
        }
        if refusal.is_fatal() {
            self.phase = Phase::Closing;
        }
        self.answer_after(Answer::Error(refusal), Completion::DONE);
    }

    /// What it writes is waited for through the channel's tokens.
    pub fn flush(&mut self) {
        let _unawaited = self.channel.flush();
    }

    pub fn poll(&mut self, output: &mut Output) -> Result<()> {
        self.answer(output);
        if matches!(self.phase, Phase::Closing | Phase::Closed) {
            return Ok(());
        }
        match self.client.eviction() {
            Some(why) => Err(Refusal::fatal("connection_forced", format_args!("CONNECTION_FORCED - {why}"))),
            None => self.deliver(output),
        }
    }
}
