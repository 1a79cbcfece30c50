//! Where messages go when they are rejected, expire or overflow, and the history that they carry.

use super::{restart, start};
use crate::clients::amqp::{DeliveryExt, Field, persistent, table, with_headers};
use lapin::message::Delivery;
use lapin::types::FieldTable;

/// The `x-death` header, without its times.
fn deaths(delivery: &Delivery) -> Vec<FieldTable> {
    let entries = delivery.header("x-death").unwrap().as_array().unwrap().as_slice().iter();
    let without_time = |entry: &FieldTable| {
        let mut fields = entry.inner().clone();
        assert!(fields.remove("time").unwrap().as_timestamp().unwrap() > 1_700_000_000);
        fields.into()
    };
    entries.map(|entry| without_time(entry.as_field_table().unwrap())).collect()
}

fn death(queue: &str, reason: &str, count: i64) -> FieldTable {
    table! { "queue" => queue, "reason" => reason, "count" => count, "exchange" => "", "routing-keys" => [queue] }
}

/// The arguments of a queue whose dead letters go to another.
fn dying_to(target: &str, mut more: FieldTable) -> FieldTable {
    more.insert("x-dead-letter-exchange".into(), "".into_field());
    more.insert("x-dead-letter-routing-key".into(), target.into_field());
    more
}

#[tokio::test]
async fn a_dead_letter_says_why_and_where_it_died() {
    let (_broker, amqp) = start().await;
    amqp.queue("dead", table! {}).await;
    for (reason, arguments) in [
        ("rejected", table! {}),
        ("expired", table! { "x-message-ttl" => 1 }),
        ("maxlen", table! { "x-max-length" => 0 }),
        ("delivery_limit", table! { "x-delivery-limit" => 0 }),
    ] {
        amqp.queue(reason, dying_to("dead", arguments)).await;
        amqp.publish("", reason, "m").await;
        match reason {
            "rejected" => amqp.take(reason).await.discard().await,
            "delivery_limit" => amqp.take(reason).await.requeue().await,
            _ => {}
        }
        let dead = amqp.take("dead").await;
        assert_eq!((dead.routing_key.as_str(), dead.redelivered), ("dead", false));
        assert_eq!(deaths(&dead), [death(reason, reason, 1)]);
        for end in ["first", "last"] {
            for (part, value) in [("reason", reason), ("queue", reason), ("exchange", "")] {
                assert_eq!(dead.header(&format!("x-{end}-death-{part}")), Some(&value.into_field()));
            }
        }
    }
}

#[tokio::test]
async fn the_history_has_the_expiration_and_the_cc_but_not_the_bcc() {
    let (_broker, amqp) = start().await;
    amqp.bound_queue("dead", "amq.direct", "secret").await;
    amqp.queue("q", table! { "x-dead-letter-exchange" => "amq.direct" }).await;
    let properties = with_headers(table! { "CC" => ["copy"], "BCC" => ["secret"] }).with_expiration("1".into());
    amqp.publish_with("", "q", "", properties).await;
    let mut expected = death("q", "expired", 1);
    expected.insert("routing-keys".into(), ["q", "copy"].into_field());
    expected.insert("original-expiration".into(), "1".into_field());
    assert_eq!(deaths(&amqp.take("dead").await), [expected]);
}

#[tokio::test]
async fn a_retry_loop_goes_on_and_counts_across_a_restart() {
    let (mut broker, mut amqp) = start().await;
    amqp.queue("work", dying_to("wait", table! {})).await;
    amqp.queue("wait", dying_to("work", table! { "x-message-ttl" => 1 })).await;
    amqp.publish_with("", "work", "job", persistent()).await;
    for round in 0..3 {
        amqp.take("work").await.discard().await;
        if round == 1 {
            amqp.count("work").await;
            amqp = restart(&mut broker).await;
        }
    }
    let job = amqp.take("work").await;
    assert_eq!(deaths(&job), [death("wait", "expired", 3), death("work", "rejected", 3)]);
    assert_eq!(job.header("x-first-death-queue"), Some(&"work".into_field()));
    assert_eq!(job.header("x-last-death-queue"), Some(&"wait".into_field()));
}

#[tokio::test]
async fn a_republished_history_goes_on_counting() {
    let (_broker, amqp) = start().await;
    amqp.queue("dead", table! {}).await;
    amqp.queue("q", dying_to("dead", table! {})).await;
    let mut properties = persistent();
    for count in 1..=2 {
        amqp.publish_with("", "q", "job", properties).await;
        amqp.take("q").await.discard().await;
        let dead = amqp.take("dead").await;
        assert_eq!(deaths(&dead), [death("q", "rejected", count)]);
        properties = dead.properties;
    }
}

#[tokio::test]
async fn a_cycle_without_a_rejection_ends() {
    let (_broker, amqp) = start().await;
    amqp.bound_queue("witness", "amq.fanout", "").await;
    amqp.queue("q", table! { "x-max-length" => 0, "x-dead-letter-exchange" => "amq.fanout" }).await;
    amqp.bind("q", "amq.fanout", "").await;
    amqp.publish("", "q", "1").await;
    amqp.publish("", "q", "2").await;
    assert_eq!(amqp.consume("witness").await.texts(2).await, ["1", "2"]);
    assert_eq!(amqp.count("q").await, 0);
}

#[tokio::test]
async fn a_dead_letter_waits_for_room_even_through_a_restart() {
    let (mut broker, amqp) = start().await;
    amqp.queue("dead", table! { "x-max-length" => 1, "x-overflow" => "reject-publish" }).await;
    amqp.queue("q", dying_to("dead", table! {})).await;
    for body in ["1", "2", "3"] {
        amqp.publish_with("", "q", body, persistent()).await;
        amqp.take("q").await.discard().await;
    }
    amqp.await_count("dead", |count| count > 0).await;
    assert_eq!((amqp.count("q").await, amqp.count("dead").await), (0, 1));
    let amqp = restart(&mut broker).await;
    assert_eq!(amqp.consume("dead").await.texts(3).await, ["1", "2", "3"]);
    assert_eq!(amqp.count("q").await, 0);
}

#[tokio::test]
async fn a_missing_dead_letter_exchange_drops_the_message() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! { "x-dead-letter-exchange" => "nope" }).await;
    amqp.publish("", "q", "m").await;
    amqp.take("q").await.discard().await;
    assert_eq!(amqp.count("q").await, 0);
}

#[tokio::test]
async fn letters_for_a_full_queue_hold_back_no_others_and_outlive_their_source() {
    let (mut broker, amqp) = start().await;
    amqp.exchange("dead", "fanout", table! {}).await;
    amqp.queue("narrow", table! { "x-max-length-bytes" => 2, "x-overflow" => "reject-publish" }).await;
    amqp.bind("narrow", "dead", "").await;
    amqp.bound_queue("wide", "dead", "").await;
    amqp.queue("source", table! { "x-message-ttl" => 0, "x-dead-letter-exchange" => "dead" }).await;
    let bodies = ["a", "too long to ever fit", "b"];
    for body in bodies {
        amqp.publish_with("", "source", body, persistent()).await;
    }
    amqp.await_count("wide", |ready| ready == 3).await;
    amqp.await_count("amq.waiting.narrow", |waiting| waiting == 2).await;
    amqp.queue_delete("source".into(), Default::default()).await.unwrap();

    let amqp = restart(&mut broker).await;
    assert_eq!(amqp.consume("narrow").await.texts(3).await, bodies);
    assert_eq!(amqp.drain("wide").await, bodies);
}
