//! A broker that is short of room.

use crate::clients::amqp::{Amqp, persistent, table};
use crate::clients::raw_amqp::{RawAmqp, method, publish_frames};
use crate::harness::{Broker, Launch, eventually};
use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::{AMQPClass, basic};
use lapin::BasicProperties;

fn short_of_disk() -> Broker {
    Launch::new().args(&["--disk-free-limit", "1000PiB"]).start()
}

#[tokio::test]
async fn a_publisher_that_needs_the_disk_is_told_that_it_is_blocked_and_others_go_on() {
    let broker = short_of_disk();
    let (blocked, other) = (Amqp::connect(&broker).await, Amqp::connect(&broker).await);
    other.queue("durable", table! {}).await;
    let mut consumer = other.subscribe("k").await;
    blocked.basic_publish("".into(), "durable".into(), Default::default(), b"", persistent()).await.unwrap();
    eventually("the publisher is blocked", async || blocked.connection.status().blocked()).await;
    other.publish("amq.topic", "k", "transient").await;
    assert_eq!(consumer.texts(1).await, ["transient"]);
}

#[tokio::test]
async fn a_blocked_publisher_is_not_timed_out() {
    let broker = short_of_disk();
    let mut raw = RawAmqp::open_tuned(&broker, 4096, 1).await;
    raw.call(1, method!(queue::Declare { queue: "q", durable: true })).await;
    raw.write(&publish_frames(1, "q", b"", persistent())).await;
    for _ in 0..6 {
        assert_eq!(raw.frame().await, AMQPFrame::Heartbeat);
    }
}

#[tokio::test]
async fn a_worker_with_deliveries_is_read_on_until_its_publishes_are_nacked() {
    let broker = short_of_disk();
    let mut raw = RawAmqp::open(&broker).await;
    raw.call(1, method!(queue::Declare { queue: "out", durable: true })).await;
    raw.call(1, method!(queue::Declare { queue: "in" })).await;
    raw.write(&publish_frames(1, "in", b"job", BasicProperties::default())).await;
    raw.call(1, method!(basic::Get { queue: "in" })).await;
    raw.content().await;
    raw.call(1, method!(confirm::Select)).await;
    let result = publish_frames(1, "out", &vec![0; 1 << 20], persistent());
    for _ in 0..100 {
        raw.write(&result).await;
        if let AMQPClass::Basic(basic::AMQPMethod::Nack(_)) = raw.method_on(1).await {
            return;
        }
    }
    panic!("the reserve has no end");
}
