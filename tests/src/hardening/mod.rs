//! Clients that misbehave harm nobody else, and grow the broker only so far.

mod ceiling;
mod consumers;
mod crowds;
mod deaf_clients;
mod quotas;

use crate::clients::amqp::Amqp;
use crate::clients::mqtt::Mqtt;
use crate::clients::raw_amqp::{PROTOCOL_HEADER, method, method_frame};
use crate::clients::stomp::Stomp;
use crate::harness::Broker;
use std::net::SocketAddr;
use std::process::Command;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

const MIB: usize = 1 << 20;

const MQTT_LOGIN: &[u8] = b"\x10\x0c\0\x04MQTT\x04\x02\0\0\0\0";
const STOMP_LOGIN: &[u8] = b"CONNECT\naccept-version:1.2\n\n\0";

/// As far as an open channel 1.
fn amqp_login() -> Vec<u8> {
    let frames = [
        method_frame(0, method!(connection::StartOk { mechanism: "PLAIN", response: "\0guest\0guest" })),
        method_frame(0, method!(connection::TuneOk)),
        method_frame(0, method!(connection::Open { virtual_host: "/" })),
        method_frame(1, method!(channel::Open)),
    ];
    [PROTOCOL_HEADER, &frames.concat()].concat()
}

/// A socket on which `bytes` have been sent.
async fn say(address: SocketAddr, bytes: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(bytes).await.unwrap();
    socket
}

fn resident_bytes(broker: &Broker) -> usize {
    let listing = Command::new("ps").args(["-o", "rss=", "-p", &broker.pid().as_raw_pid().to_string()]).output();
    String::from_utf8(listing.unwrap().stdout).unwrap().trim().parse::<usize>().unwrap() * 1024
}

/// New clients of all three protocols get their messages through.
async fn expect_service(broker: &Broker) {
    let mut subscriber = Mqtt::subscriber(broker, "bystander", 1).await;
    Amqp::connect(broker).await.publish("amq.topic", "bystander", "amqp").await;
    Stomp::connect(broker).await.send("/topic/bystander", &[], "stomp").await;
    assert_eq!(subscriber.texts(2).await, ["amqp", "stomp"]);
}
