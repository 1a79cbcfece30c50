//! MESSAGE.

use super::link::Link;
use super::refusal::{Refusal, Result};
use super::subscriptions::Active;
use crate::codec::{HeaderWriter, Version, end_frame};
use crate::properties::{Conversions, FORMAT_ID, write_neutral, write_stored};
use std::cell::RefCell;
use trivium_core::session::Output;
use trivium_core::{Client, Delivery, Event, FormatId};

thread_local!(static CONVERSIONS: RefCell<Conversions> = RefCell::default());

impl Link {
    /// Writes deliveries until the output is full. STOMP can only report a cancelled subscription as an error.
    pub fn deliver(&mut self, output: &mut Output) -> Result<()> {
        let Link { channel, client, subscriptions, version, .. } = self;
        let mut cancelled = None;
        while cancelled.is_none()
            && !output.is_full()
            && channel.deliver(|event| match event {
                Event::Delivery(delivery) => {
                    if let Some(active) = subscriptions.get(delivery.subscription) {
                        write_message(active, &delivery, client, *version, output);
                    }
                }
                Event::Cancelled(id, reason) => cancelled = Some((id, reason)),
            })
        {}
        let Some((id, reason)) = cancelled else { return Ok(()) };
        let tag = subscriptions.get(id).and_then(|active| active.subscription.tag.id());
        let detail = format!("the broker ended the subscription: {reason}");
        Err(Refusal::fatal("Server cancelled subscription", detail).with_header("subscription", tag))
    }
}

#[inline]
fn write_message(active: &Active, delivery: &Delivery, client: &Client, version: Version, output: &mut Output) {
    let message = &delivery.message;
    let mut headers = HeaderWriter { out: output.buffer(), version };
    write_ids(active, delivery, &mut headers);
    write_state(delivery, &mut headers);
    let convert = |headers: &mut HeaderWriter<'_>| write_neutral(&client.properties(message), headers);
    match message.untouched_properties() {
        Some((FormatId::NONE, _)) => {}
        Some((FORMAT_ID, stored)) => write_stored(stored, &mut headers),
        Some(foreign) => CONVERSIONS.with_borrow_mut(|known| known.write(foreign, &mut headers, convert)),
        None => convert(&mut headers),
    }
    headers.out.push(b'\n');
    output.body(message, 0..message.body().len());
    end_frame(output);
}

#[inline]
fn write_ids(active: &Active, delivery: &Delivery, headers: &mut HeaderWriter<'_>) {
    let mut digits = itoa::Buffer::new();
    let number = digits.format(delivery.tag).as_bytes();
    headers.out.extend_from_slice(active.opening());
    headers.out.extend_from_slice(number);
    if delivery.needs_ack && headers.version == Version::V1_2 {
        headers.out.extend_from_slice(b"\nack:");
        headers.out.extend_from_slice(active.id_prefix());
        headers.out.extend_from_slice(number);
    }
    headers.out.push(b'\n');
}

/// What the broker knows of a message: where it was published, and how it has fared.
#[inline]
fn write_state(delivery: &Delivery, headers: &mut HeaderWriter<'_>) {
    let label = delivery.message.label();
    headers.route("destination", label.exchange, label.key);
    match delivery.redelivered {
        true => headers.out.extend_from_slice(b"redelivered:true\n"),
        false => headers.out.extend_from_slice(b"redelivered:false\n"),
    }
    if label.persistent {
        headers.raw("persistent", b"true");
    }
    if delivery.retained {
        headers.raw("retained", b"true");
    }
    if let Some(count) = delivery.delivery_count {
        headers.number("x-delivery-count", count);
    }
    if let length @ 1.. = delivery.message.body().len() {
        headers.number("content-length", length);
    }
}
