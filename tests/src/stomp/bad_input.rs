//! Frames that are refused, and what becomes of the connection.

use super::*;

#[tokio::test]
async fn a_bad_frame_is_named_and_ends_only_its_connection() {
    let (broker, mut bystander) = start().await;
    let many = "a:b\n".repeat(1024);
    let long = format!("a:{}\n", "x".repeat(256 * 1024));
    let cases = [
        ("SEND", "destination:/queue/q\nno colon\n", "Malformed frame", "no colon"),
        ("SEND", "destination:/queue/q\na:\\t\n", "Malformed frame", "escape"),
        ("SEND", "destination:/queue/q\na:\0\n", "Malformed frame", "NUL"),
        ("SEND", "destination:/queue/q\ncontent-length:two\n", "Malformed frame", "content-length"),
        ("SEND", "destination:/queue/q\ncontent-length:1\n", "Malformed frame", "NUL"),
        ("SEND", "destination:/queue/q\ncontent-length:16777217\n", "Frame too large", "16777216"),
        ("SEND", &many, "Frame too large", "1024 headers"),
        ("SEND", &long, "Frame too large", "262144 bytes"),
        ("SEND", "", "Missing destination", "destination"),
        ("SEND", "destination:/queue/q\nexpiration:soon\n", "Invalid header", "expiration"),
        ("SEND", "destination:/queue/q\nretain:true\n", "Invalid header", "/topic/"),
        ("SEND", "destination:/queue/amq.mine\n", "access_refused", "reserved prefix"),
        ("SUBSCRIBE", "destination:/queue/q\nselector:colour = 'red'\n", "Invalid header", "selector"),
        ("SUBSCRIBE", "destination:/queue/q\nack:never\n", "Invalid header", "client-individual"),
        ("SUBSCRIBE", "destination:/queue/q\nprefetch-count:-1\n", "Invalid header", "prefetch-count"),
        ("SUBSCRIBE", "destination:/queue/q\nretained:true\n", "Invalid header", "/topic/"),
        ("SUBSCRIBE", "destination:/topic/t\ndurable:yes\n", "Invalid header", "durable"),
        ("SUBSCRIBE", "destination:/topic/t\ndurable:true\n", "Missing Header", "'id'"),
        ("UNSUBSCRIBE", "", "Missing destination or id", "'id'"),
        ("ACK", "", "Missing header", "'id'"),
        ("BEGIN", "", "Missing transaction", "transaction"),
    ];
    for (command, headers, message, cause) in cases {
        let mut client = Stomp::connect(&broker).await;
        client.write_raw(format!("{command}\nreceipt:r\n{headers}\nbody\0")).await;
        let refusal = client.frame().await;
        assert_error(&refusal, message, cause);
        assert_eq!(&refusal["receipt-id"], "r");
        client.expect_closed().await;
    }
    bystander.subscribe("/queue/q", &[]).await;
    bystander.expect_no_message().await;
}

#[tokio::test]
async fn a_bad_destination_or_an_unknown_id_leaves_the_connection_open() {
    let (_broker, mut client) = start().await;
    client.subscribe("/topic/t", &[("id", "taken")]).await;
    let cases = [
        ("SEND", ("destination", "/nowhere/q"), "Unknown destination", "/queue/"),
        ("SEND", ("destination", "/topic/a/b"), "Invalid destination", "%2F"),
        ("SEND", ("destination", "/queue/%FF"), "Invalid destination", "UTF-8"),
        ("SUBSCRIBE", ("destination", "/queue/"), "Invalid destination", "empty"),
        ("SUBSCRIBE", ("destination", "/temp-queue/t"), "Invalid destination", "reply-to"),
        ("SUBSCRIBE", ("id", "taken"), "Duplicated subscription identifier", "taken"),
        ("UNSUBSCRIBE", ("id", "unknown"), "No subscription found", "unknown"),
        ("NACK", ("id", "unknown"), "Invalid header", "unknown"),
        ("SEND", ("transaction", "unknown"), "Bad transaction", "unknown"),
        ("COMMIT", ("transaction", "unknown"), "Bad transaction", "unknown"),
    ];
    for (command, header, message, cause) in cases {
        assert_error(&client.ask(command, &[header, ("destination", "/topic/t")], "").await, message, cause);
    }
    client.expect_no_message().await;
}

#[tokio::test]
async fn an_error_follows_the_receipts_before_it_and_requeues() {
    let (broker, mut client) = start().await;
    client.subscribe("/queue/q", &[("ack", "client")]).await;
    client.write_raw("SEND\ndestination:/queue/q\npersistent:true\nreceipt:r\n\nkept\0NONSENSE\n\n\0").await;
    assert_eq!(client.answer().await.command, "RECEIPT");
    assert_error(&client.error().await, "Bad command", "NONSENSE");
    client.expect_closed().await;

    let mut next = Stomp::connect(&broker).await;
    next.subscribe("/queue/q", &[]).await;
    assert_eq!(next.texts(1).await, ["kept"]);
}

#[tokio::test]
async fn a_body_with_no_length_and_no_end_is_cut_off() {
    let (_broker, mut client) = start().await;
    client.write_raw(format!("SEND\ndestination:/queue/q\n\n{}", "x".repeat((16 << 20) + 1))).await;
    assert_error(&client.error().await, "Frame too large", "16777216");
}

#[tokio::test]
async fn a_frame_may_arrive_a_byte_at_a_time() {
    let (_broker, mut client) = start().await;
    client.subscribe("/queue/q", &[]).await;
    for byte in b"\n\nSEND\r\ndestination:/queue/q\r\n\r\nslow\0" {
        client.write_raw([*byte]).await;
    }
    assert_eq!(client.texts(1).await, ["slow"]);
}
