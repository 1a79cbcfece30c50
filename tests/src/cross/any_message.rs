//! Any message that is legal in one protocol is legal, with its body intact, in all three. The subscribers decode
//! with amq-protocol, rumqttc and the strict STOMP client, none of which shares code with the broker.

use super::party::{Field, Party, Protocol, field, show};
use crate::harness::Broker;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

const CASES: usize = 120;
const LARGE: usize = 60_000;

/// Pieces that mean something in some protocol, and are legal text in all.
const PIECES: &[&str] = &["a", "b", ".", "/", "*", "%", "%2F", ":", "\\", "\\n", " ", "é", "😀", "$", "@@", "/topic/"];
const WILDCARDS: &[&str] = &["+", "#"];
const CONTROLS: &[&str] = &["\n", "\r", "\t", "\u{1}", "\u{7F}", "\u{85}", "\u{FFFF}"];
/// Names of headers that some protocol gives a meaning, and that a publisher may set to any text.
const LOADED_NAMES: &[&str] = &[
    "subscription",
    "message-id",
    "redelivered",
    "content-length",
    "destination",
    "x-correlation-id",
    "x-reply-to-topic",
    "x-payload-format-indicator",
    "x-full-routing-key",
    "x-delivery-count",
    "x-death",
];

/// Mostly short text, but at times drawn out to `limit` bytes.
fn text(pieces: &[&[&'static str]], limit: usize) -> BoxedStrategy<String> {
    let stretch = prop_oneof![12 => Just(0), 2 => Just(300), 1 => Just(limit)];
    let build = move |(pieces, stretch): (Vec<&str>, usize)| {
        let text = pieces.concat() + &"é".repeat(stretch / 2);
        text[..text.floor_char_boundary(limit)].to_owned()
    };
    (vec(select(pieces.concat()), 0..6), stretch).prop_map(build).boxed()
}

fn binary() -> BoxedStrategy<String> {
    vec(any::<u8>(), 0..20).prop_map(|bytes| show(&bytes)).boxed()
}

fn one_of(texts: &'static [&'static str]) -> BoxedStrategy<String> {
    select(texts).prop_map(String::from).boxed()
}

/// A message with an address, each of `optional` at times, and a few headers.
fn fields(
    protocol: Protocol,
    address: impl Strategy<Value = String>,
    optional: Vec<(&'static str, BoxedStrategy<String>)>,
    header: (BoxedStrategy<String>, BoxedStrategy<String>),
) -> impl Strategy<Value = Vec<Field>> {
    // MQTT's `#` skips what starts with `$`.
    let address = address.prop_map(move |text| field(protocol.topic("").0, text.replacen('$', "s$", 1)));
    let maybe = |(name, value): (&'static str, BoxedStrategy<String>)| {
        proptest::option::weighted(0.3, value.prop_map(move |value| field(name, value)))
    };
    let header = (prop_oneof![header.0, one_of(LOADED_NAMES)], header.1);
    let headers = vec(header.prop_map(move |(name, value)| field(protocol.header(&name), value)), 0..4);
    (address, optional.into_iter().map(maybe).collect::<Vec<_>>(), headers).prop_map(|(address, optional, headers)| {
        [address].into_iter().chain(optional.into_iter().flatten()).chain(headers).collect()
    })
}

async fn deliver_all(from: Protocol, messages: impl Strategy<Value = Vec<Field>>) {
    let broker = Broker::start();
    let mut subscribers = Party::all_listening(&broker, "#").await;
    let mut publisher = Party::connect(&broker, from).await;
    let (messages, mut seeded) = ((messages, vec(any::<u8>(), 0..40)), TestRunner::deterministic());
    for case in 0..CASES {
        let (fields, body) = messages.new_tree(&mut seeded).unwrap().current();
        eprintln!("case {case}: {:.500}", format!("{fields:?}"));
        publisher.publish(&fields, &body).await;
        for (to, subscriber) in &mut subscribers {
            assert_eq!(subscriber.receive().await.body, body, "to {to:?}");
        }
    }
}

#[tokio::test]
async fn from_amqp() {
    let short = || text(&[PIECES, WILDCARDS, CONTROLS], 254);
    let typed = one_of(&[
        "bool(false)",
        "int8(-1)",
        "int32(1)",
        "double(NaN)",
        "decimal(0.001)",
        "timestamp(18446744073709551615)",
        "void()",
        "bytes(0x00FF)",
        "array(0xFF,void(),array(\n))",
        "table(\r=table(=double(inf)))",
    ]);
    let names = ["content_type", "content_encoding", "correlation_id", "reply_to", "message_id", "type", "app_id"];
    let mut optional = names.map(|name| (name, short())).to_vec();
    optional.push(("expiration", one_of(&["60000", "9223372036854775807"])));
    let value = prop_oneof![text(&[PIECES, CONTROLS], 20_000), binary(), typed].boxed();
    deliver_all(Protocol::Amqp, fields(Protocol::Amqp, short(), optional, (short(), value))).await;
}

#[tokio::test]
async fn from_mqtt() {
    let string = || text(&[PIECES, WILDCARDS], LARGE);
    let topic = || text(&[PIECES], LARGE).prop_filter("a topic is not empty", |text| !text.is_empty());
    let optional = vec![
        ("qos", one_of(&["0"])),
        ("content_type", string()),
        ("response_topic", topic().boxed()),
        ("correlation_data", prop_oneof![binary(), string()].boxed()),
        ("message_expiry", one_of(&["60", "4294967295"])),
    ];
    deliver_all(Protocol::Mqtt, fields(Protocol::Mqtt, topic(), optional, (string(), string()))).await;
}

#[tokio::test]
async fn from_stomp() {
    let value = |limit| text(&[PIECES, WILDCARDS, CONTROLS], limit);
    let key = text(&[PIECES, WILDCARDS, CONTROLS, &["%00", "%FF"]], 70_000);
    let address = key.prop_map(|key| format!("/topic/k{}", key.replace('/', "%2F")));
    let names = ["content-type", "correlation-id", "reply-to", "amqp-message-id", "type", "priority", "timestamp"];
    let mut optional = names.map(|name| (name, value(20_000))).to_vec();
    optional.push(("expiration", one_of(&["60000", "18446744073709551615"])));
    let name = value(1000).prop_map(|name| format!("n{name}")).boxed();
    let is_about_the_frame = |(name, _): &Field| name == "content-length";
    let messages = fields(Protocol::Stomp, address, optional, (name, value(70_000)));
    deliver_all(Protocol::Stomp, messages.prop_filter("legal", move |fields| !fields.iter().any(is_about_the_frame)))
        .await;
}
