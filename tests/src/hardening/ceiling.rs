//! What holding publishers back does not stop is refused once the broker is well past its memory limit.

use super::{MIB, MQTT_LOGIN, STOMP_LOGIN, amqp_login, expect_service, resident_bytes, say};
use crate::access::tls::Authority;
use crate::clients::amqp::persistent;
use crate::clients::http::Http;
use crate::clients::raw_amqp::{RawAmqp, method, method_frame, publish_frames};
use crate::clients::stomp::Stomp;
use crate::harness::{Broker, Launch, eventually};
use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::{AMQPClass, connection};
use amq_protocol::types::{AMQPValue, FieldTable};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use tokio::io::AsyncWriteExt;

const REFUSAL: &str = "out of memory";
/// The limit, the margin above it, and room for what is in flight.
const MOST: usize = (1 + 64 + 48) * MIB;

fn small_broker() -> Broker {
    Launch::new().args(&["--memory-limit", "1MiB", "--handshake-timeout", "1h"]).start()
}

/// Large in memory, and too short on the wire to be refused as an unfinished frame.
fn ballast() -> FieldTable {
    BTreeMap::from([("ballast".into(), AMQPValue::FieldArray(vec![AMQPValue::Void; 7000].into()))]).into()
}

async fn repeat_until_refused(raw: &mut RawAmqp, request: impl Fn(&str) -> AMQPClass) {
    for _ in 0..2000 {
        raw.send(1, request(&trivium_core::random_token())).await;
        if let AMQPFrame::Method(0, AMQPClass::Connection(connection::AMQPMethod::Close(close))) = raw.frame().await {
            return assert!(close.reply_code == 506 && close.reply_text.as_str().contains(REFUSAL), "{close:?}");
        }
    }
    panic!("nothing was refused");
}

/// Sends the same start of a frame on more and more connections, and keeps them open.
async fn hoard_until_refused(broker: &Broker, address: SocketAddr, unfinished: &[u8]) {
    let mut hoarders = Vec::new();
    eventually("one is refused", async || {
        let mut socket = say(address, b"").await;
        _ = socket.write_all(unfinished).await;
        hoarders.push(socket);
        assert!(resident_bytes(broker) < MOST);
        broker.log().contains(REFUSAL)
    })
    .await;
}

#[tokio::test]
async fn declarations_are_refused() {
    let requests: [fn(&str) -> AMQPClass; 3] = [
        |name| method!(queue::Declare { queue: name, arguments: ballast() }),
        |name| method!(exchange::Declare { exchange: name, kind: "direct", arguments: ballast() }),
        |key| method!(queue::Bind { queue: "q", exchange: "amq.direct", routing_key: key, arguments: ballast() }),
    ];
    for request in requests {
        let broker = small_broker();
        let mut raw = RawAmqp::open(&broker).await;
        raw.call(1, method!(queue::Declare { queue: "q" })).await;
        repeat_until_refused(&mut raw, request).await;
        assert!(resident_bytes(&broker) < MOST);
    }
}

#[tokio::test]
async fn logins_are_refused_until_memory_is_freed() {
    let broker = small_broker();
    let is_admitted = async || {
        let (_, answer) = Stomp::greet(&broker, &[]).await;
        assert!(answer.command == "CONNECTED" || answer.text().contains(REFUSAL), "{answer:?}");
        answer.command == "CONNECTED"
    };
    let mut hoarders = Vec::new();
    eventually("a login is refused", async || {
        let declare = method!(queue::Declare { exclusive: true, arguments: ballast() });
        let declarations = method_frame(1, declare).repeat(10);
        hoarders.push(say(broker.amqp(), &[amqp_login(), declarations].concat()).await);
        !is_admitted().await
    })
    .await;
    drop(hoarders);
    eventually("a login is accepted", is_admitted).await;
}

#[tokio::test]
async fn an_endless_transaction_is_refused() {
    let broker = small_broker();
    let mut client = Stomp::connect(&broker).await;
    client.call("BEGIN", &[("transaction", "t")]).await;
    for _ in 0..1000 {
        client.write("SEND", &[("destination", "/topic/a"), ("transaction", "t")], vec![1; 100_000]).await;
    }
    assert!(client.error().await.text().contains(REFUSAL));
}

#[tokio::test]
async fn unfinished_messages_are_refused() {
    let body = vec![1; 2 * MIB];
    let mut amqp = publish_frames(1, "q", &body, persistent());
    amqp.pop();
    let listeners = [Broker::amqp, Broker::mqtt, Broker::stomp];
    let starts: [&[&[u8]]; 3] =
        [&[&amqp_login(), &amqp], &[MQTT_LOGIN, b"\x30\x80\x80\x80\x02", &body], &[STOMP_LOGIN, b"SEND\n\n", &body]];
    for (listener, start) in listeners.into_iter().zip(starts) {
        let broker = small_broker();
        hoard_until_refused(&broker, listener(&broker), &start.concat()).await;
    }
}

#[tokio::test]
async fn strangers_are_refused_before_publishers_are_held_back() {
    let broker = Launch::new().args(&["--memory-limit", "80MiB", "--handshake-timeout", "1h"]).start();
    hoard_until_refused(&broker, broker.mqtt(), &[b"\x10\xff\xff\x1e", &vec![0; 500_000][..]].concat()).await;
    expect_service(&broker).await;
    assert!(!broker.log().contains("low on memory"));
}

#[tokio::test]
async fn unfinished_handshakes_are_refused() {
    let request = [b"GET / HTTP/1.1\r\nCookie: ", &[b'a'; 30_000][..]].concat();
    // Three records of a ClientHello that announces 65,000 bytes.
    let record = |start: &[u8]| [b"\x16\x03\x01\x40\0", start, &vec![0; 0x4000 - start.len()]].concat();
    let hello = [record(b"\x01\0\xfd\xe8"), record(b""), record(b"")].concat();
    for (listener, unfinished) in [("web-mqtt", &request), ("http", &request), ("mqtts", &hello)] {
        let broker = Authority::new().launch().args(&["--memory-limit", "1MiB", "--handshake-timeout", "1h"]).start();
        hoard_until_refused(&broker, broker.address(listener), unfinished).await;
    }
}

#[tokio::test]
async fn an_operators_long_request_is_not_taken_for_a_handshake() {
    let broker = small_broker();
    let definitions = format!("{{{}}}", " ".repeat(100_000));
    assert_eq!(Http::guest(&broker).status("POST", "/api/definitions", definitions).await, 204);
}
