//! Length limits and priorities.

use super::{restart, start};
use crate::clients::amqp::{Amqp, DeliveryExt, persistent, table};

/// Whether each was accepted.
async fn offer<const N: usize>(amqp: &Amqp, queue: &str, bodies: [&str; N]) -> Vec<bool> {
    let mut accepted = Vec::new();
    for body in bodies {
        accepted.push(amqp.try_publish("", queue, body, persistent()).await.unwrap().is_ack());
    }
    accepted
}

#[tokio::test]
async fn each_overflow_mode_keeps_the_limit_also_after_a_restart() {
    let (mut broker, amqp) = start().await;
    let cases: [(&str, bool, [&str; 2], &[&str]); 3] = [
        ("drop-head", true, ["2", "3"], &["1"]),
        ("reject-publish", false, ["1", "2"], &[]),
        ("reject-publish-dlx", false, ["1", "2"], &["3"]),
    ];
    amqp.bound_queue("dead", "amq.fanout", "").await;
    for (mode, ..) in cases {
        let arguments = table! { "x-max-length" => 2, "x-overflow" => mode, "x-dead-letter-exchange" => "amq.fanout" };
        amqp.queue(mode, arguments).await;
        assert_eq!(offer(&amqp, mode, ["1", "2"]).await, [true, true]);
    }
    let amqp = restart(&mut broker).await;
    for (mode, is_accepted, kept, dead) in cases {
        assert_eq!(offer(&amqp, mode, ["3"]).await, [is_accepted], "{mode}");
        assert_eq!(amqp.drain(mode).await, kept, "{mode}");
        amqp.await_count("dead", |count| count as usize == dead.len()).await;
        assert_eq!(amqp.drain("dead").await, dead, "{mode}");
    }
}

#[tokio::test]
async fn the_byte_limit_counts_bodies() {
    let (_broker, amqp) = start().await;
    amqp.queue("drops", table! { "x-max-length-bytes" => 6 }).await;
    offer(&amqp, "drops", ["aaa", "bb", "c", "dddd"]).await;
    assert_eq!(amqp.drain("drops").await, ["c", "dddd"]);
    amqp.queue("rejects", table! { "x-max-length-bytes" => 6, "x-overflow" => "reject-publish" }).await;
    assert_eq!(offer(&amqp, "rejects", ["aaa", "bbbb", "ccc", "d"]).await, [true, false, true, false]);
}

#[tokio::test]
async fn unacked_messages_do_not_count() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! { "x-max-length" => 1, "x-overflow" => "reject-publish" }).await;
    offer(&amqp, "q", ["1"]).await;
    let held = amqp.take("q").await;
    assert_eq!(offer(&amqp, "q", ["2", "3"]).await, [true, false]);
    held.requeue().await;
    assert_eq!(amqp.drain("q").await, ["1", "2"]);
}

#[tokio::test]
async fn a_refusal_by_one_queue_nacks_while_the_others_keep_their_copies() {
    let (_broker, amqp) = start().await;
    amqp.bound_queue("open", "amq.fanout", "").await;
    amqp.queue("full", table! { "x-max-length" => 0, "x-overflow" => "reject-publish" }).await;
    amqp.bind("full", "amq.fanout", "").await;
    assert!(amqp.try_publish("amq.fanout", "", "m", persistent()).await.unwrap().is_nack());
    assert_eq!(amqp.drain("open").await, ["m"]);
}

#[tokio::test]
async fn higher_priorities_go_first_also_after_a_requeue_and_a_restart() {
    let (mut broker, amqp) = start().await;
    amqp.queue("q", table! { "x-max-priority" => 5 }).await;
    amqp.queue("plain", table! {}).await;
    for queue in ["q", "plain"] {
        for (body, priority) in [("0", 0), ("3a", 3), ("5", 5), ("9", 9), ("3b", 3)] {
            amqp.publish_with("", queue, body, persistent().with_priority(priority)).await;
        }
    }
    amqp.take("q").await.requeue().await;
    assert_eq!(amqp.take("q").await.text(), "5");
    let amqp = restart(&mut broker).await;
    assert_eq!(amqp.drain("q").await, ["5", "9", "3a", "3b", "0"]);
    assert_eq!(amqp.drain("plain").await, ["0", "3a", "5", "9", "3b"]);
}
