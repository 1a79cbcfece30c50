//! A generated reply address needs no topic permission, so it must be good for a reply and nothing else.

use super::*;
use crate::clients::amqp::{table, with_headers};
use crate::clients::mqtt::PublishExt;
use lapin::BasicProperties;

fn request(response_topic: &str) -> Publish {
    let properties = PublishProperties { response_topic: Some(response_topic.into()), ..Default::default() };
    Publish { properties: Some(properties), ..message("requests", 1, "") }
}

#[tokio::test]
async fn a_response_topic_becomes_an_address_only_if_the_requester_may_read_it() {
    let broker = start_with(&["device", "service"]).await;
    permit_topics(&broker, "device", "^requests$", r"^replies\.").await;
    permit_topics(&broker, "service", "", "^requests$").await;
    let service = amqp_as(&broker, "service").await;
    let mut requests = service.subscribe("requests").await;
    let mut device = Hello::clean("").by("device").connect(&broker).await;
    device.subscribe("replies/1", 1).await;
    let mut watcher = Mqtt::subscriber(&broker, "secret", 1).await;

    device.publish_with(request("secret")).await;
    assert_eq!(requests.next().await.properties.reply_to(), &None);

    device.publish_with(request("replies/1")).await;
    let address = requests.next().await.properties.reply_to().clone().unwrap().to_string();
    let spreading = with_headers(table! { "CC" => ["secret"], "BCC" => ["secret"], "x-retain" => true });
    service.publish_with("", &address, "reply", spreading).await;
    service.publish("", &address.replace("replies.1", "secret"), "forged").await;
    assert_eq!(device.next().await.text(), "reply");
    watcher.assert_idle().await;
    Mqtt::subscriber(&broker, "replies/1", 1).await.assert_idle().await;
}

#[tokio::test]
async fn reply_to_becomes_a_topic_only_for_a_queue_that_the_requester_can_reach() {
    let broker = start_with(&["device"]).await;
    permit_topics(&broker, "device", "", "^requests$").await;
    add_user(&broker, "service", ["^own$", "^amq.topic$", "^own$"]).await;
    let mut device = Hello::clean("").by("device").connect(&broker).await;
    device.subscribe("requests", 1).await;
    let service = amqp_as(&broker, "service").await;
    service.queue("own", table! {}).await;
    let mut topic_for = async |queue: &str| {
        service.publish_with("amq.topic", "requests", "", BasicProperties::default().with_reply_to(queue.into())).await;
        device.next().await.given().response_topic
    };

    assert_eq!(topic_for("anothers").await, None);
    let topic = topic_for("own").await.unwrap();
    device.publish(&topic, 1, "reply").await;
    assert_eq!(service.drain("own").await, ["reply"]);
    assert!(!device.may_publish(&format!("{topic}x")).await);
}
