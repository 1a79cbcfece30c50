//! What is particular to MQTT, as it meets the other protocols.

use super::party::{Party, Protocol, field};
use crate::clients::amqp::{Amqp, table};
use crate::clients::mqtt::{Hello, Mqtt, PublishExt, message, qos};
use crate::harness::Broker;
use rumqttc::v5::mqttbytes::v5::{LastWill, Packet, PubAckReason};

const CONNECT_3_1_1: &str = "100d 00044d515454 04 02 0000 000161";

#[tokio::test]
async fn no_header_disturbs_an_old_client_or_a_persistent_session() {
    let broker = Broker::start();
    let mut old = Mqtt::open(&broker).await;
    old.exchange(&format!("{CONNECT_3_1_1} 8206 0001 000174 00"), "20020000 9003000100").await;
    let mut away = Hello::persistent("away").connect(&broker).await;
    away.subscribe("t", 1).await;
    away.disconnect().await;

    let fields = [Protocol::Amqp.topic("t"), field("headers.price", "decimal(19.90)")];
    Party::connect(&broker, Protocol::Amqp).await.publish(&fields, "x").await;
    old.exchange("", "3004 000174 78").await;
    let delivered = Hello::persistent("away").connect(&broker).await.next().await;
    assert_eq!((delivered.user_property("price"), delivered.qos), (Some("19.90"), qos(1)));
}

#[tokio::test]
async fn a_will_and_a_qos_2_message_reach_every_protocol() {
    let broker = Broker::start();
    let mut subscribers = Party::all_listening(&broker, "status").await;
    let will = Some(LastWill::new("status", "gone", qos(1), false, None));
    let mut device = Hello { will, ..Hello::clean("device") }.connect(&broker).await;
    device.publish("status", 2, "here").await;
    device.vanish().await;
    for (to, subscriber) in &mut subscribers {
        assert_eq!([subscriber.receive().await.text(), subscriber.receive().await.text()], ["here", "gone"], "{to:?}");
    }
}

#[tokio::test]
async fn a_shared_subscription_divides_what_other_protocols_publish() {
    let broker = Broker::start();
    let filter = "$share/workers/jobs/+";
    let mut members = [Mqtt::subscriber(&broker, filter, 1).await, Mqtt::subscriber(&broker, filter, 1).await];
    for from in [Protocol::Amqp, Protocol::Stomp] {
        Party::connect(&broker, from).await.publish(&[from.topic("jobs.print")], format!("{from:?}")).await;
    }
    let mut bodies = Vec::new();
    for member in &mut members {
        bodies.extend(member.texts(1).await);
        member.assert_idle().await;
    }
    bodies.sort();
    assert_eq!(bodies, ["Amqp", "Stomp"]);
}

#[tokio::test]
async fn a_device_learns_that_a_full_queue_refused_its_message() {
    let broker = Broker::start();
    let service = Amqp::connect(&broker).await;
    service.queue("full", table! { "x-max-length" => 0, "x-overflow" => "reject-publish" }).await;
    service.bind("full", "amq.topic", "t").await;

    let answer = Mqtt::connect(&broker).await.try_publish(message("t", 1, "x")).await;
    assert!(
        matches!(&answer, Packet::PubAck(ack) if ack.reason == PubAckReason::ImplementationSpecificError),
        "{answer:?}"
    );

    // Before version 5 a refusal can only be told by closing the connection.
    let mut old = Mqtt::open(&broker).await;
    old.exchange(&format!("{CONNECT_3_1_1} 3206 000174 0001 78"), "20020000").await;
    assert!(old.rest().await.is_empty());
}
