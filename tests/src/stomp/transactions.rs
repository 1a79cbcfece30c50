//! BEGIN, COMMIT and ABORT.

use super::*;
use crate::clients::stomp::Headers;
use crate::harness::Launch;

const T: Headers = &[("transaction", "t")];

async fn send_in(client: &mut Stomp, transaction: &str, body: &str) {
    client.write("SEND", &[("destination", "/queue/q"), ("transaction", transaction), ("receipt", body)], body).await;
}

#[tokio::test]
async fn sends_and_their_receipts_wait_for_the_commit() {
    let (broker, mut client) = start().await;
    for name in ["t", "dropped"] {
        client.call("BEGIN", &[("transaction", name)]).await;
    }
    for (name, body) in [("t", "1"), ("dropped", "lost"), ("t", "2")] {
        send_in(&mut client, name, body).await;
    }
    client.call("ABORT", &[("transaction", "dropped")]).await;
    let mut watcher = Stomp::connect(&broker).await;
    watcher.subscribe("/amq/queue/q", &[]).await;
    watcher.expect_no_message().await;

    client.write("COMMIT", &[T[0], ("receipt", "commit")], "").await;
    for id in ["1", "2", "commit"] {
        assert_eq!(&client.frame().await["receipt-id"], id);
    }
    assert_eq!(watcher.texts(2).await, ["1", "2"]);
    watcher.expect_no_message().await;
}

#[tokio::test]
async fn an_ack_counts_only_if_it_is_committed() {
    let (broker, mut client) = start().await;
    fill(&mut client, "/queue/q", &["committed", "aborted", "acked again", "left open"]).await;
    client.subscribe("/queue/q", &[("ack", "client-individual")]).await;
    for ending in ["COMMIT", "ABORT", "ABORT", ""] {
        let message = client.message().await;
        client.call("BEGIN", T).await;
        client.settle("ACK", &message, T).await;
        if !ending.is_empty() {
            client.call(ending, T).await;
        }
        if message.text() == "acked again" {
            client.settle("ACK", &message, &[]).await;
        }
    }
    client.disconnect().await;

    let mut next = Stomp::connect(&broker).await;
    next.subscribe("/queue/q", &[]).await;
    assert_eq!(next.texts(2).await, ["aborted", "left open"]);
    next.expect_no_message().await;
}

#[tokio::test]
async fn a_transaction_that_lost_a_frame_is_not_committed() {
    let (broker, mut client) = start().await;
    client
        .write_raw(
            "BEGIN\ntransaction:t\n\n\0SEND\ndestination:/queue/q\ntransaction:t\n\nhalf\0\
             SEND\ndestination:/nowhere/q\ntransaction:t\n\nhalf\0COMMIT\ntransaction:t\n\n\0",
        )
        .await;
    assert_error(&client.error().await, "Unknown destination", "/nowhere/q");
    client.expect_closed().await;
    let mut watcher = Stomp::connect(&broker).await;
    watcher.subscribe("/queue/q", &[]).await;
    watcher.expect_no_message().await;
}

#[tokio::test]
async fn a_commit_that_a_full_queue_refuses_is_an_error() {
    let (_broker, mut client) = start().await;
    client.send("/queue/q", &[("x-max-length", "1"), ("x-overflow", "reject-publish")], "fits").await;
    client.call("BEGIN", T).await;
    send_in(&mut client, "t", "too many").await;
    assert_error(&client.ask("COMMIT", T, "").await, "Message refused", "full");
}

#[tokio::test]
async fn the_limit_covers_all_open_transactions_together() {
    let broker = Launch::new().config("max_transaction_size = '4KiB'").start();
    let mut client = Stomp::connect(&broker).await;
    let body = "x".repeat(3000);
    for (name, is_aborted) in [("freed", true), ("first", false), ("second", false)] {
        client.call("BEGIN", &[("transaction", name)]).await;
        client.write("SEND", &[("destination", "/queue/q"), ("transaction", name)], &body).await;
        if is_aborted {
            client.call("ABORT", &[("transaction", name)]).await;
        }
    }
    assert_error(&client.error().await, "precondition_failed", "4096");
}
