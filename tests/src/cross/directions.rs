//! All nine directions.

use super::party::{PROTOCOLS, Party, Protocol, field};
use crate::clients::amqp::{Amqp, DeliveryExt, persistent, table};
use crate::clients::stomp::Stomp;
use crate::harness::Broker;

#[tokio::test]
async fn every_protocol_hears_every_protocol_in_order() {
    let broker = Broker::start();
    let mut subscribers = Party::all_listening(&broker, "#").await;
    let bodies = [b"text".to_vec(), Vec::new(), (0..=255).collect(), b"\0\xCE".repeat(200_000)];
    for from in PROTOCOLS {
        let mut publisher = Party::connect(&broker, from).await;
        for body in &bodies {
            publisher.publish(&[from.topic("plant.oven"), field(from.header("unit"), "°C")], body).await;
        }
        for (to, subscriber) in &mut subscribers {
            for body in &bodies {
                let letter = subscriber.receive().await;
                assert!(letter.body == *body && letter.fields.contains(&to.topic("plant.oven")), "{from:?} to {to:?}");
                assert_eq!(letter.get(&to.header("unit")), Some("°C"), "{from:?} to {to:?}");
            }
        }
    }
}

#[tokio::test]
async fn amqp_and_stomp_share_a_queue_however_it_was_declared() {
    let broker = Broker::start();
    let (service, mut page) = (Amqp::connect(&broker).await, Stomp::connect(&broker).await);
    service.queue_declare("jobs".into(), Default::default(), table! { "x-max-length" => 10 }).await.unwrap();
    page.send("/queue/jobs", &[], "one").await;
    service.publish("", "jobs", "two").await;
    service.take("jobs").await.requeue().await;
    service.await_count("jobs", |ready| ready == 2).await;

    page.subscribe("/queue/jobs", &[]).await;
    let (one, two) = (page.message().await, page.message().await);
    assert_eq!([one.text(), &one["redelivered"], two.text(), &two["redelivered"]], ["one", "true", "two", "false"]);

    service.queue_delete("jobs".into(), Default::default()).await.unwrap();
    assert!(page.error().await.text().contains("deleted"));
}

#[tokio::test]
async fn properties_are_still_converted_after_a_crash() {
    let mut broker = Broker::start();
    let service = Amqp::connect(&broker).await;
    service.bound_queue("kept", "amq.topic", "t").await;
    service.publish_with("amq.topic", "t", "", persistent().with_content_type("from/Amqp".into())).await;
    let mqtt = [Protocol::Mqtt.topic("t"), field("content_type", "from/Mqtt")];
    Party::connect(&broker, Protocol::Mqtt).await.publish(&mqtt, "").await;
    Stomp::connect(&broker).await.send("/topic/t", &[("persistent", "true"), ("content-type", "from/Stomp")], "").await;
    broker.kill();
    broker.restart();

    let mut page = Stomp::connect(&broker).await;
    page.subscribe("/amq/queue/kept", &[("ack", "client")]).await;
    for from in PROTOCOLS {
        assert_eq!(page.message().await["content-type"], format!("from/{from:?}"));
    }
    page.disconnect().await;
    let service = Amqp::connect(&broker).await;
    for from in PROTOCOLS {
        assert_eq!(*service.take("kept").await.properties.content_type(), Some(format!("from/{from:?}").into()));
    }
}

#[tokio::test]
async fn each_message_of_a_backlog_keeps_its_own_properties() {
    let broker = Broker::start();
    let service = Amqp::connect(&broker).await;
    service.queue("backlog", table! {}).await;
    let kinds = ["a", "a", "b", "a", "a", "longer", "b"];
    for kind in kinds {
        service.publish_with("", "backlog", "", persistent().with_type(kind.into())).await;
    }
    let mut page = Stomp::connect(&broker).await;
    page.subscribe("/queue/backlog", &[]).await;
    for kind in kinds {
        assert_eq!(page.message().await.all("type"), [kind]);
    }
}
