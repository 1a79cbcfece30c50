use crate::clients::stomp::Stomp;
use crate::harness::Broker;

#[tokio::test]
async fn a_subscriber_that_does_not_read_holds_up_nobody_and_misses_nothing() {
    let broker = Broker::start();
    let (mut slow, mut quick) = (Stomp::connect(&broker).await, Stomp::connect(&broker).await);
    slow.subscribe("/topic/a", &[]).await;
    quick.subscribe("/topic/a", &[]).await;
    let mut publisher = Stomp::connect(&broker).await;
    let bodies = || (1..=250).map(|number| vec![number; 500 * usize::from(number)]);
    for body in bodies() {
        publisher.send("/topic/a", &[], &body).await;
        assert!(quick.message().await.body == body);
    }
    for body in bodies() {
        assert!(slow.message().await.body == body);
    }
}

#[tokio::test]
async fn a_client_may_write_a_long_batch_before_it_reads() {
    let broker = Broker::start();
    let mut client = Stomp::connect(&broker).await;
    let receipts = || (0..3000).map(|number| format!("{number:01000}"));
    let batch: String = receipts().map(|id| format!("SEND\ndestination:/topic/a\nreceipt:{id}\n\n\0")).collect();
    client.write_raw(batch).await;
    for id in receipts() {
        assert_eq!(client.frame().await["receipt-id"], id);
    }
}

#[tokio::test]
async fn frames_may_come_a_byte_at_a_time() {
    let broker = Broker::start();
    let mut client = Stomp::connect(&broker).await;
    client.subscribe("/topic/a", &[]).await;
    for byte in b"SEND\ndestination:/topic/a\n\nslowly\0" {
        client.write_raw([*byte]).await;
    }
    assert_eq!(client.texts(1).await, ["slowly"]);
}

#[tokio::test]
async fn what_a_client_sent_before_it_left_is_published() {
    let broker = Broker::start();
    let mut client = Stomp::open(broker.stomp()).await;
    let sends = "SEND\ndestination:/queue/left\npersistent:true\n\nbye\0".repeat(100);
    client.write_raw(format!("CONNECT\n\n\0{sends}")).await;
    drop(client);
    let mut consumer = Stomp::connect(&broker).await;
    consumer.subscribe("/queue/left", &[]).await;
    assert_eq!(consumer.texts(100).await, ["bye"; 100]);
}
