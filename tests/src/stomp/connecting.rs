//! CONNECT, heart-beats and the ends of a connection.

use super::*;
use crate::harness::{Launch, soon};
use futures_util::{SinkExt, StreamExt};
use tokio_websockets::{ClientBuilder, Message};

#[tokio::test]
async fn the_newest_version_in_common_is_spoken() {
    let broker = Broker::start();
    let (_, oldest) = Stomp::greet(&broker, &[]).await;
    assert_eq!((&oldest["version"], &oldest["heart-beat"]), ("1.0", "0,0"));
    assert!(oldest["server"].starts_with("Trivium/") && !oldest["session"].is_empty());
    for (accepted, spoken) in [("1.0,1.1", "1.1"), ("1.2, 1.0", "1.2"), ("1.1,2.0", "1.1")] {
        assert_eq!(&Stomp::greet(&broker, &[("accept-version", accepted)]).await.1["version"], spoken);
    }
    let (mut client, refusal) = Stomp::greet(&broker, &[("accept-version", "2.0")]).await;
    assert_error(&refusal, "Version mismatch", "1.2");
    assert_eq!(&refusal["version"], "1.0,1.1,1.2");
    client.expect_closed().await;
}

#[tokio::test]
async fn a_host_that_names_a_machine_means_the_default_vhost() {
    let broker = Broker::start();
    for host in ["/", "", "localhost", "localhost:61613", "127.0.0.1", "::1", "[::1]:61613", "mq.example.com"] {
        assert_eq!(Stomp::greet(&broker, &[("host", host)]).await.1.command, "CONNECTED", "{host}");
    }
    assert_error(&Stomp::greet(&broker, &[("host", "prodution")]).await.1, "Bad CONNECT", "prodution");
}

#[tokio::test]
async fn a_wrong_passcode_is_refused_and_not_repeated() {
    let broker = Broker::start();
    let (mut client, refusal) = Stomp::greet(&broker, &[("login", "guest"), ("passcode", r"hunter\two")]).await;
    assert_error(&refusal, "Bad CONNECT", "guest");
    client.expect_closed().await;
    assert!(!refusal.text().contains("hunter") && !broker.log().contains("hunter"));
}

#[tokio::test]
async fn frames_may_follow_connect_at_once_with_crlf() {
    let broker = Broker::start();
    let mut client = Stomp::open(broker.stomp()).await;
    client
        .write_raw(
            "STOMP\r\naccept-version:1.2\r\nlogin:guest\r\npasscode:guest\r\nnote:a\\b\r\n\r\n\0\r\n\
             SUBSCRIBE\r\nid:1\r\ndestination:/queue/q\r\nreceipt:r\r\n\r\n\0\r\n\
             SEND\r\ndestination:/queue/q\r\n\r\nhello\0",
        )
        .await;
    for command in ["CONNECTED", "RECEIPT"] {
        assert_eq!(client.frame().await.command, command);
    }
    assert_eq!(client.message().await.text(), "hello");
}

#[tokio::test]
async fn connect_comes_first_and_once() {
    let (broker, mut connected) = start().await;
    let mut stranger = Stomp::open(broker.stomp()).await;
    assert_error(&stranger.ask("SEND", &[("destination", "/queue/q")], "").await, "Illegal command", "CONNECT");
    assert_error(&connected.ask("CONNECT", &[], "").await, "Illegal command", "already");
    stranger.expect_closed().await;
    connected.expect_closed().await;
}

#[tokio::test]
async fn heart_beats_mirror_the_clients() {
    let broker = Broker::start();
    for (offered, agreed) in [("0,1000", "1000,0"), ("10,0", "0,1000"), ("10000,20000", "20000,10000")] {
        assert_eq!(&Stomp::greet(&broker, &[("heart-beat", offered)]).await.1["heart-beat"], agreed);
    }
    assert_error(&Stomp::greet(&broker, &[("heart-beat", "fast")]).await.1, "Invalid header", "heart-beat");

    let (mut client, _) = Stomp::greet(&broker, &[("heart-beat", "0,1000")]).await;
    let (after_connected, beat) = (client.byte().await, client.byte().await);
    assert_eq!([after_connected, beat], *b"\n\n");
}

#[tokio::test]
async fn a_silent_client_is_dropped_but_a_browser_gets_grace() {
    let broker = Broker::start();
    let builder = ClientBuilder::new().uri(&format!("ws://{}/ws", broker.web_stomp())).unwrap();
    let (mut browser, _) = soon(builder.connect()).await.unwrap();
    let mut ask = async |frame: &'static str| {
        browser.send(Message::text(frame)).await.unwrap();
        soon(browser.next()).await.unwrap().unwrap().as_text().unwrap().to_owned()
    };
    assert!(ask("CONNECT\nheart-beat:1000,0\n\n\0").await.starts_with("CONNECTED"));

    let (mut silent, _) = Stomp::greet(&broker, &[("heart-beat", "1000,0")]).await;
    assert_error(&silent.error().await, "Timeout", "heart-beats");
    silent.expect_closed().await;
    assert!(ask("DISCONNECT\nreceipt:r\n\n\0").await.starts_with("RECEIPT"));
}

#[tokio::test]
async fn a_handshake_has_a_deadline() {
    let broker = Launch::new().config("handshake_timeout = '50ms'").start();
    let mut stranger = Stomp::open(broker.stomp()).await;
    stranger.write_raw("CONNECT\n").await;
    assert_error(&stranger.error().await, "Timeout", "log in");
}

#[tokio::test]
async fn a_stop_is_announced() {
    let (mut broker, mut client) = start().await;
    broker.signal(rustix::process::Signal::TERM);
    assert_error(&client.error().await, "connection_forced", "shutting down");
    client.expect_closed().await;
    drop(client);
    assert!(broker.wait().success());
}
