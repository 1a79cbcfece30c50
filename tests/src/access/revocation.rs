//! Taking something away acts on live connections.

use super::*;
use crate::clients::amqp::assert_refused;
use crate::clients::mqtt::PublishExt;

const ADMINISTRATIVE_ACTION: u8 = 0x98;

/// Subscribes on each protocol, makes the request, and expects all three to be closed for this reason.
async fn assert_evicts(request: &str, body: Value, reason: &str) {
    let broker = start_with(&["user"]).await;
    let amqp = amqp_as(&broker, "user").await;
    let mut consumer = amqp.subscribe("t").await;
    let mut mqtt = Hello::clean("").by("user").connect(&broker).await;
    mqtt.subscribe("t", 1).await;
    let mut stomp = stomp_as(&broker, "user").await;
    stomp.subscribe("/topic/t", &[]).await;

    administer(&broker, request, body).await;
    assert_refused(consumer.try_next().await.unwrap(), 320, reason);
    assert_eq!(mqtt.closing_reason().await, ADMINISTRATIVE_ACTION);
    assert!(stomp.error().await.text().contains(reason));
    stomp.expect_closed().await;
}

#[tokio::test]
async fn a_deleted_user_is_cut_off() {
    assert_evicts("DELETE users/user", Value::Null, "user 'user' is deleted").await;
}

#[tokio::test]
async fn a_user_who_loses_the_vhost_is_cut_off() {
    assert_evicts("DELETE permissions/%2F/user", Value::Null, "access to vhost '/' refused").await;
}

#[tokio::test]
async fn a_consumer_that_may_no_longer_read_is_cut_off() {
    let permissions = json!({"configure": ".*", "write": ".*", "read": ""});
    assert_evicts("PUT permissions/%2F/user", permissions, "read access to queue").await;
}

#[tokio::test]
async fn a_subscriber_that_loses_the_exchange_is_cut_off_and_cannot_resume() {
    let broker = start_with(&["user"]).await;
    let mut mqtt = Hello::persistent("id").by("user").connect(&broker).await;
    mqtt.subscribe("t", 1).await;
    permit(&broker, "user", [".*", ".*", "^mqtt-"]).await;
    assert_eq!(mqtt.closing_reason().await, ADMINISTRATIVE_ACTION);
    assert_eq!(Hello::persistent("id").by("user").verdict(&broker).await, ConnectReturnCode::NotAuthorized);
    assert_eq!(Hello::clean("id").by("user").verdict(&broker).await, ConnectReturnCode::Success);
}

#[tokio::test]
async fn the_next_publish_is_refused() {
    let broker = start_with(&["user"]).await;
    let amqp = amqp_as(&broker, "user").await;
    let mut mqtt = Hello::clean("").by("user").connect(&broker).await;
    amqp.publish("amq.topic", "t", "").await;
    assert!(mqtt.may_publish("t").await);
    permit(&broker, "user", [".*", "", ".*"]).await;
    assert_refused(amqp.try_publish("amq.topic", "t", "", Default::default()).await, 403, "write access");
    assert!(!mqtt.may_publish("t").await);
}

#[tokio::test]
async fn a_narrowed_topic_permission_also_holds_for_what_is_waiting() {
    let broker = start_with(&["user"]).await;
    let hello = Hello::persistent("id").by("user");
    let mut device = hello.connect(&broker).await;
    device.subscribe("#", 1).await;
    device.disconnect().await;
    let mut guest = Mqtt::connect(&broker).await;
    guest.publish("secret", 1, "waiting").await;
    permit_topics(&broker, "user", "", "^public$").await;
    let mut device = hello.connect(&broker).await;
    guest.publish("secret", 1, "live").await;
    guest.publish("public", 1, "public").await;
    assert_eq!(device.next().await.text(), "public");
}
