//! A client's side of AMQP 0-9-1, on one channel.

use super::{Dialogue, Event, Plan, Publishing, Remote, Role, Tenure};
use crate::cli::network::Login;
use anyhow::{Result, bail, ensure};
use std::collections::BTreeSet;
use trivium_amqp::codec::client::{self, Answer, Call};
use trivium_amqp::codec::{
    BasicProperties, ContentHeader, Frame, FrameKind, Headers, MAX_SHORT_STRING, PROTOCOL_HEADER, Tuning,
};
use trivium_core::{Table, Value};

const CHANNEL: u16 = 1;
const FRAME_MAX: u32 = 128 * 1024;
const LEAST_FRAME_MAX: u32 = 4096;

pub struct Amqp {
    plan: Plan,
    login: Login,
    vhost: String,
    frame_max: u32,
    /// Those of every message that it publishes, encoded.
    properties: Vec<u8>,
    /// All tags up to this are confirmed, and so are those in `confirmed_early`.
    confirmed: u64,
    confirmed_early: BTreeSet<u64>,
    incoming: Incoming,
    unacknowledged: Option<u64>,
}

/// The message whose frames are arriving.
#[derive(Default)]
struct Incoming {
    /// None for one that is returned.
    tag: Option<u64>,
    key: Vec<u8>,
    size: u64,
    /// Only used if it has several frames.
    body: Vec<u8>,
}

impl Amqp {
    pub fn new(remote: &Remote, plan: Plan) -> Amqp {
        let (login, vhost) = (remote.login.clone().unwrap_or_else(Login::guest), remote.vhost.clone());
        let (properties, confirmed, confirmed_early, incoming, unacknowledged) = Default::default();
        Amqp {
            plan,
            login,
            vhost,
            frame_max: FRAME_MAX,
            properties,
            confirmed,
            confirmed_early,
            incoming,
            unacknowledged,
        }
    }

    #[inline]
    fn on_method(&mut self, answer: Answer<'_>, out: &mut Vec<u8>) -> Result<Event<'static>> {
        match answer {
            Answer::Deliver { tag, key } => {
                self.incoming.tag = Some(tag);
                key.clone_into(&mut self.incoming.key);
            }
            Answer::Ack { tag, multiple } => return Ok(Event::Confirmed(self.confirm(tag, multiple))),
            Answer::Return => self.incoming.tag = None,
            Answer::Start => self.log_in(out),
            Answer::Tune(offer) => {
                if offer.frame_max > 0 {
                    self.frame_max = offer.frame_max.clamp(LEAST_FRAME_MAX, FRAME_MAX);
                }
                Call::TuneOk(Tuning { channel_max: CHANNEL, frame_max: self.frame_max, heartbeat: 0 }).write(out, 0);
                Call::Open { vhost: &self.vhost }.write(out, 0);
            }
            Answer::OpenOk => self.set_up(out),
            Answer::ChannelOpenOk if matches!(self.plan.role, Role::Subscriber(_)) => {}
            Answer::ChannelOpenOk | Answer::ConsumeOk => return Ok(Event::Ready { window: self.plan.window }),
            Answer::Nack => bail!("the broker refused a message; its queue may be full"),
            Answer::Cancel => bail!("the broker ended the subscription; its queue may have been deleted"),
            Answer::Close { text } => bail!("{}", String::from_utf8_lossy(text)),
            Answer::CloseOk => return Ok(Event::Closed),
            Answer::Other => {}
        }
        Ok(Event::Nothing)
    }

    fn log_in(&self, out: &mut Vec<u8>) {
        let (mut capabilities, mut properties) = (Table::default(), Table::default());
        capabilities.set("authentication_failure_close", Value::Bool(true));
        capabilities.set("consumer_cancel_notify", Value::Bool(true));
        properties.set("capabilities", Value::Table(capabilities));
        properties.set("connection_name", Value::text(&self.plan.name));
        Call::StartOk { properties: &properties, user: &self.login.user, password: &self.login.password }.write(out, 0);
    }

    fn set_up(&self, out: &mut Vec<u8>) {
        Call::OpenChannel.write(out, CHANNEL);
        let Role::Subscriber(subscription) = &self.plan.role else {
            if self.plan.is_reliable() {
                Call::SelectConfirms.write(out, CHANNEL);
            }
            return;
        };
        let queue = &subscription.queue;
        if subscription.tenure != Tenure::Existing {
            // RabbitMQ refuses a queue that is neither.
            let durable = self.plan.durable || subscription.tenure == Tenure::Shared;
            Call::DeclareQueue { name: queue, durable, exclusive: !durable, auto_delete: true }.write(out, CHANNEL);
        }
        if let Some((exchange, key)) = &subscription.binding {
            Call::Bind { queue, exchange, key }.write(out, CHANNEL);
        }
        Call::Qos { prefetch: self.plan.window }.write(out, CHANNEL);
        Call::Consume { queue, tag: "1", no_ack: !self.plan.is_reliable() }.write(out, CHANNEL);
    }

    /// Returns how many messages were not confirmed before.
    fn confirm(&mut self, tag: u64, multiple: bool) -> u64 {
        let before = self.confirmed + self.confirmed_early.len() as u64;
        if multiple || tag <= self.confirmed + 1 {
            self.confirmed = self.confirmed.max(tag);
        } else {
            self.confirmed_early.insert(tag);
        }
        while let Some(&first) = self.confirmed_early.first().filter(|first| **first <= self.confirmed + 1) {
            self.confirmed_early.remove(&first);
            self.confirmed = self.confirmed.max(first);
        }
        (self.confirmed + self.confirmed_early.len() as u64).saturating_sub(before)
    }

    /// Takes the next piece of a body.
    #[inline]
    fn on_content<'a>(&'a mut self, mut body: &'a [u8]) -> Event<'a> {
        let incoming = &mut self.incoming;
        if body.len() as u64 != incoming.size {
            incoming.body.extend_from_slice(body);
            body = &incoming.body;
        }
        match incoming.tag {
            _ if (body.len() as u64) < incoming.size => Event::Nothing,
            None => Event::Unroutable { confirmed: 0 },
            Some(_) => {
                self.unacknowledged = incoming.tag;
                Event::Message { topic: &incoming.key, body }
            }
        }
    }
}

fn encode_properties(publishing: &Publishing, durable: bool, out: &mut Vec<u8>) {
    let mut headers = Table::default();
    publishing.headers.iter().for_each(|(name, value)| headers.set(name, Value::text(value)));
    if publishing.retain {
        headers.set("x-retain", Value::Bool(true));
    }
    let properties = BasicProperties {
        content_type: publishing.content_type.as_deref().map(str::as_bytes),
        headers: (!headers.is_empty()).then_some(Headers::Decoded(&headers)),
        delivery_mode: durable.then_some(BasicProperties::PERSISTENT),
        ..BasicProperties::default()
    };
    properties.write(out);
}

#[inline]
fn check_length(name: impl AsRef<[u8]>) -> Result<()> {
    ensure!(name.as_ref().len() <= MAX_SHORT_STRING, "in AMQP a name or a key has at most {MAX_SHORT_STRING} bytes");
    Ok(())
}

impl Dialogue for Amqp {
    fn open(&mut self, out: &mut Vec<u8>) -> Result<()> {
        check_length(&self.vhost)?;
        match &self.plan.role {
            Role::Publisher(publishing) => {
                let names = publishing.headers.iter().map(|(name, _)| name);
                names.chain([&publishing.exchange]).chain(&publishing.content_type).try_for_each(check_length)?;
                encode_properties(publishing, self.plan.durable, &mut self.properties);
            }
            Role::Subscriber(subscription) => {
                check_length(&subscription.queue)?;
                subscription.binding.iter().try_for_each(|(name, key)| check_length(name).and(check_length(key)))?;
            }
        }
        out.extend_from_slice(PROTOCOL_HEADER);
        Ok(())
    }

    fn step<'a>(&'a mut self, input: &'a [u8], out: &mut Vec<u8>) -> Result<Option<(usize, Event<'a>)>> {
        let Some((frame, rest)) = Frame::parse(input, self.frame_max)? else { return Ok(None) };
        let event = match frame.kind {
            FrameKind::Method => self.on_method(Answer::parse(frame.payload)?, out)?,
            FrameKind::Header => {
                self.incoming.size = ContentHeader::parse(frame.payload)?.body_size;
                self.incoming.body.clear();
                if self.incoming.size == 0 { self.on_content(&[]) } else { Event::Nothing }
            }
            FrameKind::Body => self.on_content(frame.payload),
            FrameKind::Heartbeat => Event::Nothing,
        };
        Ok(Some((input.len() - rest.len(), event)))
    }

    fn publish(&mut self, key: &[u8], body: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let Role::Publisher(Publishing { exchange, mandatory, .. }) = &self.plan.role else { bail!("not a publisher") };
        check_length(key)?;
        Call::Publish { exchange, key, mandatory: *mandatory }.write(out, CHANNEL);
        ContentHeader::write(out, CHANNEL, body.len(), |out| out.extend_from_slice(&self.properties));
        client::write_body(out, CHANNEL, body, self.frame_max);
        Ok(())
    }

    fn acknowledge(&mut self, out: &mut Vec<u8>) {
        if let Some(tag) = self.unacknowledged.take().filter(|_| self.plan.is_reliable()) {
            Call::AckUpTo(tag).write(out, CHANNEL);
        }
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        Call::Close.write(out, 0);
    }
}
