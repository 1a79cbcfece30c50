//! Messages that are held back before they are routed.

use super::{restart, start};
use crate::clients::amqp::{DeliveryExt, assert_refused, persistent, table, with_headers};
use std::time::{Duration, Instant, SystemTime};

#[tokio::test]
async fn each_form_of_delay_holds_a_message_back() {
    let (_broker, amqp) = start().await;
    amqp.exchange("delayed", "x-delayed-message", table! { "x-delayed-type" => "topic" }).await;
    amqp.bound_queue("q", "delayed", "*").await;
    let mut consumer = amqp.consume("q").await;
    for (exchange, header, as_text) in [
        ("", "x-opt-delivery-delay", false),
        ("", "x-opt-delivery-delay", true),
        ("", "x-opt-delivery-time", false),
        ("", "x-opt-delivery-time", true),
        ("delayed", "x-delay", false),
        ("delayed", "x-delay", true),
    ] {
        let since = Instant::now();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let millis = if header.ends_with("time") { now + 100 } else { 100 };
        let headers = if as_text {
            table! { header => &*millis.to_string() }
        } else {
            table! { header => millis }
        };
        amqp.publish_with(exchange, "q", header, with_headers(headers)).await;
        let delivery = consumer.next().await;
        assert_eq!(
            (delivery.text(), delivery.exchange.as_str(), delivery.routing_key.as_str()),
            (header, exchange, "q")
        );
        assert!(since.elapsed() >= Duration::from_millis(95), "{header}");
    }
}

#[tokio::test]
async fn what_is_due_sooner_overtakes() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    for (body, headers) in [
        ("far", table! { "x-opt-delivery-delay" => 1i64 << 40 }),
        ("past", table! { "x-opt-delivery-time" => 1 }),
        ("not for this exchange", table! { "x-delay" => 600_000 }),
        ("near", table! { "x-opt-delivery-delay" => 20 }),
    ] {
        amqp.publish_with("", "q", body, with_headers(headers)).await;
    }
    assert_eq!(amqp.consume("q").await.texts(3).await, ["past", "not for this exchange", "near"]);
}

#[tokio::test]
async fn a_delayed_message_survives_a_crash() {
    let (mut broker, amqp) = start().await;
    amqp.exchange("delayed", "x-delayed-message", table! { "x-delayed-type" => "direct" }).await;
    amqp.bound_queue("q", "delayed", "k").await;
    for (body, delay) in [("far", 600_000), ("near", 500)] {
        amqp.publish_with("delayed", "k", body, persistent().with_headers(table! { "x-delay" => delay })).await;
    }
    broker.kill();
    let amqp = restart(&mut broker).await;
    assert_eq!(amqp.take("q").await.text(), "near");
    amqp.publish("delayed", "k", "undelayed").await;
    assert_eq!(amqp.drain("q").await, ["undelayed"]);
}

#[tokio::test]
async fn a_delayed_exchange_needs_a_type_to_route_by() {
    let (_broker, amqp) = start().await;
    for arguments in
        [table! {}, table! { "x-delayed-type" => "nope" }, table! { "x-delayed-type" => "x-delayed-message" }]
    {
        assert_refused(
            amqp.sibling().await.try_exchange("x", "x-delayed-message", arguments).await,
            406,
            "x-delayed-type",
        );
    }
}

#[tokio::test]
async fn messages_for_one_moment_keep_their_order() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    let moment = (SystemTime::UNIX_EPOCH.elapsed().unwrap() + Duration::from_secs(1)).as_millis() as i64;
    let properties = with_headers(table! { "x-opt-delivery-time" => moment });
    let bodies: Vec<_> = (0..40).map(|number| number.to_string()).collect();
    for body in &bodies {
        amqp.publish_with("", "q", body, properties.clone()).await;
    }
    // On a slow machine the last ones come after the moment, and may pass those that waited for it.
    let waited = amqp.count("amq.delayed").await as usize;
    let mut arrived = amqp.consume("q").await.texts(bodies.len()).await;
    arrived.retain(|body| bodies[..waited].contains(body));
    assert_eq!(arrived, bodies[..waited]);
}

#[tokio::test]
async fn no_client_can_purge_everybodys_delayed_messages() {
    let (_broker, amqp) = start().await;
    amqp.publish_with("", "q", "later", with_headers(table! { "x-opt-delivery-delay" => 3_600_000 })).await;
    assert_refused(amqp.sibling().await.queue_purge("amq.delayed".into(), Default::default()).await, 403, "reserved");
    assert_eq!(amqp.count("amq.delayed").await, 1);
}
