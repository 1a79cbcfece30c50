//! Consumers: turns, prefetch, settlement and cancellation.

use super::start;
use crate::clients::amqp::{Amqp, DeliveryExt, assert_refused, table};
use crate::clients::raw_amqp::{RawAmqp, method};
use lapin::options::*;

async fn fill(amqp: &Amqp, queue: &str, count: u32) {
    for number in 1..=count {
        amqp.publish("", queue, number.to_string()).await;
    }
}

#[tokio::test]
async fn consumers_take_turns() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    let (mut first, mut second) = (amqp.consume("q").await, amqp.consume("q").await);
    assert!(first.0.tag().as_str().starts_with("amq.ctag-"));
    fill(&amqp, "q", 4).await;
    assert_eq!([first.texts(2).await, second.texts(2).await], [["1", "3"], ["2", "4"]]);
}

#[tokio::test]
async fn prefetch_holds_back_until_an_ack_and_can_change_on_a_live_consumer() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    fill(&amqp, "q", 10).await;
    amqp.prefetch(2).await;
    let mut consumer = amqp.consume_with_acks("q", table! {}).await;
    assert_eq!(consumer.texts(2).await, ["1", "2"]);
    assert_eq!(amqp.count("q").await, 8);
    amqp.basic_ack(2, BasicAckOptions { multiple: true }).await.unwrap();
    assert_eq!(consumer.texts(2).await, ["3", "4"]);
    amqp.prefetch(3).await;
    assert_eq!(consumer.texts(1).await, ["5"]);
    assert_eq!(amqp.count("q").await, 5);
}

#[tokio::test]
async fn a_qos_before_each_consumer_gives_each_its_own_prefetch() {
    let (_broker, amqp) = start().await;
    let mut consumers = Vec::new();
    for (queue, prefetch) in [("a", 1), ("b", 3), ("c", 2)] {
        amqp.queue(queue, table! {}).await;
        amqp.prefetch(prefetch).await;
        consumers.push((queue, prefetch, amqp.consume_with_acks(queue, table! {}).await));
    }
    for (queue, prefetch, consumer) in &mut consumers {
        fill(&amqp, queue, 5).await;
        consumer.texts((*prefetch).into()).await;
        assert_eq!(amqp.count(queue).await, 5 - u32::from(*prefetch));
    }
}

#[tokio::test]
async fn global_prefetch_is_shared_by_the_channels_consumers() {
    let (_broker, amqp) = start().await;
    amqp.basic_qos(3, BasicQosOptions { global: true }).await.unwrap();
    for queue in ["a", "b"] {
        amqp.queue(queue, table! {}).await;
        fill(&amqp, queue, 2).await;
    }
    let mut a = amqp.consume_with_acks("a", table! {}).await;
    a.texts(2).await;
    let mut b = amqp.consume_with_acks("b", table! {}).await;
    assert_eq!(b.texts(1).await, ["1"]);
    assert_eq!(amqp.count("b").await, 1);
    amqp.basic_ack(1, Default::default()).await.unwrap();
    assert_eq!(b.texts(1).await, ["2"]);
}

#[tokio::test]
async fn what_a_lost_connection_held_returns_in_order_marked_redelivered() {
    let (broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    fill(&amqp, "q", 4).await;
    let mut raw = RawAmqp::open(&broker).await;
    for remaining in [3u32, 2, 1] {
        let got = method!(basic::GetOk { delivery_tag: 4 - remaining, routing_key: "q", message_count: remaining });
        assert_eq!(raw.call(1, method!(basic::Get { queue: "q" })).await, got);
        raw.content().await;
    }
    raw.send(1, method!(basic::Ack { delivery_tag: 2u64 })).await;
    drop(raw);
    amqp.await_count("q", |ready| ready == 3).await;
    for expected in [("1", true), ("3", true), ("4", false)] {
        let delivery = amqp.take("q").await;
        assert_eq!((delivery.text(), delivery.redelivered), expected);
    }
}

#[tokio::test]
async fn nack_reject_and_recover_settle_what_they_name() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    fill(&amqp, "q", 4).await;
    for _ in 0..4 {
        amqp.take("q").await;
    }
    amqp.basic_reject(1, BasicRejectOptions { requeue: false }).await.unwrap();
    amqp.basic_nack(3, BasicNackOptions { multiple: true, requeue: true }).await.unwrap();
    assert_eq!(amqp.drain("q").await, ["2", "3"]);
    amqp.basic_recover(BasicRecoverOptions { requeue: true }).await.unwrap();
    assert_eq!(amqp.take("q").await.text(), "4");
    amqp.basic_ack(0, BasicAckOptions { multiple: true }).await.unwrap();
    amqp.basic_recover(BasicRecoverOptions { requeue: true }).await.unwrap();
    assert_eq!(amqp.count("q").await, 0);
}

#[tokio::test]
async fn an_unknown_delivery_tag_closes_the_channel() {
    let (broker, _amqp) = start().await;
    let mut raw = RawAmqp::open(&broker).await;
    raw.send(1, method!(basic::Ack { delivery_tag: 99u64 })).await;
    assert_eq!(raw.expect_channel_close(1, 406, "unknown delivery tag 99").await, (60, 80));
}

#[tokio::test]
async fn a_cancelled_consumer_can_still_ack() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    fill(&amqp, "q", 1).await;
    let worker = amqp.sibling().await;
    let mut consumer = worker.consume_with_acks("q", table! {}).await;
    let delivery = consumer.next().await;
    worker.basic_cancel(consumer.0.tag(), Default::default()).await.unwrap();
    amqp.publish("", "q", "later").await;
    delivery.acknowledge().await;
    worker.close(200, "".into()).await.unwrap();
    assert_eq!(amqp.drain("q").await, ["later"]);
}

#[tokio::test]
async fn a_deleted_queue_cancels_its_consumers_and_tells_those_that_understand() {
    let (broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    let mut told = amqp.consume("q").await;
    let mut untold = RawAmqp::open(&broker).await;
    untold.call(1, method!(basic::Consume { queue: "q" })).await;
    amqp.queue_delete("q".into(), Default::default()).await.unwrap();
    assert!(told.try_next().await.is_none());
    assert_eq!(untold.call(1, method!(basic::Qos)).await, method!(basic::QosOk));
}

#[tokio::test]
async fn an_exclusive_consumer_is_alone() {
    let (_broker, amqp) = start().await;
    let exclusive = BasicConsumeOptions { exclusive: true, ..Default::default() };
    for (queue, first, second) in [("a", exclusive, Default::default()), ("b", Default::default(), exclusive)] {
        amqp.queue(queue, table! {}).await;
        let _first = amqp.try_consume(queue, first, table! {}).await.unwrap();
        assert_refused(amqp.sibling().await.try_consume(queue, second, table! {}).await, 403, "in exclusive use");
    }
}

#[tokio::test]
async fn a_consumer_of_lower_priority_gets_only_what_the_higher_has_no_room_for() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    amqp.prefetch(2).await;
    let mut low = amqp.consume_with_acks("q", table! { "x-priority" => -1 }).await;
    let mut high = amqp.consume_with_acks("q", table! { "x-priority" => 5 }).await;
    fill(&amqp, "q", 4).await;
    assert_eq!([high.texts(2).await, low.texts(2).await], [["1", "2"], ["3", "4"]]);
    assert_refused(
        amqp.try_consume("q", Default::default(), table! { "x-priority" => "high" }).await,
        406,
        "x-priority",
    );
}

#[tokio::test]
async fn a_single_active_consumer_hands_over_when_it_goes() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! { "x-single-active-consumer" => true }).await;
    let leaver = amqp.sibling().await;
    leaver.prefetch(2).await;
    let mut active = leaver.consume_with_acks("q", table! {}).await;
    let mut waiting = amqp.consume("q").await;
    fill(&amqp, "q", 3).await;
    assert_eq!(active.texts(2).await, ["1", "2"]);
    assert_eq!(amqp.count("q").await, 1);
    leaver.close(200, "".into()).await.unwrap();
    assert_eq!(waiting.texts(3).await, ["1", "2", "3"]);
}

#[tokio::test]
async fn a_consumer_timeout_closes_the_channel_and_requeues() {
    let (broker, amqp) = start().await;
    let timeout = || table! { "x-consumer-timeout" => 50 };
    for (queue, of_queue, of_consumer) in [("a", timeout(), table! {}), ("b", table! {}, timeout())] {
        amqp.queue(queue, of_queue).await;
        fill(&amqp, queue, 1).await;
        let mut raw = RawAmqp::open(&broker).await;
        raw.call(1, method!(basic::Consume { queue: queue, arguments: of_consumer })).await;
        raw.method_on(1).await;
        raw.content().await;
        raw.expect_channel_close(1, 406, "delivery acknowledgement on channel 1 timed out").await;
        assert!(amqp.take(queue).await.redelivered);
    }
}
