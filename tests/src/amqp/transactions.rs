//! Publishes and acks that take effect together.

use super::{restart, start};
use crate::clients::amqp::{Amqp, DeliveryExt, assert_refused, persistent, table};
use crate::clients::raw_amqp::{RawAmqp, header_frame, method, publish_frames};
use lapin::Channel;

async fn transactional(amqp: &Amqp) -> Amqp {
    let channel = amqp.connection.create_channel().await.unwrap();
    channel.tx_select().await.unwrap();
    Amqp { channel, connection: amqp.connection.clone() }
}

async fn stage(channel: &Channel, queue: &str, body: &str) {
    channel.basic_publish("".into(), queue.into(), Default::default(), body.as_bytes(), persistent()).await.unwrap();
}

#[tokio::test]
async fn publishes_wait_for_the_commit_and_a_rollback_forgets_them() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    let tx = transactional(&amqp).await;
    stage(&tx, "q", "forgotten").await;
    tx.tx_rollback().await.unwrap();
    stage(&tx, "q", "1").await;
    stage(&tx, "q", "2").await;
    assert_eq!(tx.count("q").await, 0);
    tx.tx_commit().await.unwrap();
    assert_eq!(amqp.drain("q").await, ["1", "2"]);
}

#[tokio::test]
async fn an_ack_that_is_rolled_back_or_never_committed_is_undone() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    amqp.publish("", "q", "job").await;
    let tx = transactional(&amqp).await;
    let delivery = tx.take("q").await;
    delivery.acknowledge().await;
    tx.tx_rollback().await.unwrap();
    assert_eq!(tx.count("q").await, 0);
    tx.basic_ack(delivery.delivery_tag, Default::default()).await.unwrap();
    tx.close(200, "".into()).await.unwrap();
    assert_eq!(amqp.drain("q").await, ["job"]);
}

#[tokio::test]
async fn a_committed_move_survives_a_crash_whole() {
    let (mut broker, amqp) = start().await;
    amqp.queue("in", table! {}).await;
    amqp.queue("out", table! {}).await;
    amqp.publish_with("", "in", "job", persistent()).await;
    let tx = transactional(&amqp).await;
    tx.take("in").await.acknowledge().await;
    stage(&tx, "out", "result").await;
    tx.tx_commit().await.unwrap();
    broker.kill();
    let amqp = restart(&mut broker).await;
    assert_eq!((amqp.count("in").await, amqp.drain("out").await), (0, vec!["result".into()]));
}

#[tokio::test]
async fn mandatory_messages_return_at_the_commit() {
    let (broker, _amqp) = start().await;
    let mut raw = RawAmqp::open(&broker).await;
    raw.call(1, method!(tx::Select)).await;
    raw.write(&publish_frames(1, "nowhere", b"dropped", persistent())).await;
    raw.send(1, method!(basic::Publish { routing_key: "k", mandatory: true })).await;
    raw.write(&header_frame(1, 0, persistent())).await;
    let returned = method!(basic::Return { reply_code: 312u16, reply_text: "NO_ROUTE", routing_key: "k" });
    assert_eq!(raw.call(1, method!(tx::Commit)).await, returned);
    raw.content().await;
    assert_eq!(raw.method_on(1).await, method!(tx::CommitOk));
}

#[tokio::test]
async fn a_commit_that_a_full_queue_refuses_says_so() {
    let (_broker, amqp) = start().await;
    amqp.queue("full", table! { "x-max-length" => 0, "x-overflow" => "reject-publish" }).await;
    let tx = transactional(&amqp).await;
    stage(&tx, "full", "m").await;
    assert_refused(tx.tx_commit().await, 406, "partial tx completion");
}

#[tokio::test]
async fn a_channel_has_one_mode() {
    let (_broker, amqp) = start().await;
    assert_refused(amqp.sibling().await.tx_commit().await, 406, "channel is not transactional");
    assert_refused(amqp.sibling().await.tx_rollback().await, 406, "channel is not transactional");
    assert_refused(amqp.sibling().await.tx_select().await, 406, "cannot switch from confirm to tx mode");
    let confirming = transactional(&amqp).await.confirm_select(Default::default()).await;
    assert_refused(confirming, 406, "cannot switch from tx to confirm mode");
}
