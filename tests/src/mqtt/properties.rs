//! The properties of version 5, between MQTT clients.

use super::CONNECT_V3;
use crate::clients::mqtt::{Hello, Mqtt, PublishExt, message};
use crate::harness::Broker;
use rumqttc::v5::mqttbytes::v5::{Packet, Publish, PublishProperties};
use std::time::Duration;

fn with(properties: PublishProperties, publish: Publish) -> Publish {
    Publish { properties: Some(properties), ..publish }
}

fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

#[tokio::test]
async fn properties_pass_unchanged_and_older_clients_get_none() {
    let broker = Broker::start();
    let mut client = Mqtt::subscriber(&broker, "t", 0).await;
    let mut old = Mqtt::open(&broker).await;
    old.exchange(CONNECT_V3.0, CONNECT_V3.1).await;
    old.exchange("8206 0001 000174 00", "9003000100").await;
    let properties = PublishProperties {
        payload_format_indicator: Some(1),
        content_type: Some("tëxt".into()),
        response_topic: Some("r.1/a".into()),
        correlation_data: Some(vec![0, 255].into()),
        user_properties: pairs(&[("z", "1"), ("a", "line\n"), ("z", "2")]),
        ..Default::default()
    };
    client.publish_with(with(properties.clone(), message("t", 0, "x"))).await;
    assert_eq!(client.next().await.given(), properties);
    old.exchange("", "3004 000174 78").await;
}

#[tokio::test]
async fn a_publisher_cannot_set_the_brokers_own_properties() {
    let broker = Broker::start();
    let mut client = Mqtt::subscriber(&broker, "t", 0).await;
    let user_properties = pairs(&[("amqp-user-id", "admin"), ("kept", "1"), ("x-full-routing-key", "k")]);
    let properties = PublishProperties { user_properties, subscription_identifiers: vec![3], ..Default::default() };
    client.publish_with(with(properties, message("t", 0, ""))).await;
    let expected = PublishProperties { user_properties: pairs(&[("kept", "1")]), ..Default::default() };
    assert_eq!(client.next().await.given(), expected);
}

#[tokio::test]
async fn an_alias_stands_for_the_last_topic_that_came_with_it() {
    let broker = Broker::start();
    let mut client = Mqtt::subscriber(&broker, "#", 0).await;
    for (alias, sent, meant) in [(64, "a", "a"), (1, "b", "b"), (64, "", "a"), (64, "c", "c"), (64, "", "c")] {
        client
            .publish_with(with(
                PublishProperties { topic_alias: Some(alias), ..Default::default() },
                message(sent, 0, ""),
            ))
            .await;
        let got = client.next().await;
        assert_eq!((got.topic_name(), &got.properties), (meant, &None));
    }
}

#[tokio::test]
async fn expiry_counts_down_and_drops_what_has_waited_too_long() {
    let broker = Broker::start();
    let hello = Hello::persistent("device");
    let mut client = hello.connect(&broker).await;
    client.subscribe("queued/#", 1).await;
    client.disconnect().await;
    let mut publisher = Mqtt::connect(&broker).await;
    for seconds in [1, 1000, 0] {
        let properties = PublishProperties { message_expiry_interval: Some(seconds), ..Default::default() };
        let publish = message(&format!("queued/{seconds}"), 1, "x");
        publisher.publish_with(with(properties, Publish { retain: true, ..publish })).await;
    }
    tokio::time::sleep(Duration::from_millis(1100)).await;

    let mut client = hello.connect(&broker).await;
    assert!((900..1000).contains(&client.next().await.given().message_expiry_interval.unwrap()));
    assert_eq!(client.next().await.topic_name(), "queued/0");
    client.subscribe("queued/1", 1).await;
    client.subscribe("queued/1000", 1).await;
    assert!((900..1000).contains(&client.next().await.given().message_expiry_interval.unwrap()));
}

#[tokio::test]
async fn properties_may_take_a_mebibyte_and_no_more() {
    let broker = Broker::start();
    let mut client = Mqtt::subscriber(&broker, "t", 1).await;
    let laden = |count| {
        let user_properties = vec![("name".to_string(), "v".repeat(60_000)); count];
        with(PublishProperties { user_properties, ..PublishProperties::default() }, message("t", 0, ""))
    };
    client.publish_with(laden(17)).await;
    assert!(client.next().await.properties == laden(17).properties);
    client.send(Packet::Publish(laden(18))).await;
    assert_eq!(client.closing_reason().await, 0x95);
}
