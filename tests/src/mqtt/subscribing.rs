//! Filters and their options.

use crate::clients::amqp::Amqp;
use crate::clients::mqtt::{Hello, Mqtt, PublishExt, message, qos};
use crate::harness::Broker;
use rumqttc::v5::mqttbytes::v5::{Filter, Publish};

#[tokio::test]
async fn filters_match_as_the_standard_says() {
    let broker = Broker::start();
    let topics = ["a", "a/", "/a", "a/b", "a.b", "a/*", "a//b", "a/b/c", "spBv1.0/g", "é/a", "$x/a"];
    let cases: [(&str, &[&str]); _] = [
        ("#", &topics[..10]),
        ("a/#", &["a", "a/", "a/b", "a/*", "a//b", "a/b/c"]),
        ("+", &["a", "a.b"]),
        ("+/a", &["/a", "é/a"]),
        ("a/+", &["a/", "a/b", "a/*"]),
        ("a/*", &["a/*"]),
        ("a/+/b", &["a//b"]),
        ("a.b", &["a.b"]),
        ("spBv1.0/#", &["spBv1.0/g"]),
        ("$x/#", &["$x/a"]),
    ];
    for (filter, expected) in cases {
        let mut client = Mqtt::subscriber(&broker, filter, 0).await;
        for topic in topics {
            client.publish(topic, 0, "").await;
        }
        for topic in expected {
            assert_eq!(client.next().await.topic_name(), *topic, "for {filter}");
        }
        client.assert_idle().await;
    }
}

#[tokio::test]
async fn overlapping_filters_give_one_copy_with_the_best_qos_and_every_identifier() {
    let broker = Broker::start();
    let hello = Hello::persistent("overlap");
    let mut client = hello.connect(&broker).await;
    client.subscribe_with(Filter::new("a/+", qos(0)), Some(7)).await;
    client.subscribe_with(Filter::new("a/#", qos(1)), Some(300)).await;
    client.subscribe_with(Filter::new("b", qos(2)), Some(9)).await;
    client.disconnect().await;

    let mut client = hello.connect(&broker).await;
    client.publish("a/b", 2, "").await;
    let got = client.next().await;
    let mut identifiers = got.given().subscription_identifiers;
    identifiers.sort_unstable();
    assert_eq!((got.qos, identifiers), (qos(1), vec![7, 300]));

    client.subscribe("a/#", 0).await;
    client.publish("a/b", 2, "").await;
    let got = client.next().await;
    assert_eq!((got.qos, got.given().subscription_identifiers), (qos(0), vec![7]));
    client.assert_idle().await;
}

#[tokio::test]
async fn unsubscribing_stops_deliveries_and_says_whether_it_did_anything() {
    let broker = Broker::start();
    let mut client = Mqtt::connect(&broker).await;
    assert!(!client.unsubscribe("t").await);
    client.subscribe("t", 1).await;
    assert!(!client.unsubscribe("+").await);
    assert!(client.unsubscribe("t").await);
    client.publish("t", 1, "").await;
    client.assert_idle().await;
}

#[tokio::test]
async fn no_local_skips_only_the_clients_own_messages() {
    let broker = Broker::start();
    let mut client = Mqtt::connect(&broker).await;
    client.subscribe_with(Filter { nolocal: true, ..Filter::new("t", qos(1)) }, None).await;
    client.exchange("3207 000174 0009 00 78", "40020009").await;
    Mqtt::connect(&broker).await.publish("t", 1, "other").await;
    assert_eq!(client.texts(1).await, ["other"]);
}

#[tokio::test]
async fn a_bridge_gets_retain_flags_and_none_of_its_own_messages() {
    let broker = Broker::start();
    let mut bridge = Mqtt::open(&broker).await;
    bridge.exchange("100d 00044d515454 84 02 0000 000162  8206 0001 000174 00", "20020000 9003000100").await;
    bridge.exchange("3004 000174 61  c000", "d000").await;
    Mqtt::connect(&broker).await.publish_with(Publish { retain: true, ..message("t", 0, "b") }).await;
    bridge.exchange("", "3104 000174 62").await;
}

#[tokio::test]
async fn a_refused_subscription_leaves_the_client_connected() {
    let broker = Broker::start();
    let mut client = Hello::clean("squatted").connect(&broker).await;
    let amqp = Amqp::connect(&broker).await;
    let exclusive = lapin::options::QueueDeclareOptions { exclusive: true, ..Default::default() };
    amqp.queue_declare("mqtt-subscription-squattedqos1".into(), exclusive, Default::default()).await.unwrap();
    client.exchange("8207 0001 00 000174 01", "9004 0001 00 87").await;
    client.ping().await;
}
