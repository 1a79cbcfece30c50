//! Retained messages.

use crate::clients::mqtt::{Hello, Mqtt, PublishExt, message, qos};
use crate::harness::Broker;
use bytes::BytesMut;
use rumqttc::v5::mqttbytes::v5::{Filter, Publish, RetainForwardRule};
use std::collections::BTreeSet;

#[tokio::test]
async fn the_last_value_of_each_topic_survives_a_crash() {
    let mut broker = Broker::start();
    let mut publisher = Mqtt::connect(&broker).await;
    for (topic, text) in [("a/b", "old"), ("a/b", "new"), ("a.b", "dotted"), ("a/c", "cleared"), ("a/c", "")] {
        publisher.retain(topic, text).await;
    }
    broker.kill();
    broker.restart();
    let mut client = Mqtt::subscriber(&broker, "a/+", 2).await;
    let got = client.next().await;
    assert_eq!((got.topic_name(), got.text(), got.qos, got.retain), ("a/b", "new", qos(1), true));
    client.assert_idle().await;
}

#[tokio::test]
async fn a_live_message_is_marked_only_for_a_filter_that_asks() {
    let broker = Broker::start();
    for preserve_retain in [false, true] {
        let mut client = Mqtt::connect(&broker).await;
        let filter =
            Filter { preserve_retain, retain_forward_rule: RetainForwardRule::Never, ..Filter::new("t", qos(1)) };
        client.subscribe_with(filter, None).await;
        client.retain("t", "x").await;
        assert_eq!(client.next().await.retain, preserve_retain);
        client.assert_idle().await;
    }
}

#[tokio::test]
async fn retain_handling_decides_which_subscriptions_start_with_them() {
    let broker = Broker::start();
    Mqtt::connect(&broker).await.retain("t", "x").await;
    let rules = [RetainForwardRule::Never, RetainForwardRule::OnNewSubscribe, RetainForwardRule::OnEverySubscribe];
    for (copies, retain_forward_rule) in rules.into_iter().enumerate() {
        let mut client = Mqtt::connect(&broker).await;
        let filter = Filter { retain_forward_rule, ..Filter::new("t", qos(1)) };
        client.subscribe_with(filter.clone(), None).await;
        client.subscribe_with(filter, None).await;
        client.publish("t", 1, "end").await;
        assert_eq!(client.texts(copies + 1).await, [vec!["x"; copies], vec!["end"]].concat());
    }
}

#[tokio::test]
async fn fifty_thousand_all_arrive_at_the_clients_pace() {
    const COUNT: usize = 50_000;
    let broker = Broker::start();
    let mut bytes = BytesMut::new();
    for number in 0..COUNT {
        Publish { retain: true, ..message(&format!("r/{number}"), 0, [0; 400]) }.write(&mut bytes).unwrap();
    }
    let mut publisher = Mqtt::connect(&broker).await;
    publisher.send_bytes(&bytes).await;
    publisher.retain("done", "x").await;

    let mut client = Hello::clean("").with(|asked| asked.receive_maximum = Some(1)).connect(&broker).await;
    client.subscribe("r/#", 0).await;
    let mut topics = BTreeSet::new();
    while topics.len() < COUNT {
        assert!(topics.insert(client.next().await.topic_name().to_owned()));
    }
}
