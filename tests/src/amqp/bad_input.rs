//! What breaks the protocol ends its own channel or connection, with the cause, and nothing else.

use super::start;
use crate::clients::amqp::{DeliveryExt, Field, table, with_headers};
use crate::clients::raw_amqp::*;
use crate::harness::Broker;
use lapin::BasicProperties;

#[tokio::test]
async fn broken_frames_close_the_connection_and_requeue_its_deliveries() {
    let (broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    amqp.publish("", "q", "held").await;
    let on_one = |method| method_frame(1, method);
    let publish = on_one(method!(basic::Publish { routing_key: "q" }));
    let header = |size| header_frame(1, size, BasicProperties::default());
    let content = |properties: &[u8]| {
        [publish.clone(), frame(HEADER, 1, &[&[0, 60, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], properties].concat())].concat()
    };
    let consume = on_one(method!(basic::Consume { queue: "q", consumer_tag: "t", nowait: true }));
    let cases = [
        (frame(9, 0, b""), 501, "FRAME_ERROR - unknown frame type 9"),
        (vec![METHOD, 0, 1, 0xFF, 0xFF, 0xFF, 0xFF], 501, "larger than the frame_max of 131072"),
        (vec![HEARTBEAT, 0, 0, 0, 0, 0, 0, 0x42], 501, "ends with 0x42"),
        (frame(HEARTBEAT, 1, b""), 501, "channel 0"),
        (frame(METHOD, 1, &[0, 60]), 501, "middle of a field"),
        (frame(METHOD, 1, &[0, 50, 0, 10, 0, 0, 9, b'q']), 501, "middle of a field"),
        (frame(METHOD, 1, &[0, 90, 0, 10, 0]), 501, "after its last field"),
        (frame(METHOD, 1, &[0, 99, 0, 1]), 503, "COMMAND_INVALID - unexpected method 99.1"),
        (frame(METHOD, 0, &[0, 90, 0, 10]), 503, "unexpected method 90.10"),
        (frame(BODY, 0, b"x"), 505, "channel 0"),
        (frame(BODY, 1, b"x"), 505, "UNEXPECTED_FRAME - expected method frame"),
        ([publish.clone(), publish.clone()].concat(), 505, "expected content"),
        ([publish.clone(), frame(BODY, 1, b"x")].concat(), 505, "expected content header"),
        ([publish.clone(), header(1), header(1)].concat(), 505, "expected content body"),
        ([publish.clone(), header(1), frame(BODY, 1, b"xy")].concat(), 501, "longer than the 1 bytes announced"),
        (content(&[0x80, 0, 5, b'a']), 501, "middle of a field"),
        (content(&[0, 1]), 501, "a property that does not exist"),
        (content(&[0x20, 0, 0, 0, 0, 3, 1, b'a', b'?']), 502, "SYNTAX_ERROR - unknown field type 0x3f"),
        (method_frame(2, method!(basic::Qos)), 504, "CHANNEL_ERROR - expected 'channel.open'"),
        (on_one(method!(channel::Open)), 504, "second 'channel.open' seen"),
        ([consume.clone(), consume].concat(), 530, "NOT_ALLOWED - attempt to reuse consumer tag 't'"),
        ([on_one(method!(basic::Publish { immediate: true })), header(0)].concat(), 540, "immediate=true"),
        (frame(METHOD, 1, &[0, 60, 0, 10, 0, 0, 0, 10, 0, 0, 0]), 540, "NOT_IMPLEMENTED - prefetch_size!=0 (10)"),
        (on_one(method!(channel::Flow { active: false })), 540, "active=false"),
        (on_one(method!(basic::Recover { requeue: false })), 540, "requeue=false"),
    ];
    for (bytes, code, text) in cases {
        let mut raw = RawAmqp::open(&broker).await;
        raw.call(1, method!(basic::Get { queue: "q" })).await;
        assert_eq!(raw.content().await.1, b"held");
        raw.write(&bytes).await;
        raw.expect_close(code, text).await;
        assert_eq!(amqp.count("q").await, 1, "{text}");
    }
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_before_it_arrives() {
    let broker = Broker::start();
    let mut raw = RawAmqp::open(&broker).await;
    raw.send(1, method!(basic::Publish)).await;
    raw.write(&header_frame(1, 16_777_217, BasicProperties::default())).await;
    let text = "message size 16777217 is larger than configured max size 16777216";
    assert_eq!(raw.expect_channel_close(1, 406, text).await, (60, 40));
    raw.open_channel(1).await;
}

#[tokio::test]
async fn tables_nest_32_deep_and_no_more() {
    let (broker, amqp) = start().await;
    let nested = |depth| (1..depth).fold(table! {}, |inner, _| table! { "in" => inner });
    amqp.queue("q", table! {}).await;
    amqp.publish_with("", "q", "", with_headers(nested(32))).await;
    assert_eq!(amqp.take("q").await.header("in"), Some(&nested(31).into_field()));

    let mut raw = RawAmqp::open(&broker).await;
    raw.write(&publish_frames(1, "q", b"", with_headers(nested(33)))).await;
    raw.expect_channel_close(1, 406, "may nest 32 deep").await;
    raw.open_channel(1).await;
    raw.send(1, method!(queue::Declare { arguments: nested(33) })).await;
    raw.expect_channel_close(1, 406, "may nest 32 deep").await;
}

#[tokio::test]
async fn a_name_has_to_be_utf8() {
    let broker = Broker::start();
    let mut raw = RawAmqp::open(&broker).await;
    raw.write(&frame(METHOD, 1, &[0, 50, 0, 10, 0, 0, 1, 0xFF, 0, 0, 0, 0, 0])).await;
    raw.expect_channel_close(1, 406, "must be UTF-8").await;
}

#[tokio::test]
async fn a_long_reply_text_is_cut_between_characters() {
    let broker = Broker::start();
    let mut raw = RawAmqp::open(&broker).await;
    raw.send(1, method!(basic::Get { queue: "é".repeat(127) })).await;
    raw.expect_channel_close(1, 404, "no queue 'éé").await;
}

#[tokio::test]
async fn publishes_that_never_finish_cannot_fill_the_memory() {
    let broker = Broker::start();
    let mut raw = RawAmqp::open(&broker).await;
    for channel in 2..=18 {
        raw.open_channel(channel).await;
        raw.send(channel, method!(basic::Publish)).await;
        raw.write(&header_frame(channel, 16 << 20, BasicProperties::default())).await;
        raw.write(&frame(BODY, channel, &[0; 131_000]).repeat(128)).await;
    }
    raw.expect_close(506, "unfinished publishes hold over 268435456 bytes").await;
}
