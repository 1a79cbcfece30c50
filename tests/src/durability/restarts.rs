//! What outlives a stop and a crash, and what does not.

use crate::clients::amqp::{Amqp, DeliveryExt, assert_refused, persistent, table};
use crate::clients::mqtt::{Hello, Mqtt, PublishExt, message};
use crate::clients::stomp::Stomp;
use crate::harness::Broker;
use lapin::options::QueueDeclareOptions;
use rumqttc::v5::mqttbytes::v5::{Packet, Publish};
use std::time::Duration;

/// Runs `before`, and then `after` on the same data: once across SIGTERM, and once across SIGKILL.
async fn across_restarts<T>(before: impl AsyncFn(&Broker, &Amqp) -> T, after: impl AsyncFn(&Broker, &Amqp, T)) {
    for stop in [Broker::terminate, Broker::kill] {
        let mut broker = Broker::start();
        let client = Amqp::connect(&broker).await;
        let kept = before(&broker, &client).await;
        stop(&mut broker);
        broker.restart();
        after(&broker, &Amqp::connect(&broker).await, kept).await;
    }
}

/// Nothing answers an ack, but a later durable declaration on its channel is synced after it.
async fn sync_settlements(client: &Amqp) {
    client.queue("synced", table! {}).await;
}

#[tokio::test]
async fn durable_definitions_stay_and_deleted_or_transient_ones_do_not() {
    let before = async |_: &Broker, client: &Amqp| {
        client.exchange("events", "topic", table! {}).await;
        client.queue("short", table! { "x-max-length" => 1 }).await;
        client.bind("short", "events", "kept.*").await;
        client.bind("short", "events", "unbound").await;
        client.queue_unbind("short".into(), "events".into(), "unbound".into(), table! {}).await.unwrap();
        client.queue_declare("transient".into(), Default::default(), table! {}).await.unwrap();
        for name in ["deleted", "remade", "purged"] {
            client.queue(name, table! {}).await;
            client.publish_with("", name, "old", persistent()).await;
        }
        client.queue_delete("remade".into(), Default::default()).await.unwrap();
        client.queue("remade", table! {}).await;
        client.queue_delete("deleted".into(), Default::default()).await.unwrap();
        client.queue_purge("purged".into(), Default::default()).await.unwrap();
    };
    across_restarts(before, async |_, client, ()| {
        for key in ["kept.1", "kept.2", "unbound"] {
            client.publish("events", key, key).await;
        }
        assert_eq!(client.drain("short").await, ["kept.2"]);
        assert!(!client.has_queue("transient").await && !client.has_queue("deleted").await);
        assert_eq!((client.count("remade").await, client.count("purged").await), (0, 0));
        assert_refused(client.try_exchange("events", "direct", table! {}).await, 406, "type");
    })
    .await;
}

#[tokio::test]
async fn persistent_messages_keep_their_order_and_transient_ones_go() {
    let before = async |broker: &Broker, client: &Amqp| {
        client.bound_queue("q", "amq.topic", "t").await;
        let (mut mqtt, mut stomp) = (Mqtt::connect(broker).await, Stomp::connect(broker).await);
        client.publish("amq.topic", "t", "transient").await;
        client.publish_with("amq.topic", "t", "amqp", persistent()).await;
        for level in 0..=2 {
            mqtt.publish("t", level, format!("qos {level}")).await;
        }
        stomp.send("/topic/t", &[], "transient").await;
        stomp.send("/topic/t", &[("persistent", "true")], "stomp").await;
    };
    across_restarts(before, async |_, client, ()| {
        assert_eq!(client.drain("q").await, ["amqp", "qos 1", "qos 2", "stomp"]);
    })
    .await;
}

#[tokio::test]
async fn acks_and_delivery_counts_are_remembered() {
    let before = async |_: &Broker, client: &Amqp| {
        client.queue("q", table! { "x-queue-type" => "quorum" }).await;
        for body in ["unacked", "acked", "requeued"] {
            client.publish("", "q", body).await;
        }
        let unacked = client.take("q").await;
        client.take("q").await.acknowledge().await;
        for _ in 0..2 {
            client.take("q").await.requeue().await;
        }
        sync_settlements(client).await;
        unacked
    };
    across_restarts(before, async |_, client, _| {
        let (first, second) = (client.take("q").await, client.take("q").await);
        assert_eq!((first.text(), first.redelivered), ("unacked", true));
        assert_eq!((second.text(), second.redelivered), ("requeued", true));
        assert_eq!(second.header("x-delivery-count"), Some(&2i64.into()));
        assert_eq!(client.count("q").await, 0);
    })
    .await;
}

#[tokio::test]
async fn only_a_crash_marks_waiting_messages_as_redelivered() {
    let mut broker = Broker::start();
    let client = Amqp::connect(&broker).await;
    client.queue("q", table! {}).await;
    for body in ["after a stop", "after a crash"] {
        client.publish_with("", "q", body, persistent()).await;
    }
    broker.restart();
    let client = Amqp::connect(&broker).await;
    let first = client.take("q").await;
    assert!(!first.redelivered);
    first.acknowledge().await;
    sync_settlements(&client).await;

    broker.kill();
    broker.restart();
    Amqp::connect(&broker).await.publish_with("", "q", "new", persistent()).await;
    broker.restart();
    let client = Amqp::connect(&broker).await;
    let (old, new) = (client.take("q").await, client.take("q").await);
    assert_eq!(
        [(old.text(), old.redelivered), (new.text(), new.redelivered)],
        [("after a crash", true), ("new", false)]
    );
}

#[tokio::test]
async fn deadlines_run_on_while_the_broker_is_down() {
    const SHORT: u64 = 500;
    for stop in [Broker::terminate, Broker::kill] {
        let mut broker = Broker::start();
        let client = Amqp::connect(&broker).await;
        client.queue("due", table! {}).await;
        client.queue("expired", table! {}).await;
        client.queue("q", table! { "x-dead-letter-exchange" => "", "x-dead-letter-routing-key" => "expired" }).await;
        for (body, span) in [("long", 3_600_000), ("short", SHORT)] {
            let delayed = persistent().with_headers(table! { "x-opt-delivery-delay" => span as i64 });
            client.publish_with("", "due", body, delayed).await;
            client.publish_with("", "q", body, persistent().with_expiration(span.to_string().into())).await;
        }
        stop(&mut broker);
        tokio::time::sleep(Duration::from_millis(SHORT + 5)).await;
        broker.restart();

        let client = Amqp::connect(&broker).await;
        assert_eq!(client.drain("q").await, ["long"]);
        assert_eq!((client.take("expired").await.text(), client.take("due").await.text()), ("short", "short"));
        client.await_count("amq.delayed", |count| count == 1).await;
        assert_eq!(client.count("due").await, 0);
    }
}

#[tokio::test]
async fn a_dead_letter_is_in_exactly_one_queue() {
    let before = async |_: &Broker, client: &Amqp| {
        client.queue("dead", table! { "x-max-length" => 1, "x-overflow" => "reject-publish" }).await;
        client.queue("q", table! { "x-dead-letter-exchange" => "", "x-dead-letter-routing-key" => "dead" }).await;
        for body in ["moved", "waits for room"] {
            client.publish_with("", "q", body, persistent()).await;
            client.take("q").await.discard().await;
        }
        sync_settlements(client).await;
    };
    across_restarts(before, async |_, client, ()| {
        for body in ["moved", "waits for room"] {
            let dead = client.take("dead").await;
            assert!(dead.text() == body && dead.header("x-death").is_some());
        }
        assert_eq!((client.count("q").await, client.count("dead").await), (0, 0));
    })
    .await;
}

#[tokio::test]
async fn retained_messages_stay_as_they_were_last_set() {
    let before = async |broker: &Broker, _: &Amqp| {
        let mut client = Mqtt::connect(broker).await;
        for (topic, payload) in [("r/a", "old"), ("r/b", "cleared"), ("r/c", "kept"), ("r/a", "new"), ("r/b", "")] {
            client.retain(topic, payload).await;
        }
    };
    across_restarts(before, async |broker, _, ()| {
        let mut client = Mqtt::subscriber(broker, "r/+", 1).await;
        assert_eq!(client.texts(2).await, ["new", "kept"]);
        client.assert_idle().await;
    })
    .await;
}

#[tokio::test]
async fn an_mqtt_session_resumes_with_its_messages_in_flight() {
    let before = async |broker: &Broker, _: &Amqp| {
        let mut device = Hello::persistent("device").connect(broker).await;
        device.subscribe("t", 2).await;
        let mut publisher = Mqtt::connect(broker).await;
        publisher.publish("t", 1, "one").await;
        publisher.publish("t", 2, "two").await;
        ([device.unacked().await, device.unacked().await], device)
    };
    across_restarts(before, async |broker, _, (in_flight, _)| {
        Mqtt::connect(broker).await.publish("t", 1, "three").await;
        let mut device = Hello::persistent("device").connect(broker).await;
        assert!(device.session_present);
        for sent in in_flight {
            assert_eq!(device.next().await, Publish { dup: true, ..sent });
        }
        assert_eq!(device.next().await.text(), "three");
    })
    .await;
}

#[tokio::test]
async fn a_qos_2_publish_that_is_sent_again_arrives_once() {
    let publish_unreleased = async |broker: &Broker| {
        let mut device = Hello::persistent("device").connect(broker).await;
        assert!(matches!(device.try_publish(message("t", 2, "once")).await, Packet::PubRec(_)));
    };
    let before = async |broker: &Broker, client: &Amqp| {
        client.bound_queue("q", "amq.topic", "t").await;
        publish_unreleased(broker).await;
    };
    across_restarts(before, async |broker, client, ()| {
        publish_unreleased(broker).await;
        assert_eq!(client.drain("q").await, ["once"]);
    })
    .await;
}

#[tokio::test]
async fn a_stop_is_not_held_against_a_message_or_its_queue() {
    let before = async |_: &Broker, client: &Amqp| {
        let options = QueueDeclareOptions { durable: true, auto_delete: true, ..Default::default() };
        client.queue_declare("q".into(), options, table! { "x-delivery-limit" => 0 }).await.unwrap();
        client.publish_with("", "q", "held", persistent()).await;
        let mut consumer = client.consume_with_acks("q", table! {}).await;
        (consumer.next().await, consumer)
    };
    across_restarts(before, async |_, client, _| {
        let message = client.take("q").await;
        assert!(message.text() == "held" && message.redelivered);
    })
    .await;
}
