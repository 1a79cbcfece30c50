use super::{column, start};
use crate::clients::amqp::{Amqp, DeliveryExt};
use crate::clients::http::Http;
use crate::clients::mqtt::{Hello, Mqtt};
use serde_json::json;

#[tokio::test]
async fn a_published_message_keeps_its_properties_through_a_crash() {
    let (mut broker, api) = start();
    api.put("queues/%2F/q", json!({"durable": true})).await;
    let properties = json!({"delivery_mode": 2, "type": "t", "expiration": "900000", "headers": {"n": [1, true]}});
    let message =
        json!({"routing_key": "q", "payload": "/w==", "payload_encoding": "base64", "properties": properties});
    assert_eq!(api.post("exchanges/%2F//publish", &message).await["routed"], true);
    assert_eq!(api.post("exchanges/%2F/amq.direct/publish", &message).await["routed"], false);
    broker.kill();
    broker.restart();
    let got = Http::guest(&broker).post("queues/%2F/q/get", json!({"count": 5, "ackmode": "ack_requeue_true"})).await;
    assert_eq!((column(&got, "payload"), &got[0]["properties"]), (vec!["/w=="], &properties));
    let delivery = Amqp::connect(&broker).await.take("q").await;
    assert_eq!((&*delivery.data, delivery.properties.kind().as_ref().unwrap().as_str()), (&[255][..], "t"));
}

#[tokio::test]
async fn dead_letters_are_browsed_replayed_moved_and_deleted() {
    let (broker, api) = start();
    api.put("queues/%2F/dead", json!({})).await;
    api.put(
        "queues/%2F/work",
        json!({"arguments": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}}),
    )
    .await;
    let amqp = Amqp::connect(&broker).await;
    for body in ["1", "2", "3", "4"] {
        amqp.publish("", "work", body).await;
        amqp.take("work").await.discard().await;
    }
    amqp.await_count("dead", |count| count == 4).await;
    let page = api.get("queues/%2F/dead/messages?offset=1&count=2").await;
    assert_eq!((column(&page["items"], "payload"), &page["total_count"]), (vec!["2", "3"], &json!(4)));

    let nowhere = json!({"all": true, "queue": "missing"});
    api.send("POST", "queues/%2F/dead/messages/move", nowhere).await.assert_refused(404, "no queue 'missing'");
    api.send("POST", "queues/%2F/dead/messages/delete", "{}").await.assert_refused(400, "one of ids");
    api.post("queues/%2F/dead/messages/replay", json!({"ids": [page["items"][1]["id"]]})).await;
    api.post("queues/%2F/dead/messages/delete", json!({"count": 1})).await;
    assert_eq!(api.post("queues/%2F/dead/messages/move", json!({"all": true, "queue": "work"})).await["count"], 2);
    assert_eq!(amqp.drain("work").await, ["3", "2", "4"]);
}

#[tokio::test]
async fn retained_and_delayed_messages_are_listed_and_deleted() {
    let (broker, api) = start();
    let mut device = Mqtt::connect(&broker).await;
    assert_eq!(api.get("delayed/%2F").await["total_count"], 0);
    device.retain("a/1.5", "x").await;
    device.retain("b/", "y").await;
    device.publish("$delayed/3600/later", 1, "z").await;
    assert_eq!(api.get("retained/%2F?count=1").await["next"], "a/1.5");
    assert_eq!(column(&api.get("retained/%2F?after=a/1.5").await["items"], "topic"), ["b/"]);
    api.delete("retained/%2F/b/").await;
    assert_eq!(column(&api.get("retained/%2F?filter=%2B/%23").await["items"], "payload"), ["x"]);
    assert_eq!(column(&api.get("delayed/%2F").await["items"], "routing_key"), ["later"]);
    assert_eq!(api.post("delayed/%2F/delete", json!({"all": true})).await["count"], 1);
}

#[tokio::test]
async fn a_deleted_session_is_not_resumed() {
    let (broker, api) = start();
    let mut device = Hello::persistent("meter").connect(&broker).await;
    device.subscribe("a/+", 1).await;
    let session = &api.get("sessions").await[0];
    assert_eq!((&session["name"], &session["subscriptions"]), (&json!("meter"), &json!([{"filter": "a/+", "qos": 1}])));
    api.delete("sessions/%2F/meter").await;
    assert!(device.closing_reason().await >= 0x80);
    assert!(!Hello::persistent("meter").connect(&broker).await.session_present);
}

#[tokio::test]
async fn only_an_administrator_reaches_around_topic_permissions() {
    let (broker, api) = start();
    api.put("users/m", json!({"password": "m", "tags": "management"})).await;
    api.put("permissions/%2F/m", json!({"configure": ".*", "write": ".*", "read": ".*"})).await;
    let mut device = Hello::persistent("lock").connect(&broker).await;
    device.subscribe("door/#", 1).await;
    device.publish("$delayed/600/door/code", 1, "4711").await;
    device.disconnect().await;

    let (manager, session) = (Http::login(&broker, "m", "m"), "mqtt-subscription-lockqos1");
    manager.put("queues/%2F/own", json!({})).await;
    let into_session = json!({"all": true, "queue": session}).to_string();
    for (method, path, body) in [
        ("GET", &*format!("queues/%2F/{session}/messages"), ""),
        ("GET", "delayed/%2F", ""),
        ("POST", "delayed/%2F/delete", r#"{"all": true}"#),
        ("POST", "queues/%2F/own/messages/move", &into_session),
        ("DELETE", "sessions/%2F/lock", ""),
    ] {
        assert_eq!(manager.status(method, path, body).await, 401, "{method} {path}");
        assert!(api.status(method, path, body).await < 300, "{method} {path}");
    }
}
