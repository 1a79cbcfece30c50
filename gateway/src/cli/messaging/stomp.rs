//! A client's side of STOMP 1.2, with RabbitMQ's destinations.

use super::{Dialogue, Event, Plan, Publishing, Remote, Role, Subscription, Tenure};
use crate::cli::network::Login;
use anyhow::{Result, bail};
use trivium_core::Text;
use trivium_stomp::codec::client::Answer;
use trivium_stomp::codec::destination::{EXISTING_QUEUE, QUEUE};
use trivium_stomp::codec::{Destination, Frame, Framer, HeaderWriter, Rules, Version, line_ends};

const RULES: Rules = Rules { version: Version::V1_2, max_head: usize::MAX, max_body: usize::MAX };

/// The receipts that it asks for.
const SENT: &[u8] = b"m";
const SUBSCRIBED: &[u8] = b"s";
const DISCONNECTED: &[u8] = b"d";

pub struct Stomp {
    plan: Plan,
    login: Option<Login>,
    vhost: String,
    framer: Framer,
    /// The header lines that all its messages have.
    common_headers: Vec<u8>,
    /// That of the last message, if it had to be decoded.
    topic: Vec<u8>,
    /// The `ack` header of the last message, until it is sent back.
    unacknowledged: Vec<u8>,
}

/// Writes a frame with the header lines that `head` gives.
#[inline]
fn write(out: &mut Vec<u8>, command: &str, body: &[u8], head: impl FnOnce(&mut HeaderWriter<'_>)) {
    out.extend_from_slice(command.as_bytes());
    out.push(b'\n');
    head(&mut HeaderWriter { out, version: RULES.version });
    out.push(b'\n');
    out.extend_from_slice(body);
    out.push(0);
}

impl Stomp {
    pub fn new(remote: &Remote, plan: Plan) -> Stomp {
        let (framer, common_headers, topic, unacknowledged) = Default::default();
        let (login, vhost) = (remote.login.clone(), remote.vhost.clone());
        Stomp { plan, login, vhost, framer, common_headers, topic, unacknowledged }
    }

    fn describe(&self, Subscription { queue, tenure, binding }: &Subscription, head: &mut HeaderWriter<'_>) {
        let prefix = if *tenure == Tenure::Existing { EXISTING_QUEUE } else { QUEUE };
        match binding {
            Some((exchange, pattern)) => head.route("destination", exchange.as_bytes(), pattern),
            None => head.destination("destination", prefix, &[queue.as_bytes()]),
        }
        if *tenure == Tenure::Shared || self.plan.durable {
            head.text("x-queue-name", queue.as_bytes());
            head.raw("durable", b"true");
            head.raw("auto-delete", b"true");
            head.raw("exclusive", b"false");
        }
        if self.plan.is_reliable() {
            head.raw("ack", b"client");
            head.number("prefetch-count", self.plan.window);
        }
        head.raw("id", b"1");
        head.raw("receipt", SUBSCRIBED);
    }

    /// The key in a destination, as `subscribe` is given it.
    fn topic_of<'a>(&'a mut self, destination: Text<'_>) -> &'a [u8] {
        match Destination::parse(&destination) {
            Ok(Destination::Queue(key) | Destination::Exchange { key, .. }) => (*key).clone_into(&mut self.topic),
            _ => (*destination).clone_into(&mut self.topic),
        }
        &self.topic
    }
}

fn encode_headers(publishing: &Publishing, plan: &Plan, head: &mut HeaderWriter<'_>) {
    let flags = [
        ("receipt", plan.is_reliable().then_some(SENT)),
        ("persistent", plan.durable.then_some(&b"true"[..])),
        ("retain", publishing.retain.then_some(&b"true"[..])),
        ("content-type", publishing.content_type.as_deref().map(str::as_bytes)),
    ];
    flags.into_iter().filter_map(|(name, value)| Some((name, value?))).for_each(|(name, value)| head.text(name, value));
    publishing.headers.iter().for_each(|(name, value)| head.any(name.as_bytes(), value.as_bytes()));
}

impl Dialogue for Stomp {
    fn open(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if let Role::Publisher(publishing) = &self.plan.role {
            let mut head = HeaderWriter { out: &mut self.common_headers, version: RULES.version };
            encode_headers(publishing, &self.plan, &mut head);
        }
        write(out, "CONNECT", &[], |head| {
            // CONNECT has no escapes in any version.
            head.version = Version::V1_0;
            head.raw("accept-version", RULES.version.name().as_bytes());
            head.text("host", self.vhost.as_bytes());
            if let Some(login) = &self.login {
                head.text("login", login.user.as_bytes());
                head.text("passcode", login.password.as_bytes());
            }
        });
        Ok(())
    }

    fn step<'a>(&'a mut self, input: &'a [u8], out: &mut Vec<u8>) -> Result<Option<(usize, Event<'a>)>> {
        let (padding, mut frame) = (line_ends(input), Frame::default());
        if !self.framer.next(&input[padding..], RULES, &mut frame)? {
            return Ok(None);
        }
        let ready = Event::Ready { window: self.plan.window };
        let event = match (frame.command, &self.plan.role) {
            (Answer::Message, _) => {
                if self.plan.is_reliable() {
                    frame.raw("ack").unwrap_or_default().clone_into(&mut self.unacknowledged);
                }
                Event::Message { topic: self.topic_of(frame.get("destination").unwrap_or_default()), body: frame.body }
            }
            (Answer::Receipt, _) => match frame.raw("receipt-id") {
                Some(SUBSCRIBED) => ready,
                Some(DISCONNECTED) => Event::Closed,
                _ => Event::Confirmed(1),
            },
            (Answer::Connected, Role::Publisher(_)) => ready,
            (Answer::Connected, Role::Subscriber(subscription)) => {
                write(out, "SUBSCRIBE", &[], |head| self.describe(subscription, head));
                Event::Nothing
            }
            (Answer::Error, _) => {
                let summary = frame.get("message").unwrap_or_default();
                bail!("{}: {}", String::from_utf8_lossy(&summary), String::from_utf8_lossy(frame.body).trim());
            }
        };
        Ok(Some((padding + frame.size, event)))
    }

    fn publish(&mut self, key: &[u8], body: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let Role::Publisher(publishing) = &self.plan.role else { bail!("not a publisher") };
        write(out, "SEND", body, |head| {
            // STOMP can't report a missing queue, so a message that must arrive goes where the broker makes one.
            match &*publishing.exchange {
                "" if !publishing.mandatory => head.destination("destination", EXISTING_QUEUE, &[key]),
                exchange => head.route("destination", exchange.as_bytes(), key),
            }
            head.number("content-length", body.len());
            head.out.extend_from_slice(&self.common_headers);
        });
        Ok(())
    }

    fn acknowledge(&mut self, out: &mut Vec<u8>) {
        if !self.unacknowledged.is_empty() {
            write(out, "ACK", &[], |head| head.raw("id", &self.unacknowledged));
            self.unacknowledged.clear();
        }
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        write(out, "DISCONNECT", &[], |head| head.raw("receipt", DISCONNECTED));
    }
}
