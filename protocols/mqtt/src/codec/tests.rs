//! Cross-checks against rumqttc's codec, and against plain versions of what is written for speed.

use super::properties::{self as property, Value};
use super::*;
use crate::translate;
use bytes::BytesMut;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rumqttc::v5::mqttbytes::v5 as theirs;
use trivium_core::Qos;

fn whole(bytes: &[u8]) -> decode::Frame<'_> {
    let frame = split_frame(bytes, MAX_LENGTH).unwrap().unwrap();
    assert_eq!(frame.size, bytes.len());
    frame
}

fn written(packet: &theirs::Packet) -> BytesMut {
    let mut bytes = BytesMut::new();
    packet.write(&mut bytes, None).unwrap();
    bytes
}

fn topic_name() -> impl Strategy<Value = String> {
    "[a-c/.*$ é€]{1,40}"
}

prop_compose! {
    fn message_properties()(
        payload_format_indicator in option::of(0..=1u8),
        message_expiry_interval in option::of(1..u32::MAX),
        response_topic in option::of(topic_name()),
        correlation_data in option::of(vec(any::<u8>(), 0..200)),
        user_properties in vec(("[a-z\n]{0,5}", "[^\0]{0,20}"), 1..4),
        content_type in option::of("[^\0]{0,20}"),
    ) -> theirs::PublishProperties {
        theirs::PublishProperties {
            payload_format_indicator, message_expiry_interval, response_topic, user_properties, content_type,
            correlation_data: correlation_data.map(Into::into),
            ..Default::default()
        }
    }
}

prop_compose! {
    fn publish()(
        name in topic_name(),
        (level, id, retain, dup) in (0..3u8, 1..=u16::MAX, any::<bool>(), any::<bool>()),
        properties in option::of(message_properties()),
        size in prop_oneof![0..300usize, 16_200..16_400usize],
    ) -> theirs::Publish {
        let (qos, pkid) = (rumqttc::v5::mqttbytes::qos(level).unwrap(), if level == 0 { 0 } else { id });
        let plain = theirs::Publish::new(name, qos, vec![7; size], properties);
        theirs::Publish { dup: dup && level > 0, retain, pkid, ..plain }
    }
}

/// Decodes a PUBLISH and encodes it again, as the broker does when it passes one on.
fn relay(bytes: &[u8], from: Version, encoder: Encoder, dup: bool) -> Result<BytesMut, Unsendable> {
    let Ok(Packet::Publish(publish)) = decode(whole(bytes), from) else { panic!("not taken as a PUBLISH") };
    let Publish { qos, id, retain, properties, payload, .. } = publish;
    let (mut key, mut out) = (Vec::new(), Vec::new());
    topic::name_to_key(publish.topic, &mut key).unwrap();
    let head =
        PublishHead { key: &key, qos, id, retain, dup, properties: properties.block, payload_size: payload.len() };
    encoder.publish(&mut out, &head)?;
    Ok(BytesMut::from(&[&out, payload].concat()[..]))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_publish_is_relayed_byte_for_byte_within_the_clients_size(publish in publish()) {
        let bytes = written(&theirs::Packet::Publish(publish.clone()));
        let up_to = |size| Encoder { max_packet_size: size as u32, ..Encoder::new(Version::V5) };
        prop_assert_eq!(relay(&bytes, Version::V5, up_to(bytes.len()), publish.dup), Ok(bytes.clone()));
        prop_assert_eq!(relay(&bytes, Version::V5, up_to(bytes.len() - 1), publish.dup), Err(Unsendable::Size));
        prop_assert!((0..bytes.len()).step_by(7).all(|cut| matches!(split_frame(&bytes[..cut], MAX_LENGTH), Ok(None))));
    }

    #[test]
    fn a_publish_crosses_between_versions(publish in publish()) {
        let bytes = written(&theirs::Packet::Publish(publish.clone()));
        let old = relay(&bytes, Version::V5, Encoder::new(Version::V311), publish.dup).unwrap();
        let Ok(rumqttc::Packet::Publish(got)) = rumqttc::Packet::read(&mut old.clone(), MAX_LENGTH) else { panic!() };
        prop_assert_eq!(got.topic.as_bytes(), &publish.topic[..]);
        prop_assert_eq!((got.pkid, &got.payload), (publish.pkid, &publish.payload));
        let mut new = relay(&old, Version::V311, Encoder::new(Version::V5), publish.dup).unwrap();
        let bare = theirs::Publish { properties: None, ..publish };
        prop_assert_eq!(theirs::Packet::read(&mut new, None).unwrap(), theirs::Packet::Publish(bare));
    }

    #[test]
    fn properties_are_read_and_written_as_they_came(given in message_properties(), publish in publish()) {
        let bytes = written(&theirs::Packet::Publish(theirs::Publish { properties: Some(given.clone()), ..publish }));
        let Ok(Packet::Publish(Publish { properties, .. })) = decode(whole(&bytes), Version::V5) else { panic!() };
        let mut copy = Vec::new();
        property::read(properties.block).for_each(|(id, value)| property::put(&mut copy, id, value));
        prop_assert_eq!(copy, properties.block);

        let neutral = translate::read(properties.block);
        prop_assert_eq!(neutral.expiration, given.message_expiry_interval.map(|seconds| u64::from(seconds) * 1000));
        prop_assert_eq!(neutral.correlation_id.as_deref(), given.correlation_data.as_deref());
        prop_assert_eq!(neutral.reply_topic.map(topic::swapped), given.response_topic.map(String::into_bytes));
        let headers =
            neutral.headers.iter().map(|(name, value)| (String::from_utf8_lossy(name).into(), value.to_string()));
        prop_assert_eq!(headers.collect::<Vec<(String, String)>>(), given.user_properties);
    }

    #[test]
    fn a_connect_is_read_as_it_was_meant(
        (client_id, keep_alive, clean_start) in ("[a-zé]{0,30}", any::<u16>(), any::<bool>()),
        session_expiry in option::of(any::<u32>()),
        will in option::of((topic_name(), any::<bool>())),
        login in option::of(("[a-z:]{1,9}", "[^\0]{1,9}")),
    ) {
        let properties =
            Some(theirs::ConnectProperties { session_expiry_interval: session_expiry, ..Default::default() });
        let qos = rumqttc::v5::mqttbytes::QoS::ExactlyOnce;
        let bytes = written(&theirs::Packet::Connect(
            theirs::Connect { keep_alive, client_id: client_id.clone(), clean_start, properties },
            will.clone().map(|(name, retain)| theirs::LastWill::new(name, "gone", qos, retain, None)),
            login.clone().map(|(user, password)| theirs::Login::new(user, password)),
        ));
        let got = decode_connect(whole(&bytes)).unwrap();
        prop_assert_eq!((got.client_id, got.keep_alive, got.clean_start), (&*client_id, keep_alive, clean_start));
        prop_assert_eq!(got.properties.number(property::SESSION_EXPIRY), session_expiry);
        let meant = will.map(|(name, retain)| (topic::swapped(name), Qos::ExactlyOnce, retain));
        prop_assert_eq!(got.will.map(|will| (will.key, will.qos, will.retain)), meant);
        let login = login.as_ref().map(|(user, password)| (&**user, password.as_bytes()));
        prop_assert_eq!(got.user.zip(got.password), login);
    }

    #[test]
    fn a_damaged_packet_is_refused_or_has_properties_that_read_whole(
        publish in publish(),
        first_byte in any::<u8>(),
        damage in vec((0..80usize, any::<u8>()), 1..4),
    ) {
        let mut body = whole(&written(&theirs::Packet::Publish(publish))).body.to_vec();
        for (at, byte) in damage {
            let at = at % body.len();
            body[at] = byte;
        }
        let ways = [(0x30, Version::V5), (0x32, Version::V5), (first_byte, Version::V5), (first_byte, Version::V31)];
        for (first_byte, version) in ways {
            let frame = decode::Frame { first_byte, body: &body, size: 0 };
            prop_assert!(decode_connect(frame).is_err());
            if let Ok(Packet::Publish(Publish { properties, .. })) = decode(frame, version) {
                let mut copy = Vec::new();
                property::read(properties.block).for_each(|(id, value)| property::put(&mut copy, id, value));
                prop_assert_eq!(copy, properties.block);
            }
        }
    }

    #[test]
    fn any_key_has_a_legal_name(
        key in vec(prop_oneof![any::<u8>(), Just(b'#'), Just(b'.')], 0..40),
        times in prop_oneof![Just(1), Just(2000)],
    ) {
        let key = key.repeat(times);
        let name = topic::name_for_key(&key);
        prop_assert!(topic::is_name(name.as_bytes()));
        prop_assert!(!topic::is_name(&key) || topic::swapped(name) == key);
    }
}

#[test]
fn swapping_treats_every_byte_right_in_every_place() {
    for length in 1..=25 {
        for (at, byte) in (0..length).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
            let (mut text, mut expected, mut out) = (vec![b'/'; length], vec![b'.'; length], vec![0]);
            text[at] = byte;
            expected[at] = if matches!(byte, b'.' | b'/') { byte ^ 1 } else { byte };
            let is_plain = topic::swap_into(&mut out, &text);
            assert_eq!((&out[1..], is_plain), (&expected[..], matches!(byte, b' '..=b'~') && !b"+#".contains(&byte)));
        }
    }
}

#[test]
fn filters_are_checked() {
    for filter in ["#", "+", "/", "a/+/#", "+/+", "*", "$share/g/#", "$share", "$shared/+", &"/".repeat(200)] {
        assert_eq!(topic::check_filter(filter), Ok(()), "for {filter}");
    }
    for filter in ["", "a#", "#/a", "a/+b", "$share/g", "$share/g/", "$share//t", "$share/+/t", &"/".repeat(201)] {
        assert!(topic::check_filter(filter).is_err(), "for {filter}");
    }
}

#[test]
fn a_reason_string_is_left_out_before_the_packet_is() {
    let fault = Reason::QUOTA_EXCEEDED.because("the cause");
    let mut explained = vec![0xE0, 14, 0x97, 12];
    property::put(&mut explained, property::REASON_STRING, Value::Bytes(b"the cause"));
    for (max_packet_size, expected) in [(16, explained), (15, vec![0xE0, 1, 0x97])] {
        let mut out = Vec::new();
        Encoder { max_packet_size, ..Encoder::new(Version::V5) }.disconnect(&mut out, &fault);
        assert_eq!(out, expected);
    }
}
