//! As much of each protocol as the load needs. It has no sockets, so one loop can ride out the failures of all three.

use crate::clients::amqp::persistent;
use crate::clients::mqtt::{Hello, message};
use crate::clients::raw_amqp::{PROTOCOL_HEADER, content_frames, method, method_frame};
use crate::cross::party::Protocol;
use amq_protocol::frame::{AMQPFrame, parse_frame};
use amq_protocol::protocol::{AMQPClass, basic, channel, connection};
use bytes::{Buf, BytesMut};
use memchr::memchr;
use rumqttc::v5::mqttbytes::Error;
use rumqttc::v5::mqttbytes::v5::{Connect, ConnectReturnCode, Packet, PubAck, PubAckReason, Publish};
use std::ops::RangeInclusive;

const PREFETCH: u16 = 100;

/// What a consumer reads: an AMQP queue, an MQTT session or a durable STOMP subscription of this name.
#[derive(Clone)]
pub struct Source {
    pub name: String,
    pub topic: &'static str,
}

impl Source {
    pub fn stomp_headers(&self) -> [(&str, &str); 6] {
        let [durable, kept, alone] =
            [("durable", "true"), ("auto-delete", "false"), ("x-single-active-consumer", "true")];
        [("id", &self.name), ("ack", "client-individual"), ("prefetch-count", "100"), durable, kept, alone]
    }
}

pub enum Event {
    /// To a step of the opening.
    Answer,
    /// The publishes with these tags, which count from 1 on each connection.
    Acknowledged(RangeInclusive<u16>),
    Delivery {
        body: Vec<u8>,
        is_redelivered: bool,
        ack: Vec<u8>,
    },
    Refusal(String),
}

/// What to send first, each step after the answer to the last.
pub fn opening(protocol: Protocol, source: Option<&Source>) -> Vec<Vec<u8>> {
    match protocol {
        Protocol::Amqp => {
            let tuned = method_frame(0, method!(connection::TuneOk { channel_max: 1u16, frame_max: 131_072u32 }));
            let mut steps = vec![
                PROTOCOL_HEADER.into(),
                method_frame(0, method!(connection::StartOk { mechanism: "PLAIN", response: "\0guest\0guest" })),
                [tuned, method_frame(0, method!(connection::Open { virtual_host: "/" }))].concat(),
                method_frame(1, method!(channel::Open)),
                method_frame(1, method!(confirm::Select)),
                method_frame(1, method!(basic::Qos { prefetch_count: PREFETCH })),
            ];
            steps.extend(source.map(|source| method_frame(1, method!(basic::Consume { queue: &*source.name }))));
            steps
        }
        Protocol::Mqtt => {
            let hello = source.map_or(Hello::clean(""), |source| Hello::persistent(&source.name));
            let Hello { client_id, clean_start, keep_alive, properties, .. } =
                hello.with(|asked| asked.receive_maximum = Some(PREFETCH));
            let connect = Connect { client_id, clean_start, keep_alive, properties: Some(properties) };
            vec![mqtt(Packet::Connect(connect, None, None))]
        }
        Protocol::Stomp => {
            let subscribe = |source: &Source| {
                let place = [("destination", &*format!("/topic/{}", source.topic)), ("receipt", "subscribed")];
                stomp("SUBSCRIBE", &[&source.stomp_headers()[..], &place].concat(), "")
            };
            [stomp("CONNECT", &[("accept-version", "1.2")], "")].into_iter().chain(source.map(subscribe)).collect()
        }
    }
}

pub fn publish(protocol: Protocol, tag: u16, topic: &str, body: &str) -> Vec<u8> {
    match protocol {
        Protocol::Amqp => {
            let method = method_frame(1, method!(basic::Publish { exchange: "amq.topic", routing_key: topic }));
            [method, content_frames(1, body.as_bytes(), persistent())].concat()
        }
        Protocol::Mqtt => mqtt(Packet::Publish(Publish { pkid: tag, ..message(topic, 1, body) })),
        Protocol::Stomp => {
            let (destination, receipt) = (format!("/topic/{topic}"), tag.to_string());
            stomp("SEND", &[("destination", &destination), ("persistent", "true"), ("receipt", &receipt)], body)
        }
    }
}

/// Takes an event from the input, if all of one is there.
pub fn read(protocol: Protocol, input: &mut BytesMut) -> Option<Event> {
    match protocol {
        Protocol::Amqp => read_amqp(input),
        Protocol::Mqtt => read_mqtt(input),
        Protocol::Stomp => read_stomp(input),
    }
}

fn mqtt(packet: Packet) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    packet.write(&mut bytes, None).unwrap();
    bytes.into()
}

fn stomp(command: &str, headers: &[(&str, &str)], body: &str) -> Vec<u8> {
    let headers: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    format!("{command}\n{headers}\n{body}\0").into()
}

fn read_amqp(input: &mut BytesMut) -> Option<Event> {
    let mut rest = &input[..];
    let mut next_frame = || {
        let size = 8 + u32::from_be_bytes(rest.get(3..7)?.try_into().unwrap()) as usize;
        rest.split_off(..size)
    };
    let AMQPFrame::Method(_, method) = parse_frame(next_frame()?).unwrap().1 else { panic!("expected a method") };
    let event = match method {
        AMQPClass::Basic(basic::AMQPMethod::Deliver(deliver)) => {
            // Every body fits in one frame.
            let (_header, body) = (next_frame()?, next_frame()?);
            let ack = method_frame(1, method!(basic::Ack { delivery_tag: deliver.delivery_tag }));
            Event::Delivery { body: body[7..body.len() - 1].into(), is_redelivered: deliver.redelivered, ack }
        }
        AMQPClass::Basic(basic::AMQPMethod::Ack(ack)) => {
            let tag = ack.delivery_tag as u16;
            Event::Acknowledged(if ack.multiple { 1 } else { tag }..=tag)
        }
        AMQPClass::Basic(basic::AMQPMethod::Nack(_) | basic::AMQPMethod::Cancel(_))
        | AMQPClass::Channel(channel::AMQPMethod::Close(_))
        | AMQPClass::Connection(connection::AMQPMethod::Close(_)) => Event::Refusal(format!("{method:?}")),
        _ => Event::Answer,
    };
    input.advance(input.len() - rest.len());
    Some(event)
}

fn read_mqtt(input: &mut BytesMut) -> Option<Event> {
    Some(match Packet::read(input, None) {
        Err(Error::InsufficientBytes(_)) => return None,
        Ok(Packet::ConnAck(answer)) if answer.code == ConnectReturnCode::Success => Event::Answer,
        Ok(Packet::PubAck(PubAck {
            pkid,
            reason: PubAckReason::Success | PubAckReason::NoMatchingSubscribers,
            ..
        })) => Event::Acknowledged(pkid..=pkid),
        Ok(Packet::Publish(Publish { payload, dup, pkid, .. })) => {
            let ack = mqtt(Packet::PubAck(PubAck::new(pkid, None)));
            Event::Delivery { body: payload.into(), is_redelivered: dup, ack }
        }
        other => Event::Refusal(format!("{other:?}")),
    })
}

fn read_stomp(input: &mut BytesMut) -> Option<Event> {
    let frame = input.split_to(memchr(0, input)? + 1);
    let frame = String::from_utf8_lossy(&frame[..frame.len() - 1]);
    let (head, body) = frame.trim_start().split_once("\n\n").unwrap();
    let header = |name: &str| head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    Some(match head.lines().next().unwrap() {
        "MESSAGE" => {
            let ack = stomp("ACK", &[("id", header("ack").unwrap())], "");
            Event::Delivery { body: body.into(), is_redelivered: header("redelivered") == Some("true"), ack }
        }
        "RECEIPT" if let Ok(tag) = header("receipt-id").unwrap().parse() => Event::Acknowledged(tag..=tag),
        "RECEIPT" | "CONNECTED" => Event::Answer,
        _ => Event::Refusal(body.into()),
    })
}
