//! Confirms and returns.

use super::{restart, start};
use crate::clients::amqp::{assert_refused, persistent, table};
use crate::clients::raw_amqp::{BODY, RawAmqp, frame, header_frame, method, publish_frames};
use amq_protocol::protocol::{AMQPClass, basic};
use lapin::options::ExchangeDeclareOptions;
use lapin::{BasicProperties, ExchangeKind};

/// Whether each of the first publishes was accepted, and how many frames said so.
async fn read_confirms(raw: &mut RawAmqp, count: usize) -> (Vec<bool>, usize) {
    let (mut accepted, mut frames) = (Vec::new(), 0);
    while accepted.len() < count {
        let (tag, multiple, is_ack) = match raw.method_on(1).await {
            AMQPClass::Basic(basic::AMQPMethod::Ack(ack)) => (ack.delivery_tag, ack.multiple, true),
            AMQPClass::Basic(basic::AMQPMethod::Nack(nack)) => (nack.delivery_tag, nack.multiple, false),
            other => panic!("not a confirm: {other:?}"),
        };
        assert_eq!(multiple, tag as usize > accepted.len() + 1);
        accepted.resize(tag as usize, is_ack);
        frames += 1;
    }
    (accepted, frames)
}

#[tokio::test]
async fn confirms_and_nacks_come_in_order_and_coalesced() {
    let (broker, amqp) = start().await;
    amqp.queue("open", table! {}).await;
    amqp.queue("full", table! { "x-max-length" => 0, "x-overflow" => "reject-publish" }).await;
    let mut raw = RawAmqp::open(&broker).await;
    raw.call(1, method!(confirm::Select)).await;
    let accepted: Vec<_> = (0..300).map(|number| number / 100 != 1).collect();
    let publish = |accepted: &bool| publish_frames(1, if *accepted { "open" } else { "full" }, b"m", persistent());
    raw.write(&accepted.iter().flat_map(publish).collect::<Vec<_>>()).await;
    let (confirms, frames) = read_confirms(&mut raw, 300).await;
    assert_eq!(confirms, accepted);
    assert!(frames < 100, "{frames} frames");
}

#[tokio::test]
async fn an_unroutable_mandatory_message_returns_before_its_confirm() {
    let (broker, _amqp) = start().await;
    let mut raw = RawAmqp::open(&broker).await;
    raw.call(1, method!(confirm::Select)).await;
    raw.write(&publish_frames(1, "nowhere", b"dropped", persistent())).await;
    assert_eq!(raw.method_on(1).await, method!(basic::Ack { delivery_tag: 1u64 }));

    raw.send(1, method!(basic::Publish { exchange: "amq.direct", routing_key: "k", mandatory: true })).await;
    raw.write(&[header_frame(1, 4, persistent()), frame(BODY, 1, b"back")].concat()).await;
    let returned =
        method!(basic::Return { reply_code: 312u16, reply_text: "NO_ROUTE", exchange: "amq.direct", routing_key: "k" });
    assert_eq!(raw.method_on(1).await, returned);
    assert_eq!(raw.content().await, (persistent(), b"back".to_vec()));
    assert_eq!(raw.method_on(1).await, method!(basic::Ack { delivery_tag: 2u64 }));
}

#[tokio::test]
async fn what_precedes_a_close_is_published() {
    let (broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    let mut raw = RawAmqp::open(&broker).await;
    raw.write(&publish_frames(1, "q", b"last words", persistent())).await;
    assert_eq!(raw.call(0, method!(connection::Close)).await, method!(connection::CloseOk));
    assert_eq!(amqp.drain("q").await, ["last words"]);
}

#[tokio::test]
async fn missing_and_internal_exchanges_refuse() {
    let (_broker, amqp) = start().await;
    let internal = ExchangeDeclareOptions { internal: true, ..Default::default() };
    amqp.exchange_declare("x".into(), ExchangeKind::Fanout, internal, table! {}).await.unwrap();
    let publish = async |exchange| amqp.sibling().await.try_publish(exchange, "", "", persistent()).await;
    assert_refused(publish("nope").await, 404, "no exchange 'nope' in vhost '/'");
    assert_refused(publish("x").await, 403, "cannot publish to internal exchange 'x' in vhost '/'");
}

#[tokio::test]
async fn a_confirmed_persistent_message_survives_a_crash_and_a_transient_one_does_not() {
    let (mut broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    for (body, properties) in [("1", persistent()), ("2", BasicProperties::default()), ("3", persistent())] {
        amqp.publish_with("", "q", body, properties).await;
    }
    broker.kill();
    assert_eq!(restart(&mut broker).await.drain("q").await, ["1", "3"]);
}
