//! A client's side of MQTT, in any version.

use super::{Dialogue, Event, Plan, Publishing, Remote, Role, Subscription, Tenure};
use crate::cli::network::Login;
use anyhow::{Result, anyhow, bail, ensure};
use trivium_core::{DEFAULT_VHOST, Qos, TOPIC_EXCHANGE};
use trivium_mqtt::codec::client::{self, Answer, Hello, explain};
use trivium_mqtt::codec::properties::{self as property, Value};
use trivium_mqtt::codec::{
    Ack, AckKind, Encoder, Fault, MAX_FIELD, MAX_LENGTH, Properties, PublishHead, Reason, Unsendable, split_frame,
    topic,
};

/// Seconds. It only matters if the process is killed before it can end its durable sessions.
const SESSION_EXPIRY: u32 = 60;
const ONLY_TOPICS: &str = "MQTT has only topics; use AMQP or STOMP for a queue or an exchange";

pub struct Mqtt {
    plan: Plan,
    login: Option<Login>,
    encoder: Encoder,
    /// Those of every message that it publishes, encoded.
    properties: Vec<u8>,
    retain: bool,
    last_id: u16,
}

impl Mqtt {
    pub fn new(remote: &Remote, plan: Plan) -> Mqtt {
        let mut login = remote.login.clone();
        if remote.vhost != DEFAULT_VHOST {
            login.get_or_insert_with(Login::guest).user.insert_str(0, &format!("{}:", remote.vhost));
        }
        Mqtt {
            login,
            encoder: Encoder::new(plan.mqtt_version),
            plan,
            properties: Vec::new(),
            retain: false,
            last_id: 0,
        }
    }

    fn on_connack(&mut self, properties: Properties<'_>, out: &mut Vec<u8>) -> Result<Event<'static>> {
        let most = properties.number(property::MAXIMUM_QOS).unwrap_or(2);
        ensure!(self.plan.qos as u32 <= most, "the broker has no QoS above {most}");
        self.encoder.max_packet_size = properties.number(property::MAXIMUM_PACKET_SIZE).unwrap_or(u32::MAX);
        let Role::Subscriber(subscription) = &self.plan.role else {
            let most = properties.number(property::RECEIVE_MAXIMUM).map_or(u16::MAX, |most| most as u16);
            return Ok(Event::Ready { window: self.plan.window.min(most) });
        };
        client::subscribe(out, self.encoder.version, &filter(subscription)?, self.plan.qos);
        Ok(Event::Nothing)
    }

    #[inline]
    fn on_ack(&self, Ack { kind, id, reason }: Ack, out: &mut Vec<u8>) -> Result<Event<'static>> {
        ensure!(!reason.is_failure(), "the broker refused a message: {}", explain(reason, Properties::default()));
        match kind {
            AckKind::Pubrec => self.encoder.ack(out, AckKind::Pubrel.success(id)),
            AckKind::Pubrel => self.encoder.ack(out, AckKind::Pubcomp.success(id)),
            AckKind::Puback | AckKind::Pubcomp => {}
        }
        let confirmed = matches!(kind, AckKind::Puback | AckKind::Pubcomp).into();
        Ok(match reason {
            Reason::NO_MATCHING_SUBSCRIBERS => Event::Unroutable { confirmed },
            _ => Event::Confirmed(confirmed),
        })
    }
}

fn filter(subscription: &Subscription) -> Result<Vec<u8>> {
    let Some((_, pattern)) = subscription.binding.as_ref().filter(|(exchange, _)| exchange == TOPIC_EXCHANGE) else {
        bail!(ONLY_TOPICS);
    };
    let group = (subscription.tenure == Tenure::Shared).then(|| format!("$share/{}/", subscription.queue));
    Ok(field(&[group.unwrap_or_default().into_bytes(), topic::swapped(pattern)].concat())?.to_vec())
}

fn encode_properties(publishing: &Publishing, out: &mut Vec<u8>) -> Result<()> {
    if let Some(content_type) = &publishing.content_type {
        property::put(out, property::CONTENT_TYPE, Value::Bytes(field(content_type)?));
    }
    for (name, value) in &publishing.headers {
        property::put(out, property::USER_PROPERTY, Value::Pair(field(name)?, field(value)?));
    }
    Ok(())
}

fn field(text: &impl AsRef<[u8]>) -> Result<&[u8]> {
    ensure!(text.as_ref().len() <= MAX_FIELD, "in MQTT a name or a value has at most {MAX_FIELD} bytes");
    Ok(text.as_ref())
}

#[cold]
fn not_mqtt(fault: Fault) -> anyhow::Error {
    anyhow!("the answer is not MQTT: {}", fault.cause())
}

impl Dialogue for Mqtt {
    fn open(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if let Role::Publisher(publishing) = &self.plan.role {
            ensure!(publishing.exchange == TOPIC_EXCHANGE, ONLY_TOPICS);
            encode_properties(publishing, &mut self.properties)?;
            self.retain = publishing.retain;
        }
        self.login.iter().try_for_each(|login| field(&login.user).and(field(&login.password)).map(drop))?;
        let login = self.login.as_ref().map(|login| (&*login.user, &*login.password));
        let is_kept = self.plan.durable && matches!(self.plan.role, Role::Subscriber(_));
        let session_expiry = is_kept.then_some(SESSION_EXPIRY);
        Hello { version: self.encoder.version, client_id: &self.plan.name, login, session_expiry }.write(out);
        Ok(())
    }

    fn step<'a>(&'a mut self, input: &'a [u8], out: &mut Vec<u8>) -> Result<Option<(usize, Event<'a>)>> {
        let Some(frame) = split_frame(input, MAX_LENGTH).map_err(not_mqtt)? else { return Ok(None) };
        let event = match Answer::decode(frame, self.encoder.version).map_err(not_mqtt)? {
            Answer::Publish(publish) => {
                match publish.qos {
                    Qos::AtMostOnce => {}
                    Qos::AtLeastOnce => self.encoder.ack(out, AckKind::Puback.success(publish.id)),
                    Qos::ExactlyOnce => self.encoder.ack(out, AckKind::Pubrec.success(publish.id)),
                }
                Event::Message { topic: publish.topic, body: publish.payload }
            }
            Answer::Ack(ack) => self.on_ack(ack, out)?,
            Answer::Connack(Reason::SUCCESS, properties) => self.on_connack(properties, out)?,
            Answer::Connack(reason, properties) => bail!("the login was refused: {}", explain(reason, properties)),
            Answer::Suback(reason, properties) => {
                ensure!(!reason.is_failure(), "the subscription was refused: {}", explain(reason, properties));
                ensure!(reason.0 == self.plan.qos as u8, "the broker has no QoS above {}", reason.0);
                Event::Ready { window: self.plan.window }
            }
            Answer::Disconnect(reason, properties) => bail!("the broker disconnected: {}", explain(reason, properties)),
        };
        Ok(Some((frame.size, event)))
    }

    fn publish(&mut self, key: &[u8], body: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        let (qos, id, retain, properties) = (self.plan.qos, self.last_id, self.retain, &self.properties);
        let head = PublishHead { key, qos, id, retain, dup: false, properties, payload_size: body.len() };
        match self.encoder.publish(out, &head) {
            Ok(()) => out.extend_from_slice(body),
            Err(Unsendable::Key) => bail!("a topic can't be empty, or have a wildcard or a control character"),
            Err(Unsendable::Size) => bail!("the message is larger than the broker takes"),
        }
        Ok(())
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        out.extend_from_slice(&client::DISCONNECT);
    }
}
