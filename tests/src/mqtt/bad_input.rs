//! A bad packet ends its own connection, with the reason, and reaches nobody else.

use super::CONNECT_V3;
use crate::clients::mqtt::{Hello, Mqtt, hex, message};
use crate::harness::{Broker, Launch};
use rumqttc::v5::mqttbytes::v5::Packet;

#[tokio::test]
async fn malformed_packets_of_version_311_close_the_connection() {
    let broker = Broker::start();
    let mut bystander = Mqtt::subscriber(&broker, "#", 1).await;
    let packets = "c100 c00100 60020001 82020001 8206000000016100 300400026100 30050003612f23 3803000161 3003000961";
    for packet in packets.split(' ').chain(["30ffffffff7f", "820a 0001 0005612f232f63 00", CONNECT_V3.0]) {
        let mut client = Mqtt::open(&broker).await;
        client.exchange(CONNECT_V3.0, CONNECT_V3.1).await;
        client.send_bytes(&hex(packet)).await;
        assert!(client.rest().await.is_empty(), "after {packet}");
    }
    bystander.assert_idle().await;
}

#[tokio::test]
async fn version_5_is_told_the_reason() {
    let broker = Broker::start();
    let mut bystander = Mqtt::subscriber(&broker, "#", 1).await;
    let cases = [
        ("30080001740401000101", 0x82),
        ("300a00017401020000000958", 0x81),
        ("300700017403230000", 0x94),
        ("3007 000174 03 230041", 0x94),
        ("3006 0000 03 230001", 0x82),
        ("3008 000174 04 08000123", 0x82),
        ("300b 000174 07 2600016100 01ff", 0x81),
        ("8207 0001 00 000174 c0", 0x81),
        ("f000", 0x82),
        ("e007 00 05 1100000001", 0x82),
        ("30ffffff7f", 0x95),
    ];
    for (packet, reason) in cases {
        let mut client = Mqtt::connect(&broker).await;
        client.send_bytes(&hex(packet)).await;
        assert_eq!(client.closing_reason().await, reason, "after {packet}");
    }
    bystander.assert_idle().await;
}

#[tokio::test]
async fn a_client_that_asks_is_told_the_cause() {
    let broker = Broker::start();
    let mut client = Hello::clean("").with(|asked| asked.request_problem_info = Some(1)).connect(&broker).await;
    client.send_bytes(&hex("3804 000174 00")).await;
    assert!(client.rest().await.ends_with(b"DUP is set at QoS 0"));
    assert!(broker.log().contains("DUP is set at QoS 0"));
}

#[tokio::test]
async fn anything_but_a_connect_is_refused_at_its_first_byte() {
    let broker = Launch::new().args(&["--handshake-timeout", "1h"]).start();
    for opening in [&b"GET"[..], &hex("c0"), &hex("10ffffff7f")] {
        let mut client = Mqtt::open(&broker).await;
        client.send_bytes(opening).await;
        assert!(client.rest().await.is_empty());
    }
}

#[tokio::test]
async fn what_came_before_a_bad_packet_is_kept_and_answered() {
    let broker = Broker::start();
    let mut subscriber = Mqtt::subscriber(&broker, "t", 1).await;
    let mut client = Mqtt::connect(&broker).await;
    client.send_bytes(&hex("3207 000174 0001 00 78  c100")).await;
    assert_eq!(client.rest().await, hex("40020001 e00181"));
    assert_eq!(subscriber.texts(1).await, ["x"]);
}

#[tokio::test]
async fn a_body_may_be_as_large_as_the_limit_and_no_larger() {
    let broker = Launch::new().args(&["--max-message-size", "1MiB"]).start();
    let mut client = Mqtt::subscriber(&broker, "t", 1).await;
    let body = vec![7; 1 << 20];
    client.publish("t", 1, &body).await;
    assert_eq!(client.next().await.payload, body);
    client.send(Packet::Publish(message("t", 0, vec![7; (1 << 20) + 1]))).await;
    assert_eq!(client.closing_reason().await, 0x95);
}
