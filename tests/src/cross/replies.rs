//! Request and reply, where each side knows only its own protocol's convention.

use super::party::{Field, Letter, PROTOCOLS, Party, Protocol, field};
use crate::clients::amqp::{Amqp, DeliveryExt};
use crate::harness::Broker;
use lapin::BasicProperties;

fn correlation(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Amqp => "correlation_id",
        Protocol::Mqtt => "correlation_data",
        Protocol::Stomp => "correlation-id",
    }
}

/// Where a reply goes, with the id of its request. AMQP has a header for an id that is not text.
fn reply_fields(protocol: Protocol, request: &Letter) -> Vec<Field> {
    let copy = |from, to| field(to, request.get(from).unwrap_or_else(|| panic!("no {from} in {request:?}")));
    let mut fields = match protocol {
        Protocol::Amqp => vec![field("exchange", ""), copy("reply_to", "routing_key")],
        Protocol::Mqtt => vec![copy("response_topic", "topic")],
        Protocol::Stomp => vec![copy("reply-to", "destination")],
    };
    let is_id = |(name, _): &&Field| name == correlation(protocol) || name == "headers.x-correlation-id";
    fields.extend(request.fields.iter().filter(is_id).cloned());
    fields
}

/// Answers the next request with its own body.
pub async fn echo(protocol: Protocol, service: &mut Party) {
    let request = service.receive().await;
    service.publish(&reply_fields(protocol, &request), &request.body).await;
}

pub async fn round_trip(broker: &Broker, from: Protocol, requester: &mut Party, return_address: Field, id: &str) {
    for to in PROTOCOLS {
        let key = format!("{from:?}-{to:?}");
        let mut service = Party::listening(broker, to, &key).await;
        requester.publish(&[from.topic(&key), return_address.clone(), field(correlation(from), id)], &key).await;
        echo(to, &mut service).await;
        let reply = requester.receive().await;
        assert_eq!((reply.text(), reply.get(correlation(from))), (key.as_str(), Some(id)));
    }
}

#[tokio::test]
async fn a_reply_finds_its_requester_in_every_direction() {
    let broker = Broker::start();
    for from in PROTOCOLS {
        let mut requester = Party::connect(&broker, from).await;
        let return_address = requester.return_address().await;
        round_trip(&broker, from, &mut requester, return_address, "request:42").await;
    }
}

#[tokio::test]
async fn binary_correlation_data_comes_back_as_it_went() {
    let broker = Broker::start();
    let mut device = Party::connect(&broker, Protocol::Mqtt).await;
    let return_address = device.return_address().await;
    round_trip(&broker, Protocol::Mqtt, &mut device, return_address, "0x00FF0A").await;
}

#[tokio::test]
async fn a_page_may_ask_for_its_replies_on_a_topic_or_in_a_queue() {
    for return_address in ["/topic/answers", "/queue/answers"] {
        let broker = Broker::start();
        let mut page = Party::connect(&broker, Protocol::Stomp).await;
        let Party::Stomp(stomp) = &mut page else { unreachable!() };
        stomp.0.subscribe(return_address, &[]).await;
        round_trip(&broker, Protocol::Stomp, &mut page, field("reply-to", return_address), "42").await;
    }
}

#[tokio::test]
async fn direct_reply_to_is_answered_from_every_protocol() {
    let broker = Broker::start();
    let requester = Amqp::connect(&broker).await;
    let mut replies = requester.consume("amq.rabbitmq.reply-to").await;
    for to in PROTOCOLS {
        let key = format!("{to:?}");
        let mut service = Party::listening(&broker, to, &key).await;
        let properties = BasicProperties::default().with_reply_to("amq.rabbitmq.reply-to".into());
        requester.publish_with("amq.topic", &key, &key, properties).await;
        echo(to, &mut service).await;
        assert_eq!(replies.next().await.text(), key);
    }
}
