//! A broker that is short of memory.

use crate::clients::amqp::{Amqp, persistent, table};
use crate::clients::raw_amqp::{RawAmqp, method, publish_frames};
use crate::harness::{Broker, Launch, eventually};
use amq_protocol::frame::AMQPFrame;
use std::time::Duration;
use tokio::time::timeout;

async fn await_shortage(broker: &Broker) {
    eventually("the broker is short", async || broker.log().contains("low on memory")).await;
}

/// No broker is that small.
async fn out_of_memory() -> Broker {
    let broker = Launch::new().args(&["--memory-limit", "1MiB"]).start();
    await_shortage(&broker).await;
    broker
}

#[tokio::test]
async fn a_publisher_is_blocked_until_there_is_room_again() {
    let broker = Launch::new().args(&["--memory-limit", "60MiB", "--max-message-size", "64MiB"]).start();
    let publisher = Amqp::connect(&broker).await;
    publisher.queue("q", table! {}).await;
    let mut hoarder = RawAmqp::open(&broker).await;
    hoarder.call(1, method!(tx::Select)).await;
    let message = publish_frames(1, "q", &vec![1; 64 << 20], persistent());
    hoarder.write(&message).await;
    let is_blocked = || publisher.connection.status().blocked();
    eventually("the publisher is blocked", async || {
        if !is_blocked() {
            // If the client hears of the block first, it keeps this back until the block ends.
            let publish = publisher.basic_publish("".into(), "".into(), Default::default(), b"", persistent());
            timeout(Duration::from_millis(100), publish).await.ok().transpose().unwrap();
        }
        is_blocked()
    })
    .await;
    hoarder.call(1, method!(tx::Rollback)).await;
    eventually("the publisher is unblocked", async || !is_blocked()).await;
    publisher.publish("", "q", "goes on").await;
}

#[tokio::test]
async fn a_blocked_publisher_is_not_timed_out() {
    let broker = out_of_memory().await;
    let mut raw = RawAmqp::open_tuned(&broker, 4096, 1).await;
    raw.write(&publish_frames(1, "nowhere", b"", persistent())).await;
    for _ in 0..6 {
        assert_eq!(raw.frame().await, AMQPFrame::Heartbeat);
    }
}

#[tokio::test]
async fn a_worker_with_deliveries_is_still_read_and_past_its_reserve_refused() {
    let broker = out_of_memory().await;
    let mut raw = RawAmqp::open(&broker).await;
    raw.call(1, method!(queue::Declare { queue: "q" })).await;
    raw.call(1, method!(confirm::Select)).await;
    RawAmqp::open(&broker).await.write(&publish_frames(1, "q", b"job", persistent())).await;
    raw.call(1, method!(basic::Consume { queue: "q" })).await;
    raw.method_on(1).await;
    raw.content().await;

    let result = |channel| publish_frames(channel, "nowhere", b"", persistent());
    for answer in [method!(basic::Ack { delivery_tag: 1u64 }), method!(basic::Nack { delivery_tag: 2u64 })] {
        raw.write(&result(1)).await;
        assert_eq!(raw.method_on(1).await, answer);
    }
    raw.open_channel(2).await;
    raw.write(&result(2)).await;
    raw.expect_channel_close(2, 311, "low on memory").await;
}
