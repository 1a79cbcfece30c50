//! Which subscribers a topic reaches. What they see of it is in the documented tables.

use super::party::Protocol::{Amqp, Mqtt, Stomp};
use super::party::{Party, field};
use crate::harness::Broker;

#[tokio::test]
async fn patterns_match_the_same_levels_in_every_protocol() {
    let broker = Broker::start();
    let topics = ["a/b", "a.b", "a/*", "a/b.c", "a/b/c", "a", "a/", "$x/b"];
    let cases: [(_, _, &[&str]); _] = [
        (Mqtt, "a/b", &["a/b"]),
        (Mqtt, "a.b", &["a.b"]),
        (Mqtt, "a/*", &["a/*"]),
        (Mqtt, "+/b", &["a/b"]),
        (Mqtt, "a/+", &["a/b", "a/*", "a/b.c", "a/"]),
        (Amqp, "a.*", &["a/b", "a/*", "a/b.c", "a/"]),
        (Stomp, "a.*", &["a/b", "a/*", "a/b.c", "a/"]),
        (Amqp, "a/b", &["a.b"]),
        (Stomp, "a%2Fb", &["a.b"]),
        (Amqp, "*.b", &["a/b", "$x/b"]),
        (Stomp, "a.b.#", &["a/b", "a/b/c"]),
    ];
    let mut subscribers = Vec::new();
    for (protocol, pattern, _) in cases {
        let mut subscriber = Party::listening(&broker, protocol, pattern).await;
        subscriber.subscribe("end", false).await;
        subscribers.push(subscriber);
    }
    let mut device = Party::connect(&broker, Mqtt).await;
    for topic in topics.iter().chain(&["end"]) {
        device.publish(&[field("topic", topic)], topic).await;
    }
    for ((protocol, pattern, matches), subscriber) in cases.iter().zip(&mut subscribers) {
        for topic in matches.iter().chain(&["end"]) {
            assert_eq!(subscriber.receive().await.text(), *topic, "{protocol:?} {pattern}");
        }
    }
}

#[tokio::test]
async fn the_topic_that_a_subscriber_is_shown_leads_back_to_the_publisher() {
    let broker = Broker::start();
    for topic in ["spBv1.0/g", "a b/é/100%/%2F", "/a//b/", r"c:\d"] {
        let mut device = Party::listening(&broker, Mqtt, topic).await;
        for protocol in [Amqp, Stomp] {
            let mut echo = Party::listening(&broker, protocol, "#").await;
            device.publish(&[field("topic", topic)], "there").await;
            let name = protocol.topic("").0;
            let shown = field(&name, echo.receive().await.get(&name).unwrap());
            echo.publish(&[shown], "back").await;
            for body in ["there", "back"] {
                let letter = device.receive().await;
                assert_eq!((letter.get("topic"), letter.text()), (Some(topic), body));
            }
        }
    }
}

#[tokio::test]
async fn a_topic_too_long_for_amqp_blocks_no_consumer_and_is_kept_whole() {
    let broker = Broker::start();
    let (mut service, mut page) =
        (Party::listening(&broker, Amqp, "#").await, Party::listening(&broker, Stomp, "#").await);
    let key = format!("long.{}", "x".repeat(60_000));
    Party::connect(&broker, Mqtt).await.publish(&[Mqtt.topic(&key)], "").await;
    let letter = service.receive().await;
    assert!(letter.get("routing_key") == Some(&key[..255]) && letter.get("headers.x-full-routing-key") == Some(&key));
    assert!(page.receive().await.fields.contains(&Stomp.topic(&key)));
}
