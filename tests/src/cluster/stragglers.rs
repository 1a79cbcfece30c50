//! A node that is behind, or has lost one link, must not act on what it last knew.

use super::amqp_on_each;
use crate::clients::amqp::{Amqp, DeliveryExt, persistent, table};
use crate::clients::http::Http;
use crate::clients::mqtt::{Hello, Mqtt};
use crate::harness::{Cluster, eventually};
use lapin::options::{QueueDeclareOptions, QueueDeleteOptions};
use serde_json::json;

const LINK_DOWN: &str = "the link to a node is down";

fn dead_letters_to(target: &str) -> lapin::types::FieldTable {
    table! { "x-dead-letter-exchange" => "", "x-dead-letter-routing-key" => target }
}

#[tokio::test]
async fn a_leader_that_was_paused_neither_expires_messages_nor_revives_users() {
    let mut cluster = Cluster::start(3).await;
    let (awake, paused) = (cluster.leader_of_definitions().await, (cluster.leader_of_definitions().await + 1) % 3);
    let (source, client) = (cluster.queue_led_by(paused, "source").await, Amqp::connect(cluster.node(awake)).await);
    let (operator, late_operator) = (Http::guest(cluster.node(awake)), Http::guest(cluster.node(paused)));
    operator.put("users/former", json!({ "password": "secret", "tags": "administrator" })).await;
    client.queue("dead", table! {}).await;
    client.queue(&source, dead_letters_to("dead")).await;
    let clock = cluster.queue_led_by(awake, "clock").await;
    client.queue(&clock, table! {}).await;
    for queue in [&source, &clock] {
        client.publish_with("", queue, "in time", persistent().with_expiration("8000".into())).await;
    }

    cluster.pause(paused);
    client.take(&source).await.acknowledge().await;
    operator.delete("users/former").await;
    client.await_count(&clock, |ready| ready == 0).await;
    let permission = json!({ "configure": "", "write": "", "read": ".*" });
    let resume = async { cluster.resume(paused) };
    let (answer, ()) = tokio::join!(late_operator.send("PUT", "permissions/%2F/former", permission), resume);

    assert!(answer.status >= 400, "{}", answer.status);
    cluster.settle().await;
    assert_eq!(operator.status("GET", "users/former", "").await, 404);
    assert_eq!(client.count("dead").await, 0);
}

#[tokio::test]
async fn one_broken_link_loses_no_binding_and_no_auto_delete_queue() {
    let mut cluster = Cluster::start_proxied(3).await;
    let leader = cluster.leader_of_definitions().await;
    let (apart, between) = ((leader + 1) % 3, (leader + 2) % 3);
    let (bound, fleeting) = (cluster.queue_led_by(between, "q").await, cluster.queue_led_by(leader, "fleeting").await);
    let clients = amqp_on_each(&cluster).await;
    let (near, far) = (&clients[leader], &clients[apart]);
    near.queue(&bound, table! {}).await;
    let options = QueueDeclareOptions { durable: true, auto_delete: true, ..Default::default() };
    near.queue_declare(fleeting.as_str().into(), options, table! {}).await.unwrap();
    let mut consumer = far.consume(&fleeting).await;

    cluster.cut(leader, apart);
    cluster.cut(apart, leader);
    cluster.node(leader).logs(LINK_DOWN).await;
    near.bind(&bound, "amq.direct", "key").await;
    far.publish_with("amq.direct", "key", "routed", persistent()).await;
    assert_eq!(near.drain(&bound).await, ["routed"]);
    near.publish_with("", &fleeting, "still there", persistent()).await;
    assert_eq!(consumer.texts(1).await, ["still there"]);

    cluster.heal();
    cluster.settle().await;
    cluster.kill(apart);
    eventually("it goes once its consumer is gone for good", async || !near.has_queue(&fleeting).await).await;
}

#[tokio::test]
async fn an_auto_delete_queue_goes_when_its_consumer_dies_with_its_leader_but_outlasts_a_stop_and_an_outage() {
    let mut cluster = Cluster::start(3).await;
    let mut queues = Vec::new();
    for stem in ["never consumed", "through an outage", "through a stop", "through a death"] {
        queues.push(cluster.queue_led_by(0, stem).await);
    }
    let (options, client) = (
        QueueDeclareOptions { durable: true, auto_delete: true, ..Default::default() },
        Amqp::connect(cluster.node(1)).await,
    );
    for queue in &queues {
        client.queue_declare(queue.as_str().into(), options, table! {}).await.unwrap();
    }

    let _consumer = client.consume(&queues[1]).await;
    (0..3).for_each(|node| cluster.pause(node));
    (0..3).for_each(|node| cluster.kill(node));
    (0..3).for_each(|node| cluster.node_mut(node).respawn());
    cluster.settle().await;

    let client = Amqp::connect(cluster.node(2)).await;
    let _consumer = client.consume(&queues[2]).await;
    cluster.terminate(2);
    cluster.restart(2).await;
    cluster.settle().await;

    let clients = amqp_on_each(&cluster).await;
    let _consumer = clients[0].consume(&queues[3]).await;
    cluster.kill(0);
    eventually("it goes with its consumer", async || !clients[1].has_queue(&queues[3]).await).await;
    for queue in &queues[..3] {
        assert!(clients[1].has_queue(queue).await, "{queue}");
    }
}

#[tokio::test]
async fn a_session_has_one_connection_even_on_two_nodes_with_no_link() {
    let mut cluster = Cluster::start_proxied(3).await;
    let home = cluster.leader_of("mqtt-subscription-deviceqos1").await;
    let ([first, second], hello) = ([1, 2].map(|step| (home + step) % 3), Hello::persistent("device"));
    let (mut old, mut sender) = (hello.connect(cluster.node(first)).await, Mqtt::connect(cluster.node(home)).await);
    old.subscribe("orders", 1).await;
    sender.publish("orders", 1, "a").await;
    old.unacked().await;

    cluster.cut(first, second);
    cluster.cut(second, first);
    let mut new = hello.connect(cluster.node(second)).await;
    for order in ["b", "c"] {
        sender.publish("orders", 1, order).await;
    }
    assert_eq!(new.texts(3).await, ["a", "b", "c"]);
    assert_eq!(old.closing_reason().await, 0x8E);
}

#[tokio::test]
async fn the_dead_letters_of_a_deleted_queue_outlast_its_leader() {
    let mut cluster = Cluster::start_proxied(3).await;
    let (source, target) = (cluster.queue_led_by(0, "source").await, cluster.queue_led_by(2, "target").await);
    let client = Amqp::connect(cluster.node(1)).await;
    client.queue(&target, table! {}).await;
    client.queue(&source, dead_letters_to(&target)).await;
    client.publish_with("", &source, "rejected", persistent()).await;
    let delivery = client.take(&source).await;

    cluster.cut(0, 2);
    delivery.discard().await;
    client.queue_delete(source.as_str().into(), QueueDeleteOptions::default()).await.unwrap();
    cluster.kill(0);
    assert_eq!(client.take(&target).await.text(), "rejected");
}
