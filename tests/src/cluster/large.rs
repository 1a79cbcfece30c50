//! More nodes than a group has members.

use crate::clients::amqp::{Amqp, persistent, table};
use crate::harness::Cluster;
use std::collections::BTreeSet;

#[tokio::test]
async fn seven_nodes_form_and_a_group_without_a_majority_holds_no_other_up() {
    let mut cluster = Cluster::start(7).await;
    let mut groups = Vec::new();
    for name in (0..40).map(|number| format!("queue-{number}")) {
        groups.push((cluster.members_of(&name).await, name));
    }
    let (stricken, lost) = &groups[0];
    let (sound, kept) = groups.iter().find(|(members, _)| members != stricken).unwrap();
    // Three of the one group's five, and at most two of the other's.
    let victims: BTreeSet<_> = stricken.difference(sound).chain(stricken.intersection(sound)).take(3).collect();
    let survivor = (0..7).find(|node| !victims.contains(node)).unwrap();
    let (client, heir) = (Amqp::connect(cluster.node(survivor)).await, Amqp::connect(cluster.node(survivor)).await);
    for (_, queue) in &groups {
        client.queue(queue, table! {}).await;
        client.publish_with("", queue, "first", persistent()).await;
    }
    let mut consumer = client.consume_with_acks(kept, table! {}).await;
    assert_eq!(consumer.texts(1).await, ["first"]);

    victims.into_iter().for_each(|node| cluster.kill(*node));
    let confirmation = client.basic_publish("".into(), lost.as_str().into(), Default::default(), b"", persistent());
    assert!(!confirmation.await.unwrap().await.is_ok_and(|confirmation| confirmation.is_ack()));
    assert_eq!(heir.consume(kept).await.texts(1).await, ["first"]);
}
