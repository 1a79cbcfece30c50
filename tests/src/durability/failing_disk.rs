//! A disk that is short of room, or on which writes fail for a while.

use super::bulk::{Bulk, expect_all, numbered};
use super::space::await_space;
use crate::clients::amqp::{Amqp, persistent, table};
use crate::clients::mqtt::Mqtt;
use crate::clients::raw_amqp::{RawAmqp, method, publish_frames};
use crate::harness::{Broker, Launch, eventually, soon};
use futures_util::FutureExt;
use std::fs;

/// One such message fills a segment.
pub const SEGMENT: usize = 17 << 20;

/// The broker can make no file while its directory is away.
pub struct Outage<'a>(&'a Broker);

impl<'a> Outage<'a> {
    pub fn begin(broker: &'a Broker) -> Self {
        fs::rename(broker.data_dir(), broker.data_dir().with_extension("away")).unwrap();
        Outage(broker)
    }

    pub async fn await_error(&self, text: &str) {
        eventually(text, async || self.0.log().contains(text)).await;
    }

    pub fn end(self) {
        fs::rename(self.0.data_dir().with_extension("away"), self.0.data_dir()).unwrap();
    }
}

#[tokio::test]
async fn only_publishers_that_need_the_disk_are_blocked_and_nothing_is_confirmed_early() {
    let mut broker = Launch::new().args(&["--max-message-size", "32MiB"]).start();
    let (publisher, bystander) = (Amqp::connect(&broker).await, Amqp::connect(&broker).await);
    publisher.queue("q", table! {}).await;
    publisher.queue("filler", table! {}).await;
    let outage = Outage::begin(&broker);
    // The next batch after this one needs a new segment.
    let mut filler = Bulk::connect(&broker).await;
    filler.publish("filler", &numbered(0, SEGMENT), persistent()).await;
    outage.await_error("the log can't be written").await;
    outage.await_error("low on disk").await;

    let body = numbered(0, 1);
    let mut confirm =
        publisher.basic_publish("".into(), "q".into(), Default::default(), &body, persistent()).await.unwrap();
    let is_blocked = || publisher.connection.status().blocked();
    eventually("the publisher is blocked", async || is_blocked()).await;

    let mut subscriber = bystander.subscribe("live").await;
    let mut device = Mqtt::connect(&broker).await;
    for _ in 0..3 {
        bystander.publish("amq.topic", "live", "transient").await;
        device.publish("live", 1, "to no durable queue").await;
        assert_eq!(subscriber.texts(2).await, ["transient", "to no durable queue"]);
    }
    assert!(!bystander.connection.status().blocked());
    assert!((&mut confirm).now_or_never().is_none(), "it was confirmed before it was written");

    outage.end();
    assert!(soon(confirm).await.unwrap().is_ack());
    eventually("the publisher is unblocked", async || !is_blocked()).await;
    publisher.publish_with("", "q", numbered(1, 1), persistent()).await;
    broker.kill();
    broker.restart();
    expect_all(&broker, "q", 0..2, 1).await;
    expect_all(&broker, "filler", 0..1, SEGMENT).await;
}

#[tokio::test]
async fn a_checkpoint_that_fails_under_load_is_tried_again() {
    let broker = Broker::start();
    let client = Amqp::connect(&broker).await;
    client.queue("q", table! { "x-max-length" => 0 }).await;
    let outage = Outage::begin(&broker);
    let has_failed = async || {
        client.publish_with("", "q", "dropped", persistent()).await;
        broker.log().contains("a checkpoint or compaction failed")
    };
    eventually("a checkpoint has failed", has_failed).await;
    outage.end();
    Bulk::connect(&broker).await.fill("q", 0..2, 1 << 20).await;
    await_space(&broker).await;
}

#[tokio::test]
async fn below_the_free_limit_a_worker_is_still_read_and_refused_only_what_needs_the_disk() {
    let broker = Launch::new().args(&["--disk-free-limit", "1000PiB"]).start();
    let (publisher, consumer) = (Amqp::connect(&broker).await, Amqp::connect(&broker).await);
    publisher.queue("q", table! {}).await;
    publisher.publish_with("", "q", "job", persistent()).await;
    eventually("the publisher is blocked", async || publisher.connection.status().blocked()).await;

    // A full client would send nothing once it is told that it is blocked.
    let mut raw = RawAmqp::open(&broker).await;
    raw.call(1, method!(confirm::Select)).await;
    raw.call(1, method!(basic::Get { queue: "q" })).await;
    raw.content().await;
    for (queue, answer) in [
        ("q", method!(basic::Ack { delivery_tag: 1u64 })),
        ("q", method!(basic::Nack { delivery_tag: 2u64 })),
        ("nowhere", method!(basic::Ack { delivery_tag: 3u64 })),
    ] {
        raw.write(&publish_frames(1, queue, b"result", persistent())).await;
        assert_eq!(raw.method_on(1).await, answer);
    }
    assert_eq!(consumer.drain("q").await, ["result"]);
}
