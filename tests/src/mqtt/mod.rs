//! MQTT, as its clients see it.

mod bad_input;
mod connecting;
mod delivering;
mod exactly_once;
mod foreign;
mod properties;
mod retained;
mod sessions;
mod shared;
mod special_topics;
mod subscribing;
mod wills;

use rumqttc::v5::mqttbytes::v5::Publish;

/// A clean CONNECT of version 3.1.1 with an empty client id, and its CONNACK.
const CONNECT_V3: (&str, &str) = ("100c 00044d515454 04 02 0000 0000", "20020000");

fn numbers(range: std::ops::Range<u32>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

/// The same packet, sent again.
fn duplicate(publish: &Publish) -> Publish {
    Publish { dup: true, ..publish.clone() }
}
