//! Writes a message as the PUBLISH that one client is to get.

use super::Turn;
use super::connection::Connection;
use super::share::Share;
use super::subscribe::Interests;
use crate::codec::properties::{self as property, Value};
use crate::codec::{Encoder, PublishHead, Unsendable, topic};
use crate::sys::Report;
use crate::translate;
use trivium_core::{Client, Delivery, Qos, SubscriptionId};

/// The parts of a connection that this takes, so that it can work while the channel is in use.
pub struct Courier<'c> {
    pub client: &'c Client,
    pub encoder: Encoder,
    pub interests: Option<&'c Interests>,
}

impl Connection {
    pub fn courier(&self) -> Courier<'_> {
        Courier { client: &self.client, encoder: self.encoder, interests: self.interests.as_deref() }
    }
}

impl Courier<'_> {
    fn share(&self, subscription: SubscriptionId) -> Option<&Share> {
        self.interests?.shares.iter().find(|share| share.subscription == subscription)
    }

    pub fn apply_share_options(&self, delivery: &mut Delivery) {
        // DUP speaks of this client alone, not of the member that had the message before.
        delivery.redelivered = false;
        if let Some(share) = self.share(delivery.subscription) {
            delivery.qos = delivery.qos.min(share.options.qos);
            delivery.retained &= share.options.retain_as_published;
        }
    }

    /// Returns false if the packet is larger than the client takes.
    #[inline(always)]
    pub fn send(&self, delivery: &Delivery, id: u16, turn: &mut Turn<'_>) -> bool {
        let message = &delivery.message;
        let (qos, retain, dup, payload_size) =
            (delivery.qos, delivery.retained, delivery.redelivered, message.body().len());
        let mut head = PublishHead { key: message.key(), qos, id, retain, dup, properties: &[], payload_size };
        if self.encoder.has_properties() {
            head.properties = match translate::unchanged_properties(delivery) {
                Some(block) if !self.has_identifiers() => block,
                _ => self.properties(delivery, &mut turn.properties),
            };
        }
        match self.encoder.publish(turn.output.buffer(), &head) {
            Ok(()) => {}
            Err(Unsendable::Key)
                if self.send_altered(delivery, PublishHead { properties: &[], ..head }, turn.output.buffer()) => {}
            Err(_) => return false,
        }
        turn.output.body(message, 0..payload_size);
        turn.traffic.count_publish_sent(payload_size);
        true
    }

    /// Writes the head of a message whose key is no topic name.
    #[cold]
    fn send_altered(&self, delivery: &Delivery, head: PublishHead<'_>, out: &mut Vec<u8>) -> bool {
        let mut properties = Vec::new();
        if self.encoder.has_properties() {
            self.properties(delivery, &mut properties);
            translate::put_full_key(&mut properties, head.key);
        }
        let key = topic::swapped(topic::name_for_key(head.key));
        self.encoder.publish(out, &PublishHead { key: &key, properties: &properties, ..head }).is_ok()
    }

    #[inline]
    fn has_identifiers(&self) -> bool {
        self.interests.is_some_and(|interests| {
            interests.identifiers.is_some() || interests.shares.iter().any(|share| share.options.id != 0)
        })
    }

    fn properties<'b>(&self, delivery: &Delivery, out: &'b mut Vec<u8>) -> &'b [u8] {
        out.clear();
        match self.share(delivery.subscription) {
            Some(share) => put_identifier(out, share.options.id),
            None => self.put_identifiers(out, delivery.message.key()),
        }
        translate::put_properties(out, delivery, self.client);
        out
    }

    fn put_identifiers(&self, out: &mut Vec<u8>, key: &[u8]) {
        if let Some(identifiers) = self.interests.and_then(|interests| interests.identifiers.as_ref()) {
            identifiers.for_each_match(key, |id| put_identifier(out, *id));
        }
    }

    pub fn send_report(&self, report: &Report, turn: &mut Turn<'_>) {
        turn.properties.clear();
        self.put_identifiers(&mut turn.properties, &report.key);
        let (key, properties, payload_size) = (&report.key[..], &turn.properties[..], report.value.len());
        let head = PublishHead {
            key,
            qos: Qos::AtMostOnce,
            id: 0,
            retain: report.is_first,
            dup: false,
            properties,
            payload_size,
        };
        if self.encoder.publish(turn.output.buffer(), &head).is_ok() {
            turn.output.buffer().extend_from_slice(report.value.as_bytes());
            turn.traffic.count_publish_sent(payload_size);
        }
    }
}

fn put_identifier(out: &mut Vec<u8>, id: u32) {
    if id != 0 {
        property::put(out, property::SUBSCRIPTION_ID, Value::Number(id));
    }
}
