//! Nodes that come, go and come back.

use super::amqp_on_each;
use super::load::Load;
use crate::clients::amqp::{Amqp, DeliveryExt, persistent, table};
use crate::clients::http::Http;
use crate::clients::mqtt::Mqtt;
use crate::durability::bulk::{Bulk, expect_all};
use crate::harness::Cluster;
use serde_json::json;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_node_is_added_and_another_removed_under_load() {
    let mut cluster = Cluster::start(3).await;
    let mut load = Load::start(&mut cluster).await;
    let (new, operator) = (cluster.spawn(|launch| launch), Http::guest(cluster.node(1)));
    cluster.node(new).logs("trivium cluster add").await;
    assert!(cluster.node(new).is_starting());
    operator.put(&format!("cluster/nodes/{}", cluster.address(new)), json!({})).await;
    cluster.settle().await;
    load.spread_over(&cluster, 0..4).await;

    operator.delete(&format!("cluster/nodes/{}", cluster.address(0))).await;
    assert!(cluster.node_mut(0).wait().success());
    cluster.settle().await;
    assert_eq!(cluster.status(new).await["nodes"].as_array().unwrap().len(), 3);
    // That leaves a majority only if the new node counts, and the removed one does not.
    cluster.kill(1);
    load.spread_over(&cluster, [2, new]).await;
    load.verify().await;
}

#[tokio::test]
async fn a_wiped_node_gets_a_backlog_that_is_on_disk_and_can_be_its_only_source() {
    // Enough for pages of pages.
    const COUNT: usize = 6000;
    const SIZE: usize = 1000;
    let mut cluster = Cluster::start(3).await;
    let queue = cluster.queue_led_by(0, "backlog").await;
    Amqp::connect(cluster.node(0)).await.queue(&queue, table! {}).await;
    Bulk::connect(cluster.node(0)).await.fill(&queue, 0..COUNT, SIZE).await;
    Mqtt::connect(cluster.node(1)).await.retain("state", "kept").await;

    let old_id = cluster.status(0).await["node"].clone();
    cluster.wipe(0);
    cluster.restart(0).await;
    cluster.settle().await;
    assert_ne!(cluster.status(0).await["node"], old_id);

    // Node 2 misses a message, so with node 1 gone only the new copy can lead.
    cluster.terminate(2);
    Bulk::connect(cluster.node(0)).await.fill(&queue, COUNT..COUNT + 1, SIZE).await;
    cluster.kill(1);
    cluster.kill(0);
    [0, 2].into_iter().for_each(|node| cluster.node_mut(node).respawn());
    cluster.settle().await;
    expect_all(cluster.node(0), &queue, 0..=COUNT, SIZE).await;
    assert_eq!(Mqtt::subscriber(cluster.node(0), "state", 1).await.texts(1).await, ["kept"]);
}

#[tokio::test]
async fn a_node_that_was_away_learns_what_came_and_went() {
    let mut cluster = Cluster::start(3).await;
    let (amqp, operator) = (Amqp::connect(cluster.node(0)).await, Http::guest(cluster.node(0)));
    let (reborn, late) = (cluster.queue_led_by(2, "reborn").await, cluster.queue_led_by(2, "late").await);
    let user = json!({"password": "a password", "tags": "management"});
    operator.put("users/leaver", user.clone()).await;
    for queue in ["gone", "unbound", &reborn] {
        amqp.bound_queue(queue, "amq.topic", "news").await;
    }
    amqp.publish_with("amq.topic", "news", "old", persistent()).await;
    let mut device = Mqtt::connect(cluster.node(0)).await;
    device.retain("state/dropped", "old").await;

    cluster.kill(2);
    operator.delete("users/leaver").await;
    operator.put("users/joiner", user).await;
    amqp.queue("fleeting", table! {}).await;
    for queue in ["gone", "fleeting", &reborn] {
        amqp.queue_delete(queue.into(), Default::default()).await.unwrap();
    }
    amqp.queue_unbind("unbound".into(), "amq.topic".into(), "news".into(), table! {}).await.unwrap();
    for queue in [&reborn, &late] {
        amqp.bound_queue(queue, "amq.topic", "news").await;
    }
    amqp.publish_with("amq.topic", "news", "missed", persistent()).await;
    device.retain("state/dropped", "").await;
    device.retain("state/added", "new").await;
    let mut subscriber = amqp.subscribe("news").await;

    // All of it holds from the moment that the node is ready.
    cluster.restart(2).await;
    let back = Amqp::connect(cluster.node(2)).await;
    back.publish_with("amq.topic", "news", "fresh", persistent()).await;
    for (name, status) in [("leaver", 401), ("joiner", 200)] {
        assert_eq!(Http::login(cluster.node(2), name, "a password").status("GET", "whoami", "").await, status);
    }
    assert!(!back.has_queue("gone").await && !back.has_queue("fleeting").await);
    assert_eq!(subscriber.texts(1).await, ["fresh"]);
    let mut latecomer = Mqtt::subscriber(cluster.node(2), "state/#", 1).await;
    assert_eq!(latecomer.texts(1).await, ["new"]);
    latecomer.assert_idle().await;
    cluster.settle().await;
    assert_eq!(back.drain("unbound").await, ["old"]);
    for queue in [&reborn, &late] {
        assert_eq!(back.drain(queue).await, ["missed", "fresh"]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_rolling_restart_loses_nothing_and_marks_only_what_was_delivered() {
    let mut cluster = Cluster::start(3).await;
    let (mut queues, mut holders) = (Vec::new(), Vec::new());
    for (node, client) in amqp_on_each(&cluster).await.into_iter().enumerate() {
        let queue = cluster.queue_led_by(node, "waiting").await;
        client.queue(&queue, table! {}).await;
        for body in ["delivered", "untouched"] {
            client.publish_with("", &queue, body, persistent()).await;
        }
        holders.push((client.get(&queue).await, client));
        queues.push(queue);
    }
    let mut load = Load::start(&mut cluster).await;
    for node in 0..3 {
        cluster.restart(node).await;
        cluster.settle().await;
        load.flows().await;
    }
    load.verify().await;
    let client = Amqp::connect(cluster.node(0)).await;
    for queue in &queues {
        for expected in [("delivered", true), ("untouched", false)] {
            let delivery = client.get(queue).await.unwrap();
            assert_eq!((delivery.text(), delivery.redelivered), expected, "{queue}");
        }
    }
}
