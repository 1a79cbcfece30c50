//! Consumers that hang, and very many that leave together.

use super::{MIB, expect_service};
use crate::clients::amqp::{Amqp, DeliveryExt, table};
use crate::clients::raw_amqp::{RawAmqp, method, method_frame};
use crate::harness::Broker;
use amq_protocol::protocol::AMQPClass;

const CROWD: u32 = 100_000;

#[tokio::test]
async fn a_consumer_that_does_not_read_loses_its_deliveries_at_its_timeout() {
    let broker = Broker::start();
    let amqp = Amqp::connect(&broker).await;
    amqp.queue("q", table! {}).await;
    // Each is more than the sockets hold, so the first stays half written and the consumer can be told nothing.
    for letter in [b'a', b'b'] {
        amqp.publish("", "q", vec![letter; 15 * MIB]).await;
    }
    let mut deaf = RawAmqp::open(&broker).await;
    deaf.call(1, method!(basic::Consume { queue: "q", arguments: table! { "x-consumer-timeout" => 50 } })).await;
    deaf.method_on(1).await;

    let mut heir = amqp.consume("q").await;
    let (first, second) = (heir.next().await, heir.next().await);
    assert!(first.redelivered && first.text().starts_with('a') && second.text().starts_with('b'));
    assert_eq!(amqp.inspect("q").await.unwrap().consumer_count(), 1);
}

/// Returns once the broker has handled them all. In quadratic time that would be long past the client's patience.
async fn send_all(raw: &mut RawAmqp, requests: impl Iterator<Item = AMQPClass>) {
    raw.write(&requests.flat_map(|request| method_frame(1, request)).collect::<Vec<_>>()).await;
    raw.call(1, method!(queue::Declare { queue: "q", passive: true })).await;
}

#[tokio::test]
async fn a_crowd_of_consumers_leaves_in_any_order_without_stalling_the_broker() {
    for is_single_active in [false, true] {
        let broker = Broker::start();
        let amqp = Amqp::connect(&broker).await;
        amqp.queue("q", table! { "x-single-active-consumer" => is_single_active }).await;
        let mut crowd = RawAmqp::open(&broker).await;
        let consume = |n: u32| method!(basic::Consume { queue: "q", consumer_tag: n.to_string(), nowait: true });
        let cancel = |n: u32| method!(basic::Cancel { consumer_tag: n.to_string(), nowait: true });
        send_all(&mut crowd, (0..CROWD).map(consume)).await;
        let mut last = amqp.consume("q").await;
        assert_eq!(amqp.inspect("q").await.unwrap().consumer_count(), CROWD + 1);

        send_all(&mut crowd, (0..CROWD / 4).chain((CROWD / 2..CROWD).rev()).map(cancel)).await;
        crowd.call(1, method!(channel::Close)).await;
        amqp.publish("", "q", "for the last").await;
        assert_eq!(last.next().await.text(), "for the last");
        assert_eq!(amqp.inspect("q").await.unwrap().consumer_count(), 1);
        expect_service(&broker).await;
    }
}
