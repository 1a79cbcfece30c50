//! The lives of queues and exchanges.

use super::{restart, start};
use crate::clients::amqp::{Amqp, assert_refused, persistent, table};
use crate::harness::eventually;
use lapin::ExchangeKind;
use lapin::options::*;

async fn inspect_exchange(amqp: &Amqp, name: &str) -> lapin::Result<()> {
    let passive = ExchangeDeclareOptions { passive: true, ..Default::default() };
    amqp.sibling().await.exchange_declare(name.into(), ExchangeKind::Direct, passive, table! {}).await
}

#[tokio::test]
async fn the_built_in_exchanges_exist_and_are_protected() {
    let (_broker, amqp) = start().await;
    for name in ["direct", "fanout", "topic", "headers", "match", "rabbitmq.trace", "rabbitmq.log"] {
        inspect_exchange(&amqp, &format!("amq.{name}")).await.unwrap();
    }
    amqp.exchange("amq.topic", "topic", table! {}).await;
    amqp.queue("q", table! {}).await;
    let new = async || amqp.sibling().await;
    assert_refused(new().await.exchange_delete("amq.topic".into(), Default::default()).await, 403, "amq.topic");
    assert_refused(new().await.bind_with("q", "", "k", table! {}).await, 403, "not permitted on the default exchange");
    assert_refused(new().await.try_exchange("", "direct", table! {}).await, 403, "default exchange");
    let reserved = "name 'amq.foo' contains reserved prefix 'amq.*'";
    assert_refused(new().await.try_exchange("amq.foo", "direct", table! {}).await, 403, reserved);
    assert_refused(new().await.try_queue("amq.foo", table! {}).await, 403, reserved);
}

#[tokio::test]
async fn a_redeclaration_has_to_be_equivalent() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! { "x-message-ttl" => 1000, "x-single-active-consumer" => false }).await;
    amqp.queue("q", table! { "x-message-ttl" => 1000i64, "x-single-active-consumer" => false, "x-unknown" => 1 }).await;
    amqp.queue("plain", table! {}).await;
    amqp.queue("plain", table! { "x-queue-type" => "classic" }).await;
    amqp.exchange("x", "topic", table! {}).await;
    let new = async || amqp.sibling().await;
    assert_refused(
        new().await.queue_declare("plain".into(), Default::default(), table! {}).await,
        406,
        "inequivalent arg 'durable' for queue 'plain' in vhost '/': received 'false' but current is 'true'",
    );
    assert_refused(new().await.try_queue("plain", table! { "x-message-ttl" => 5 }).await, 406, "arg 'x-message-ttl'");
    assert_refused(new().await.try_exchange("x", "direct", table! {}).await, 406, "inequivalent arg 'type'");
    assert_refused(new().await.try_exchange("y", "nope", table! {}).await, 406, "unknown exchange type 'nope'");
}

#[tokio::test]
async fn bad_arguments_are_refused_by_name() {
    let (_broker, amqp) = start().await;
    let refused = amqp.sibling().await.try_queue("q", table! { "x-message-ttl" => -1 }).await;
    assert_refused(refused, 406, "invalid arg 'x-message-ttl' for queue 'q' in vhost '/': {value_negative,-1}");
    for arguments in [
        table! { "x-message-ttl" => "long" },
        table! { "x-expires" => 0 },
        table! { "x-max-length" => -1 },
        table! { "x-max-length-bytes" => true },
        table! { "x-overflow" => "spill" },
        table! { "x-max-priority" => 256 },
        table! { "x-dead-letter-exchange" => 1 },
        table! { "x-dead-letter-routing-key" => "without an exchange" },
        table! { "x-single-active-consumer" => 7 },
        table! { "x-queue-type" => "stream" },
        table! { "x-queue-type" => "nope" },
        table! { "x-delivery-limit" => "few" },
        table! { "x-delayed-retry-type" => "sometimes" },
        table! { "x-delayed-retry-min" => -1 },
        table! { "x-consumer-timeout" => -1 },
    ] {
        let name = arguments.inner().keys().next().unwrap().to_string();
        assert_refused(amqp.sibling().await.try_queue("q", arguments).await, 406, &name);
    }
    assert!(!amqp.has_queue("q").await);
}

#[tokio::test]
async fn hints_are_accepted() {
    let (_broker, amqp) = start().await;
    let hints = table! {
        "x-queue-mode" => "lazy", "x-queue-version" => 2, "x-queue-leader-locator" => "balanced",
        "x-quorum-initial-group-size" => 3, "x-ha-policy" => "all",
    };
    assert_eq!(amqp.try_queue("q", hints).await.unwrap().name().as_str(), "q");
}

#[tokio::test]
async fn an_empty_name_means_the_last_queue() {
    let (_broker, amqp) = start().await;
    assert_refused(
        amqp.sibling().await.queue_purge("".into(), Default::default()).await,
        404,
        "no previously declared",
    );
    let name = amqp.try_queue("", table! {}).await.unwrap().name().to_string();
    assert!(name.starts_with("amq.gen-") && name.len() == 30, "{name}");
    amqp.bind("", "amq.direct", "").await;
    amqp.publish("amq.direct", &name, "m").await;
    assert_eq!(amqp.drain("").await, ["m"]);
}

#[tokio::test]
async fn purges_and_deletions_count_and_keep_their_conditions() {
    let (_broker, amqp) = start().await;
    amqp.exchange("x", "fanout", table! {}).await;
    amqp.bound_queue("q", "x", "").await;
    amqp.publish("x", "", "1").await;
    let delete = async |if_unused, if_empty| {
        amqp.sibling().await.queue_delete("q".into(), QueueDeleteOptions { if_unused, if_empty, nowait: false }).await
    };
    assert_refused(delete(false, true).await, 406, "queue 'q' in vhost '/' not empty");
    assert_eq!(amqp.queue_purge("q".into(), Default::default()).await.unwrap(), 1);
    let consumer = amqp.consume("q").await;
    assert_refused(delete(true, false).await, 406, "queue 'q' in vhost '/' in use");
    amqp.basic_cancel(consumer.0.tag(), Default::default()).await.unwrap();
    let if_unused = ExchangeDeleteOptions { if_unused: true, nowait: false };
    assert_refused(amqp.sibling().await.exchange_delete("x".into(), if_unused).await, 406, "'x' in vhost '/' in use");
    amqp.publish("x", "", "2").await;
    assert_eq!(delete(true, false).await.unwrap(), 1);
    amqp.exchange_delete("x".into(), if_unused).await.unwrap();

    assert_eq!(delete(false, false).await.unwrap(), 0);
    amqp.exchange_delete("x".into(), if_unused).await.unwrap();
    amqp.queue_unbind("q".into(), "x".into(), "".into(), table! {}).await.unwrap();
    assert_refused(amqp.bind_with("q", "amq.topic", "", table! {}).await, 404, "no queue 'q'");
}

#[tokio::test]
async fn an_exclusive_queue_belongs_to_its_connection() {
    let (broker, other) = start().await;
    let owner = Amqp::connect(&broker).await;
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    owner.queue_declare("q".into(), exclusive, table! {}).await.unwrap();
    let locked = "cannot obtain exclusive access to locked queue 'q'";
    assert_refused(other.sibling().await.inspect("q").await, 405, locked);
    assert_refused(other.sibling().await.try_consume("q", Default::default(), table! {}).await, 405, locked);
    other.publish("", "q", "anyone may publish").await;
    assert_eq!(owner.sibling().await.count("q").await, 1);
    owner.disconnect().await;
    assert!(!other.has_queue("q").await);
}

#[tokio::test]
async fn auto_delete_goes_from_the_last_consumer_to_the_queue_to_its_exchange() {
    let (_broker, amqp) = start().await;
    let options = ExchangeDeclareOptions { auto_delete: true, ..Default::default() };
    amqp.exchange_declare("x".into(), ExchangeKind::Fanout, options, table! {}).await.unwrap();
    let options = QueueDeclareOptions { auto_delete: true, ..Default::default() };
    amqp.queue_declare("q".into(), options, table! {}).await.unwrap();
    amqp.bind("q", "x", "").await;
    let (first, second) = (amqp.consume("q").await, amqp.consume("q").await);
    amqp.basic_cancel(first.0.tag(), Default::default()).await.unwrap();
    assert!(amqp.has_queue("q").await);
    amqp.basic_cancel(second.0.tag(), Default::default()).await.unwrap();
    assert!(!amqp.has_queue("q").await);
    eventually("the exchange is gone", async || inspect_exchange(&amqp, "x").await.is_err()).await;
}

#[tokio::test]
async fn only_durable_definitions_survive_a_crash() {
    let (mut broker, amqp) = start().await;
    amqp.exchange("durable", "direct", table! {}).await;
    amqp.bound_queue("durable", "durable", "kept").await;
    amqp.bind("durable", "durable", "removed").await;
    amqp.queue_unbind("durable".into(), "durable".into(), "removed".into(), table! {}).await.unwrap();
    amqp.queue_declare("transient".into(), Default::default(), table! {}).await.unwrap();
    amqp.exchange_declare("transient".into(), ExchangeKind::Direct, Default::default(), table! {}).await.unwrap();
    broker.kill();
    let amqp = restart(&mut broker).await;
    assert!(!amqp.has_queue("transient").await && inspect_exchange(&amqp, "transient").await.is_err());
    for key in ["kept", "removed"] {
        amqp.publish_with("durable", key, key, persistent()).await;
    }
    assert_eq!(amqp.drain("durable").await, ["kept"]);
}
