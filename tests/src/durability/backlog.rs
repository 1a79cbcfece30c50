//! Queues that are too long for memory.

use super::bulk::{Bulk, expect_all, numbered};
use super::files;
use crate::clients::amqp::{Amqp, persistent, table};
use crate::clients::raw_amqp::method;
use crate::harness::{Broker, eventually};
use lapin::BasicProperties;
use lapin::types::FieldTable;

/// Enough for pages of pages, and for more bodies than a consumer keeps in memory.
const COUNT: usize = 6000;
const SIZE: usize = 2000;

async fn with_backlog(arguments: FieldTable, properties: impl Fn(usize) -> BasicProperties) -> Broker {
    let broker = Broker::start();
    Amqp::connect(&broker).await.queue("q", arguments).await;
    let mut client = Bulk::connect(&broker).await;
    for number in 0..COUNT {
        client.publish("q", &numbered(number, SIZE), properties(number)).await;
    }
    client.await_confirms().await;
    broker
}

#[tokio::test]
async fn a_transient_backlog_goes_to_disk_and_comes_back_in_order() {
    let broker = with_backlog(table! {}, |_| BasicProperties::default()).await;
    eventually("it is on disk", async || files::size(&broker.data_dir()) as usize > COUNT * SIZE * 9 / 10).await;
    expect_all(&broker, "q", 0..COUNT, SIZE).await;
}

#[tokio::test]
async fn only_the_persistent_part_of_a_backlog_outlives_a_restart() {
    for stop in [Broker::terminate, Broker::kill] {
        let mut broker = with_backlog(table! {}, |number| persistent().with_delivery_mode(1 + number as u8 % 2)).await;
        stop(&mut broker);
        broker.restart();
        expect_all(&broker, "q", (1..COUNT).step_by(2), SIZE).await;
    }
}

#[tokio::test]
async fn priorities_hold_on_disk() {
    let arguments = table! { "x-max-priority" => 2 };
    let mut broker = with_backlog(arguments, |number| persistent().with_priority((number % 3) as u8)).await;
    broker.restart();
    expect_all(&broker, "q", [2, 1, 0].into_iter().flat_map(|first| (first..COUNT).step_by(3)), SIZE).await;
}

#[tokio::test]
async fn many_unacked_messages_go_back_in_order() {
    let broker = with_backlog(table! {}, |_| BasicProperties::default()).await;
    let mut client = Bulk::connect(&broker).await;
    client.consume("q", false).await;
    client.expect(0..COUNT, SIZE).await;
    client.raw.send(1, method!(basic::Nack { multiple: true, requeue: true })).await;
    client.expect(0..COUNT, SIZE).await;
}

#[tokio::test]
async fn scattered_acks_in_a_paged_queue_outlive_a_crash() {
    let mut broker = with_backlog(table! {}, |_| persistent()).await;
    broker.restart();
    let mut client = Bulk::connect(&broker).await;
    client.consume("q", false).await;
    client.expect(0..COUNT, SIZE).await;
    for number in (0..COUNT).filter(|number| number % 7 != 0) {
        client.raw.send(1, method!(basic::Ack { delivery_tag: number as u64 + 1 })).await;
    }
    client.raw.call(1, method!(queue::Declare { queue: "synced", durable: true })).await;
    broker.kill();
    broker.restart();
    expect_all(&broker, "q", (0..COUNT).step_by(7), SIZE).await;
}
