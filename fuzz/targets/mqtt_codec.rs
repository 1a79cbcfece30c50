//! A PUBLISH that is accepted can be encoded again, and then reads the same. Any key has a legal topic name.

#![no_main]

use trivium_fuzz::Wire;
use trivium_fuzz::mqtt::*;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    assert!(topic::is_name(topic::name_for_key(input).as_bytes()));
    for bytes in [input, &Wire::Mqtt.frame(input)] {
        let Ok(Some(frame)) = split_frame(bytes, 4096) else { continue };
        _ = decode_connect(frame);
        for version in [Version::V31, Version::V311, Version::V5] {
            if let Ok(Packet::Publish(publish)) = decode(frame, version) {
                relay(publish, version);
            }
        }
    }
});

fn relay(publish: Publish<'_>, version: Version) {
    let Publish { qos, id, retain, payload, .. } = publish;
    let (mut key, mut block, mut out) = (Vec::new(), Vec::new(), Vec::new());
    if topic::name_to_key(publish.topic, &mut key).is_err() {
        return;
    }
    properties::read(publish.properties.block).for_each(|(id, value)| properties::put(&mut block, id, value));
    let head = PublishHead { key: &key, qos, id, retain, dup: false, properties: &block, payload_size: payload.len() };
    Encoder::new(version).publish(&mut out, &head).unwrap();
    out.extend_from_slice(payload);

    let Ok(Packet::Publish(again)) = decode(split_frame(&out, MAX_LENGTH).unwrap().unwrap(), version) else { panic!() };
    assert_eq!(again.properties.block, block);
    assert_eq!(Publish { properties: publish.properties, ..again }, publish);
}
