use super::answer_to;
use crate::clients::stomp::Stomp;
use crate::harness::{Broker, Launch};
use std::net::TcpListener;

#[test]
fn a_taken_port_stops_the_start_before_any_data_is_touched() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let folder = tempfile::tempdir().unwrap();
    let data_dir = folder.path().join("data");
    let refusal = Launch::new().args(&["--web-stomp", &address, "--data-dir", data_dir.to_str().unwrap()]).refusal();
    assert!(refusal.contains(&format!("cannot listen for web-stomp on {address}")), "{refusal}");
    assert!(!data_dir.exists());
}

#[test]
fn a_listener_can_be_off() {
    let broker = Launch::new().args(&["--mqtt", "off", "--http", "OFF"]).start();
    assert_eq!(broker.listeners(), ["amqp", "stomp", "web-mqtt", "web-stomp"]);
}

#[tokio::test]
async fn every_listener_closes_a_client_that_says_nothing() {
    let broker = Launch::new().config("handshake_timeout = \"100ms\"").start();
    for address in [broker.amqp(), broker.mqtt(), broker.stomp(), broker.web_mqtt(), broker.http()] {
        answer_to(address, "").await;
    }
    answer_to(broker.web_stomp(), "GET / HTTP/1.1\r\n").await;
}

#[tokio::test]
async fn an_error_reaches_a_client_that_is_still_writing() {
    let broker = Launch::new().config("max_message_size = 1000").start();
    let head = "CONNECT\naccept-version:1.2\n\n\0SEND\ndestination:/topic/a\ncontent-length:8000000\n\n";
    let answer = answer_to(broker.stomp(), [head.as_bytes(), &vec![b'x'; 8_000_000]].concat()).await;
    assert!(answer.contains("ERROR\n"), "{answer}");
}

#[tokio::test]
async fn one_thread_and_several_serve_alike() {
    for threads in ["1", "4"] {
        let broker = Launch::new().args(&["--threads", threads]).start();
        let mut consumer = Stomp::connect(&broker).await;
        consumer.subscribe("/topic/a", &[]).await;
        let body = vec![7; 16 * 1024 * 1024];
        Stomp::connect(&broker).await.send("/topic/a", &[], &body).await;
        assert!(consumer.message().await.body == body);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn running_out_of_descriptors_only_delays_new_clients() {
    use crate::harness::eventually;
    use rustix::process::{Resource, Rlimit, prlimit};

    let broker = Broker::start();
    let mut early = Stomp::connect(&broker).await;
    prlimit(Some(broker.pid()), Resource::Nofile, Rlimit { current: Some(64), maximum: Some(64) }).unwrap();
    let mut crowd = Vec::new();
    for _ in 0..80 {
        crowd.push(Stomp::open(broker.stomp()).await);
    }
    eventually("the broker runs out", async || broker.log().contains("cannot accept connections")).await;
    early.send("/topic/a", &[], "still served").await;
    drop(crowd);
    Stomp::connect(&broker).await.disconnect().await;
}
