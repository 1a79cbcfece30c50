//! A node dies, and its queues go on elsewhere.

use super::amqp_on_each;
use crate::clients::amqp::{DeliveryExt, assert_refused, persistent, table};
use crate::clients::mqtt::Mqtt;
use crate::clients::stomp::Stomp;
use crate::harness::{Cluster, eventually};
use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use std::time::{Duration, Instant};

#[tokio::test]
async fn clients_of_the_other_nodes_stay_and_get_what_the_dead_node_had() {
    let mut cluster = Cluster::start(3).await;
    let [doomed, publisher, heir] = amqp_on_each(&cluster).await;
    let (moving, staying) = (cluster.queue_led_by(0, "moving").await, cluster.queue_led_by(1, "staying").await);
    let mut consumers = Vec::new();
    for queue in [&moving, &staying] {
        publisher.queue(queue, table! {}).await;
        let mut holder = doomed.consume_with_acks(queue, table! {}).await;
        for body in ["done", "held"] {
            publisher.publish_with("", queue, body, persistent()).await;
        }
        holder.next().await.acknowledge().await;
        assert_eq!(holder.next().await.text(), "held");
        // Its confirm shows that the ack before it is committed.
        doomed.publish_with("", queue, "held too", persistent()).await;
        assert_eq!(holder.next().await.text(), "held too");
        consumers.push((holder, heir.consume_with_acks(queue, table! {}).await));
    }
    let kept = cluster.queue_led_by(0, "kept").await;
    let mut page = Stomp::connect(cluster.node(2)).await;
    page.subscribe(&format!("/queue/{kept}"), &[("ack", "client-individual")]).await;
    publisher.publish_with("", &kept, "before", persistent()).await;
    let before = page.message().await;
    let mut device = Mqtt::subscriber(cluster.node(1), "news", 1).await;
    doomed.queue_declare("transient".into(), QueueDeclareOptions::default(), table! {}).await.unwrap();
    let mut bereft = heir.consume("transient").await;

    cluster.kill(0);
    for (queue, (_, consumer)) in [&moving, &staying].into_iter().zip(&mut consumers) {
        for body in ["held", "held too"] {
            let delivery = consumer.next().await;
            assert_eq!((delivery.text(), delivery.redelivered), (body, true), "{queue}");
        }
        publisher.publish_with("", queue, "new", persistent()).await;
        let delivery = consumer.next().await;
        assert_eq!((delivery.text(), delivery.redelivered), ("new", false), "{queue}");
    }

    // What a survivor held is still its own to acknowledge, and does not come twice.
    publisher.publish_with("", &kept, "after", persistent()).await;
    assert_eq!(page.texts(1).await, ["after"]);
    page.settle("ACK", &before, &[]).await;
    page.send("/topic/news", &[], "still here").await;
    assert_eq!(device.texts(1).await, ["still here"]);
    page.disconnect().await;
    publisher.await_count(&kept, |ready| ready > 0).await;
    assert_eq!(publisher.drain(&kept).await, ["after"]);

    assert!(bereft.try_next().await.is_none());
    eventually("the transient queue has gone with its node", async || !heir.has_queue("transient").await).await;
}

#[tokio::test]
async fn consumers_keep_what_they_hold_and_their_places_when_their_queues_move() {
    let mut cluster = Cluster::start(3).await;
    let [_, one, other] = amqp_on_each(&cluster).await;
    let exclusive = BasicConsumeOptions { exclusive: true, ..Default::default() };
    let mut cases = Vec::new();
    for (stem, first, second) in [("a", &one, &other), ("b", &other, &one)] {
        let (shared, single) = (cluster.queue_led_by(0, stem).await, cluster.queue_led_by(0, &stem.repeat(2)).await);
        first.queue(&shared, table! {}).await;
        first.queue(&single, table! { "x-single-active-consumer" => true }).await;
        let mut holder = first.consume_with_acks(&shared, table! {}).await;
        let mut active = first.consume_with_acks(&single, table! {}).await;
        for (queue, consumer) in [(&shared, &mut holder), (&single, &mut active)] {
            first.publish_with("", queue, "held", persistent()).await;
            assert_eq!(consumer.texts(1).await, ["held"]);
        }
        let rival = second.consume_with_acks(&shared, table! { "x-priority" => 1 }).await;
        let standby = second.consume_with_acks(&single, table! {}).await;
        cases.push(([(shared, rival), (single, active)], (holder, standby)));
    }
    let private = cluster.queue_led_by(0, "private").await;
    one.queue(&private, table! {}).await;
    let mut owner = one.try_consume(&private, exclusive, table! {}).await.unwrap();

    cluster.kill(0);
    assert_refused(other.sibling().await.try_consume(&private, exclusive, table! {}).await, 403, "exclusive");
    for (queue, consumer) in cases.iter_mut().flat_map(|(served, _)| served) {
        one.publish_with("", queue, "new", persistent()).await;
        assert_eq!(consumer.texts(1).await, ["new"], "{queue}");
    }
    one.publish_with("", &private, "new", persistent()).await;
    assert_eq!(owner.texts(1).await, ["new"]);
}

#[tokio::test]
async fn a_consumer_that_does_not_ack_gets_nothing_twice() {
    let mut cluster = Cluster::start_proxied(3).await;
    let ([_, publisher, reader], queue) = (amqp_on_each(&cluster).await, cluster.queue_led_by(0, "q").await);
    publisher.queue(&queue, table! {}).await;
    let mut consumer = reader.consume(&queue).await;
    // The leader never hears that the delivery arrived.
    cluster.cut(2, 0);
    publisher.publish_with("", &queue, "once", persistent()).await;
    assert_eq!(consumer.texts(1).await, ["once"]);
    cluster.kill(0);
    publisher.publish_with("", &queue, "next", persistent()).await;
    assert_eq!(consumer.texts(1).await, ["next"]);
}

#[tokio::test]
async fn delays_expiry_dead_letters_and_priorities_go_on() {
    const WAIT: i32 = 3000;
    let mut cluster = Cluster::start(3).await;
    let victim = cluster.leader_of("amq.delayed").await;
    let client = &amqp_on_each(&cluster).await[(victim + 1) % 3];
    let mut named = Vec::new();
    for (stem, step) in [("ranked", 0), ("expiring", 0), ("source", 0), ("narrow", 0), ("dead", 1), ("due", 2)] {
        named.push(cluster.queue_led_by((victim + step) % 3, stem).await);
    }
    let [ranked, expiring, source, narrow, dead, due] = &named[..] else { unreachable!() };
    client.queue(ranked, table! { "x-max-priority" => 5 }).await;
    client.queue(narrow, table! { "x-max-length" => 1, "x-overflow" => "reject-publish" }).await;
    for (queue, ttl, target) in [(expiring, WAIT, dead), (source, 0, narrow)] {
        let arguments =
            table! { "x-message-ttl" => ttl, "x-dead-letter-exchange" => "", "x-dead-letter-routing-key" => &**target };
        client.queue(queue, arguments).await;
    }
    client.queue(dead, table! {}).await;
    client.queue(due, table! {}).await;

    for (body, priority) in [("low", 1), ("high", 5), ("middle", 3)] {
        client.publish_with("", ranked, body, persistent().with_priority(priority)).await;
    }
    for body in ["fits", "waits", "waits longer"] {
        client.publish_with("", source, body, persistent()).await;
    }
    client.await_count(&format!("amq.waiting.{narrow}"), |waiting| waiting == 2).await;
    let since = Instant::now();
    client.publish_with("", expiring, "stale", persistent()).await;
    client.publish_with("", due, "later", persistent().with_headers(table! { "x-opt-delivery-delay" => WAIT })).await;

    cluster.kill(victim);
    let arrival = async |queue| (client.take(queue).await, since.elapsed());
    let ((letter, expired_after), (delayed, delayed_for)) = tokio::join!(arrival(dead), arrival(due));
    assert_eq!((letter.text(), delayed.text()), ("stale", "later"));
    assert!(expired_after.min(delayed_for) > Duration::from_millis(WAIT as u64 - 50));
    assert_eq!(letter.header("x-first-death-reason").unwrap().as_long_string().unwrap().to_string(), "expired");

    client.publish_with("", ranked, "upper", persistent().with_priority(4)).await;
    assert_eq!(client.drain(ranked).await, ["high", "upper", "middle", "low"]);
    assert!(client.try_publish("", narrow, "one too many", persistent()).await.unwrap().is_nack());
    assert_eq!(client.consume(narrow).await.texts(3).await, ["fits", "waits", "waits longer"]);
    assert_eq!(client.count(expiring).await, 0);
}
