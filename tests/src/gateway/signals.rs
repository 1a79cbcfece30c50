use super::websocket::WebStomp;
use crate::clients::stomp::Stomp;
use crate::harness::{Broker, Launch};
use rustix::process::Signal;
use tokio::net::TcpStream;

#[tokio::test]
async fn a_signal_tells_the_clients_and_keeps_the_data() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut broker = Broker::start();
        let mut client = Stomp::connect(&broker).await;
        let mut browser = WebStomp::connect(&broker).await;
        client.send("/queue/kept", &[("persistent", "true")], "order").await;

        broker.signal(signal);
        client.error().await;
        client.expect_closed().await;
        assert!(browser.text().await.starts_with("ERROR\n"));
        assert!(browser.next().await.is_close());
        assert!(broker.wait().success());

        broker.restart();
        let mut client = Stomp::connect(&broker).await;
        client.subscribe("/queue/kept", &[]).await;
        assert_eq!(client.texts(1).await, ["order"]);
    }
}

#[tokio::test]
async fn clients_that_neither_speak_nor_read_do_not_hold_up_a_stop() {
    let mut broker = Launch::new().config("handshake_timeout = \"1h\"").start();
    let mut silent = Vec::new();
    for address in [broker.amqp(), broker.mqtt(), broker.web_mqtt(), broker.http()] {
        silent.push(TcpStream::connect(address).await.unwrap());
    }
    let mut stalled = Stomp::connect(&broker).await;
    stalled.subscribe("/topic/a", &[]).await;
    Stomp::connect(&broker).await.send("/topic/a", &[], vec![b'x'; 16_000_000]).await;
    broker.terminate();
}
