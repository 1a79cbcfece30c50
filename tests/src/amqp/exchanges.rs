//! Which queues a message reaches.

use super::{restart, start};
use crate::clients::amqp::{Amqp, DeliveryExt, Field, assert_refused, persistent, table, with_headers};
use lapin::types::AMQPValue;

async fn link(amqp: &Amqp, source: &str, destination: &str, key: &str) {
    amqp.exchange_bind(destination.into(), source.into(), key.into(), Default::default(), table! {}).await.unwrap();
}

#[tokio::test]
async fn direct_matches_the_key_and_fanout_ignores_it() {
    let (_broker, amqp) = start().await;
    for (exchange, expected) in [("amq.direct", &["a"][..]), ("amq.fanout", &["a", "b"])] {
        amqp.bound_queue("q", exchange, "a").await;
        amqp.bind("q", exchange, "*").await;
        for key in ["a", "b"] {
            amqp.publish(exchange, key, key).await;
        }
        assert_eq!(amqp.drain("q").await, expected);
    }
}

#[tokio::test]
async fn topic_patterns_match_by_level() {
    let (_broker, amqp) = start().await;
    let keys = ["", "a", "a.b", "a.b.c", "a..c", "x.c", "$SYS.c"];
    let cases: [(&str, &[&str]); 8] = [
        ("#", &keys),
        ("*", &["a"]),
        ("", &[""]),
        ("a.*", &["a.b"]),
        ("a.#", &["a", "a.b", "a.b.c", "a..c"]),
        ("a.*.c.#", &["a.b.c", "a..c"]),
        ("#.#.#.c", &["a.b.c", "a..c", "x.c", "$SYS.c"]),
        ("+.c", &[]),
    ];
    for (pattern, _) in cases {
        amqp.bound_queue(&format!("for {pattern}"), "amq.topic", pattern).await;
    }
    for key in keys {
        amqp.publish("amq.topic", key, key).await;
    }
    for (pattern, expected) in cases {
        assert_eq!(amqp.drain(&format!("for {pattern}")).await, expected, "{pattern}");
    }
}

#[tokio::test]
async fn headers_match_in_each_mode_also_after_a_restart() {
    let (mut broker, amqp) = start().await;
    let cases: [(&str, &[&str]); 4] = [
        ("all", &["ab", "abx"]),
        ("any", &["a", "ab", "abx"]),
        ("all-with-x", &["abx"]),
        ("any-with-x", &["a", "ab", "abx", "x"]),
    ];
    for (mode, _) in cases {
        amqp.queue(mode, table! {}).await;
        let arguments = table! { "x-match" => mode, "a" => 1, "b" => false, "x-c" => "c" };
        amqp.bind_with(mode, "amq.headers", "", arguments).await.unwrap();
    }
    amqp.queue("present", table! {}).await;
    amqp.bind_with("present", "amq.headers", "", table! { "b" => AMQPValue::Void }).await.unwrap();
    let amqp = restart(&mut broker).await;
    for (body, headers) in [
        ("a", table! { "a" => 1i64 }),
        ("ab", table! { "a" => 1, "b" => false }),
        ("abx", table! { "a" => 1, "b" => false, "x-c" => "c" }),
        ("x", table! { "x-c" => "c" }),
        ("other", table! { "a" => 2, "b" => true }),
    ] {
        amqp.publish_with("amq.headers", "", body, with_headers(headers)).await;
    }
    for (mode, expected) in cases {
        assert_eq!(amqp.drain(mode).await, expected, "{mode}");
    }
    assert_eq!(amqp.drain("present").await, ["ab", "abx", "other"]);
    assert_refused(amqp.bind_with("all", "amq.headers", "", table! { "x-match" => "most" }).await, 406, "x-match");
}

#[tokio::test]
async fn the_width_of_a_number_does_not_make_another_binding() {
    let (_broker, amqp) = start().await;
    amqp.queue("q", table! {}).await;
    amqp.bind_with("q", "amq.headers", "", table! { "n" => 1 }).await.unwrap();
    amqp.bind_with("q", "amq.headers", "", table! { "n" => 1i64 }).await.unwrap();
    amqp.queue_unbind("q".into(), "amq.headers".into(), "".into(), table! { "n" => 1 }).await.unwrap();
    amqp.publish_with("amq.headers", "", "", with_headers(table! { "n" => 1 })).await;
    assert_eq!(amqp.count("q").await, 0);
}

#[tokio::test]
async fn exchanges_bound_in_a_cycle_deliver_once_also_after_a_restart() {
    let (mut broker, amqp) = start().await;
    for name in ["a", "b", "c"] {
        amqp.exchange(name, "topic", table! {}).await;
    }
    for (source, destination) in [("a", "b"), ("b", "c"), ("c", "a"), ("a", "a"), ("a", "c")] {
        link(&amqp, source, destination, "#").await;
    }
    amqp.bound_queue("q", "b", "k").await;
    amqp.bind("q", "c", "k").await;
    let amqp = restart(&mut broker).await;
    amqp.publish("a", "k", "once").await;
    assert_eq!(amqp.take("q").await.exchange.as_str(), "a");
    for destination in ["b", "c"] {
        amqp.exchange_unbind(destination.into(), "a".into(), "#".into(), Default::default(), table! {}).await.unwrap();
    }
    amqp.publish("a", "k", "never").await;
    assert_eq!(amqp.count("q").await, 0);
}

#[tokio::test]
async fn an_alternate_exchange_takes_what_nothing_else_does() {
    let (_broker, amqp) = start().await;
    amqp.exchange("main", "direct", table! { "alternate-exchange" => "spare" }).await;
    amqp.bound_queue("matched", "main", "k").await;
    let is_returned =
        async |key| amqp.try_publish("main", key, key, persistent()).await.unwrap().take_message().is_some();
    assert!(is_returned("before the alternate exists").await);
    amqp.exchange("spare", "direct", table! { "alternate-exchange" => "main" }).await;
    amqp.bound_queue("rest", "spare", "other").await;
    amqp.bind("rest", "spare", "k").await;
    assert_eq!([is_returned("k").await, is_returned("other").await, is_returned("loops").await], [false, false, true]);
    assert_eq!([amqp.drain("matched").await, amqp.drain("rest").await], [["k"], ["other"]]);
}

#[tokio::test]
async fn cc_and_bcc_add_keys_and_bcc_stays_hidden() {
    let (_broker, amqp) = start().await;
    for queue in ["to", "cc", "bcc"] {
        amqp.bound_queue(queue, "amq.direct", queue).await;
    }
    for exchange in ["", "amq.direct"] {
        amqp.publish_with(exchange, "to", "", with_headers(table! { "CC" => ["cc", "to"], "BCC" => ["bcc"] })).await;
        for queue in ["to", "cc", "bcc"] {
            let copy = amqp.take(queue).await;
            assert_eq!(copy.routing_key.as_str(), "to");
            assert_eq!((copy.header("CC"), copy.header("BCC")), (Some(&["cc", "to"].into_field()), None));
            assert_eq!(amqp.count(queue).await, 0);
        }
    }
}

#[tokio::test]
async fn consistent_hashing_spreads_by_weight_and_keeps_keys_in_place() {
    let (mut broker, amqp) = start().await;
    amqp.exchange("x", "x-consistent-hash", table! {}).await;
    amqp.bound_queue("light", "x", "1").await;
    amqp.bound_queue("heavy", "x", "4").await;
    let spread = async |amqp: &Amqp| {
        for key in (0..200).map(|number| format!("key-{number}")) {
            amqp.publish("x", &key, &key).await;
        }
        (amqp.drain("light").await, amqp.drain("heavy").await)
    };
    let (light, heavy) = spread(&amqp).await;
    assert!(light.len() + heavy.len() == 200 && (15..70).contains(&light.len()), "{}", light.len());

    let amqp = restart(&mut broker).await;
    assert_eq!(spread(&amqp).await, (light.clone(), heavy.clone()));
    amqp.bound_queue("new", "x", "2").await;
    let (still_light, still_heavy) = spread(&amqp).await;
    assert!(still_light.iter().all(|key| light.contains(key)) && still_heavy.iter().all(|key| heavy.contains(key)));
    assert_refused(amqp.bind_with("new", "x", "not a weight", table! {}).await, 406, "");
}

#[tokio::test]
async fn consistent_hashing_can_go_by_a_header_or_a_property() {
    let (_broker, amqp) = start().await;
    for (name, arguments) in
        [("h", table! { "hash-header" => "id" }), ("p", table! { "hash-property" => "message_id" })]
    {
        amqp.exchange(name, "x-consistent-hash", arguments).await;
        amqp.bound_queue("a", name, "1").await;
        amqp.bound_queue("b", name, "1").await;
        for key in 0..30 {
            let properties = with_headers(table! { "id" => "same" }).with_message_id("same".into());
            amqp.publish_with(name, &key.to_string(), "", properties).await;
        }
        assert!(matches!((amqp.drain("a").await.len(), amqp.drain("b").await.len()), (30, 0) | (0, 30)));
    }
}
