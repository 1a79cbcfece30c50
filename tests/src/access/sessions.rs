//! An MQTT session belongs to the user who began it.

use super::*;
use crate::clients::amqp::{assert_refused, table};
use crate::clients::mqtt::PublishExt;
use ConnectReturnCode::{NotAuthorized, Success};

const QUEUE: &str = "mqtt-subscription-idqos1";

async fn assert_closed_to_others(broker: &Broker) {
    for hello in [Hello::clean("id"), Hello::persistent("id")] {
        assert_eq!(hello.by("other").verdict(broker).await, NotAuthorized);
    }
    let other = amqp_as(broker, "other").await;
    let theirs = "belongs to another user's session";
    assert_refused(other.sibling().await.try_consume(QUEUE, Default::default(), table! {}).await, 403, theirs);
    assert_refused(other.sibling().await.queue_purge(QUEUE.into(), Default::default()).await, 403, theirs);
    assert_refused(other.queue_delete(QUEUE.into(), Default::default()).await, 403, theirs);
}

#[tokio::test]
async fn another_user_can_neither_take_nor_clear_it() {
    let mut broker = start_with(&["owner", "other"]).await;
    let hello = Hello::persistent("id").by("owner");
    let mut owner = hello.connect(&broker).await;
    owner.subscribe("t", 1).await;
    assert_closed_to_others(&broker).await;
    owner.ping().await;
    owner.disconnect().await;

    Mqtt::connect(&broker).await.publish("t", 1, "kept").await;
    assert_closed_to_others(&broker).await;
    broker.restart();
    assert_closed_to_others(&broker).await;
    assert_eq!(hello.connect(&broker).await.next().await.text(), "kept");
}

#[tokio::test]
async fn an_administrator_can_free_the_client_id() {
    let broker = start_with(&["owner", "other"]).await;
    Hello::persistent("id").by("owner").connect(&broker).await.disconnect().await;
    Amqp::connect(&broker).await.queue_delete(QUEUE.into(), Default::default()).await.unwrap();
    assert_eq!(Hello::persistent("id").by("other").verdict(&broker).await, Success);
}

#[tokio::test]
async fn another_users_queue_is_not_taken_for_the_session() {
    let broker = start_with(&["owner", "other"]).await;
    amqp_as(&broker, "other").await.queue(QUEUE, table! {}).await;
    assert_eq!(Hello::persistent("id").by("owner").verdict(&broker).await, NotAuthorized);
}

#[tokio::test]
async fn only_its_own_user_cancels_a_delayed_will() {
    let broker = start_with(&["other"]).await;
    add_user(&broker, "owner", ["", "^amq.topic$", ""]).await;
    let guest = Amqp::connect(&broker).await;
    Hello::clean("id").by("owner").leaving("status", 3600).connect(&broker).await.vanish().await;
    assert_eq!(Hello::clean("id").by("other").verdict(&broker).await, NotAuthorized);
    let deleted = amqp_as(&broker, "other").await.queue_delete("mqtt-will-id".into(), Default::default()).await;
    assert_refused(deleted, 403, "another user's");
    assert!(guest.has_queue("mqtt-will-id").await);

    Hello::clean("id").by("owner").connect(&broker).await;
    assert!(!guest.has_queue("mqtt-will-id").await);
}

#[tokio::test]
async fn a_device_that_only_publishes_needs_no_queue() {
    let broker = Broker::start();
    add_user(&broker, "sensor", ["", "^amq.topic$", ""]).await;
    let mut watcher = Mqtt::subscriber(&broker, "t", 2).await;
    let (mut sensor, answer) = Hello::persistent("id").by("sensor").try_connect(&broker).await;
    assert_eq!((answer.code, answer.properties.unwrap().session_expiry_interval), (Success, Some(0)));
    for level in 0..=2 {
        sensor.publish("t", level, "reading").await;
        assert_eq!(watcher.next().await.text(), "reading");
    }
}

#[tokio::test]
async fn a_group_that_is_now_barred_does_not_lock_a_session_out() {
    let broker = start_with(&["owner"]).await;
    let mut owner = Hello::persistent("id").by("owner").connect(&broker).await;
    owner.subscribe("$share/group/t", 1).await;
    owner.disconnect().await;
    permit_topics(&broker, "owner", "", "^other$").await;
    for hello in [Hello::persistent("id"), Hello::clean("id")] {
        hello.by("owner").connect(&broker).await.disconnect().await;
    }
}
