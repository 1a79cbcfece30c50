//! Where messages go, and the queues that stand behind subscriptions.

use super::*;
use crate::harness::eventually;

#[tokio::test]
async fn every_form_reaches_a_queue() {
    let (_broker, mut client) = start().await;
    let forms = ["/queue/jobs", "jobs", "/amq/queue/jobs", "/reply-queue/jobs", "/exchange//jobs"];
    for form in forms {
        client.send(form, &[], form).await;
    }
    client.write("SUBSCRIBE", &[("id", "s"), ("destination", "/amq/queue/jobs"), ("receipt", "r")], "").await;
    assert_eq!(client.frame().await.command, "RECEIPT", "it comes before the messages");
    for form in forms {
        let message = client.message().await;
        assert_eq!((message.text(), &message["destination"], &message["subscription"]), (form, "/queue/jobs", "s"));
    }
}

#[tokio::test]
async fn only_the_queue_form_makes_a_queue() {
    let (broker, mut client) = start().await;
    client.send("/amq/queue/missing", &[], "dropped").await;
    let refusal = client.ask("SUBSCRIBE", &[("id", "s"), ("destination", "/amq/queue/missing")], "").await;
    assert_error(&refusal, "not_found", "NOT_FOUND - no queue 'missing' in vhost '/'");
    client.expect_closed().await;

    let mut client = Stomp::connect(&broker).await;
    client.send("/queue/copied", &[("CC", "elsewhere")], "kept").await;
    client.subscribe("/amq/queue/copied", &[]).await;
    assert_eq!(client.texts(1).await, ["kept"]);
}

#[tokio::test]
async fn a_queue_that_went_away_is_made_again() {
    let (_broker, mut client) = start().await;
    client.subscribe("/queue/q", &[("auto-delete", "true")]).await;
    client.send("/queue/q", &[], "first").await;
    assert_eq!(client.texts(1).await, ["first"]);
    client.call("UNSUBSCRIBE", &[("id", "/queue/q")]).await;
    client.send("/queue/q", &[], "second").await;
    client.subscribe("/queue/q", &[]).await;
    assert_eq!(client.texts(1).await, ["second"]);
}

#[tokio::test]
async fn topics_match_patterns_and_reach_every_subscriber() {
    let (broker, mut one) = start().await;
    let mut many = Stomp::connect(&broker).await;
    one.subscribe("/topic/a.*", &[]).await;
    many.subscribe("/exchange/amq.topic/a.#", &[]).await;
    for key in ["a", "a.b.c", "b.a", "a.b%2Fc:%C3%A9%20"] {
        one.send(&format!("/topic/{key}"), &[], key).await;
    }
    assert_eq!(&one.message().await["destination"], "/topic/a.b%2Fc:%C3%A9%2520");
    assert_eq!(many.texts(3).await, ["a", "a.b.c", "a.b%2Fc:%C3%A9%20"]);
    one.expect_no_message().await;
}

#[tokio::test]
async fn exchanges_take_an_optional_key() {
    let (_broker, mut client) = start().await;
    for destination in ["/exchange/amq.fanout", "/exchange/amq.direct/red"] {
        client.subscribe(destination, &[]).await;
        client.send("/exchange/amq.direct/blue", &[], "unmatched").await;
        client.send(destination, &[], "matched").await;
        let message = client.message().await;
        assert_eq!((message.text(), &message["destination"]), ("matched", destination));
    }
}

#[tokio::test]
async fn a_missing_exchange_is_an_error_that_leaves_no_queue() {
    let broker = Broker::start();
    for command in ["SEND", "SUBSCRIBE"] {
        let mut client = Stomp::connect(&broker).await;
        let refusal = client.ask(command, &[("destination", "/exchange/nope/k"), ("x-queue-name", "mine")], "").await;
        assert_error(&refusal, "not_found", "no exchange 'nope'");
        client.expect_closed().await;
    }
    assert!(!has_queue(&broker, "mine").await);
}

#[tokio::test]
async fn replies_come_back_through_a_temporary_queue() {
    let (broker, mut requester) = start().await;
    let mut service = Stomp::connect(&broker).await;
    service.subscribe("/queue/service", &[]).await;
    let mut addresses = Vec::new();
    for question in ["one", "two"] {
        requester.send("/queue/service", &[("reply-to", "/temp-queue/t")], question).await;
        let address = service.message().await["reply-to"].to_owned();
        service.send(&address, &[], question).await;
        let reply = requester.message().await;
        assert_eq!((reply.text(), &reply["subscription"]), (question, "/temp-queue/t"));
        addresses.push(address);
    }
    assert!(addresses[0].starts_with("/reply-queue/amq.gen-") && addresses[0] == addresses[1], "{addresses:?}");
}

#[tokio::test]
async fn headers_give_a_new_queue_its_arguments() {
    let (_broker, mut client) = start().await;
    client.subscribe("/queue/overflow", &[]).await;
    let limit = [("x-max-length", "2"), ("x-dead-letter-exchange", ""), ("x-dead-letter-routing-key", "overflow")];
    client.send("/queue/short", &limit, "1").await;
    fill(&mut client, "/queue/short", &["2", "3"]).await;
    assert_eq!(client.texts(1).await, ["1"]);
    client.subscribe("/queue/short", &[]).await;
    assert_eq!(client.texts(2).await, ["2", "3"]);

    client.send("/queue/ranked", &[("x-max-priority", "9"), ("priority", "1")], "low").await;
    client.send("/queue/ranked", &[("priority", "8")], "high").await;
    client.subscribe("/queue/ranked", &[]).await;
    assert_eq!(client.texts(2).await, ["high", "low"]);

    let refusal = client.ask("SUBSCRIBE", &[("destination", "/topic/t"), ("x-message-ttl", "soon")], "").await;
    assert_error(&refusal, "precondition_failed", "x-message-ttl");
}

#[tokio::test]
async fn a_full_queue_answers_with_an_error_after_the_earlier_receipts() {
    let (_broker, mut client) = start().await;
    let send = |receipt| {
        format!("SEND\ndestination:/queue/q\nx-max-length:1\nx-overflow:reject-publish\nreceipt:{receipt}\n\n\0")
    };
    client.write_raw(send("fits") + &send("too-many")).await;
    let (receipt, refusal) = (client.frame().await, client.frame().await);
    assert_eq!((receipt.command.as_str(), &receipt["receipt-id"]), ("RECEIPT", "fits"));
    assert_error(&refusal, "Message refused", "full");
    assert_eq!(&refusal["receipt-id"], "too-many");
}

#[tokio::test]
async fn a_send_right_after_an_unsubscribe_is_taken() {
    let (_broker, mut client) = start().await;
    let round =
        "SUBSCRIBE\nid:s\ndestination:/topic/t\n\n\0UNSUBSCRIBE\nid:s\n\n\0SEND\ndestination:/topic/t\nreceipt:r\n\n\0";
    client.write_raw(round.repeat(100)).await;
    for _ in 0..100 {
        assert_eq!(client.frame().await.command, "RECEIPT");
    }
}

#[tokio::test]
async fn version_1_0_needs_no_ids() {
    let broker = Broker::start();
    let mut client = Stomp::speaking(&broker, "1.0").await;
    client.call("SUBSCRIBE", &[("destination", "/topic/t")]).await;
    client.send("/topic/t", &[], "heard").await;
    assert_eq!(client.message().await.header("subscription"), None);
    client.call("UNSUBSCRIBE", &[("destination", "/topic/t")]).await;
    client.send("/topic/t", &[], "unheard").await;
    client.expect_no_message().await;
}

#[tokio::test]
async fn a_relay_with_auto_delete_headers_leaves_no_queues() {
    let (broker, mut client) = start().await;
    client.subscribe("/queue/user1", &[("auto-delete", "true")]).await;
    client.subscribe("/topic/news", &[("x-queue-name", "user2")]).await;
    assert!(has_queue(&broker, "user1").await && has_queue(&broker, "user2").await);
    drop(client);
    for name in ["user1", "user2"] {
        eventually("the queue is gone", async || !has_queue(&broker, name).await).await;
    }
}
