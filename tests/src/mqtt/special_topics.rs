//! `$SYS` and `$delayed`.

use crate::clients::amqp::Amqp;
use crate::clients::mqtt::{Mqtt, PublishExt, message};
use crate::harness::Broker;
use rumqttc::v5::mqttbytes::v5::{Packet, PubAckReason};
use std::collections::BTreeMap;

#[tokio::test]
async fn a_subscription_to_sys_starts_with_the_current_figures() {
    let broker = Broker::start();
    let mut everything = Mqtt::subscriber(&broker, "#", 0).await;
    everything.retain("t", "12345").await;
    everything.next().await;
    let mut client = Mqtt::subscriber(&broker, "$SYS/#", 1).await;
    let mut figures = BTreeMap::new();
    while !figures.contains_key("load/publish/sent/15min") {
        let got = client.next().await;
        assert!(got.retain);
        figures.insert(got.topic_name().replace("$SYS/broker/", ""), got.text().to_owned());
    }
    let expected = [
        ("clients/connected", "2"),
        ("retained messages/count", "1"),
        ("publish/messages/received", "1"),
        ("publish/messages/sent", "1"),
        ("publish/bytes/received", "5"),
    ];
    for (name, value) in expected {
        assert_eq!(figures[name], value, "for {name}");
    }
    assert!(figures["version"].starts_with("Trivium version "));
    assert!(figures["uptime"].ends_with(" seconds"));
    client.assert_idle().await;
    everything.assert_idle().await;
}

#[tokio::test]
async fn the_brokers_topics_and_malformed_delays_are_refused() {
    let broker = Broker::start();
    let mut client = Mqtt::connect(&broker).await;
    let cases = [
        ("$SYS/broker/uptime", PubAckReason::NotAuthorized),
        ("$share/g/t", PubAckReason::NotAuthorized),
        ("$delayed/1/$SYS/broker/uptime", PubAckReason::NotAuthorized),
        ("$delayed/soon/t", PubAckReason::TopicNameInvalid),
        ("$delayed/1/", PubAckReason::TopicNameInvalid),
        ("$SYS/broker/connection/bridge/state", PubAckReason::NoMatchingSubscribers),
    ];
    for (topic, reason) in cases {
        let answer = client.try_publish(message(topic, 1, "")).await;
        assert!(matches!(&answer, Packet::PubAck(ack) if ack.reason == reason), "{topic}: {answer:?}");
    }
}

#[tokio::test]
async fn a_delayed_message_arrives_later_under_its_own_topic() {
    let broker = Broker::start();
    let mut client = Mqtt::subscriber(&broker, "a/#", 1).await;
    client.publish("$delayed/3600/a/b", 1, "much later").await;
    client.publish("$delayed/1/a/b", 1, "later").await;
    let got = client.next().await;
    assert_eq!((got.topic_name(), got.text()), ("a/b", "later"));
    Amqp::connect(&broker).await.await_count("amq.delayed", |count| count == 1).await;
}
