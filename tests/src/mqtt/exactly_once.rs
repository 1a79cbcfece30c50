//! QoS 2, interrupted at each step by a lost connection or a crash.

use super::duplicate;
use crate::clients::mqtt::{Hello, Mqtt, PublishExt, message};
use crate::harness::Broker;
use rumqttc::v5::mqttbytes::v5::{Packet, PubComp, PubRec, PubRel, Publish, PublishProperties};
use std::time::Duration;

/// Ends the client's connection, by a crash or not, and resumes its session.
async fn interrupt(broker: &mut Broker, client: Mqtt, hello: &Hello, by_crash: bool) -> Mqtt {
    if by_crash {
        broker.kill();
        broker.restart();
    } else {
        client.vanish().await;
    }
    let client = hello.connect(broker).await;
    assert!(client.session_present);
    client
}

async fn expect(client: &mut Mqtt, sent: Packet, answer: Packet) {
    client.send(sent).await;
    assert_eq!(client.packet().await, answer);
}

fn pubrec(id: u16) -> Packet {
    Packet::PubRec(PubRec::new(id, None))
}

fn pubrel(id: u16) -> Packet {
    Packet::PubRel(PubRel::new(id, None))
}

fn pubcomp(id: u16) -> Packet {
    Packet::PubComp(PubComp::new(id, None))
}

#[tokio::test]
async fn a_publish_that_is_sent_again_is_taken_once() {
    for by_crash in [false, true] {
        let mut broker = Broker::start();
        let (sender, receiver) = (Hello::persistent("sender"), Hello::persistent("receiver"));
        let mut subscriber = receiver.connect(&broker).await;
        subscriber.subscribe("t", 2).await;
        subscriber.disconnect().await;

        let first = Publish { pkid: 5, ..message("t", 2, "first") };
        let mut client = sender.connect(&broker).await;
        expect(&mut client, Packet::Publish(first.clone()), pubrec(5)).await;
        client = interrupt(&mut broker, client, &sender, by_crash).await;
        expect(&mut client, Packet::Publish(duplicate(&first)), pubrec(5)).await;
        expect(&mut client, pubrel(5), pubcomp(5)).await;
        client = interrupt(&mut broker, client, &sender, by_crash).await;
        expect(&mut client, Packet::Publish(Publish { pkid: 5, ..message("t", 2, "second") }), pubrec(5)).await;

        let mut subscriber = receiver.connect(&broker).await;
        assert_eq!(subscriber.texts(2).await, ["first", "second"]);
        subscriber.assert_idle().await;
    }
}

#[tokio::test]
async fn a_delivery_resumes_at_the_step_that_it_had_reached() {
    for by_crash in [false, true] {
        let mut broker = Broker::start();
        let hello = Hello::persistent("receiver");
        let mut client = hello.connect(&broker).await;
        client.subscribe("t", 2).await;
        let mut publisher = Mqtt::connect(&broker).await;
        publisher.publish("t", 2, "first").await;
        publisher.publish("t", 2, "second").await;
        let (first, second) = (client.unacked().await, client.unacked().await);
        expect(&mut client, pubrec(first.pkid), pubrel(first.pkid)).await;

        client = interrupt(&mut broker, client, &hello, by_crash).await;
        assert_eq!(client.packet().await, pubrel(first.pkid));
        assert_eq!(client.unacked().await, duplicate(&second));
        client.send(pubcomp(first.pkid)).await;
        expect(&mut client, pubrec(second.pkid), pubrel(second.pkid)).await;

        client = interrupt(&mut broker, client, &hello, by_crash).await;
        assert_eq!(client.packet().await, pubrel(second.pkid));
        client.assert_idle().await;
    }
}

#[tokio::test]
async fn a_message_fills_the_window_until_its_pubcomp() {
    let broker = Broker::start();
    let mut client = Hello::clean("").with(|asked| asked.receive_maximum = Some(1)).connect(&broker).await;
    client.subscribe("t", 2).await;
    let mut publisher = Mqtt::connect(&broker).await;
    publisher.publish("t", 2, "first").await;
    publisher.publish("t", 2, "second").await;
    let id = client.unacked().await.pkid;
    expect(&mut client, pubrec(id), pubrel(id)).await;
    client.assert_idle().await;
    client.send(pubcomp(id)).await;
    assert_eq!(client.unacked().await.text(), "second");
}

#[tokio::test]
async fn the_id_of_a_message_that_expired_in_flight_is_released() {
    let broker = Broker::start();
    let hello = Hello::persistent("receiver");
    let mut client = hello.connect(&broker).await;
    client.subscribe("t", 2).await;
    let mut publisher = Mqtt::connect(&broker).await;
    let properties = Some(PublishProperties { message_expiry_interval: Some(2), ..Default::default() });
    publisher.publish_with(Publish { properties, ..message("t", 2, "brief") }).await;
    let id = client.unacked().await.pkid;
    client.vanish().await;
    tokio::time::sleep(Duration::from_millis(2100)).await;
    publisher.publish("t", 2, "lasting").await;

    let mut client = hello.connect(&broker).await;
    assert_eq!(client.answer().await, pubrel(id));
    assert_eq!(client.unacked().await.text(), "lasting");
}

#[tokio::test]
async fn an_ack_of_the_wrong_kind_is_a_protocol_error() {
    let broker = Broker::start();
    let mut client = Mqtt::subscriber(&broker, "t", 2).await;
    client.publish("t", 2, "").await;
    let id = client.unacked().await.pkid;
    client.send(pubcomp(id)).await;
    assert_eq!(client.closing_reason().await, 0x82);
}
