//! From the protocol header to `connection.open-ok`.

use super::connection::{Capabilities, Connection, Link};
use super::exception::{Code, Result};
use super::sasl::{Mechanism, mechanisms};
use super::{Next, Phase};
use crate::codec::{ConnectionRequest, Frame, FrameKind, MethodId, PROTOCOL_HEADER, Reply, Tuning};
use std::task::{Poll, Waker};
use trivium_core::session::{Output, Peer};
use trivium_core::{Broker, Login, PRODUCT, Table, User, VERSION, Value};

/// The most that a client may choose. Until it has chosen, this `frame_max` holds, which leaves room for a token.
pub const OFFER: Tuning = Tuning { channel_max: 2047, frame_max: 128 * 1024, heartbeat: 60 };
const MIN_FRAME_MAX: u32 = 4096;

const CAPABILITIES: [&str; 9] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
];

pub struct Handshake {
    broker: Broker,
    peer: Peer,
    waker: Waker,
    client_properties: Table<'static>,
    awaits: Step,
}

enum Step {
    Header,
    StartOk,
    Login(Login, Mechanism),
    TuneOk(User),
    Open(User, Tuning),
}

impl Handshake {
    pub fn new(broker: Broker, peer: Peer, waker: Waker) -> Handshake {
        Handshake { broker, peer, waker, client_properties: Table::default(), awaits: Step::Header }
    }

    pub fn is_paused(&self) -> bool {
        matches!(self.awaits, Step::Login(..))
    }

    pub fn receive(&mut self, input: &mut &[u8], output: &mut Output) -> Next {
        if let Step::Header = self.awaits {
            match input.strip_prefix(PROTOCOL_HEADER) {
                Some(rest) => *input = rest,
                None if PROTOCOL_HEADER.starts_with(input) => return Ok(None),
                None => {
                    tracing::warn!(peer = %self.peer.address, "a client of the AMQP port does not speak AMQP 0-9-1");
                    output.buffer().extend_from_slice(PROTOCOL_HEADER);
                    return Ok(Some(Phase::Closed));
                }
            }
            Reply::Start { properties: &server_properties(), mechanisms: mechanisms(&self.peer) }
                .write(output.buffer(), 0);
            self.awaits = Step::StartOk;
        }
        while !self.is_paused()
            && let Some((frame, rest)) = Frame::parse(input, OFFER.frame_max)?
        {
            *input = rest;
            match (frame.kind, frame.channel) {
                (FrameKind::Heartbeat, 0) => {}
                (FrameKind::Method, 0) => {
                    let (id, arguments) = MethodId::split(frame.payload)?;
                    let next = self.handle(id, arguments, output).map_err(|exception| exception.caused_by(id))?;
                    if next.is_some() {
                        return Ok(next);
                    }
                }
                _ => return Err(Code::CommandInvalid.because("the connection is not open yet")),
            }
        }
        if !self.is_paused() {
            self.broker.admit_unfinished_login(input.len())?;
        }
        Ok(None)
    }

    fn handle(&mut self, id: MethodId, arguments: &[u8], output: &mut Output) -> Next {
        match (ConnectionRequest::parse(id, arguments)?, &self.awaits) {
            (ConnectionRequest::StartOk { properties, mechanism, response }, Step::StartOk) => {
                let mechanism = Mechanism::named(mechanism)?;
                self.client_properties = properties.into_owned();
                self.awaits = Step::Login(mechanism.log_in(response, &self.broker, &self.peer)?, mechanism);
                self.poll(output)?;
            }
            (ConnectionRequest::TuneOk(chosen), Step::TuneOk(user)) => {
                self.awaits = Step::Open(user.clone(), negotiate(chosen)?);
            }
            (ConnectionRequest::Open { vhost }, Step::Open(user, tuning)) => {
                let client = self.broker.connect(user.clone(), vhost, self.waker.clone())?;
                let capabilities = Capabilities::of(&self.client_properties);
                client.set_version([0, 9, 1]);
                client.set_properties(std::mem::take(&mut self.client_properties));
                let link = Link { client, tuning: *tuning, capabilities, peer: self.peer.address };
                Reply::ConnectionOpenOk.write(output.buffer(), 0);
                return Ok(Some(Phase::Open(Box::new(Connection::new(link, self.waker.clone())))));
            }
            (ConnectionRequest::Close, _) => {
                Reply::ConnectionCloseOk.write(output.buffer(), 0);
                return Ok(Some(Phase::Closed));
            }
            _ => return Err(Code::CommandInvalid.because(format_args!("method {id} is out of turn in the handshake"))),
        }
        Ok(None)
    }

    pub fn poll(&mut self, output: &mut Output) -> Result {
        if let Step::Login(login, mechanism) = &mut self.awaits
            && let Poll::Ready(verdict) = login.poll(&self.waker)
        {
            self.awaits = Step::TuneOk(verdict.map_err(|error| mechanism.refusal(error))?);
            Reply::Tune(OFFER).write(output.buffer(), 0);
        }
        Ok(())
    }
}

fn server_properties() -> Table<'static> {
    let capabilities = CAPABILITIES.into_iter().map(|name| (name, Value::Bool(true))).collect();
    Table::from_iter([
        ("capabilities", Value::Table(capabilities)),
        ("cluster_name", Value::text("trivium")),
        ("copyright", Value::text("Copyright (c) the Trivium authors")),
        ("information", Value::text(concat!("Licensed under ", env!("CARGO_PKG_LICENSE")))),
        ("platform", Value::text("Rust")),
        ("product", Value::text(PRODUCT)),
        ("version", Value::text(VERSION)),
    ])
}

fn negotiate(chosen: Tuning) -> Result<Tuning> {
    Ok(Tuning {
        channel_max: limit("channel_max", chosen.channel_max.into(), 1, OFFER.channel_max.into())? as u16,
        frame_max: limit("frame_max", chosen.frame_max, MIN_FRAME_MAX, OFFER.frame_max)?,
        heartbeat: chosen.heartbeat,
    })
}

/// A client that chooses zero has no limit of its own.
fn limit(name: &str, chosen: u32, least: u32, most: u32) -> Result<u32> {
    let (comparison, bound) = match chosen {
        0 => return Ok(most),
        _ if chosen < least => ("lower than the minimum", least),
        _ if chosen > most => ("higher than the maximum", most),
        _ => return Ok(chosen),
    };
    Err(Code::NotAllowed.because(format_args!("negotiated {name} = {chosen} is {comparison} allowed value ({bound})")))
}
