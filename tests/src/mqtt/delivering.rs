//! QoS 0 and 1, flow control and slow subscribers.

use super::{CONNECT_V3, numbers};
use crate::clients::amqp::{Amqp, table};
use crate::clients::mqtt::{Hello, Mqtt, PublishExt, hex, message, qos};
use crate::harness::{Broker, Launch};
use rumqttc::v5::mqttbytes::v5::{Packet, PubAck, PubAckReason, PubRecReason, Publish};

#[tokio::test]
async fn a_delivery_has_the_lower_of_the_two_levels() {
    let broker = Broker::start();
    let mut publisher = Mqtt::connect(&broker).await;
    for granted in 0..3 {
        let mut subscriber = Mqtt::subscriber(&broker, "t", granted).await;
        for published in 0..3 {
            publisher.publish("t", published, "").await;
            assert_eq!(subscriber.next().await.qos, qos(granted.min(published)));
        }
    }
}

#[tokio::test]
async fn a_full_window_holds_messages_back_and_loses_none() {
    let broker = Broker::start();
    let mut subscriber = Hello::clean("").with(|asked| asked.receive_maximum = Some(2)).connect(&broker).await;
    subscriber.subscribe("t", 1).await;
    let mut publisher = Mqtt::connect(&broker).await;
    for text in numbers(0..100) {
        publisher.publish("t", 1, text).await;
    }
    let (first, second) = (subscriber.unacked().await, subscriber.unacked().await);
    subscriber.assert_idle().await;
    assert!(subscriber.unsubscribe("t").await);
    subscriber.acknowledge(&second).await;
    assert_eq!(subscriber.texts(98).await, numbers(2..100));
    assert_eq!(first.text(), "0");
}

#[tokio::test]
async fn packet_ids_wrap_round_and_skip_one_that_is_in_use() {
    let broker = Broker::start();
    let hello = Hello::persistent("wrap");
    let mut subscriber = hello.connect(&broker).await;
    subscriber.subscribe("t", 1).await;
    let mut publisher = Mqtt::connect(&broker).await;
    publisher.publish("t", 1, "stuck").await;
    let stuck = subscriber.unacked().await;
    publisher.send_bytes(&hex("3004 000174 00").repeat(65_534)).await;
    publisher.publish("t", 1, "late").await;
    for _ in 0..65_534 {
        assert_eq!(subscriber.unacked().await.qos, qos(0));
    }
    let late = subscriber.unacked().await;
    assert_ne!(late.pkid, stuck.pkid);
    subscriber.vanish().await;

    let mut subscriber = hello.connect(&broker).await;
    assert_eq!([subscriber.next().await, subscriber.next().await], [&stuck, &late].map(super::duplicate));
}

#[tokio::test]
async fn a_message_over_the_clients_packet_size_is_skipped() {
    let broker = Broker::start();
    let hello =
        Hello::clean("small").with(|asked| (asked.max_packet_size, asked.receive_maximum) = (Some(40), Some(1)));
    let mut client = hello.connect(&broker).await;
    client.subscribe("t", 2).await;
    for level in 0..3 {
        client.publish("t", level, [0; 35]).await;
    }
    client.publish("t", 1, [0; 32]).await;
    assert_eq!(client.next().await.payload.len(), 32);
}

#[tokio::test]
async fn the_puback_says_when_nobody_listens() {
    let broker = Broker::start();
    let answer = Mqtt::connect(&broker).await.try_publish(message("t", 1, "")).await;
    assert!(matches!(answer, Packet::PubAck(PubAck { reason: PubAckReason::NoMatchingSubscribers, .. })));
}

#[tokio::test]
async fn a_full_queue_refuses_a_publish() {
    let broker = Broker::start();
    let amqp = Amqp::connect(&broker).await;
    amqp.queue("full", table! { "x-max-length" => 1, "x-overflow" => "reject-publish" }).await;
    amqp.bind("full", "amq.topic", "t").await;
    let mut client = Mqtt::connect(&broker).await;
    client.publish("t", 1, "first").await;
    let answer = client.try_publish(message("t", 1, "")).await;
    assert!(matches!(answer, Packet::PubAck(PubAck { reason: PubAckReason::ImplementationSpecificError, .. })));

    let mut old = Mqtt::open(&broker).await;
    old.exchange(CONNECT_V3.0, CONNECT_V3.1).await;
    old.send_bytes(&hex("3205 000174 0001")).await;
    assert!(old.rest().await.is_empty());

    // The id of a refused QoS 2 message is free for the next.
    let attempt = Packet::Publish(Publish { pkid: 9, ..message("t", 2, "second") });
    for (reason, taken) in [(PubRecReason::ImplementationSpecificError, "first"), (PubRecReason::Success, "second")] {
        client.send(attempt.clone()).await;
        assert!(matches!(client.answer().await, Packet::PubRec(answer) if answer.reason == reason));
        assert_eq!(amqp.drain("full").await, [taken]);
    }
}

#[tokio::test]
async fn a_subscriber_that_falls_too_far_behind_is_told_so() {
    let broker = Launch::new().args(&["--max-subscription-backlog", "1MiB"]).start();
    let mut subscriber = Hello::clean("").with(|asked| asked.receive_maximum = Some(1)).connect(&broker).await;
    subscriber.subscribe("t", 1).await;
    let mut publisher = Mqtt::connect(&broker).await;
    publisher.publish("t", 1, "").await;
    subscriber.unacked().await;
    for _ in 0..20 {
        publisher.publish("t", 1, vec![0; 100_000]).await;
    }
    assert_eq!(subscriber.closing_reason().await, 0x97);
}
