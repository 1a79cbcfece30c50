//! Bounds on what one connection may hold or ask for.

use crate::clients::amqp::persistent;
use crate::clients::mqtt::Mqtt;
use crate::clients::raw_amqp::{RawAmqp, method, publish_frames};
use crate::clients::stomp::Stomp;
use crate::harness::{Broker, Launch, eventually};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Filter, Packet, Subscribe, SubscribeReasonCode};

#[tokio::test]
async fn the_transactions_of_a_connection_share_one_limit() {
    let broker = Launch::new().config("max_transaction_size = 10000").start();
    let mut raw = RawAmqp::open(&broker).await;
    raw.open_channel(2).await;
    let publish = |channel| publish_frames(channel, "q", &[0; 6000], persistent());
    for channel in [1, 2] {
        raw.call(channel, method!(tx::Select)).await;
        raw.write(&publish(channel)).await;
    }
    raw.expect_channel_close(2, 406, "at most 10000 bytes").await;
    for end in [method!(tx::Commit), method!(tx::Rollback), method!(channel::Close)] {
        raw.call(1, end.clone()).await;
        if end == method!(channel::Close) {
            raw.open_channel(1).await;
            raw.call(1, method!(tx::Select)).await;
        }
        raw.write(&publish(1)).await;
    }
    assert_eq!(raw.call(1, method!(tx::Commit)).await, method!(tx::CommitOk));
}

#[tokio::test]
async fn only_so_many_transactions_may_be_open() {
    let broker = Broker::start();
    let mut client = Stomp::connect(&broker).await;
    client.write_raw((1..65_535).map(|name| format!("BEGIN\ntransaction:{name}\n\n\0")).collect::<String>()).await;
    client.call("BEGIN", &[("transaction", "last")]).await;
    assert!(client.ask("BEGIN", &[("transaction", "more")], "").await.text().contains("at most 65535"));
}

#[tokio::test]
async fn in_a_shortage_a_consumer_with_no_prefetch_has_to_settle_to_get_more() {
    const QUEUES: usize = 256;
    let broker = Launch::new().args(&["--memory-limit", "1MiB"]).start();
    eventually("the broker is short", async || broker.log().contains("low on memory")).await;
    let mut consumer = Stomp::connect(&broker).await;
    for id in 0..QUEUES {
        consumer.subscribe("/topic/a", &[("id", &id.to_string()), ("ack", "client-individual")]).await;
    }
    let sends = "SEND\ndestination:/topic/a\ntransaction:t\n\n\0".repeat((1 << 16) / QUEUES);
    let mut publisher = Stomp::connect(&broker).await;
    publisher.write_raw(format!("BEGIN\ntransaction:t\n\n\0{sends}COMMIT\ntransaction:t\n\n\0")).await;

    let first = consumer.message().await;
    consumer.texts(65_534).await;
    consumer.expect_no_message().await;
    consumer.settle("ACK", &first, &[]).await;
    consumer.message().await;
}

#[tokio::test]
async fn a_packet_with_too_many_filters_is_refused() {
    let broker = Broker::start();
    let mut client = Mqtt::connect(&broker).await;
    client.send_bytes(&[b"\x82\x83\x80\x10\0\x01\0", &b"\0\x01a\0".repeat(1 << 16)[..]].concat()).await;
    assert_eq!(client.closing_reason().await, 0x95);
}

#[tokio::test]
async fn a_session_joins_only_so_many_groups() {
    let broker = Broker::start();
    let mut client = Mqtt::connect(&broker).await;
    let filters = (0..=4096).map(|group| Filter::new(format!("$share/{group}/a"), QoS::AtMostOnce));
    client.send(Packet::Subscribe(Subscribe { pkid: 1, ..Subscribe::new_many(filters, None) })).await;
    let Packet::SubAck(answer) = client.answer().await else { panic!("expected SUBACK") };
    let last_two = [SubscribeReasonCode::Success(QoS::AtMostOnce), SubscribeReasonCode::QuotaExceeded];
    assert_eq!(answer.return_codes[4095..], last_two);
}

#[tokio::test]
async fn no_pattern_makes_routing_take_minutes() {
    let broker = Broker::start();
    let mut client = Stomp::connect(&broker).await;
    let topic = |level: &str, count| format!("/topic/{}x", level.repeat(count));
    client.subscribe(&topic("#.", 255), &[]).await;
    client.send(&topic("a.", 100_000), &[], "far").await;
    assert_eq!(client.texts(1).await, ["far"]);
    let refusal = client.ask("SUBSCRIBE", &[("id", "1"), ("destination", &topic("#.", 256))], "").await;
    assert!(refusal.text().contains("at most 256 levels"), "{refusal:?}");
}
