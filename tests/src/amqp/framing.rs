//! Channels, and the many ways in which frames can be cut up and mixed.

use super::start;
use crate::clients::amqp::{DeliveryExt, table, with_headers};
use crate::clients::raw_amqp::{BODY, RawAmqp, frame, header_frame, method, method_frame, publish_frames};
use crate::harness::Broker;
use amq_protocol::frame::AMQPFrame;
use lapin::BasicProperties;

fn pattern(size: usize) -> Vec<u8> {
    (0..size).map(|index| (index % 251) as u8).collect()
}

#[tokio::test]
async fn bodies_of_every_size_pass_between_frame_sizes() {
    let (broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    let mut small = RawAmqp::open_tuned(&broker, 4096, 0).await;
    for size in [0, 1, 4087, 4088, 4089, 8192, 131_064, 131_065, 1 << 20] {
        small.write(&publish_frames(1, "q", &pattern(size), BasicProperties::default())).await;
        let taken = amqp.take("q").await;
        assert!(taken.data == pattern(size), "{size}");
        amqp.publish("", "q", &taken.data).await;
        small.call(1, method!(basic::Get { queue: "q", no_ack: true })).await;
        assert!(small.content().await.1 == pattern(size), "{size}");
    }
}

#[tokio::test]
async fn a_publish_may_arrive_byte_by_byte() {
    let (broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    let mut raw = RawAmqp::open(&broker).await;
    for byte in publish_frames(1, "q", b"slow", with_headers(table! { "a" => 1 })) {
        raw.write(&[byte]).await;
        // A round trip, so that the broker gets to read each byte alone.
        amqp.count("q").await;
    }
    assert_eq!(amqp.take("q").await.text(), "slow");
}

#[tokio::test]
async fn the_content_of_two_channels_may_interleave() {
    let (broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    let mut raw = RawAmqp::open(&broker).await;
    raw.open_channel(2).await;
    let publish = |channel| method_frame(channel, method!(basic::Publish { routing_key: "q" }));
    let header = |channel| header_frame(channel, 4, BasicProperties::default());
    let (one, two) = (frame(BODY, 1, b"ab"), frame(BODY, 2, b"wxyz"));
    raw.write(&[publish(1), publish(2), header(1), header(2), one.clone(), two, one].concat()).await;
    let mut bodies = amqp.consume("q").await.texts(2).await;
    bodies.sort();
    assert_eq!(bodies, ["abab", "wxyz"]);
}

#[tokio::test]
async fn headers_too_large_for_the_consumers_frames_are_dropped_largest_first() {
    let (broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    let (large, medium) = ("l".repeat(5000), "m".repeat(3000));
    let headers = table! { "large" => &*large, "medium" => &*medium, "small" => 1 };
    amqp.publish_with("", "q", "body", with_headers(headers).with_app_id("app".into())).await;
    let mut raw = RawAmqp::open_tuned(&broker, 4096, 0).await;
    raw.call(1, method!(basic::Get { queue: "q" })).await;
    let left = table! { "medium" => &*medium, "small" => 1, "x-dropped-headers" => 1i64 };
    assert_eq!(raw.content().await, (with_headers(left).with_app_id("app".into()), b"body".to_vec()));
}

#[tokio::test]
async fn requests_sent_without_waiting_are_answered_in_order() {
    let broker = Broker::start();
    let mut raw = RawAmqp::open(&broker).await;
    let names: Vec<_> = (0..20).map(|number| format!("q{number}")).collect();
    let requests = names.iter().flat_map(|name| {
        [method!(queue::Declare { queue: &**name, durable: true }), method!(basic::Get { queue: &**name })]
    });
    raw.write(&requests.flat_map(|request| method_frame(1, request)).collect::<Vec<_>>()).await;
    for name in &names {
        assert_eq!(raw.method_on(1).await, method!(queue::DeclareOk { queue: &**name }));
        assert_eq!(raw.method_on(1).await, method!(basic::GetEmpty));
    }
}

#[tokio::test]
async fn no_wait_gets_no_answer() {
    let broker = Broker::start();
    let mut raw = RawAmqp::open(&broker).await;
    for request in [
        method!(confirm::Select { nowait: true }),
        method!(exchange::Declare { exchange: "x", kind: "fanout", durable: true, nowait: true }),
        method!(exchange::Bind { destination: "x", source: "amq.topic", nowait: true }),
        method!(exchange::Unbind { destination: "x", source: "amq.topic", nowait: true }),
        method!(queue::Declare { queue: "q", nowait: true }),
        method!(queue::Bind { queue: "q", exchange: "x", nowait: true }),
        method!(basic::Consume { queue: "q", consumer_tag: "c", nowait: true }),
        method!(basic::Cancel { consumer_tag: "c", nowait: true }),
        method!(basic::RecoverAsync { requeue: true }),
        method!(queue::Purge { queue: "q", nowait: true }),
        method!(queue::Delete { queue: "q", nowait: true }),
        method!(exchange::Delete { exchange: "x", nowait: true }),
    ] {
        raw.send(1, request).await;
    }
    assert_eq!(raw.call(1, method!(channel::Flow { active: true })).await, method!(channel::FlowOk { active: true }));
    assert_eq!(raw.call(1, method!(access::Request)).await, method!(access::RequestOk));
}

#[tokio::test]
async fn every_one_of_many_channels_gets_its_deliveries() {
    let (broker, amqp) = start().await;
    let mut raw = RawAmqp::open(&broker).await;
    for channel in 2..=2047 {
        let requests = [
            method!(channel::Open),
            method!(queue::Declare { exclusive: true, nowait: true }),
            method!(queue::Bind { exchange: "amq.fanout", nowait: true }),
            method!(basic::Consume { no_ack: true, nowait: true }),
        ];
        raw.write(&requests.map(|request| method_frame(channel, request)).concat()).await;
        raw.method_on(channel).await;
    }
    raw.call(1, method!(basic::Qos)).await;
    amqp.publish("amq.fanout", "", pattern(1000)).await;
    let mut served = Vec::new();
    for _ in 2..=2047 {
        let AMQPFrame::Method(channel, _) = raw.frame().await else { panic!("expected a delivery") };
        served.push(channel);
        assert_eq!(raw.content().await.1, pattern(1000));
    }
    served.sort();
    assert_eq!(served, Vec::from_iter(2..=2047));
}

#[tokio::test]
async fn a_channel_error_names_its_cause_and_spares_the_connection() {
    let broker = Broker::start();
    let mut raw = RawAmqp::open(&broker).await;
    raw.send(1, method!(queue::Declare { queue: "nope", passive: true })).await;
    raw.write(&publish_frames(1, "q", b"ignored", BasicProperties::default())).await;
    raw.send(1, method!(basic::Qos)).await;
    assert_eq!(raw.expect_channel_close(1, 404, "NOT_FOUND - no queue 'nope' in vhost '/'").await, (50, 10));
    raw.open_channel(1).await;
}

#[tokio::test]
async fn both_sides_may_close_a_channel_at_once() {
    let broker = Broker::start();
    let mut raw = RawAmqp::open(&broker).await;
    raw.send(1, method!(basic::Get { queue: "nope" })).await;
    raw.send(1, method!(channel::Close)).await;
    raw.expect_channel_close(1, 404, "no queue").await;
    assert_eq!(raw.method_on(1).await, method!(channel::CloseOk));
    raw.open_channel(1).await;
}

#[tokio::test]
async fn an_ack_for_a_closed_channel_is_ignored() {
    let broker = Broker::start();
    let mut raw = RawAmqp::open(&broker).await;
    assert_eq!(raw.call(1, method!(channel::Close)).await, method!(channel::CloseOk));
    raw.send(1, method!(basic::Ack { delivery_tag: 1u64 })).await;
    raw.open_channel(1).await;
}
