//! Request and reply through `amq.rabbitmq.reply-to`.

use super::start;
use crate::clients::amqp::{Amqp, DeliveryExt, assert_refused, table};
use crate::harness::eventually;
use lapin::BasicProperties;
use lapin::options::BasicConsumeOptions;

const PSEUDO_QUEUE: &str = "amq.rabbitmq.reply-to";

fn request() -> BasicProperties {
    BasicProperties::default().with_reply_to(PSEUDO_QUEUE.into()).with_correlation_id("7".into())
}

#[tokio::test]
async fn a_reply_reaches_the_requester_for_as_long_as_it_listens() {
    let (broker, server) = start().await;
    server.queue("rpc", table! {}).await;
    let client = Amqp::connect(&broker).await;
    let mut replies = client.consume(PSEUDO_QUEUE).await;
    client.publish_with("", "rpc", "ping", request()).await;

    let asked = server.take("rpc").await.properties;
    let address = asked.reply_to().as_ref().unwrap().as_str();
    assert!(address.starts_with("amq.rabbitmq.reply-to."));
    assert_eq!(asked, request().with_reply_to(address.into()));
    assert_eq!(server.try_queue(address, table! {}).await.unwrap().consumer_count(), 1);
    assert_refused(server.sibling().await.try_consume(address, Default::default(), table! {}).await, 403, "exclusive");
    server.publish("", address, "pong").await;
    assert_eq!(replies.next().await.text(), "pong");

    client.basic_cancel(replies.0.tag(), Default::default()).await.unwrap();
    eventually("the address is gone", async || !server.has_queue(address).await).await;
    assert_refused(client.try_publish("", "rpc", "", request()).await, 406, "fast reply consumer does not exist");
}

#[tokio::test]
async fn the_pseudo_queue_can_be_declared_passively() {
    let (_broker, amqp) = start().await;
    assert_eq!(amqp.inspect(PSEUDO_QUEUE).await.unwrap().name().as_str(), PSEUDO_QUEUE);
}

#[tokio::test]
async fn a_channel_has_one_reply_consumer_which_does_not_ack() {
    let (_broker, amqp) = start().await;
    let acking = amqp.sibling().await.try_consume(PSEUDO_QUEUE, Default::default(), table! {}).await;
    assert_refused(acking, 406, "reply consumer cannot acknowledge");
    let _first = amqp.consume(PSEUDO_QUEUE).await;
    let no_ack = BasicConsumeOptions { no_ack: true, ..Default::default() };
    assert_refused(amqp.try_consume(PSEUDO_QUEUE, no_ack, table! {}).await, 406, "reply consumer already set");
}
