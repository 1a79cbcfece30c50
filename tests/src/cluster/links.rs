//! What passes between nodes, and whom they refuse.

use crate::clients::amqp::{Amqp, persistent, table};
use crate::harness::{Cluster, SECRET};
use memchr::memmem;

#[tokio::test]
async fn the_wire_shows_neither_the_secret_nor_messages() {
    let mut cluster = Cluster::start_proxied(3).await;
    let (queue, body) = (cluster.queue_led_by(1, "confidential").await, "for your eyes only ".repeat(5000));
    let (sender, receiver) = (Amqp::connect(cluster.node(0)).await, Amqp::connect(cluster.node(2)).await);
    sender.queue(&queue, table! {}).await;
    sender.publish_with("", &queue, &body, persistent()).await;
    assert_eq!(receiver.consume(&queue).await.texts(1).await, [body.as_str()]);

    let traffic = cluster.traffic();
    assert!(traffic.len() > 3 * body.len() && memmem::find(&traffic, b"TRIVLINK").is_some());
    for text in [SECRET, "for your eyes only", "confidential"] {
        assert_eq!(memmem::find(&traffic, text.as_bytes()), None, "{text:?} crossed in the clear");
    }
}

#[tokio::test]
async fn a_message_outlasts_one_fault_after_another() {
    let mut cluster = Cluster::start(3).await;
    let client = Amqp::connect(cluster.node(0)).await;
    client.queue("kept", table! {}).await;
    client.publish_with("", "kept", "still here", persistent()).await;
    cluster.wipe(0);
    cluster.node_mut(0).respawn();
    cluster.settle().await;
    cluster.restart(2).await;
    cluster.settle().await;
    cluster.terminate(1);
    assert_eq!(Amqp::connect(cluster.node(0)).await.drain("kept").await, ["still here"]);
}

#[tokio::test]
async fn a_silent_node_is_given_up_and_taken_back() {
    let mut cluster = Cluster::start_proxied(3).await;
    cluster.pause(0);
    cluster.settle().await;
    cluster.resume(0);
    cluster.settle().await;
    cluster.isolate(2);
    cluster.node(2).logs("the link to a node is down").await;
    cluster.heal();
    cluster.settle().await;
}
