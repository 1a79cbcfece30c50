//! Retained messages, delays and dead letters, which the core gives to every protocol.

use super::party::{Field, PROTOCOLS, Party, Protocol, field};
use crate::clients::amqp::{Amqp, DeliveryExt, table};
use crate::harness::Broker;
use std::time::SystemTime;

fn retain(protocol: Protocol) -> Field {
    match protocol {
        Protocol::Amqp => field("headers.x-retain", "bool(true)"),
        Protocol::Mqtt | Protocol::Stomp => field("retain", true),
    }
}

fn retained(protocol: Protocol) -> Field {
    match protocol {
        Protocol::Amqp => field("headers.x-retained", "bool(true)"),
        Protocol::Mqtt => field("retain", true),
        Protocol::Stomp => field("retained", true),
    }
}

/// The bodies that a new subscriber starts with, up to a live message.
async fn starts_with(broker: &Broker, protocol: Protocol, wants_retained: bool) -> Vec<String> {
    let mut subscriber = Party::connect(broker, protocol).await;
    subscriber.subscribe("#", wants_retained).await;
    subscriber.publish(&[protocol.topic("live")], "live").await;
    let mut bodies = Vec::new();
    loop {
        let letter = subscriber.receive().await;
        assert_eq!(letter.fields.contains(&retained(protocol)), letter.text() != "live", "{letter:?}");
        if letter.text() == "live" {
            bodies.sort();
            return bodies;
        }
        bodies.push(letter.text().into());
    }
}

#[tokio::test]
async fn there_is_one_retained_store() {
    let broker = Broker::start();
    let mut publishers = Vec::new();
    for from in PROTOCOLS {
        let mut publisher = Party::connect(&broker, from).await;
        publisher.publish(&[from.topic(&format!("own.{from:?}")), retain(from)], format!("{from:?}")).await;
        publisher.publish(&[from.topic("shared"), retain(from)], format!("last from {from:?}")).await;
        publishers.push((from, publisher));
    }
    for to in PROTOCOLS {
        assert_eq!(starts_with(&broker, to, true).await, ["Amqp", "Mqtt", "Stomp", "last from Stomp"], "{to:?}");
        assert!(starts_with(&broker, to, false).await.is_empty(), "{to:?}");
    }
    for ((from, publisher), other) in publishers.iter_mut().zip(["Mqtt", "Stomp", "Amqp"]) {
        publisher.publish(&[from.topic(&format!("own.{other}")), retain(*from)], "").await;
    }
    for to in PROTOCOLS {
        assert_eq!(starts_with(&broker, to, true).await, ["last from Stomp"], "{to:?}");
    }
}

#[tokio::test]
async fn every_protocol_can_delay_a_message() {
    let broker = Broker::start();
    let mut subscribers = Party::all_listening(&broker, "t").await;
    let in_an_hour = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() + 3_600_000;
    for from in PROTOCOLS {
        let mut publisher = Party::connect(&broker, from).await;
        let delays = [("delay", 3_600_000, "late"), ("time", in_an_hour, "late"), ("delay", 20, "soon")];
        for (kind, millis, body) in delays {
            let delay = field(from.header(&format!("x-opt-delivery-{kind}")), millis);
            publisher.publish(&[from.topic("t"), delay], body).await;
        }
        for (to, subscriber) in &mut subscribers {
            assert_eq!(subscriber.receive().await.text(), "soon", "{from:?} to {to:?}");
        }
    }
    Amqp::connect(&broker).await.await_count("amq.delayed", |count| count == 6).await;
}

#[tokio::test]
async fn a_dead_letter_tells_its_history_to_every_protocol() {
    let broker = Broker::start();
    let mut subscribers = Party::all_listening(&broker, "dead").await;
    let worker = Amqp::connect(&broker).await;
    worker
        .queue("work", table! { "x-dead-letter-exchange" => "amq.topic", "x-dead-letter-routing-key" => "dead" })
        .await;
    worker.bind("work", "amq.topic", "jobs.#").await;
    for from in PROTOCOLS {
        let fields = [from.topic("jobs.print"), field(from.header("own"), "kept")];
        Party::connect(&broker, from).await.publish(&fields, "job").await;
        worker.take("work").await.discard().await;
        for (to, subscriber) in &mut subscribers {
            let letter = subscriber.receive().await;
            let header = |name| letter.get(&to.header(name)).unwrap_or_else(|| panic!("no {name} in {letter:?}"));
            assert_eq!(["own", "x-first-death-reason", "x-last-death-queue"].map(header), ["kept", "rejected", "work"]);
            if *to != Protocol::Amqp {
                let history: serde_json::Value = serde_json::from_str(header("x-death")).unwrap();
                assert!(history[0]["count"] == 1 && history[0]["routing-keys"][0] == "jobs.print", "{history}");
            }
        }
    }
}

#[tokio::test]
async fn a_headers_exchange_reads_the_headers_of_every_protocol() {
    let broker = Broker::start();
    let service = Amqp::connect(&broker).await;
    service.queue("north", table! {}).await;
    service.bind_with("north", "amq.headers", "", table! { "tenant" => "north" }).await.unwrap();
    service
        .exchange_bind("amq.headers".into(), "amq.topic".into(), "#".into(), Default::default(), table! {})
        .await
        .unwrap();
    for from in PROTOCOLS {
        let mut publisher = Party::connect(&broker, from).await;
        for tenant in ["south", "north"] {
            publisher.publish(&[from.topic("t"), field(from.header("tenant"), tenant)], tenant).await;
        }
    }
    assert_eq!(service.drain("north").await, ["north"; 3]);
}
