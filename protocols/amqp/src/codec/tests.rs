//! The codec against amq-protocol, which is independent of it, and against noise.

use super::*;
use amq_protocol::frame::{AMQPContentHeader, AMQPFrame, gen_frame, parse_frame};
use amq_protocol::protocol::{self, AMQPClass, basic, queue};
use amq_protocol::types::{AMQPValue, DecimalValue, FieldTable};
use proptest::collection::{btree_map, vec};
use proptest::option::of;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trivium_core::{Table, Value};

fn text() -> impl Strategy<Value = String> + Clone {
    vec(prop::char::range('\x01', char::MAX), 0..60).prop_map(String::from_iter)
}

/// The same value, as the other codec and as this one has it.
fn value() -> impl Strategy<Value = (AMQPValue, Value<'static>)> {
    fn both<T: Arbitrary + Copy + Into<AMQPValue> + 'static>(
        ours: fn(T) -> Value<'static>,
    ) -> BoxedStrategy<(AMQPValue, Value<'static>)> {
        any::<T>().prop_map(move |value| (value.into(), ours(value))).boxed()
    }
    let scalar = prop_oneof![
        both(Value::Bool),
        both(Value::I8),
        both(Value::U8),
        both(Value::I16),
        both(Value::U16),
        both(Value::I32),
        both(Value::U32),
        both(Value::I64),
        both(Value::F32),
        both(Value::F64),
        Just((AMQPValue::Void, Value::Void)),
        any::<u64>().prop_map(|time| (AMQPValue::Timestamp(time), Value::Timestamp(time))),
        any::<(u8, u32)>().prop_map(|(scale, digits)| (
            DecimalValue { scale, value: digits }.into(),
            Value::Decimal { scale, digits }
        )),
        any::<Vec<u8>>().prop_map(|text| (AMQPValue::LongString(text.clone().into()), Value::Text(text.into()))),
        any::<Vec<u8>>().prop_map(|bytes| (AMQPValue::ByteArray(bytes.clone().into()), Value::Binary(bytes.into()))),
    ];
    scalar.prop_recursive(3, 16, 4, |inner| {
        let array = vec(inner.clone(), 0..4).prop_map(|items| {
            let (theirs, ours): (Vec<_>, _) = items.into_iter().unzip();
            (AMQPValue::FieldArray(theirs.into()), Value::Array(ours))
        });
        prop_oneof![array, table_of(inner).prop_map(|(theirs, ours)| (theirs.into(), Value::Table(ours)))]
    })
}

fn table_of(
    value: impl Strategy<Value = (AMQPValue, Value<'static>)>,
) -> impl Strategy<Value = (FieldTable, Table<'static>)> {
    btree_map(text(), value, 0..5).prop_map(|fields| {
        let mut tables = (FieldTable::default(), Table::default());
        for (name, (theirs, ours)) in fields {
            tables.0.insert(name.clone().into(), theirs);
            tables.1.0.push((name.into_bytes().into(), ours));
        }
        tables
    })
}

fn their_bytes(frame: &AMQPFrame) -> Vec<u8> {
    gen_frame(frame)(Vec::new().into()).unwrap().write
}

fn payload(frame: &[u8]) -> &[u8] {
    Frame::parse(frame, u32::MAX).unwrap().unwrap().0.payload
}

/// Mostly bytes that mean something in a table, so that the noise gets past the first field.
fn noise() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        any::<u8>().prop_map(|byte| vec![byte]),
        (prop::sample::select(&b"FASxVtIlDLU"[..]), 0..12u8).prop_map(|(letter, size)| vec![0, letter, 0, 0, 0, size]),
        Just(vec![0, b'V']),
    ];
    vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(91), failure_persistence: None, ..Default::default() })]

    #[test]
    fn properties_are_read_and_written_as_the_other_codec_does(
        headers in of(table_of(value())),
        texts in prop::array::uniform10(of(text())),
        (delivery_mode, priority, timestamp, body_size) in any::<(Option<u8>, Option<u8>, Option<u64>, u32)>(),
    ) {
        type Theirs = protocol::BasicProperties;
        let setters = [
            Theirs::with_content_type, Theirs::with_content_encoding, Theirs::with_correlation_id,
            Theirs::with_reply_to, Theirs::with_expiration, Theirs::with_message_id, Theirs::with_type,
            Theirs::with_user_id, Theirs::with_app_id, Theirs::with_cluster_id,
        ];
        let mut theirs = Theirs::default();
        for (set, text) in setters.into_iter().zip(&texts) {
            theirs = text.iter().map(|text| text.as_str().into()).fold(theirs, set);
        }
        theirs = headers.iter().map(|(table, _)| table.clone()).fold(theirs, Theirs::with_headers);
        theirs = delivery_mode.into_iter().fold(theirs, Theirs::with_delivery_mode);
        theirs = priority.into_iter().fold(theirs, Theirs::with_priority);
        theirs = timestamp.into_iter().fold(theirs, Theirs::with_timestamp);
        let header = AMQPContentHeader { class_id: 60, body_size: body_size.into(), properties: theirs };
        let frame = their_bytes(&AMQPFrame::Header(7, header));

        let [content_type, content_encoding, correlation_id, reply_to, expiration, message_id, kind, user_id, app_id,
            cluster_id] = texts.each_ref().map(|text| text.as_ref().map(String::as_bytes));
        let ours = BasicProperties {
            headers: headers.as_ref().map(|(_, table)| Headers::Decoded(table)),
            content_type, content_encoding, delivery_mode, priority, correlation_id, reply_to, expiration, message_id,
            timestamp, kind, user_id, app_id, cluster_id,
        };
        let mut written = Vec::new();
        ContentHeader::write(&mut written, 7, body_size as usize, |out| ours.write(out));
        prop_assert_eq!(&written, &frame);

        let header = ContentHeader::parse(payload(&frame))?;
        let read = BasicProperties::parse(header.properties)?;
        let decoded = table::parse(read.encoded_headers())?;
        prop_assert_eq!(header.body_size, u64::from(body_size));
        prop_assert_eq!(BasicProperties { headers: read.headers.map(|_| Headers::Decoded(&decoded)), ..read }, ours);
    }

    #[test]
    fn a_declaration_is_read_whole_or_not_at_all(
        name in text(),
        [passive, durable, exclusive, auto_delete, nowait] in any::<[bool; 5]>(),
        (theirs, arguments) in table_of(value()),
        cut in any::<prop::sample::Index>(),
    ) {
        let queue = name.as_str().into();
        let declare = queue::Declare { queue, passive, durable, exclusive, auto_delete, nowait, arguments: theirs };
        let frame = their_bytes(&AMQPFrame::Method(1, AMQPClass::Queue(queue::AMQPMethod::Declare(declare))));
        let (id, fields) = MethodId::split(payload(&frame))?;
        let ours = DeclareQueue { name: &name, passive, durable, exclusive, auto_delete, no_wait: nowait, arguments };
        prop_assert_eq!(ChannelRequest::parse(id, fields), Ok(ChannelRequest::DeclareQueue(ours)));
        prop_assert_eq!(ChannelRequest::parse(id, &fields[..cut.index(fields.len())]), Err(Malformed::Truncated));
        prop_assert_eq!(Frame::parse(&frame[..cut.index(frame.len())], u32::MAX), Ok(None));
    }

    #[test]
    fn the_other_codec_reads_a_delivery(
        [consumer, exchange, key] in prop::array::uniform3(text()),
        (channel, tag, redelivered) in (1..=u16::MAX, any::<u64>(), any::<bool>()),
    ) {
        let mut frame = Vec::new();
        let envelope = Envelope::Deliver { consumer: consumer.as_bytes(), tag, redelivered };
        envelope.write(&mut frame, channel, exchange.as_bytes(), key.as_bytes());
        let (consumer_tag, exchange, routing_key) = (consumer.into(), exchange.into(), key.into());
        let deliver = basic::Deliver { consumer_tag, delivery_tag: tag, redelivered, exchange, routing_key };
        let expected = AMQPFrame::Method(channel, AMQPClass::Basic(basic::AMQPMethod::Deliver(deliver)));
        prop_assert_eq!(parse_frame(&frame[..]).unwrap(), (&[][..], expected));
    }

    /// What passes the check on publish is parsed later, when there is nobody to refuse.
    #[test]
    fn checking_a_table_agrees_with_parsing_it(fields in noise()) {
        let mut names = Vec::new();
        let checked = table::check(&fields, |name| names.push(name.to_vec())).map(|()| names);
        let parsed = table::parse(&fields).map(|table| table.iter().map(|(name, _)| name.to_vec()).collect());
        prop_assert_eq!(checked, parsed);
    }
}
