//! `publish` and `subscribe`.

use crate::clients::mqtt::Mqtt;
use crate::harness::Broker;
use serde_json::{Value, json};

const SCHEMES: [&str; 5] = ["amqp", "mqtt", "stomp", "mqtt+ws", "stomp+ws"];

fn topic(scheme: &str, dotted: &str) -> String {
    if scheme.starts_with("mqtt") { dotted.replace('.', "/").replace('*', "+") } else { dotted.into() }
}

#[test]
fn each_transport_receives_from_every_other() {
    let broker = Broker::start();
    let subscribe = |scheme| format!("subscribe {} -n 5 --via {}", topic(scheme, "news.*"), broker.via(scheme));
    let subscribers = SCHEMES.map(|scheme| broker.cli(&subscribe(scheme)).subscribed());
    for scheme in SCHEMES {
        broker.cli(&format!("publish {} {scheme} --via {}", topic(scheme, "news.é"), broker.via(scheme))).ok();
    }
    for (scheme, subscriber) in SCHEMES.into_iter().zip(subscribers) {
        let expected = SCHEMES.map(|from| format!("{} {from}\n", topic(scheme, "news.é")));
        assert_eq!(subscriber.ok().0, expected.concat());
    }
}

#[test]
fn bodies_may_be_empty_binary_or_larger_than_a_frame() {
    let broker = Broker::start();
    let large = "large".repeat(100_000);
    for via in SCHEMES.map(|scheme| broker.via(scheme)) {
        let subscriber = broker.cli(&format!("subscribe t -n 3 --json --via {via}")).subscribed();
        for body in [b"", &b"\0\xFF"[..], large.as_bytes()] {
            broker.cli(&format!("publish t --via {via}")).input(body).ok();
        }
        let lines: Vec<Value> = subscriber.ok().0.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let expected = [("", "string"), ("AP8=", "base64"), (&large, "string")];
        assert!(lines == expected.map(|(body, form)| json!({"topic": "t", "payload": body, "payload_encoding": form})));
    }
}

#[test]
fn a_subscriber_takes_from_a_queue_only_what_it_prints() {
    let broker = Broker::start();
    broker.cli("queues create jobs").ok();
    let lines: String = (1..=3000).map(|number| format!("{number}\r\n")).collect();
    broker.cli("publish --queue jobs --lines").input(lines).ok();
    assert_eq!(broker.cli("subscribe --queue jobs -n 2").ok(), "jobs 1\njobs 2\n");

    let mut unread = broker.cli("subscribe --queue jobs").input([]);
    unread.command.stdout(super::usage::closed_pipe());
    unread.ok();

    let rest = broker.cli(&format!("subscribe --queue jobs -n 2998 --via {}", broker.via("stomp"))).ok();
    let mut numbers: Vec<u32> = rest.lines().map(|line| line["jobs ".len()..].parse().unwrap()).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(3..=3000));
    assert_eq!(broker.cli("queues show jobs").json()["messages"], 0);
}

#[tokio::test]
async fn properties_and_the_retain_flag_are_sent_in_every_protocol() {
    let broker = Broker::start();
    for scheme in ["amqp", "mqtt", "stomp"] {
        let flags = "--retain --content-type text/plain -H colour=a=b";
        broker.cli(&format!("publish {scheme} on {flags} --via {}", broker.via(scheme))).ok();
        let message = Mqtt::subscriber(&broker, scheme, 1).await.next().await;
        let properties = message.properties.unwrap();
        assert_eq!((message.retain, &message.payload[..]), (true, &b"on"[..]));
        assert_eq!(properties.content_type.as_deref(), Some("text/plain"));
        assert_eq!(properties.user_properties[0], ("colour".into(), "a=b".into()));
    }
}

#[test]
fn a_message_that_goes_nowhere_is_reported() {
    let broker = Broker::start();
    broker.cli("publish --queue missing x").fails_with("there is no queue 'missing'");
    broker.cli("publish --exchange missing key x").fails_with("no exchange 'missing'");
    broker.cli("subscribe --queue missing").fails_with("no queue 'missing'");
    broker.cli(&format!("publish --queue q x --via {}", broker.via("mqtt"))).fails_with("MQTT has only topics");
    broker.cli(&format!("publish {} x", "k".repeat(256))).fails_with("at most 255 bytes");
    broker.cli("queues create full -a x-max-length=0 -a x-overflow=reject-publish").ok();
    broker.cli("publish --queue full x").fails_with("refused a message");
    for scheme in ["amqp", "mqtt"] {
        let (_, notes) = broker.cli(&format!("publish unheard x --via {}", broker.via(scheme))).start().ok();
        assert!(notes.contains("nobody gets it"), "{notes}");
    }
}

#[test]
fn the_login_and_the_vhost_come_from_flags_or_the_url() {
    let broker = Broker::start();
    broker.cli("vhosts create shop").ok();
    broker.cli("users create ann --full-access --vhost shop").input("p@ss:/\n").ok();
    let url = format!("amqp://ann:p%40ss:%2F@{}/shop", broker.amqp());
    let subscriber = broker.cli(&format!("subscribe t -n 3 --via {url}")).subscribed();
    for scheme in ["amqp", "mqtt", "stomp"] {
        let publish = || broker.cli(&format!("publish t {scheme} --vhost shop --via {}", broker.via(scheme)));
        assert!(publish().login("ann", "wrong").error().to_lowercase().contains("refused"));
        publish().login("ann", "p@ss:/").ok();
    }
    assert_eq!(subscriber.ok().0, "t amqp\nt mqtt\nt stomp\n");
}
