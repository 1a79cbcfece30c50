//! Clients that read nothing, or can't be answered.

use super::{MIB, MQTT_LOGIN, STOMP_LOGIN, amqp_login, expect_service, resident_bytes, say};
use crate::clients::amqp::persistent;
use crate::clients::http::Http;
use crate::clients::mqtt::{Hello, Mqtt, message};
use crate::clients::raw_amqp::{RawAmqp, method, method_frame, publish_frames};
use crate::clients::stomp::Stomp;
use crate::durability::failing_disk::{Outage, SEGMENT};
use crate::gateway::websocket::{self, WebStomp};
use crate::harness::{Broker, Launch, soon};
use futures_util::future::join_all;
use futures_util::{SinkExt, StreamExt};
use rumqttc::v5::mqttbytes::v5::Publish;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_websockets::Message;

/// Repeats `bytes` until the broker stops reading. A broker that is merely slow can pass this, but never fail it.
async fn write_until_ignored(socket: &mut TcpStream, bytes: &[u8]) {
    let batch = bytes.repeat((16 * 1024 / bytes.len()).max(1));
    for _ in 0..100 * MIB / batch.len() {
        match timeout(Duration::from_secs(1), socket.write_all(&batch)).await {
            Ok(written) => written.unwrap(),
            Err(_) => return,
        }
    }
    panic!("the broker goes on reading");
}

fn receipt_request() -> Vec<u8> {
    format!("SEND\ndestination:/topic/a\nreceipt:{:01000}\n\n\0", 0).into()
}

#[tokio::test]
async fn the_backlog_of_subscribers_that_never_read_stays_out_of_memory() {
    let broker = Broker::start();
    let mut amqp = RawAmqp::open(&broker).await;
    amqp.call(1, method!(queue::Declare { exclusive: true })).await;
    amqp.call(1, method!(queue::Bind { exchange: "amq.topic", routing_key: "a" })).await;
    amqp.call(1, method!(basic::Consume)).await;
    let _devices = (Mqtt::subscriber(&broker, "a", 0).await, Mqtt::subscriber(&broker, "a", 1).await);
    let mut stomp = Stomp::connect(&broker).await;
    stomp.subscribe("/topic/a", &[]).await;

    let before = resident_bytes(&broker);
    let mut publisher = Mqtt::connect(&broker).await;
    for _ in 0..200 {
        publisher.publish("a", 1, vec![0; MIB]).await;
    }
    expect_service(&broker).await;
    assert!(resident_bytes(&broker) < before + 100 * MIB);
}

#[tokio::test]
async fn nothing_is_kept_for_subscribers_that_are_cut_off_and_never_hear_of_it() {
    let broker = Launch::new().args(&["--max-subscription-backlog", "2MiB"]).start();
    let mut device = Mqtt::subscriber(&broker, "a", 1).await;
    let mut stomp = Stomp::connect(&broker).await;
    stomp.subscribe("/topic/a", &[]).await;
    let mut publisher = Mqtt::connect(&broker).await;
    for _ in 0..60 {
        publisher.publish("a", 1, vec![0; MIB]).await;
    }
    let queues = Http::guest(&broker).get("queues").await;
    assert!(queues.as_array().unwrap().iter().all(|queue| queue["messages_ready"] == 0), "{queues}");
    assert!(device.rest().await.ends_with(b" bytes behind"));
}

#[tokio::test]
async fn many_clients_that_never_read_their_answers_share_one_bound() {
    let broker = Broker::start();
    let before = resident_bytes(&broker);
    let clients = (0..30).map(async |_| {
        let mut stomp = say(broker.stomp(), STOMP_LOGIN).await;
        write_until_ignored(&mut stomp, &receipt_request()).await;
        stomp
    });
    let _clients = join_all(clients).await;
    assert!(resident_bytes(&broker) < before + 110 * MIB);
}

#[tokio::test]
async fn a_publisher_that_never_reads_its_answers_is_not_read_either() {
    let broker = Broker::start();
    let amqp_start = [amqp_login(), method_frame(1, method!(confirm::Select))].concat();
    // Confirms are merged, and would take long to fill a socket. Returns are not.
    let mut returned = publish_frames(1, "nowhere", &[0; 1000], persistent());
    let publish = method_frame(1, method!(basic::Publish { routing_key: "nowhere", mandatory: true }));
    returned[..publish.len()].copy_from_slice(&publish);
    let mut amqp = say(broker.amqp(), &amqp_start).await;
    let mut mqtt = say(broker.mqtt(), MQTT_LOGIN).await;
    let mut stomp = say(broker.stomp(), STOMP_LOGIN).await;
    let receipt_request = receipt_request();
    tokio::join!(
        write_until_ignored(&mut amqp, &returned),
        write_until_ignored(&mut mqtt, b"\x32\x05\0\x01a\0\x01"),
        write_until_ignored(&mut stomp, &receipt_request),
    );
    expect_service(&broker).await;
}

#[tokio::test]
async fn answers_do_not_pile_up_behind_one_that_waits_for_a_failing_disk() {
    let broker = Launch::new().args(&["--max-message-size", "32MiB"]).start();
    let mut filler = Stomp::connect(&broker).await;
    filler.send("/queue/filler", &[], "").await;
    let mut mqtt = say(broker.mqtt(), b"\x10\x0d\0\x04MQTT\x04\0\0\0\0\x01a").await;
    mqtt.readable().await.unwrap();
    let outage = Outage::begin(&broker);
    filler.write("SEND", &[("destination", "/queue/filler"), ("persistent", "true")], vec![1; SEGMENT]).await;
    outage.await_error("the log can't be written").await;

    mqtt.write_all(b"\x82\x06\0\x01\0\x01b\0").await.unwrap();
    let subscribe = b"SUBSCRIBE\nid:0\ndestination:/queue/new\n\n\0";
    let mut stomp = say(broker.stomp(), &[STOMP_LOGIN, subscribe].concat()).await;
    let receipt_request = receipt_request();
    tokio::join!(
        write_until_ignored(&mut mqtt, b"\x32\x05\0\x01a\0\x01"),
        write_until_ignored(&mut stomp, &receipt_request),
    );
    expect_service(&broker).await;
    outage.end();
}

#[tokio::test]
async fn subscribing_again_and_again_does_not_copy_retained_messages_to_a_disk_without_room() {
    let broker = Launch::new().args(&["--max-message-size", "32MiB", "--disk-free-limit", "1MiB"]).start();
    Mqtt::connect(&broker).await.publish_with(Publish { retain: true, ..message("a", 1, "kept") }).await;
    let mut device = Hello::persistent("device").connect(&broker).await;
    device.subscribe("a", 1).await;
    let mut filler = Stomp::connect(&broker).await;
    filler.send("/queue/filler", &[], "").await;
    let outage = Outage::begin(&broker);
    filler.write("SEND", &[("destination", "/queue/filler"), ("persistent", "true")], vec![1; SEGMENT]).await;
    outage.await_error("low on disk").await;

    device.send_bytes(&b"\x82\x07\0\x01\0\0\x01a\x01".repeat(10_000)).await;
    outage.await_error("refused an MQTT subscription").await;
    outage.end();
}

#[tokio::test]
async fn a_large_message_is_shared_over_websocket_and_in_small_frames() {
    let broker = Broker::start();
    let (mut pages, mut devices, mut services) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..12 {
        let mut page = WebStomp::connect(&broker).await;
        page.send("SUBSCRIBE\nid:1\ndestination:/topic/a\nreceipt:1\n\n\0").await;
        assert!(page.text().await.starts_with("RECEIPT"));
        pages.push(page);

        let (mut device, _) = websocket::open(broker.web_mqtt(), "localhost/", &[]).await;
        device.send(Message::binary([MQTT_LOGIN, b"\x82\x06\0\x01\0\x01a\0"].concat())).await.unwrap();
        while !soon(device.next()).await.unwrap().unwrap().as_payload().ends_with(b"\x90\x03\0\x01\0") {}
        devices.push(device);

        let mut service = RawAmqp::open_tuned(&broker, 4096, 0).await;
        service.call(1, method!(queue::Declare { exclusive: true })).await;
        service.call(1, method!(queue::Bind { exchange: "amq.topic", routing_key: "a" })).await;
        service.call(1, method!(basic::Consume)).await;
        services.push(service);
    }
    let before = resident_bytes(&broker);
    let body = "é".repeat(6 * MIB);
    Mqtt::connect(&broker).await.publish("a", 1, &body).await;

    assert!(pages[11].text().await.ends_with(&format!("\n\n{body}\0\n")));
    assert!(soon(devices[11].next()).await.unwrap().unwrap().as_payload().ends_with(body.as_bytes()));
    services[11].method_on(1).await;
    assert!(services[11].content().await.1 == body.as_bytes());
    assert!(resident_bytes(&broker) < before + 100 * MIB);
}
