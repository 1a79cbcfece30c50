//! Ack modes, NACK and prefetch.

use super::*;

const INDIVIDUAL: (&str, &str) = ("ack", "client-individual");

/// What a new subscriber finds in `/queue/q`, all of which must have been sent before.
async fn expect_redelivered(broker: &Broker, bodies: &[&str]) {
    let mut client = Stomp::connect(broker).await;
    client.subscribe("/queue/q", &[]).await;
    for body in bodies {
        let message = client.message().await;
        assert_eq!((message.text(), &message["redelivered"]), (*body, "true"));
    }
    client.expect_no_message().await;
    client.disconnect().await;
}

#[tokio::test]
async fn each_mode_settles_what_it_should_in_each_version() {
    let broker = Broker::start();
    for version in ["1.0", "1.1", "1.2"] {
        for (mode, left) in [("client", &["3"][..]), ("client-individual", &["1", "3"])] {
            let mut client = Stomp::speaking(&broker, version).await;
            fill(&mut client, "/queue/q", &["1", "2", "3"]).await;
            client.subscribe("/queue/q", &[("ack", mode), ("id", "odd@@id")]).await;
            let (_, second, third) = (client.message().await, client.message().await, client.message().await);
            assert_eq!((&third["redelivered"], third.header("ack").is_some()), ("false", version == "1.2"));
            client.settle("ACK", &second, &[]).await;
            client.disconnect().await;
            expect_redelivered(&broker, left).await;
        }
    }
}

#[tokio::test]
async fn a_cumulative_ack_stays_within_its_subscription() {
    let (broker, mut client) = start().await;
    for destination in ["/queue/q", "/queue/other"] {
        client.subscribe(destination, &[("ack", "client")]).await;
        client.send(destination, &[], destination).await;
    }
    let (_, other) = (client.message().await, client.message().await);
    client.settle("ACK", &other, &[]).await;
    client.disconnect().await;
    expect_redelivered(&broker, &["/queue/q"]).await;
}

#[tokio::test]
async fn nack_requeues_unless_told_not_to() {
    let (_broker, mut client) = start().await;
    client.subscribe("/topic/dead", &[]).await;
    let dead_letters = [INDIVIDUAL, ("x-dead-letter-exchange", "amq.topic"), ("x-dead-letter-routing-key", "dead")];
    client.subscribe("/queue/q", &dead_letters).await;
    client.send("/queue/q", &[], "job").await;
    let first = client.message().await;
    client.settle("NACK", &first, &[]).await;
    let second = client.message().await;
    assert_eq!((&second["subscription"], &second["redelivered"]), ("/queue/q", "true"));
    client.settle("NACK", &second, &[("requeue", "false")]).await;
    let dead = client.message().await;
    assert_eq!((dead.text(), &dead["subscription"], &dead["x-first-death-reason"]), ("job", "/topic/dead", "rejected"));
}

#[tokio::test]
async fn the_delivery_count_is_the_brokers() {
    let (_broker, mut client) = start().await;
    client.subscribe("/queue/q", &[INDIVIDUAL, ("x-queue-type", "quorum")]).await;
    client.send("/queue/q", &[("x-delivery-count", "99")], "job").await;
    let first = client.message().await;
    client.settle("NACK", &first, &[]).await;
    assert_eq!(client.message().await.all("x-delivery-count"), ["1"]);
}

#[tokio::test]
async fn prefetch_count_limits_what_is_unsettled() {
    let (_broker, mut client) = start().await;
    fill(&mut client, "/queue/q", &["1", "2", "3", "4"]).await;
    client.subscribe("/queue/q", &[INDIVIDUAL, ("prefetch-count", "2")]).await;
    let (first, _) = (client.message().await, client.message().await);
    client.expect_no_message().await;
    client.settle("ACK", &first, &[]).await;
    assert_eq!(client.texts(1).await, ["3"]);
    client.expect_no_message().await;
}

#[tokio::test]
async fn unsubscribing_gives_back_what_is_unsettled() {
    let (broker, mut client) = start().await;
    fill(&mut client, "/queue/q", &["1", "2"]).await;
    client.subscribe("/queue/q", &[INDIVIDUAL]).await;
    client.texts(2).await;
    client.call("UNSUBSCRIBE", &[("id", "/queue/q")]).await;
    expect_redelivered(&broker, &["1", "2"]).await;
}

#[tokio::test]
async fn a_single_active_consumer_hands_over_in_order() {
    let (broker, mut active) = start().await;
    let mut next = Stomp::connect(&broker).await;
    active.subscribe("/queue/q", &[INDIVIDUAL, ("prefetch-count", "2"), ("x-single-active-consumer", "true")]).await;
    next.subscribe("/queue/q", &[]).await;
    fill(&mut active, "/queue/q", &["1", "2", "3"]).await;
    assert_eq!(active.texts(2).await, ["1", "2"]);
    active.call("UNSUBSCRIBE", &[("id", "/queue/q")]).await;
    assert_eq!(next.texts(3).await, ["1", "2", "3"]);
}

#[tokio::test]
async fn an_ack_from_an_earlier_connection_settles_nothing() {
    let (broker, mut earlier) = start().await;
    fill(&mut earlier, "/queue/q", &["1", "2"]).await;
    earlier.subscribe("/queue/q", &[INDIVIDUAL]).await;
    let (stale, _) = (earlier.message().await, earlier.message().await);
    earlier.settle("ACK", &stale, &[]).await;
    assert_error(&earlier.ask("ACK", &[("id", &stale["ack"])], "").await, "Invalid header", &stale["ack"]);
    earlier.disconnect().await;

    let mut later = Stomp::connect(&broker).await;
    later.subscribe("/queue/q", &[INDIVIDUAL]).await;
    assert_eq!(later.texts(1).await, ["2"]);
    assert_error(&later.ask("ACK", &[("id", &stale["ack"])], "").await, "Invalid header", &stale["ack"]);
    later.disconnect().await;
    expect_redelivered(&broker, &["2"]).await;
}

#[tokio::test]
async fn an_ack_that_is_overdue_ends_the_subscription() {
    let (broker, mut client) = start().await;
    client.subscribe("/queue/q", &[INDIVIDUAL, ("x-consumer-timeout", "50")]).await;
    client.send("/queue/q", &[], "job").await;
    let error = client.error().await;
    assert_error(&error, "Server cancelled subscription", "timed out");
    assert_eq!(&error["subscription"], "/queue/q");
    client.expect_closed().await;
    expect_redelivered(&broker, &["job"]).await;
}
