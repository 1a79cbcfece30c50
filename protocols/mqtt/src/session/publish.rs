//! PUBLISH and PUBREL from the client.

use super::Turn;
use super::answer::token;
use super::connection::Connection;
use super::record::{Direction, Record};
use crate::codec::properties as property;
use crate::codec::{AckKind, Fault, Publish, Reason, topic};
use crate::translate::Stored;
use foldhash::HashSet;
use trivium_core::{Completion, Draft, Qos};

pub const TOPIC_ALIAS_MAXIMUM: u16 = 64;
/// Unlike a body, they are copied for each subscriber.
const MAX_PROPERTIES: usize = 1024 * 1024;

/// What is remembered of the client's publishes.
#[derive(Default)]
pub struct Inbox {
    /// The key for each topic alias, or nothing.
    aliases: Vec<Vec<u8>>,
    /// The ids of QoS 2 messages that were taken and are not released yet.
    pub received: HashSet<u16>,
}

impl Connection {
    #[inline]
    pub fn on_publish(&mut self, publish: &Publish<'_>, turn: &mut Turn<'_>) -> Result<(), Fault> {
        let Publish { qos, retain, id, payload, .. } = *publish;
        turn.traffic.publishes_received += 1;
        turn.traffic.payload_received += payload.len() as u64;
        match publish.properties.number(property::TOPIC_ALIAS) {
            None => topic::name_to_key(publish.topic, &mut turn.key)?,
            Some(alias) => self.resolve_alias(alias, publish.topic, &mut turn.key)?,
        }
        let kind = if qos == Qos::ExactlyOnce { AckKind::Pubrec } else { AckKind::Puback };
        if qos == Qos::ExactlyOnce && !self.inbox.get_or_insert_default().received.insert(id) {
            // The first copy's record may not be on disk yet, so this answer waits for one of its own.
            self.record(id, Record::Received);
            self.answer_step(kind, id);
            return Ok(());
        }
        let mut draft = Stored::select(publish.properties, &mut turn.properties).draft(&turn.key, qos, retain, payload);
        if draft.properties.len() > MAX_PROPERTIES {
            return Err(Reason::PACKET_TOO_LARGE.because(format!("properties may take at most {MAX_PROPERTIES} bytes")));
        }
        let token = (qos != Qos::AtMostOnce).then(|| token(kind, id));
        match apply_prefix(&mut draft).and_then(|()| Ok(self.channel.publish(&draft, token)?)) {
            Ok(_) if qos == Qos::ExactlyOnce => self.record(id, Record::Received),
            Ok(_) => {}
            Err(fault) => self.refuse_publish(publish, kind, fault, turn)?,
        }
        Ok(())
    }

    fn resolve_alias(&mut self, alias: u32, name: &[u8], key: &mut Vec<u8>) -> Result<(), Fault> {
        if !(1..=TOPIC_ALIAS_MAXIMUM.into()).contains(&alias) {
            return Err(
                Reason::TOPIC_ALIAS_INVALID.because(format!("a topic alias must be from 1 to {TOPIC_ALIAS_MAXIMUM}"))
            );
        }
        let aliases = &mut self.inbox.get_or_insert_default().aliases;
        aliases.resize_with(aliases.len().max(alias as usize), Vec::new);
        let known = &mut aliases[alias as usize - 1];
        if !name.is_empty() {
            topic::name_to_key(name, known)?;
        } else if known.is_empty() {
            return Err(Fault::protocol("the topic alias has not been set"));
        }
        key.clone_from(known);
        Ok(())
    }

    /// Only an ack of version 5 can say no. Everywhere else a refusal ends the connection.
    #[cold]
    fn refuse_publish(
        &mut self,
        publish: &Publish<'_>,
        kind: AckKind,
        fault: Fault,
        turn: &mut Turn<'_>,
    ) -> Result<(), Fault> {
        if publish.qos == Qos::AtMostOnce
            || !self.encoder.has_properties()
            || fault.reason() == Reason::PACKET_TOO_LARGE
        {
            return Err(fault);
        }
        tracing::warn!(client_id = ?self.client_id, cause = ?fault.cause(), "refused an MQTT publish");
        if kind == AckKind::Pubrec {
            self.forget_received(publish.id);
        }
        let mut packet = Vec::new();
        self.encoder.failed_ack(&mut packet, kind.success(publish.id), &fault);
        self.answer(packet, Completion::DONE, turn);
        Ok(())
    }

    pub fn on_release(&mut self, id: u16) {
        self.forget_received(id);
        self.answer_step(AckKind::Pubcomp, id);
    }

    pub fn forget_received(&mut self, id: u16) {
        self.inbox.take_if(|inbox| {
            inbox.received.remove(&id);
            inbox.received.is_empty() && inbox.aliases.is_empty()
        });
        self.erase_record(Direction::In, id);
    }
}

/// Turns `$delayed/SECONDS/topic` into a delay and a topic, and refuses the topics that are the broker's own.
#[inline]
pub fn apply_prefix(draft: &mut Draft<'_>) -> Result<(), Fault> {
    if draft.label.key.starts_with(b"$") { apply_dollar_prefix(draft) } else { Ok(()) }
}

fn apply_dollar_prefix(draft: &mut Draft<'_>) -> Result<(), Fault> {
    if let Some(rest) = draft.label.key.strip_prefix(b"$delayed.") {
        let delayed = str::from_utf8(rest).ok().and_then(|rest| {
            let (seconds, key) = rest.split_once('.').filter(|(_, key)| !key.is_empty())?;
            Some((seconds.parse::<u32>().ok()?, key))
        });
        let (seconds, key) =
            delayed.ok_or_else(|| Reason::TOPIC_NAME_INVALID.because("expected $delayed/SECONDS/TOPIC"))?;
        (draft.delay, draft.label.key) = (Some(u64::from(seconds) * 1000), key.as_bytes());
    }
    let key = draft.label.key;
    // Mosquitto's bridges report their state under `$SYS`.
    let is_bridge_state = key.starts_with(b"$SYS.broker.connection.") && key.ends_with(b".state");
    if key.starts_with(b"$share.") || (key.starts_with(b"$SYS.") && !is_bridge_state) {
        return Err(Reason::NOT_AUTHORIZED.because("clients can't publish under $SYS or $share"));
    }
    Ok(())
}
