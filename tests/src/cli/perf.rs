//! `perf`. These check its counts, never its speed.

use super::{column, trivium};
use crate::clients::http::Http;
use crate::harness::{Broker, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

fn perf(broker: &Broker, from: &str, to: &str, flags: &str) -> Value {
    trivium(&format!("perf {} {} {flags}", broker.via(from), broker.via(to))).json()
}

fn counts(report: &Value) -> [u64; 3] {
    ["sent", "received", "lost"].map(|field| report[field].as_u64().unwrap())
}

#[test]
fn every_pair_of_protocols_carries_every_message() {
    let broker = Broker::start();
    for from in ["amqp", "mqtt", "stomp"] {
        for to in ["amqp", "mqtt", "stomp"] {
            let report = perf(&broker, from, to, "-n 300 -p 2 -c 3 --keys 7 --window 50 --reliable");
            assert_eq!(counts(&report), [600, 1800, 0], "{from} to {to}");
            assert!(report["latency_us"]["p50"].as_f64() > Some(0.0));
        }
    }
    assert_eq!(counts(&perf(&broker, "mqtt+ws", "stomp+ws", "-n 20 --size 200KiB")), [20, 20, 0]);
    assert_eq!(counts(&perf(&broker, "stomp+ws", "mqtt+ws", "-n 2000")), [2000, 2000, 0]);
}

#[test]
fn bodies_too_short_for_a_stamp_are_counted() {
    let broker = Broker::start();
    for (from, to, size) in [("amqp", "mqtt", 0), ("mqtt", "stomp", 0), ("stomp", "amqp", 0), ("amqp", "amqp", 15)] {
        let report = perf(&broker, from, to, &format!("-n 300 -p 2 -c 3 --window 50 --size {size}"));
        assert_eq!(counts(&report), [600, 1800, 0], "{from} to {to}");
        assert!(report["latency_us"].is_null() && report["out_of_order"].is_null());
    }
}

#[test]
fn each_version_and_qos_of_mqtt_works() {
    let broker = Broker::start();
    for version in ["3.1", "3.1.1", "5"] {
        for qos in 0..=2 {
            let report = perf(&broker, "mqtt", "mqtt", &format!("-n 200 --mqtt-version {version} --qos {qos}"));
            assert_eq!(counts(&report), [200, 200, 0]);
        }
    }
}

#[tokio::test]
async fn consumers_can_share_and_a_run_leaves_nothing_behind() {
    let broker = Broker::start();
    let routes = [("amqp", "queue"), ("stomp", "queue"), ("amqp", "shared"), ("mqtt", "shared"), ("stomp", "shared")];
    for (scheme, route) in routes {
        let report = perf(&broker, scheme, scheme, &format!("-n 200 -p 2 -c 3 --durable --route {route}"));
        assert_eq!(counts(&report), [400, 400, 0], "{scheme} {route}");
    }
    for scheme in ["amqp", "mqtt", "stomp"] {
        assert_eq!(counts(&perf(&broker, scheme, scheme, "-n 100 -c 2 --durable")), [100, 200, 0]);
    }
    eventually("the queues are gone", async || column(&broker.cli("queues").json(), "name").is_empty()).await;
}

#[test]
fn a_rate_and_a_duration_bound_the_run() {
    let report = perf(&Broker::start(), "amqp", "amqp", "--rate 100 --duration 200ms");
    let [sent, received, _] = counts(&report);
    assert!(sent as f64 <= report["seconds"].as_f64().unwrap() * 100.0 + 1.0 && received == sent, "{report}");
}

#[test]
fn loss_fails_the_run() {
    let broker = Broker::start();
    broker.cli("topic-permissions set guest .*").arg("(?#any filter)[.]0$").ok();
    trivium(&format!("perf {} -n 10 --keys 2", broker.via("mqtt"))).fails_with("the check failed: 5 lost");
}

#[test]
fn a_window_that_stays_full_ends_the_run_before_its_time() {
    let broker = Broker::start();
    broker.cli("topic-permissions set guest .*").arg("(?#any filter)[.]never$").ok();
    trivium(&format!("perf {} --duration 1h --window 4", broker.via("mqtt"))).fails_with("the check failed: 4 lost");
}

#[tokio::test]
async fn a_run_that_is_stopped_reports_and_cleans_up() {
    let broker = Broker::start();
    let running = trivium(&format!("perf {} --duration 1h --rate 100 --durable --json", broker.via("mqtt"))).start();
    let queues = || broker.cli("queues").json();
    eventually("it is under way", async || {
        Http::guest(&broker).get("queues").await[0]["message_stats"]["ack"].as_u64() > Some(0)
    })
    .await;
    kill_process(Pid::from_child(&running.0), Signal::TERM).unwrap();
    let [sent, received, _] = counts(&serde_json::from_str(&running.ok().0).unwrap());
    assert!(sent > 0 && received == sent);
    eventually("its session is gone", async || column(&queues(), "name").is_empty()).await;
}

#[test]
fn options_that_cannot_take_effect_are_refused() {
    trivium("perf amqp --qos 1").fails_with("neither side speaks MQTT");
    trivium("perf mqtt --qos 0 --durable").fails_with("QoS 0");
    trivium("perf mqtt --route queue").fails_with("MQTT has no queues");
    assert_eq!(trivium("perf amqp --qos 1").start().finish().status.code(), Some(2));
    trivium("perf kafka").fails_with("the schemes are amqp, ");
}
