//! STOMP, as its clients see it.

mod acks;
mod bad_input;
mod connecting;
mod destinations;
mod durability;
mod headers;
mod transactions;

use crate::clients::stomp::{Frame, Stomp};
use crate::harness::Broker;

async fn start() -> (Broker, Stomp) {
    let broker = Broker::start();
    let client = Stomp::connect(&broker).await;
    (broker, client)
}

async fn fill(client: &mut Stomp, destination: &str, bodies: &[&str]) {
    for body in bodies {
        client.send(destination, &[], body).await;
    }
}

#[track_caller]
fn assert_error(frame: &Frame, message: &str, cause: &str) {
    assert_eq!((frame.command.as_str(), frame.header("message")), ("ERROR", Some(message)), "{}", frame.text());
    assert!(frame.text().contains(cause), "{}", frame.text());
}

/// Whether a queue exists, asked on a connection that can be lost.
async fn has_queue(broker: &Broker, name: &str) -> bool {
    let headers = [("destination", &*format!("/amq/queue/{name}")), ("ack", "client")];
    let mut client = Stomp::connect(broker).await;
    let exists = client.ask("SUBSCRIBE", &headers, b"").await.command == "RECEIPT";
    if exists {
        client.disconnect().await;
    }
    exists
}
