//! What outlives a connection, and a crash.

use super::*;
use crate::clients::stomp::Headers;

const DURABLE: Headers = &[("id", "mine"), ("durable", "true"), ("auto-delete", "false")];
const PERSISTENT: (&str, &str) = ("persistent", "true");

async fn crash(broker: &mut Broker) -> Stomp {
    broker.kill();
    broker.restart();
    Stomp::connect(broker).await
}

#[tokio::test]
async fn receipts_come_in_order_and_vouch_for_the_disk() {
    let (mut broker, mut client) = start().await;
    let send = |number: usize| {
        let persistent = number.is_multiple_of(2);
        format!("SEND\ndestination:/queue/q\npersistent:{persistent}\nreceipt:{number}\nnote:a\\cb\n\n{number}\0")
    };
    client.write_raw((0..200).map(send).collect::<String>()).await;
    for number in 0..200 {
        assert_eq!(client.frame().await["receipt-id"], number.to_string());
    }
    let mut client = crash(&mut broker).await;
    client.subscribe("/amq/queue/q", &[]).await;
    for number in (0..200).step_by(2) {
        let message = client.message().await;
        assert_eq!((message.text(), &message["persistent"], &message["note"]), (&*number.to_string(), "true", "a:b"));
    }
}

#[tokio::test]
async fn the_receipt_for_a_disconnect_covers_every_frame_before_it() {
    let (mut broker, mut client) = start().await;
    client.write("SEND", &[("destination", "/queue/q"), PERSISTENT], "kept").await;
    client.call("DISCONNECT", &[]).await;
    let mut client = crash(&mut broker).await;
    client.subscribe("/amq/queue/q", &[]).await;
    assert_eq!(client.texts(1).await, ["kept"]);
}

#[tokio::test]
async fn a_durable_subscription_collects_until_it_is_ended() {
    let (mut broker, mut client) = start().await;
    client.subscribe("/topic/news", DURABLE).await;
    client.call("UNSUBSCRIBE", &[("id", "mine")]).await;
    client.send("/topic/news", &[PERSISTENT], "before the crash").await;
    let mut client = crash(&mut broker).await;
    client.send("/topic/news", &[], "after it").await;
    client.subscribe("/topic/news", DURABLE).await;
    assert_eq!(client.texts(2).await, ["before the crash", "after it"]);

    client.call("UNSUBSCRIBE", DURABLE).await;
    client.send("/topic/news", &[], "for nobody").await;
    client.subscribe("/topic/news", DURABLE).await;
    client.expect_no_message().await;
}

#[tokio::test]
async fn a_durable_subscription_keeps_the_name_of_its_queue() {
    let (broker, mut client) = start().await;
    client.subscribe("/topic/news", DURABLE).await;
    assert!(has_queue(&broker, "stomp-subscription-5e649518aca74082363482ffa0ef4e25").await);
}

#[tokio::test]
async fn a_durable_unsubscribe_spares_a_shared_queue() {
    let (broker, mut client) = start().await;
    client.subscribe("/queue/q", DURABLE).await;
    client.call("UNSUBSCRIBE", DURABLE).await;
    assert!(has_queue(&broker, "q").await);
}
