//! Queues, exchanges, bindings, policies, and what is connected to them.

use super::column;
use crate::clients::mqtt::Hello;
use crate::harness::{Broker, eventually};
use serde_json::json;

fn bodies(broker: &Broker, queue: &str) -> String {
    column(&broker.cli("queues peek").arg(queue).json(), "payload").concat()
}

#[test]
fn a_queue_is_made_filled_shown_and_emptied() {
    let broker = Broker::start();
    broker.cli("queues create a/b?c -a x-max-length=9").ok();
    broker.cli("publish --queue a/b?c --lines").input("1\n2\n3\n").ok();
    assert_eq!(
        broker.cli("queues").ok(),
        "VHOST  NAME   READY  UNACKED  CONSUMERS  DURABLE  POLICY\n/      a/b?c      3        0          0  true\n"
    );
    let shown = broker.cli("queues show a/b?c").ok();
    assert!(shown.lines().any(|line| line.split_whitespace().eq(["arguments.x-max-length", "9"])), "{shown}");
    assert_eq!(broker.cli("queues list other").json(), json!([]));
    assert_eq!(column(&broker.cli("queues peek a/b?c -n 1 --offset 1").json(), "payload"), ["2"]);
    assert_eq!(bodies(&broker, "a/b?c"), "123");

    broker.cli("queues delete a/b?c").fails_with("--force");
    broker.cli("queues purge a/b?c").ok();
    broker.cli("queues delete a/b?c").ok();
    broker.cli("queues show a/b?c").fails_with("no queue 'a/b?c'");
}

#[tokio::test]
async fn messages_are_moved_and_dead_letters_replayed() {
    let broker = Broker::start();
    for queue in ["work", "dead", "aside"] {
        broker.cli("queues create").arg(queue).ok();
    }
    broker.cli("policies set short ^work$ max-length=1 dead-letter-exchange= dead-letter-routing-key=dead").ok();
    assert_eq!(broker.cli("policies").json()[0]["definition"]["max-length"], 1);
    broker.cli("publish --queue work --lines").input("1\n2\n3\n4\n5\n").ok();
    eventually("four are dead", async || bodies(&broker, "dead") == "1234").await;
    broker.cli("policies delete short").ok();

    broker.cli("queues move dead nowhere").fails_with("nowhere");
    assert_eq!(broker.cli("queues move dead aside -n 1").ok(), "Moved 1 message(s).\n");
    let id = broker.cli("queues peek dead").json()[1]["id"].to_string().replace('"', "");
    broker.cli("bindings create amq.direct aside k").ok();
    broker.cli(&format!("queues move dead --exchange amq.direct --key k --id {id}")).ok();
    assert_eq!(broker.cli("queues replay dead").json()["count"], 2);
    assert_eq!(["work", "dead", "aside"].map(|queue| bodies(&broker, queue)), ["524", "", "13"]);
}

#[test]
fn exchanges_and_bindings_route_until_they_are_deleted() {
    let broker = Broker::start();
    broker.cli("queues create q").ok();
    broker.cli("exchanges create outer --type topic").ok();
    broker.cli("exchanges create inner --type headers --internal").ok();
    broker.cli("bindings create outer inner a.# --to-exchange").ok();
    broker.cli("bindings create inner q -a colour=red").ok();
    assert_eq!(broker.cli("exchanges show inner").json()["internal"], true);
    let bindings = broker.cli("bindings").json();
    assert!(["inner", "outer"].iter().all(|source| column(&bindings, "source").contains(source)), "{bindings}");

    broker.cli("publish -e outer a.b 1 -H colour=red").ok();
    broker.cli("bindings delete inner q").fails_with("there is no binding");
    broker.cli("bindings delete inner q -a colour=red").ok();
    broker.cli("publish -e outer a.b 2 -H colour=red").ok();
    assert_eq!(bodies(&broker, "q"), "1");
    broker.cli("bindings delete outer inner a.# --to-exchange").ok();
    broker.cli("exchanges delete outer").ok();
    assert!(!column(&broker.cli("exchanges").json(), "name").contains(&"outer"));
}

#[tokio::test]
async fn connections_are_closed_and_sessions_ended() {
    let broker = Broker::start();
    let mut device = Hello::persistent("pump").connect(&broker).await;
    device.subscribe("orders/+", 1).await;
    let connections = broker.cli("connections list pump").json();
    assert_eq!(column(&connections, "client_id"), ["pump"]);
    broker.cli("connections close").arg(column(&connections, "name")[0]).ok();
    assert_eq!(device.closing_reason().await, 0x98);

    assert!(broker.cli("sessions").ok().contains("orders/+"));
    broker.cli("sessions delete pump").ok();
    assert!(!Hello::persistent("pump").connect(&broker).await.session_present);
}

#[test]
fn retained_messages_are_listed_and_deleted() {
    let broker = Broker::start();
    for topic in ["lamp.1", "lamp.2", "door"] {
        broker.cli(&format!("publish --retain {topic} on")).ok();
    }
    broker.cli("retained delete lamp/1").ok();
    assert_eq!(column(&broker.cli("retained list lamp/#").json(), "topic"), ["lamp/2"]);
    assert_eq!(column(&broker.cli("retained").json(), "topic"), ["door", "lamp/2"]);
}
