//! Limits on connections, channels and queues, for a user and for a vhost.

use super::*;
use crate::clients::amqp::{assert_refused, table};
use crate::harness::soon;

const HOLDERS: [&str; 2] = ["user-limits/user", "vhost-limits/%2F"];

async fn start_limited(holder: &str, limit: &str) -> (Broker, Amqp) {
    let broker = start_with(&["user"]).await;
    administer(&broker, &format!("PUT {holder}/{limit}"), json!({"value": 1})).await;
    let amqp = amqp_as(&broker, "user").await;
    (broker, amqp)
}

#[tokio::test]
async fn connections_of_all_protocols_count_together() {
    for holder in HOLDERS {
        let (broker, amqp) = start_limited(holder, "max-connections").await;
        let reached = "connection limit (1) is reached";
        assert_refused(try_amqp(&broker, "user", PASSWORD).await, 530, reached);
        assert_eq!(Hello::clean("").by("user").verdict(&broker).await, ConnectReturnCode::QuotaExceeded);
        assert!(try_stomp(&broker, "user", PASSWORD).await.1.text().contains(reached));
        amqp.disconnect().await;
        stomp_as(&broker, "user").await;
    }
}

#[tokio::test]
async fn a_closed_channel_makes_room_and_one_too_many_closes_the_connection() {
    for holder in HOLDERS {
        let (_broker, amqp) = start_limited(holder, "max-channels").await;
        soon(amqp.close(200, "".into())).await.unwrap();
        let _second = amqp.sibling().await;
        assert_refused(soon(amqp.connection.create_channel()).await, 530, "channel limit (1) is reached");
    }
}

#[tokio::test]
async fn subscriptions_count_as_queues() {
    for holder in HOLDERS {
        let (broker, amqp) = start_limited(holder, "max-queues").await;
        amqp.queue("only", table! {}).await;
        amqp.queue("only", table! {}).await;
        assert_refused(amqp.sibling().await.try_queue("more", table! {}).await, 406, "queue limit (1) is reached");
        assert_eq!(Hello::persistent("id").by("user").verdict(&broker).await, ConnectReturnCode::QuotaExceeded);
        let headers = [("destination", "/topic/t"), ("id", "1")];
        assert!(stomp_as(&broker, "user").await.ask("SUBSCRIBE", &headers, "").await.text().contains("queue limit"));
        amqp.queue_delete("only".into(), Default::default()).await.unwrap();
        amqp.queue("more", table! {}).await;
    }
}
