//! A node that is cut off from the others, or from some of them.

use super::amqp_on_each;
use super::load::Load;
use crate::clients::amqp::{Amqp, assert_refused, persistent, refusal, table};
use crate::clients::mqtt::{Hello, Mqtt, message};
use crate::clients::stomp::Stomp;
use crate::harness::{Cluster, eventually};
use rumqttc::v5::mqttbytes::v5::{ConnectReturnCode, Packet, PubAckReason};

const CAUSE: &str = "majority";

#[tokio::test]
async fn a_minority_acknowledges_nothing_durable_says_why_and_heals() {
    let mut cluster = Cluster::start_proxied(3).await;
    let queue = cluster.queue_led_by(0, "orders").await;
    let [hopeful, majority, _] = amqp_on_each(&cluster).await;
    majority.bound_queue(&queue, "amq.topic", "orders").await;
    hopeful.publish_with("", &queue, "before", persistent()).await;
    majority.queue("quiet", table! {}).await;
    let lone = cluster.node(0);
    let reader = Amqp::connect(lone).await;
    let mut waiting = reader.consume("quiet").await;
    let (mut listener, mut device) = (Mqtt::subscriber(lone, "chat", 0).await, Mqtt::connect(lone).await);

    cluster.isolate(0);
    let (pending, ()) = tokio::join!(
        hopeful.try_publish("", &queue, "in doubt", persistent()),
        majority.publish_with("", &queue, "meanwhile", persistent()),
    );
    assert!(!pending.is_ok_and(|confirmation| confirmation.is_ack()));
    let (code, text) = refusal(waiting.try_next().await.unwrap());
    assert!(text.contains(CAUSE), "{code} {text}");
    lone.logs("can't reach a majority").await;
    assert_eq!(cluster.status(0).await["has_majority"], false);

    let amqp = Amqp::connect(lone).await;
    assert!(amqp.try_publish("", &queue, "refused", persistent()).await.unwrap().is_nack());
    assert_refused(Amqp::connect(lone).await.try_queue("new", table! {}).await, 506, CAUSE);
    let answer = device.try_publish(message("orders", 1, "refused")).await;
    assert!(
        matches!(&answer, Packet::PubAck(ack) if ack.reason == PubAckReason::ImplementationSpecificError),
        "{answer:?}"
    );
    let (_, answer) = Hello::persistent("device").try_connect(lone).await;
    assert_ne!(answer.code, ConnectReturnCode::Success);
    assert!(answer.properties.unwrap().reason_string.unwrap().contains(CAUSE));
    let headers = [("destination", "/topic/orders"), ("persistent", "true")];
    let answer = Stomp::connect(lone).await.ask("SEND", &headers, "refused").await;
    assert!(answer.command == "ERROR" && answer.text().contains(CAUSE), "{answer:?}");

    let mut newcomer = amqp.subscribe("chat").await;
    device.publish("chat", 0, "among ourselves").await;
    assert_eq!([listener.texts(1).await, newcomer.texts(1).await], [["among ourselves"]; 2]);
    majority.bound_queue("news", "amq.topic", "news").await;

    cluster.heal();
    let is_taken = async || amqp.try_publish("amq.topic", "news", "healed", persistent()).await.unwrap().is_ack();
    eventually("it takes durable work again", is_taken).await;
    cluster.settle().await;
    assert_eq!(majority.drain("news").await, ["healed"]);
    assert_eq!(amqp.drain(&queue).await, ["before", "meanwhile"]);
    majority.publish("amq.topic", "chat", "all together").await;
    assert_eq!([listener.texts(1).await, newcomer.texts(1).await], [["all together"]; 2]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn two_nodes_with_no_link_both_serve_through_the_third() {
    let mut cluster = Cluster::start_proxied(3).await;
    let mut load = Load::start(&mut cluster).await;
    cluster.cut(0, 1);
    cluster.node(1).logs("the link to a node is down").await;
    for node in [0, 1] {
        load.spread_over(&cluster, [node]).await;
    }
    cluster.heal();
    load.verify().await;
}
