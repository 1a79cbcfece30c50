//! CONNECT, logins and keep-alive.

use super::CONNECT_V3;
use crate::clients::mqtt::{Hello, Mqtt, hex};
use crate::harness::{Broker, Launch, soon};
use rumqttc::v5::mqttbytes::v5::{ConnectReturnCode, Login};
use rumqttc::{AsyncClient, Event, MqttOptions, Packet, QoS};

#[tokio::test]
async fn a_stock_client_of_version_311_gets_its_messages_at_every_qos() {
    let broker = Broker::start();
    let mut options = MqttOptions::new("stock", "127.0.0.1", broker.mqtt().port());
    options.set_credentials("guest", "guest");
    let (client, mut events) = AsyncClient::new(options, 10);
    client.subscribe("a/+", QoS::ExactlyOnce).await.unwrap();
    for level in [QoS::AtMostOnce, QoS::AtLeastOnce, QoS::ExactlyOnce] {
        client.publish("a/b.c", level, false, "hello").await.unwrap();
        let got = loop {
            if let Event::Incoming(Packet::Publish(got)) = soon(events.poll()).await.unwrap() {
                break got;
            }
        };
        assert_eq!((&*got.topic, got.qos, &*got.payload), ("a/b.c", level, &b"hello"[..]));
    }
}

#[tokio::test]
async fn version_31_is_served_and_never_told_of_a_session() {
    let broker = Broker::start();
    for _ in 0..2 {
        let mut client = Mqtt::open(&broker).await;
        client.exchange("100f 00064d5149736470 03 00 003c 000161", "20020000").await;
        client.exchange("8a06 0001 000174 01", "9003 0001 01").await;
        client.disconnect().await;
    }
}

#[tokio::test]
async fn old_clients_are_refused_with_their_own_codes() {
    let broker = Broker::start();
    let cases = [
        ("100d 00044d515454 06 02 0000 000161", "20020001"),
        ("100c 00044d515454 04 00 0000 0000", "20020002"),
        ("100e 00064d5149736470 03 02 0000 0000", "20020002"),
        ("1014 00044d515454 04 c2 003c 000161 000175 0002fffe", "20020004"),
    ];
    for (connect, answer) in cases {
        let mut client = Mqtt::open(&broker).await;
        client.send_bytes(&hex(connect)).await;
        assert_eq!(client.rest().await, hex(answer), "after {connect}");
    }
}

#[tokio::test]
async fn a_user_name_may_start_with_a_vhost() {
    let broker = Broker::start();
    let cases = [
        ("guest", "guest", ConnectReturnCode::Success),
        ("/:guest", "guest", ConnectReturnCode::Success),
        ("nope:guest", "guest", ConnectReturnCode::BadUserNamePassword),
        ("guest", "wrong", ConnectReturnCode::BadUserNamePassword),
    ];
    for (user, password, code) in cases {
        let (_, answer) =
            Hello { login: Some(Login::new(user, password)), ..Hello::clean("") }.try_connect(&broker).await;
        assert_eq!(answer.code, code, "for {user}");
        assert_eq!(answer.properties.unwrap().reason_string.is_some(), code != ConnectReturnCode::Success);
    }
}

#[tokio::test]
async fn an_authentication_method_is_refused() {
    let broker = Broker::start();
    let hello = Hello::clean("").with(|asked| asked.authentication_method = Some("SCRAM-SHA-1".into()));
    assert_eq!(hello.try_connect(&broker).await.1.code, ConnectReturnCode::BadAuthenticationMethod);
}

#[tokio::test]
async fn the_connack_gives_the_limits_and_an_id_that_can_be_used_again() {
    let broker = Launch::new().args(&["--max-session-expiry", "1m"]).start();
    let (first, answer) = Hello::persistent("").try_connect(&broker).await;
    let given = answer.properties.unwrap();
    assert_eq!((given.session_expiry_interval, given.topic_alias_max), (Some(60), Some(64)));
    assert_eq!(given.max_packet_size, Some((16 << 20) + (128 << 10)));
    first.disconnect().await;
    assert!(Hello::persistent(&given.assigned_client_identifier.unwrap()).connect(&broker).await.session_present);
}

#[tokio::test]
async fn packets_may_follow_the_connect_at_once() {
    let broker = Broker::start();
    let mut subscriber = Mqtt::subscriber(&broker, "t", 0).await;
    let mut client = Mqtt::open(&broker).await;
    client.send_bytes(&hex("100d 00044d515454 04 00 0000 000161  c000  3004 000174 78  e000")).await;
    assert_eq!(client.rest().await, hex("20020000 d000"));
    assert_eq!(subscriber.texts(1).await, ["x"]);
}

#[tokio::test]
async fn a_packet_may_arrive_a_byte_at_a_time() {
    let broker = Broker::start();
    let mut client = Mqtt::open(&broker).await;
    for byte in hex(&format!("{} 3205 000174 0007", CONNECT_V3.0)) {
        client.send_bytes(&[byte]).await;
    }
    client.exchange("", "20020000 40020007").await;
}

#[tokio::test]
async fn silent_clients_are_closed() {
    let broker = Launch::new().args(&["--handshake-timeout", "1s"]).start();
    let mut unannounced = Mqtt::open(&broker).await;
    let mut client = Hello { keep_alive: 1, ..Hello::clean("") }.connect(&broker).await;
    assert_eq!(client.closing_reason().await, 0x8D);
    assert!(unannounced.rest().await.is_empty());
}

#[tokio::test]
async fn a_stop_is_announced() {
    let mut broker = Broker::start();
    let mut client = Mqtt::connect(&broker).await;
    broker.terminate();
    assert_eq!(client.closing_reason().await, 0x8B);
}
