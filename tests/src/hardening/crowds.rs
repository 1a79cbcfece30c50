//! Many connections, and slow ones.

use super::{MQTT_LOGIN, STOMP_LOGIN, amqp_login, expect_service, say};
use crate::clients::amqp::{Amqp, persistent, table};
use crate::clients::mqtt::{Mqtt, PublishExt, message};
use crate::clients::raw_amqp::{BODY, frame, header_frame, method, method_frame};
use crate::clients::stomp::Stomp;
use crate::harness::{Broker, Launch, soon};
use rumqttc::v5::mqttbytes::v5::Packet;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinSet;

#[tokio::test]
async fn clients_that_never_log_in_hold_up_nobody() {
    let broker = Launch::new().config("handshake_timeout = \"1h\"").start();
    let mut crowd = Vec::new();
    for address in [broker.amqp(), broker.mqtt(), broker.stomp(), broker.web_mqtt(), broker.http()].repeat(20) {
        crowd.push(say(address, b"").await);
    }
    expect_service(&broker).await;
}

#[tokio::test]
async fn a_whole_conversation_may_come_a_byte_at_a_time() {
    let broker = Launch::new().config("handshake_timeout = \"1h\"").start();
    let mut subscriber = Mqtt::subscriber(&broker, "a", 0).await;
    let publish = method_frame(1, method!(basic::Publish { exchange: "amq.topic", routing_key: "a" }));
    let amqp = [amqp_login(), publish, header_frame(1, 6, persistent()), frame(BODY, 1, b"slowly")].concat();
    for (address, bytes) in [(broker.amqp(), amqp), (broker.mqtt(), [MQTT_LOGIN, b"\x30\x09\0\x01aslowly"].concat())] {
        let mut socket = say(address, b"").await;
        socket.set_nodelay(true).unwrap();
        for byte in bytes {
            // Gives the broker time to read each byte alone, and shows that it serves others meanwhile.
            subscriber.ping().await;
            socket.write_all(&[byte]).await.unwrap();
        }
        assert_eq!(subscriber.next().await.text(), "slowly");
    }
}

#[tokio::test]
async fn a_storm_of_reconnects_leaves_the_last_client_in_charge() {
    let broker = Broker::start();
    let device = b"\x10\x0d\0\x04MQTT\x04\0\0\0\0\x01d\x82\x06\0\x01\0\x01a\x01";
    let browser = [STOMP_LOGIN, b"SUBSCRIBE\nid:0\ndestination:/topic/a\n\n\0"].concat();
    let mut devices = Vec::new();
    for _ in 0..100 {
        devices.push(say(broker.mqtt(), device).await);
        drop(say(broker.stomp(), &browser).await);
        drop(say(broker.amqp(), &amqp_login()).await);
    }
    expect_service(&broker).await;
    for device in &devices {
        soon(device.readable()).await.unwrap();
    }

    let mut last = say(broker.mqtt(), device).await;
    soon(last.read_exact(&mut [0; 9])).await.unwrap();
    for mut device in devices {
        _ = soon(device.read_to_end(&mut Vec::new())).await;
    }
    Stomp::connect(&broker).await.send("/topic/a", &[], "hello").await;
    assert_eq!(soon(last.read_u8()).await.unwrap(), 0x32);
}

#[tokio::test]
async fn a_flood_of_refusals_does_not_fill_the_log() {
    let broker = Broker::start();
    let mut client = Mqtt::connect(&broker).await;
    let forbidden = b"\x32\x0b\0\x06$SYS/a\0\x01\0";
    client.send_bytes(&forbidden.repeat(10_000)).await;
    for _ in 0..10_000 {
        client.packet().await;
    }
    Stomp::open(broker.stomp()).await.ask("ACK", &[], "").await;
    let log = broker.log();
    assert!(log.contains("more lines like the last are left out") && log.contains("Illegal command"));
    assert!(log.lines().count() < 2000);
}

#[tokio::test]
async fn every_member_of_a_crowd_hears_all_others_in_order_while_some_leave() {
    const SPEAKERS: usize = 3;
    const EACH: usize = 50;
    for threads in [1, 3] {
        let broker = Launch::new().config(&format!("threads = {threads}")).start();
        let mut members = Vec::new();
        for index in 0..80 {
            members.push(Mqtt::subscriber(&broker, "room/+", index % 2).await);
        }
        let mut talks = JoinSet::new();
        for (index, mut member) in members.into_iter().enumerate() {
            talks.spawn(async move {
                for number in (0..EACH).filter(|_| index < SPEAKERS) {
                    member.publish(&format!("room/{index}"), 1, format!("{index} {number}")).await;
                }
                let stays = index % 10 != 9;
                let mut heard = [0; SPEAKERS];
                for text in member.texts(if stays { SPEAKERS * EACH } else { 10 }).await {
                    let speaker: usize = text[..1].parse().unwrap();
                    assert_eq!(text, format!("{speaker} {}", heard[speaker]));
                    heard[speaker] += 1;
                }
            });
        }
        talks.join_all().await;
    }
}

#[tokio::test]
async fn a_burst_that_is_many_turns_of_work_arrives_whole_though_its_publisher_says_no_more() {
    const COUNT: usize = 600;
    let broker = Broker::start();
    let mut members = Vec::new();
    for _ in 0..150 {
        members.push(Mqtt::subscriber(&broker, "a", 0).await);
    }
    let publish = method_frame(1, method!(basic::Publish { exchange: "amq.topic", routing_key: "a" }));
    let amqp = [publish, header_frame(1, 1, persistent()), frame(BODY, 1, b"1")].concat();
    let bursts = [
        (broker.amqp(), amqp_login(), &amqp[..], "1"),
        (broker.mqtt(), MQTT_LOGIN.into(), b"\x30\x04\0\x01a2", "2"),
        (broker.stomp(), STOMP_LOGIN.into(), b"SEND\ndestination:/topic/a\n\n3\0", "3"),
    ];
    for (address, login, message, text) in bursts {
        let mut publisher = say(address, &[login, message.repeat(COUNT)].concat()).await;
        if text == "2" {
            publisher.shutdown().await.unwrap();
        }
        assert_eq!(members[149].texts(COUNT).await, [text; COUNT]);
    }
}

#[tokio::test]
async fn the_answer_to_a_message_for_many_queues_vouches_for_every_one() {
    let mut broker = Broker::start();
    let amqp = Amqp::connect(&broker).await;
    let queues: Vec<_> = (0..300).map(|number| format!("q{number}")).collect();
    for queue in &queues {
        let is_small = queue == "q150";
        let arguments = if is_small {
            table! { "x-max-length" => 3, "x-overflow" => "reject-publish" }
        } else {
            table! {}
        };
        amqp.queue(queue, arguments).await;
        amqp.bind(queue, "amq.topic", "a").await;
    }
    amqp.publish_with("amq.topic", "a", "1", persistent()).await;
    Mqtt::connect(&broker).await.publish("a", 1, "2").await;
    Stomp::connect(&broker).await.send("/topic/a", &[("persistent", "true")], "3").await;
    assert!(amqp.try_publish("amq.topic", "a", "4", persistent()).await.unwrap().is_nack());
    amqp.publish_with("", "q0", "5", persistent()).await;

    broker.kill();
    broker.restart();
    let amqp = Amqp::connect(&broker).await;
    for queue in &queues[1..] {
        assert_eq!(amqp.count(queue).await, if queue == "q150" { 3 } else { 4 }, "{queue}");
    }
    assert_eq!(amqp.drain("q0").await, ["1", "2", "3", "4", "5"]);
}

#[tokio::test]
async fn nothing_overtakes_a_message_that_is_on_its_way_to_many_queues() {
    let broker = Launch::new().config("threads = 1").start();
    let mut first_bound = Mqtt::subscriber(&broker, "all", 0).await;
    first_bound.subscribe("reply", 0).await;
    let amqp = Amqp::connect(&broker).await;
    for number in 0..1000 {
        let queue = format!("q{number}");
        soon(amqp.queue_declare(queue.as_str().into(), Default::default(), table! {})).await.unwrap();
        amqp.bind(&queue, "amq.topic", "all").await;
    }
    let mut last_bound = Mqtt::subscriber(&broker, "all", 0).await;
    let mut publisher = Mqtt::connect(&broker).await;
    // To one queue, and to as many again.
    for topic in ["reply", "all"].repeat(5) {
        publisher.send(Packet::Publish(message("all", 0, "question"))).await;
        assert_eq!(last_bound.next().await.text(), "question");
        last_bound.publish(topic, 1, "answer").await;
        assert_eq!(first_bound.texts(2).await, ["question", "answer"]);
        last_bound.texts(usize::from(topic == "all")).await;
    }
}
