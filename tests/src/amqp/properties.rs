//! Properties and headers between two AMQP clients.

use super::{restart, start};
use crate::clients::amqp::{DeliveryExt, Field, assert_refused, persistent, table, with_headers};
use crate::clients::raw_amqp::{HEADER, METHOD, RawAmqp, frame, method, method_frame};
use lapin::BasicProperties;
use lapin::types::{AMQPValue, DecimalValue};

fn every_property() -> BasicProperties {
    let headers = table! {
        "bool" => false, "i8" => AMQPValue::from(-8i8), "u8" => AMQPValue::from(8u8), "i16" => AMQPValue::from(-16i16),
        "u16" => AMQPValue::from(16u16), "i32" => -32, "u32" => AMQPValue::from(u32::MAX), "i64" => i64::MIN,
        "f32" => AMQPValue::from(1.5f32), "f64" => 0.1, "text" => "é", "time" => AMQPValue::Timestamp(1 << 40),
        "decimal" => AMQPValue::from(DecimalValue { scale: 2, value: 314 }), "void" => AMQPValue::Void,
        "bytes" => AMQPValue::ByteArray(vec![0, 255].into()), "array" => [[1], [2]], "table" => table! { "a" => "b" },
    };
    persistent()
        .with_content_type("text/plain".into())
        .with_content_encoding("gzip".into())
        .with_headers(headers)
        .with_priority(200)
        .with_correlation_id("c".into())
        .with_reply_to("r".into())
        .with_expiration("8000000000".into())
        .with_message_id("m".into())
        .with_timestamp(1_700_000_000)
        .with_type("t".into())
        .with_user_id("guest".into())
        .with_app_id("a".into())
        .with_cluster_id("".into())
}

#[tokio::test]
async fn every_property_and_field_type_survives_a_restart() {
    let (mut broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    amqp.publish_with("", "q", "", every_property()).await;
    assert_eq!(restart(&mut broker).await.take("q").await.properties, every_property());
}

#[tokio::test]
async fn a_message_without_properties_gets_none() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    amqp.publish("", "q", "").await;
    assert_eq!(amqp.take("q").await.properties, BasicProperties::default());
}

#[tokio::test]
async fn a_dead_letter_keeps_all_but_its_expiration() {
    let (_broker, amqp) = start().await;
    amqp.bound_queue("dead", "amq.fanout", "").await;
    amqp.queue("q", table! { "x-dead-letter-exchange" => "amq.fanout" }).await;
    amqp.publish_with("", "q", "", every_property()).await;
    amqp.take("q").await.discard().await;
    let dead = amqp.take("dead").await;
    let sent = every_property().headers().clone().unwrap();
    assert!(sent.inner().iter().all(|(name, value)| dead.header(name.as_str()) == Some(value)));
    assert_eq!(dead.properties.expiration(), &None);
    assert_eq!(dead.properties.clone().with_headers(sent).with_expiration("8000000000".into()), every_property());
}

/// Unsorted and repeated names, the types `L` and `U`, and a correlation id that is not text.
const UNUSUAL: &[u8] = b"\x24\0\0\0\0\x14\x01zL\0\0\0\0\0\0\0\x07\x01aU\xff\xfe\x01zt\x02\x03\xff\x00\xfe";

#[tokio::test]
async fn what_a_library_would_tidy_up_passes_byte_for_byte() {
    let (broker, amqp) = start().await;
    amqp.bound_queue("dead", "amq.fanout", "").await;
    amqp.queue("q", table! { "x-dead-letter-exchange" => "amq.fanout" }).await;
    let mut raw = RawAmqp::open(&broker).await;
    let header = frame(HEADER, 1, &[&[0, 60, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], UNUSUAL].concat());
    raw.write(&[method_frame(1, method!(basic::Publish { routing_key: "q" })), header.clone()].concat()).await;
    raw.call(1, method!(basic::Get { queue: "q" })).await;
    assert_eq!(raw.read_frame().await, header);

    raw.send(1, method!(basic::Reject { delivery_tag: 1u64 })).await;
    raw.call(1, method!(basic::Consume { queue: "dead" })).await;
    raw.method_on(1).await;
    let dead = raw.read_frame().await;
    assert!(dead[19..].starts_with(b"\x24\0") && dead.ends_with(b"\x03\xff\x00\xfe\xce"), "{}", dead.escape_ascii());
}

#[tokio::test]
async fn arguments_of_the_types_l_and_u_work_and_survive_a_restart() {
    let (mut broker, _) = start().await;
    let mut raw = RawAmqp::open(&broker).await;
    let arguments = b"\x0dx-message-ttlL\0\0\0\x02\0\0\0\0\x0cx-max-lengthU\0\x01";
    let declare = [&[0, 50, 0, 10, 0, 0, 1, b'q', 2, 0, 0, 0, arguments.len() as u8][..], arguments].concat();
    raw.write(&frame(METHOD, 1, &declare)).await;
    assert_eq!(raw.method_on(1).await, method!(queue::DeclareOk { queue: "q" }));

    let amqp = restart(&mut broker).await;
    amqp.queue("q", table! { "x-message-ttl" => 2i64 << 32, "x-max-length" => 1 }).await;
    amqp.publish("", "q", "first").await;
    amqp.publish("", "q", "second").await;
    assert_eq!(amqp.drain("q").await, ["second"]);
}

#[tokio::test]
async fn a_key_that_is_not_utf8_is_mended_and_kept_in_a_header() {
    let (broker, amqp) = start().await;
    let mut consumer = amqp.subscribe("#").await;
    let mut raw = RawAmqp::open(&broker).await;
    raw.write(&frame(METHOD, 1, b"\0\x3c\0\x28\0\0\x09amq.topic\x02a\xff\0")).await;
    raw.write(&frame(HEADER, 1, &[0, 60, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0])).await;
    let delivery = consumer.next().await;
    assert_eq!(delivery.routing_key.as_str(), "a\u{fffd}");
    assert_eq!(delivery.header("x-full-routing-key"), Some(&AMQPValue::LongString(b"a\xff".into())));
}

#[tokio::test]
async fn a_publisher_cannot_set_the_brokers_headers() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    let headers = table! { "x-full-routing-key" => "forged", "x-retained" => true, "own" => 1 };
    amqp.publish_with("", "q", "", with_headers(headers)).await;
    assert_eq!(amqp.take("q").await.properties, with_headers(table! { "own" => 1 }));
}

#[tokio::test]
async fn a_binding_can_start_with_the_retained_messages() {
    let (_broker, amqp) = start().await;
    amqp.publish_with("amq.topic", "room.1", "warm", with_headers(table! { "x-retain" => true })).await;
    amqp.bound_queue("live", "amq.topic", "room.*").await;
    amqp.queue("q", table! {}).await;
    amqp.bind_with("q", "amq.topic", "room.*", table! { "x-retained" => true }).await.unwrap();
    let delivery = amqp.take("q").await;
    assert_eq!((delivery.text(), delivery.header("x-retained")), ("warm", Some(&true.into_field())));
    assert_eq!(amqp.count("live").await, 0);
}

#[tokio::test]
async fn bad_properties_close_the_channel() {
    let (_broker, amqp) = start().await;
    for (properties, text) in [
        (persistent().with_expiration("soon".into()), "invalid expiration 'soon': no_integer"),
        (persistent().with_expiration("-1".into()), "invalid expiration '-1': {value_negative,-1}"),
        (persistent().with_user_id("bob".into()), "user_id property set to 'bob' but authenticated user was 'guest'"),
        (with_headers(table! { "CC" => 1 }), "CC"),
        (with_headers(table! { "x-opt-delivery-delay" => "soon" }), "x-opt-delivery-delay"),
    ] {
        assert_refused(amqp.sibling().await.try_publish("amq.direct", "q", "", properties).await, 406, text);
    }
}
