//! A publish with 256 bytes, in each protocol.

use divan::{Bencher, black_box};

const BODY: &[u8] = &[b'x'; 256];

fn time_encoding(bencher: Bencher<'_, '_>, encode: fn(&mut Vec<u8>)) {
    let mut out = Vec::new();
    bencher.bench_local(|| {
        out.clear();
        encode(black_box(&mut out));
    });
}

fn time_decoding(bencher: Bencher<'_, '_>, encode: fn(&mut Vec<u8>), decode_body: impl Fn(&[u8]) -> &[u8]) {
    let mut input = Vec::new();
    encode(&mut input);
    assert_eq!(decode_body(&input), BODY);
    bencher.bench_local(|| decode_body(black_box(&input)).len());
}

mod amqp {
    use super::*;
    use trivium_amqp::codec::client::{Call, write_body};
    use trivium_amqp::codec::{BasicProperties, ContentHeader, Frame};

    const FRAME_MAX: u32 = 131_072;

    fn publish(out: &mut Vec<u8>) {
        Call::Publish { exchange: "amq.topic", key: b"site.7.temperature", mandatory: false }.write(out, 1);
        let properties = BasicProperties { content_type: Some(b"text/plain"), ..BasicProperties::default() };
        ContentHeader::write(out, 1, BODY.len(), |out| properties.write(out));
        write_body(out, 1, BODY, FRAME_MAX);
    }

    #[divan::bench]
    fn encode(bencher: Bencher<'_, '_>) {
        time_encoding(bencher, publish);
    }

    #[divan::bench]
    fn decode(bencher: Bencher<'_, '_>) {
        time_decoding(bencher, publish, |input| {
            let next = |input| Frame::parse(input, FRAME_MAX).unwrap().unwrap();
            let (header, rest) = next(next(input).1);
            black_box(BasicProperties::parse(ContentHeader::parse(header.payload).unwrap().properties).unwrap());
            next(rest).0.payload
        });
    }
}

mod mqtt {
    use super::*;
    use trivium_core::Qos;
    use trivium_mqtt::codec::{self, Encoder, MAX_LENGTH, Packet, PublishHead, Version};

    fn publish(out: &mut Vec<u8>) {
        let (key, qos, payload_size) = (b"site.7.temperature", Qos::AtLeastOnce, BODY.len());
        let head = PublishHead { key, qos, id: 1, retain: false, dup: false, properties: &[], payload_size };
        assert!(Encoder::new(Version::V5).publish(out, &head).is_ok());
        out.extend_from_slice(BODY);
    }

    #[divan::bench]
    fn encode(bencher: Bencher<'_, '_>) {
        time_encoding(bencher, publish);
    }

    #[divan::bench]
    fn decode(bencher: Bencher<'_, '_>) {
        time_decoding(bencher, publish, |input| {
            match codec::decode(codec::split_frame(input, MAX_LENGTH).unwrap().unwrap(), Version::V5) {
                Ok(Packet::Publish(publish)) => publish.payload,
                _ => panic!("not a PUBLISH"),
            }
        });
    }
}

mod stomp {
    use super::*;
    use trivium_stomp::codec::{Frame, Framer, HeaderWriter, Rules, Version};

    fn send(out: &mut Vec<u8>) {
        out.extend_from_slice(b"SEND\n");
        let mut head = HeaderWriter { out, version: Version::V1_2 };
        head.route("destination", b"amq.topic", b"site.7.temperature");
        head.text("content-type", b"text/plain");
        head.number("content-length", BODY.len());
        [b"\n", BODY, b"\0"].into_iter().for_each(|part| out.extend_from_slice(part));
    }

    #[divan::bench]
    fn encode(bencher: Bencher<'_, '_>) {
        time_encoding(bencher, send);
    }

    #[divan::bench]
    fn decode(bencher: Bencher<'_, '_>) {
        time_decoding(bencher, send, |input| {
            let (rules, mut frame) =
                (Rules { version: Version::V1_2, max_head: 1024, max_body: BODY.len() }, <Frame<'_>>::default());
            assert!(Framer::default().next(input, rules, &mut frame).unwrap());
            frame.body
        });
    }
}
