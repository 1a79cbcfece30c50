//! Messages and queues that have a time to live.

use super::{restart, start};
use crate::clients::amqp::{DeliveryExt, persistent, table};
use crate::harness::{eventually, soon};
use lapin::BasicProperties;

fn expiring(millis: &str) -> BasicProperties {
    persistent().with_expiration(millis.into())
}

#[tokio::test]
async fn the_shorter_of_the_queues_and_the_messages_ttl_counts() {
    let (_broker, amqp) = start().await;
    for (queue, of_queue, of_message) in [("a", 20, "99999999999"), ("b", 99_999_999_999i64, "20")] {
        amqp.queue(queue, table! { "x-message-ttl" => of_queue }).await;
        amqp.publish_with("", queue, "", expiring(of_message)).await;
        amqp.await_count(queue, |ready| ready == 0).await;
    }
}

#[tokio::test]
async fn a_message_expires_wherever_it_stands() {
    let (_broker, amqp) = start().await;
    amqp.bound_queue("dead", "amq.fanout", "").await;
    amqp.queue("q", table! { "x-dead-letter-exchange" => "amq.fanout" }).await;
    for (body, millis) in [("head", "600000"), ("middle", "20"), ("tail", "600000")] {
        amqp.publish_with("", "q", body, expiring(millis)).await;
    }
    assert_eq!(amqp.take("dead").await.text(), "middle");
    assert_eq!(amqp.count("q").await, 2);
    assert_eq!(amqp.drain("q").await, ["head", "tail"]);
}

#[tokio::test]
async fn a_ttl_of_zero_delivers_at_once_or_never() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! { "x-message-ttl" => 0 }).await;
    amqp.publish("", "q", "nobody waits").await;
    amqp.await_count("q", |ready| ready == 0).await;
    let mut consumer = amqp.consume("q").await;
    amqp.publish("", "q", "somebody waits").await;
    assert_eq!(consumer.next().await.text(), "somebody waits");
}

#[tokio::test]
async fn a_deadline_survives_a_restart() {
    let (mut broker, amqp) = start().await;
    amqp.bound_queue("dead", "amq.fanout", "").await;
    amqp.queue("q", table! { "x-dead-letter-exchange" => "amq.fanout" }).await;
    amqp.publish_with("", "q", "stays", persistent()).await;
    amqp.publish_with("", "q", "expires", expiring("700")).await;
    let amqp = restart(&mut broker).await;
    assert_eq!(amqp.take("dead").await.text(), "expires");
    assert_eq!(amqp.drain("q").await, ["stays"]);
}

#[tokio::test]
async fn a_queue_expires_only_while_unused() {
    let (_broker, amqp) = start().await;
    // Not durable, since a slow sync would use up its time.
    soon(amqp.queue_declare("used".into(), Default::default(), table! { "x-expires" => 1000 })).await.unwrap();
    let consumer = amqp.consume("used").await;
    amqp.queue("unused", table! { "x-expires" => 1000 }).await;
    // A declaration would count as use, and a publish does not.
    let is_gone = async |queue| amqp.try_publish("", queue, "", persistent()).await.unwrap().take_message().is_some();
    eventually("the unused queue is gone", async || is_gone("unused").await).await;
    assert!(!is_gone("used").await);
    drop(consumer);
    eventually("the other queue is gone", async || is_gone("used").await).await;
}
