//! Disk space comes back.

use super::bulk::{Bulk, expect_all};
use super::files;
use crate::clients::amqp::{Amqp, table};
use crate::harness::{Broker, eventually};

const LARGE: usize = 1 << 20;

pub async fn await_space(broker: &Broker) {
    eventually("the space is back", async || files::size(&broker.data_dir()) < LARGE as u64 / 2).await;
}

#[tokio::test]
async fn one_old_message_in_each_segment_pins_nothing() {
    const COUNT: usize = 40;
    let mut broker = Broker::start();
    let client = Amqp::connect(&broker).await;
    client.queue("old", table! {}).await;
    client.queue("busy", table! {}).await;
    let mut bulk = Bulk::connect(&broker).await;
    for number in 0..COUNT {
        bulk.fill("old", number..number + 1, 100).await;
        bulk.fill("busy", number..number + 1, LARGE).await;
    }
    assert!(files::with_extension(&broker.data_dir(), "log").len() > 2);
    expect_all(&broker, "busy", 0..COUNT, LARGE).await;
    await_space(&broker).await;
    broker.kill();
    broker.restart();
    expect_all(&broker, "busy", [], LARGE).await;
    expect_all(&broker, "old", 0..COUNT, 100).await;
}

#[tokio::test]
async fn purged_deleted_and_expired_messages_free_their_space() {
    let broker = Broker::start();
    let client = Amqp::connect(&broker).await;
    for (name, arguments) in
        [("purged", table! {}), ("deleted", table! {}), ("expired", table! { "x-message-ttl" => 1 })]
    {
        client.queue(name, arguments).await;
        Bulk::connect(&broker).await.fill(name, 0..2, LARGE).await;
    }
    client.queue_purge("purged".into(), Default::default()).await.unwrap();
    client.queue_delete("deleted".into(), Default::default()).await.unwrap();
    await_space(&broker).await;
}

#[tokio::test]
async fn definitions_that_come_and_go_do_not_fill_the_disk() {
    let broker = Broker::start();
    let client = Amqp::connect(&broker).await;
    let has_checkpoint = async || broker.data_dir().join(files::CHECKPOINTS[1]).exists();
    eventually("the collection that follows a start has begun", has_checkpoint).await;
    let padding = "x".repeat(100_000);
    for _ in 0..100 {
        client.exchange("passing", "direct", table! { "padding" => padding.as_str() }).await;
        client.exchange_delete("passing".into(), Default::default()).await.unwrap();
    }
    eventually("most of it is gone", async || files::size(&broker.data_dir()) < 10_000_000).await;
}
