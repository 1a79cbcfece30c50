//! Persistent sessions: resuming, takeover and expiry.

use super::{duplicate, numbers};
use crate::clients::amqp::Amqp;
use crate::clients::mqtt::{Hello, Mqtt};
use crate::harness::{Broker, Launch, eventually};

const QUEUE: &str = "mqtt-subscription-deviceqos1";

async fn await_end(amqp: &Amqp) {
    eventually("the session has ended", async || !amqp.has_queue(QUEUE).await).await;
}

#[tokio::test]
async fn messages_wait_for_a_client_that_is_away_even_through_a_crash() {
    let mut broker = Broker::start();
    let hello = Hello::persistent("device");
    let mut client = hello.connect(&broker).await;
    assert!(!client.session_present);
    client.subscribe("t", 1).await;
    client.disconnect().await;
    let mut publisher = Mqtt::connect(&broker).await;
    for text in numbers(0..20) {
        publisher.publish("t", 1, text).await;
    }
    broker.kill();
    broker.restart();
    Mqtt::connect(&broker).await.publish("t", 0, "20").await;
    assert_eq!(Amqp::connect(&broker).await.count(QUEUE).await, 21);
    let mut client = hello.connect(&broker).await;
    assert!(client.session_present);
    assert_eq!(client.texts(21).await, numbers(0..21));
}

#[tokio::test]
async fn messages_in_flight_come_again_in_order_with_their_ids() {
    let mut broker = Broker::start();
    let hello = Hello::persistent("device");
    let mut client = hello.connect(&broker).await;
    client.subscribe("t", 1).await;
    let mut sent = Vec::new();
    for text in numbers(0..4) {
        client.publish("t", 1, text).await;
        sent.push(client.unacked().await);
    }
    client.acknowledge(&sent.remove(1)).await;
    // An answer that waits for the disk shows that the ack before it is there too.
    client.publish("other", 2, "").await;
    let interruptions: [fn(&mut Broker); 3] = [
        |_| {},
        Broker::restart,
        |broker| {
            broker.kill();
            broker.restart();
        },
    ];
    for interrupt in interruptions {
        interrupt(&mut broker);
        client = hello.connect(&broker).await;
        for publish in &sent {
            assert_eq!(client.unacked().await, duplicate(publish));
        }
        client.assert_idle().await;
    }
    let mut last = hello.with(|asked| asked.session_expiry_interval = None).connect(&broker).await;
    for publish in &sent {
        assert_eq!(last.next().await, duplicate(publish));
    }
}

#[tokio::test]
async fn a_takeover_ends_the_old_connection_and_keeps_the_session() {
    let broker = Broker::start();
    let hello = Hello::persistent("device");
    let mut old = hello.connect(&broker).await;
    old.subscribe("t", 1).await;
    let mut new = hello.connect(&broker).await;
    assert_eq!(old.closing_reason().await, 0x8E);
    drop(old);
    new.publish("t", 1, "kept").await;
    assert_eq!(new.texts(1).await, ["kept"]);
}

#[tokio::test]
async fn a_clean_start_discards_the_session() {
    let broker = Broker::start();
    let hello = Hello::persistent("device");
    let mut client = hello.connect(&broker).await;
    client.subscribe("t", 1).await;
    client.publish("t", 1, "old").await;
    let mut client = Hello { clean_start: true, ..hello }.connect(&broker).await;
    assert!(!client.session_present);
    client.publish("t", 1, "new").await;
    client.assert_idle().await;
}

#[tokio::test]
async fn a_clean_session_has_a_queue_only_while_it_needs_one() {
    let broker = Broker::start();
    let amqp = Amqp::connect(&broker).await;
    let mut client = Hello::clean("device").connect(&broker).await;
    client.publish("t", 2, "").await;
    assert!(!amqp.has_queue(QUEUE).await);
    client.subscribe("t", 1).await;
    assert!(amqp.has_queue(QUEUE).await);
    assert!(!Hello { clean_start: false, ..Hello::clean("device") }.connect(&broker).await.session_present);
    await_end(&amqp).await;
}

#[tokio::test]
async fn the_last_expiry_that_the_client_gave_counts() {
    let broker = Broker::start();
    let hello = Hello::persistent("device");
    let mut client = hello.connect(&broker).await;
    client.exchange("e007 00 05 1100000000", "").await;
    client.rest().await;
    assert!(!hello.connect(&broker).await.session_present);

    let client = hello.clone().with(|asked| asked.session_expiry_interval = None).connect(&broker).await;
    assert!(client.session_present);
    assert!(!hello.connect(&broker).await.session_present);
}

#[tokio::test]
async fn a_session_expires_when_the_client_or_the_operator_says() {
    let broker = Broker::start();
    Hello::persistent("device")
        .with(|asked| asked.session_expiry_interval = Some(1))
        .connect(&broker)
        .await
        .vanish()
        .await;
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    assert!(!Hello::persistent("device").connect(&broker).await.session_present);

    let broker = Launch::new().args(&["--max-session-expiry", "1s"]).start();
    let connect = "1012 00044d515454 04 00 0000 0006646576696365";
    let mut device = Mqtt::open(&broker).await;
    device.exchange(connect, "20020000").await;
    device.vanish().await;
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    Mqtt::open(&broker).await.exchange(connect, "20020000").await;
}

#[tokio::test]
async fn deleting_the_queue_disconnects_the_client() {
    let broker = Broker::start();
    let mut client = Hello::persistent("device").connect(&broker).await;
    Amqp::connect(&broker).await.queue_delete(QUEUE.into(), Default::default()).await.unwrap();
    assert_eq!(client.closing_reason().await, 0x98);
}
