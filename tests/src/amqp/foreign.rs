//! Messages from other protocols that AMQP can't carry as they are.

use super::start;
use crate::clients::amqp::{DeliveryExt, Field, table, with_headers};
use crate::clients::raw_amqp::{RawAmqp, method};
use crate::clients::stomp::Stomp;

#[tokio::test]
async fn a_long_key_is_cut_between_characters_and_kept_in_a_header() {
    let (broker, amqp) = start().await;
    let mut consumer = amqp.subscribe("#").await;
    let key = "é".repeat(1000);
    Stomp::connect(&broker).await.send(&format!("/topic/{key}"), &[], "body").await;
    let delivery = consumer.next().await;
    assert_eq!((delivery.routing_key.as_str(), delivery.text()), (&*"é".repeat(127), "body"));
    assert_eq!(delivery.header("x-full-routing-key"), Some(&key.into_field()));
}

#[tokio::test]
async fn long_properties_move_to_headers_and_long_names_are_cut() {
    let (broker, amqp) = start().await;
    let mut consumer = amqp.subscribe("k").await;
    let long = "x".repeat(256);
    let names = [format!("{long}1"), format!("{long}2")];
    let headers =
        [("correlation-id", &*long), ("content-type", &long), ("app-id", "fits"), (&names[0], "1"), (&names[1], "2")];
    Stomp::connect(&broker).await.send("/topic/k", &headers, "").await;
    let expected = table! { "x-correlation-id" => &*long, "x-content-type" => &*long, &long[..255] => ["1", "2"] };
    assert_eq!(consumer.next().await.properties, with_headers(expected).with_app_id("fits".into()));
}

#[tokio::test]
async fn a_key_too_large_for_any_frame_still_arrives() {
    let (broker, amqp) = start().await;
    amqp.bound_queue("q", "amq.topic", "#").await;
    Stomp::connect(&broker).await.send(&format!("/topic/{}", "k".repeat(5000)), &[("small", "1")], "body").await;
    let mut raw = RawAmqp::open_tuned(&broker, 4096, 0).await;
    raw.call(1, method!(basic::Get { queue: "q" })).await;
    let left = table! { "small" => "1", "x-dropped-headers" => 1i64 };
    assert_eq!(raw.content().await, (with_headers(left), b"body".to_vec()));
}
