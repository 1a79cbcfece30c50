//! Shared subscriptions.

use super::{duplicate, numbers};
use crate::clients::amqp::Amqp;
use crate::clients::mqtt::{Hello, Mqtt, PublishExt, qos};
use crate::harness::{Broker, eventually};
use rumqttc::v5::mqttbytes::v5::Filter;

const FILTER: &str = "$share/g/jobs/+";

async fn await_end(broker: &Broker) {
    let amqp = Amqp::connect(broker).await;
    eventually("the group has gone", async || !amqp.has_queue("mqtt-share-g/jobs/+").await).await;
}

async fn member(broker: &Broker, hello: &Hello, level: u8) -> Mqtt {
    let mut client = hello.connect(broker).await;
    client.subscribe(FILTER, level).await;
    client
}

#[tokio::test]
async fn members_take_turns_each_with_its_own_options_and_every_group_gets_all() {
    let broker = Broker::start();
    let mut publisher = Mqtt::connect(&broker).await;
    publisher.retain("jobs/old", "never sent").await;
    let mut first = Mqtt::subscriber(&broker, FILTER, 0).await;
    let mut second = Mqtt::connect(&broker).await;
    second.subscribe_with(Filter::new(FILTER, qos(2)), Some(4)).await;
    let mut other_group = Mqtt::subscriber(&broker, "$share/h/jobs/+", 1).await;
    let mut texts = Vec::new();
    for text in numbers(0..4) {
        publisher.publish("jobs/a", 2, text).await;
    }
    for (member, level, identifiers) in [(&mut first, 0, vec![]), (&mut second, 2, vec![4])] {
        for _ in 0..2 {
            let got = member.next().await;
            assert_eq!((got.qos, &got.given().subscription_identifiers), (qos(level), &identifiers));
            texts.push(got.text().to_owned());
        }
    }
    texts.sort();
    assert_eq!(texts, numbers(0..4));
    assert_eq!(other_group.texts(4).await, numbers(0..4));
}

#[tokio::test]
async fn what_a_leaver_had_not_acknowledged_goes_to_another() {
    let broker = Broker::start();
    for hello in [Hello::clean("leaver"), Hello::persistent("leaver")] {
        let mut leaver = member(&broker, &hello, 1).await;
        leaver.publish("jobs/a", 1, "job").await;
        leaver.unacked().await;
        let mut other = Mqtt::subscriber(&broker, FILTER, 1).await;
        leaver.vanish().await;
        let job = other.next().await;
        assert_eq!((job.text(), job.dup), ("job", false));
        other.disconnect().await;
    }
}

#[tokio::test]
async fn a_persistent_member_keeps_its_place_and_its_packet_ids_through_a_crash() {
    let mut broker = Broker::start();
    let hello = Hello::persistent("worker");
    let mut worker = member(&broker, &hello, 2).await;
    Mqtt::connect(&broker).await.publish("jobs/a", 2, "in flight").await;
    let in_flight = worker.unacked().await;
    worker.vanish().await;
    Mqtt::connect(&broker).await.publish("jobs/a", 1, "waiting").await;
    broker.kill();
    broker.restart();
    let mut worker = hello.connect(&broker).await;
    assert_eq!(worker.next().await, duplicate(&in_flight));
    assert_eq!(worker.texts(1).await, ["waiting"]);
}

#[tokio::test]
async fn the_group_goes_with_its_last_members_session() {
    let broker = Broker::start();
    Mqtt::subscriber(&broker, FILTER, 1).await.vanish().await;
    await_end(&broker).await;

    let hello = Hello::persistent("worker");
    assert!(member(&broker, &hello, 1).await.unsubscribe(FILTER).await);
    await_end(&broker).await;

    member(&broker, &hello, 1).await.disconnect().await;
    Mqtt::subscriber(&broker, FILTER, 1).await.disconnect().await;
    Mqtt::connect(&broker).await.publish("jobs/a", 1, "kept").await;
    assert_eq!(hello.connect(&broker).await.texts(1).await, ["kept"]);
    Hello::clean("worker").connect(&broker).await;
    await_end(&broker).await;
}

#[tokio::test]
async fn the_window_covers_shared_and_own_subscriptions_together() {
    let broker = Broker::start();
    let mut client = member(&broker, &Hello::clean("").with(|asked| asked.receive_maximum = Some(1)), 1).await;
    client.subscribe("jobs/#", 1).await;
    client.publish("jobs/a", 1, "twice").await;
    let first = client.unacked().await;
    client.assert_idle().await;
    client.acknowledge(&first).await;
    assert_eq!(client.texts(1).await, ["twice"]);
}
