//! Whichever nodes clients use, they see one broker.

use super::amqp_on_each;
use crate::clients::amqp::{Amqp, DeliveryExt, assert_refused, persistent, table};
use crate::clients::http::Http;
use crate::clients::mqtt::{Hello, Mqtt, PublishExt, message, qos};
use crate::cross::party::{PROTOCOLS, Party};
use crate::cross::replies::{echo, round_trip};
use crate::harness::{Cluster, eventually};
use lapin::BasicProperties;
use lapin::options::QueueDeclareOptions;
use rumqttc::v5::mqttbytes::v5::{LastWill, Packet, PubComp, PubRel, Publish};
use serde_json::json;
use std::collections::HashMap;

#[tokio::test]
async fn definitions_hold_on_every_node_as_soon_as_they_are_answered() {
    let cluster = Cluster::start(3).await;
    users_and_policies(&cluster).await;
    queues_of_each_kind(&cluster).await;
    one_name_declared_twice_at_once(&cluster).await;
}

async fn users_and_policies(cluster: &Cluster) {
    let [first, second, third] = [0, 1, 2].map(|node| Http::guest(cluster.node(node)));
    first.put("users/ann", json!({"password": "her password", "tags": ""})).await;
    second.put("permissions/%2F/ann", json!({"configure": "^ann", "write": ".*", "read": ".*"})).await;
    let uri = format!("amqp://ann:her%20password@{}/%2f", cluster.node(2).amqp());
    let ann = Amqp::connect_to(&uri).await.unwrap();
    assert_refused(ann.sibling().await.try_queue("bob's", table! {}).await, 403, "ann");
    ann.queue("ann's", table! {}).await;

    third.put("policies/%2F/short", json!({"pattern": "^ann", "definition": {"max-length": 2}})).await;
    let [publisher, consumer, _] = amqp_on_each(cluster).await;
    for body in ["a", "b", "c"] {
        publisher.publish_with("", "ann's", body, persistent()).await;
    }
    assert_eq!(consumer.drain("ann's").await, ["b", "c"]);

    first.delete("users/ann").await;
    assert!(Amqp::connect_to(&uri).await.is_err());
    eventually("her connection is closed", async || !ann.connection.status().connected()).await;
}

async fn queues_of_each_kind(cluster: &Cluster) {
    let [owner, publisher, other] = amqp_on_each(cluster).await;
    for (name, durable) in [("durable", true), ("transient", false)] {
        owner
            .queue_declare(name.into(), QueueDeclareOptions { durable, ..Default::default() }, table! {})
            .await
            .unwrap();
        let unlike = table! { "x-max-length" => 1 };
        let options = QueueDeclareOptions { durable, ..Default::default() };
        assert_refused(other.sibling().await.queue_declare(name.into(), options, unlike).await, 406, "x-max-length");
        for body in ["a", "b", "c"] {
            publisher.publish("", name, body).await;
        }
        assert_eq!(other.count(name).await, 3);
        other.get(name).await.unwrap().requeue().await;
        let again = other.get(name).await.unwrap();
        assert_eq!((again.text(), again.redelivered), ("a", true));
        again.acknowledge().await;
        let mut consumer = other.consume(name).await;
        assert_eq!(consumer.texts(2).await, ["b", "c"]);
        publisher.queue_delete(name.into(), Default::default()).await.unwrap();
        assert!(!owner.has_queue(name).await && consumer.try_next().await.is_none());
    }

    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    owner.queue_declare("mine".into(), exclusive, table! {}).await.unwrap();
    assert_refused(other.sibling().await.queue_declare("mine".into(), exclusive, table! {}).await, 405, "exclusive");
    assert_refused(other.sibling().await.try_consume("mine", Default::default(), table! {}).await, 405, "exclusive");
    publisher.publish("", "mine", "private").await;
    assert_eq!(owner.drain("mine").await, ["private"]);
    owner.disconnect().await;
    eventually("it has gone with its owner", async || !other.has_queue("mine").await).await;
}

async fn one_name_declared_twice_at_once(cluster: &Cluster) {
    let clients = amqp_on_each(cluster).await;
    for number in 0..20 {
        let (name, options) =
            (format!("raced-{number}"), QueueDeclareOptions { durable: number % 4 == 3, ..Default::default() });
        let declare_and_publish = async |client: &Amqp| {
            client.queue_declare(name.as_str().into(), options, table! {}).await.unwrap();
            client.publish("", &name, "m").await;
        };
        tokio::join!(declare_and_publish(&clients[0]), declare_and_publish(&clients[1]));
        for client in &clients {
            assert_eq!(client.count(&name).await, 2, "{name}");
        }
    }
}

#[tokio::test]
async fn messages_cross_between_nodes_and_protocols() {
    let cluster = Cluster::start(3).await;
    topics_and_retained_messages(&cluster).await;
    shared_subscriptions(&cluster).await;
    requests_and_replies(&cluster).await;
}

async fn topics_and_retained_messages(cluster: &Cluster) {
    for (node, from) in PROTOCOLS.into_iter().enumerate() {
        let (mut publisher, elsewhere) = (Party::connect(cluster.node(node), from).await, cluster.node((node + 1) % 3));
        for to in PROTOCOLS {
            let key = format!("{from:?}-{to:?}");
            let mut subscriber = Party::listening(elsewhere, to, &key).await;
            publisher.publish(&[from.topic(&key)], &key).await;
            assert_eq!(subscriber.receive().await.text(), key);
        }
        Mqtt::connect(cluster.node(node)).await.retain("state", node.to_string()).await;
        let mut latecomer = Party::connect(elsewhere, from).await;
        latecomer.subscribe("state", true).await;
        assert_eq!(latecomer.receive().await.text(), node.to_string());
    }
    Mqtt::connect(cluster.node(0)).await.retain("state", "").await;
    Mqtt::subscriber(cluster.node(1), "state", 1).await.assert_idle().await;
}

async fn shared_subscriptions(cluster: &Cluster) {
    let member = |node| Mqtt::subscriber(cluster.node(node), "$share/crew/jobs", 1);
    let (mut one, mut other, mut publisher) = (member(0).await, member(1).await, Mqtt::connect(cluster.node(2)).await);
    for job in 0..10 {
        publisher.publish("jobs", 1, job.to_string()).await;
    }
    let (mut jobs, mut taken_along) = (one.texts(5).await, Vec::new());
    for _ in 0..5 {
        taken_along.push(other.unacked().await.text().to_owned());
    }
    other.vanish().await;
    assert_eq!(one.texts(5).await, taken_along);
    jobs.extend(taken_along);
    jobs.sort();
    assert_eq!(jobs, Vec::from_iter((0..10).map(|job| job.to_string())));
}

async fn requests_and_replies(cluster: &Cluster) {
    for from in PROTOCOLS {
        let mut requester = Party::connect(cluster.node(0), from).await;
        let return_address = requester.return_address().await;
        round_trip(cluster.node(1), from, &mut requester, return_address, "request:42").await;
    }
    let requester = Amqp::connect(cluster.node(2)).await;
    for to in PROTOCOLS {
        let (key, channel) = (format!("direct-{to:?}"), requester.sibling().await);
        let mut service = Party::listening(cluster.node(0), to, &key).await;
        let mut replies = channel.consume("amq.rabbitmq.reply-to").await;
        let properties = BasicProperties::default().with_reply_to("amq.rabbitmq.reply-to".into());
        channel.publish_with("amq.topic", &key, &key, properties).await;
        echo(to, &mut service).await;
        assert_eq!(replies.next().await.text(), key);
    }
}

#[tokio::test]
async fn an_mqtt_session_follows_its_client_from_node_to_node() {
    let mut cluster = Cluster::start(3).await;
    let home = cluster.leader_of("mqtt-subscription-deviceqos1").await;
    let [second, third] = [1, 2].map(|step| (home + step) % 3);
    let mut watcher = Mqtt::subscriber(cluster.node(third), "status", 1).await;
    let will = Some(LastWill::new("status", "gone", qos(1), false, None));
    let hello = Hello::persistent("device");
    let mut old = Hello { will, ..hello.clone() }.connect(cluster.node(second)).await;
    old.subscribe("orders", 1).await;
    let mut in_flight = Vec::new();
    for order in ["a", "b", "c"] {
        watcher.publish("orders", 1, order).await;
        in_flight.push(Publish { dup: true, ..old.unacked().await });
    }
    old.acknowledge(&in_flight.remove(1)).await;
    let unreleased = Publish { pkid: 77, ..message("status", 2, "once") };
    old.send(Packet::Publish(unreleased.clone())).await;
    assert!(matches!(old.answer().await, Packet::PubRec(_)));

    let mut new = hello.connect(cluster.node(home)).await;
    assert!(new.session_present);
    assert_eq!(old.closing_reason().await, 0x8E);
    new.publish("status", 1, "back").await;
    assert_eq!(watcher.texts(3).await, ["once", "gone", "back"]);
    assert_eq!([new.unacked().await, new.unacked().await], in_flight[..]);

    cluster.kill(home);
    let mut last = hello.connect(cluster.node(third)).await;
    assert!(last.session_present);
    assert_eq!([last.next().await, last.next().await], in_flight[..]);
    last.send(Packet::Publish(Publish { dup: true, ..unreleased })).await;
    assert!(matches!(last.answer().await, Packet::PubRec(_)));
    last.send(Packet::PubRel(PubRel::new(77, None))).await;
    assert_eq!(last.answer().await, Packet::PubComp(PubComp::new(77, None)));
    last.publish("status", 1, "the end").await;
    assert_eq!(watcher.texts(1).await, ["the end"]);
    watcher.publish("orders", 1, "d").await;
    assert_eq!(last.texts(1).await, ["d"]);
}

#[tokio::test]
async fn a_subscription_to_changing_topics_never_gets_an_old_value_after_a_new_one() {
    const TOPICS: usize = 20;
    let cluster = Cluster::start(3).await;
    let mut publisher = Mqtt::connect(cluster.node(0)).await;
    for topic in 0..TOPICS {
        publisher.retain(&format!("state/{topic}"), "0").await;
    }
    let change = async {
        for value in 1.. {
            let topic = format!("state/{}", value % TOPICS);
            publisher.publish_with(Publish { retain: true, ..message(&topic, 0, value.to_string()) }).await;
        }
    };
    let follow = async {
        for round in 0..12 {
            let hello = if round % 2 == 0 { Hello::clean } else { Hello::persistent };
            let mut subscriber = hello(&format!("panel-{round}")).connect(cluster.node(round % 3)).await;
            subscriber.subscribe("state/+", 0).await;
            let (mut latest, mut retained) = (HashMap::new(), 0);
            while retained < TOPICS {
                let got = subscriber.next().await;
                let value: usize = got.text().parse().unwrap();
                let before = latest.insert(got.topic.clone(), value);
                assert!(!got.retain || before <= Some(value), "{value} came after {before:?}");
                retained += usize::from(got.retain);
            }
            subscriber.unsubscribe("state/+").await;
        }
    };
    tokio::select! { () = change => {}, () = follow => {} }
}

#[tokio::test]
async fn a_retained_value_is_found_right_after_the_node_that_took_it_has_died() {
    let mut cluster = Cluster::start(3).await;
    for node in 0..3 {
        Mqtt::connect(cluster.node(node)).await.retain("state", node.to_string()).await;
        cluster.kill(node);
        assert_eq!(Mqtt::subscriber(cluster.node((node + 1) % 3), "state", 1).await.texts(1).await, [node.to_string()]);
        cluster.restart(node).await;
        assert_eq!(Mqtt::subscriber(cluster.node(node), "state", 1).await.texts(1).await, [node.to_string()]);
    }
}
