//! Quorum queues, delivery counts and retry with back-off.

use super::{restart, start};
use crate::clients::amqp::{DeliveryExt, assert_refused, persistent, table};
use lapin::message::Delivery;
use lapin::options::{BasicRejectOptions, QueueDeclareOptions};
use std::time::{Duration, Instant};

fn delivery_count(delivery: &Delivery) -> Option<i64> {
    delivery.header("x-delivery-count").map(|count| count.as_long_long_int().unwrap())
}

#[tokio::test]
async fn a_quorum_queue_keeps_every_message_and_its_count_through_a_restart() {
    let (mut broker, amqp) = start().await;
    amqp.queue("q", table! { "x-queue-type" => "quorum" }).await;
    amqp.publish("", "q", "not marked persistent").await;
    for expected in [None, Some(1)] {
        let delivery = amqp.take("q").await;
        assert_eq!(delivery_count(&delivery), expected);
        delivery.requeue().await;
    }
    assert_eq!(amqp.count("q").await, 1);
    let delivery = restart(&mut broker).await.take("q").await;
    assert_eq!((delivery.redelivered, delivery_count(&delivery)), (true, Some(2)));
}

#[tokio::test]
async fn a_quorum_queue_has_to_be_durable_and_shared() {
    let (_broker, amqp) = start().await;
    let durable = QueueDeclareOptions::durable();
    for options in [
        QueueDeclareOptions::default(),
        QueueDeclareOptions { exclusive: true, ..durable },
        QueueDeclareOptions { auto_delete: true, ..durable },
    ] {
        let declared =
            amqp.sibling().await.queue_declare("q".into(), options, table! { "x-queue-type" => "quorum" }).await;
        assert_refused(declared, 406, "");
    }
}

#[tokio::test]
async fn a_plain_queue_adds_no_count() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    amqp.publish("", "q", "m").await;
    amqp.take("q").await.requeue().await;
    assert_eq!(delivery_count(&amqp.take("q").await), None);
}

#[tokio::test]
async fn a_consumer_that_keeps_going_away_uses_up_the_delivery_limit() {
    let (_broker, amqp) = start().await;
    amqp.bound_queue("dead", "amq.fanout", "").await;
    amqp.queue("q", table! { "x-delivery-limit" => 2, "x-dead-letter-exchange" => "amq.fanout" }).await;
    amqp.publish("", "q", "poison").await;
    for _ in 0..3 {
        let worker = amqp.sibling().await;
        worker.take("q").await;
        worker.close(200, "".into()).await.unwrap();
    }
    assert_eq!(amqp.take("dead").await.text(), "poison");
    assert_eq!(amqp.count("q").await, 0);
}

#[tokio::test]
async fn retries_back_off_and_then_die() {
    let (_broker, amqp) = start().await;
    amqp.bound_queue("dead", "amq.fanout", "").await;
    for (queue, multiplier, pauses) in [("linear", None, [30, 60, 90]), ("exponential", Some(3), [30, 90, 120])] {
        let mut arguments = table! {
            "x-delayed-retry-type" => "all", "x-delayed-retry-min" => 30, "x-delayed-retry-max" => 120,
            "x-delivery-limit" => 3, "x-dead-letter-exchange" => "amq.fanout",
        };
        if let Some(multiplier) = multiplier {
            arguments.insert("x-delayed-retry-multiplier".into(), i32::into(multiplier));
        }
        amqp.queue(queue, arguments).await;
        amqp.publish("", queue, queue).await;
        let mut consumer = amqp.consume_with_acks(queue, table! {}).await;
        let mut delivery = consumer.next().await;
        for pause in pauses {
            let since = Instant::now();
            delivery.requeue().await;
            delivery = consumer.next().await;
            // The broker's clock counts whole milliseconds.
            assert!(since.elapsed() >= Duration::from_millis(pause - 1), "{queue}: {pause}");
        }
        delivery.requeue().await;
        assert_eq!(amqp.take("dead").await.text(), queue);
    }
}

#[tokio::test]
async fn others_go_on_while_one_is_held_back_even_through_a_restart() {
    let (mut broker, amqp) = start().await;
    amqp.queue("q", table! { "x-delayed-retry-type" => "all", "x-delayed-retry-min" => 600_000 }).await;
    for body in ["held", "second", "third"] {
        amqp.publish_with("", "q", body, persistent()).await;
    }
    amqp.take("q").await.requeue().await;
    let second = amqp.take("q").await;
    assert_eq!(second.text(), "second");
    second.acknowledge().await;
    amqp.count("q").await;
    assert_eq!(restart(&mut broker).await.drain("q").await, ["third"]);
}

#[tokio::test]
async fn a_reject_is_a_failure_and_a_nack_is_a_return() {
    let (_broker, amqp) = start().await;
    for (kind, not_held) in [("failed", "nacked"), ("returned", "rejected")] {
        amqp.queue(kind, table! { "x-delayed-retry-type" => kind, "x-delayed-retry-min" => 600_000 }).await;
        amqp.publish("", kind, "rejected").await;
        amqp.publish("", kind, "nacked").await;
        let (first, second) = (amqp.take(kind).await, amqp.take(kind).await);
        first.reject(BasicRejectOptions { requeue: true }).await.unwrap();
        second.requeue().await;
        assert_eq!(amqp.drain(kind).await, [not_held]);
    }
}
