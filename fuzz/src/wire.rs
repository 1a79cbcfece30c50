//! What a script needs to know of each protocol.

use crate::{amqp, mqtt, stomp};
use trivium_core::random_token;

#[derive(Clone, Copy, Debug)]
pub enum Wire {
    Amqp,
    Mqtt,
    Stomp,
}

const FRAME_MAX: u32 = 4096;

impl Wire {
    /// Adds the lengths and the ends that mutations seldom get right.
    ///
    /// AMQP takes a frame's type, the low byte of its channel and its payload, and MQTT a packet's first byte and body.
    pub fn frame(self, content: &[u8]) -> Vec<u8> {
        match (self, content) {
            (Wire::Amqp, [kind, channel, payload @ ..]) => {
                [&[*kind, 0, *channel], &(payload.len() as u32).to_be_bytes()[..], payload, &[0xCE]].concat()
            }
            (Wire::Mqtt, [first, body @ ..]) => {
                let length = [body.len() as u8 | 0x80, (body.len() >> 7) as u8];
                let length = if body.len() < 0x80 { &[body.len() as u8][..] } else { &length };
                [&[*first], length, body].concat()
            }
            _ => [content, &[0]].concat(),
        }
    }

    /// Logs in as guest.
    pub fn greeting(self) -> Vec<u8> {
        match self {
            Wire::Amqp => [
                amqp::PROTOCOL_HEADER.to_vec(),
                self.frame(b"\x01\0\0\x0a\0\x0b\0\0\0\0\x05PLAIN\0\0\0\x0c\0guest\0guest\0"),
                self.frame(&[&b"\x01\0\0\x0a\0\x1f\0\x10"[..], &FRAME_MAX.to_be_bytes(), b"\0\0"].concat()),
                self.frame(b"\x01\0\0\x0a\0\x28\x01/\0\0"),
                self.frame(b"\x01\x01\0\x14\0\x0a\0"),
            ]
            .concat(),
            Wire::Mqtt => self.frame(&[b"\x10\0\x04MQTT\x05\x02\0\0\0\0\x16", random_token().as_bytes()].concat()),
            Wire::Stomp => self.frame(b"CONNECT\naccept-version:1.2\n\n"),
        }
    }

    /// Subscribes to every topic, with no acks.
    pub fn subscription(self) -> Vec<u8> {
        match self {
            Wire::Amqp => [
                self.frame(b"\x01\x01\0\x32\0\x0a\0\0\0\x04\0\0\0\0"),
                self.frame(b"\x01\x01\0\x32\0\x14\0\0\0\x09amq.topic\x01#\0\0\0\0\0"),
                self.frame(b"\x01\x01\0\x3c\0\x14\0\0\0\0\x02\0\0\0\0"),
            ]
            .concat(),
            Wire::Mqtt => self.frame(b"\x82\0\x01\0\0\x01#\0"),
            Wire::Stomp => self.frame(b"SUBSCRIBE\nid:0\ndestination:/topic/#\n\n"),
        }
    }

    /// Panics unless what a subscriber was sent is whole frames, with messages that it could publish again.
    pub fn check(self, mut heard: &[u8]) {
        while !heard.is_empty() {
            heard = match self {
                Wire::Amqp => check_amqp(heard),
                Wire::Mqtt => check_mqtt(heard),
                Wire::Stomp => check_stomp(heard),
            };
        }
    }
}

fn check_amqp(heard: &[u8]) -> &[u8] {
    let (frame, rest) = amqp::Frame::parse(heard, FRAME_MAX - 8).unwrap().unwrap();
    if frame.kind == amqp::FrameKind::Header {
        let header = amqp::ContentHeader::parse(frame.payload).unwrap();
        amqp::table::parse(amqp::BasicProperties::parse(header.properties).unwrap().encoded_headers()).unwrap();
    }
    rest
}

fn check_mqtt(heard: &[u8]) -> &[u8] {
    let frame = mqtt::split_frame(heard, mqtt::MAX_LENGTH).unwrap().unwrap();
    if frame.first_byte >> 4 == 3 {
        let packet = mqtt::decode(frame, mqtt::Version::V5).unwrap();
        assert!(matches!(packet, mqtt::Packet::Publish(publish) if mqtt::topic::is_name(publish.topic)));
    }
    &heard[frame.size..]
}

/// The codec reads only a client's commands, so each is replaced with SEND.
fn check_stomp(heard: &[u8]) -> &[u8] {
    let command = memchr::memchr(b'\n', heard).unwrap();
    let sent = [b"SEND", &heard[command..]].concat();
    let rules = stomp::Rules { version: stomp::Version::V1_2, max_head: usize::MAX, max_body: usize::MAX };
    let mut frame = <stomp::Frame>::default();
    assert_eq!(stomp::Framer::default().next(&sent, rules, &mut frame), Ok(true));
    let rest = &heard[command + frame.size - b"SEND".len()..];
    &rest[stomp::line_ends(rest)..]
}
