//! The same over HTTP, which also takes a tag.

use super::*;

/// Each is a method, a path and perhaps a body.
const HTTP: [Row; 13] = [
    (r#"PUT exchanges/%2F/new {"type":"direct"}"#, ["new", "", ""]),
    ("DELETE exchanges/%2F/x", ["x", "", ""]),
    ("PUT queues/%2F/new {}", ["new", "", ""]),
    ("GET queues/%2F/q", ["", "", ""]),
    ("DELETE queues/%2F/q", ["q", "", ""]),
    ("DELETE queues/%2F/q/contents", ["", "", "q"]),
    (r#"POST bindings/%2F/e/x/q/q {"routing_key":"k"}"#, ["", "q", "x"]),
    (r#"POST bindings/%2F/e/amq.fanout/e/x {"routing_key":"k"}"#, ["", "x", "amq.fanout"]),
    (
        r#"POST exchanges/%2F/x/publish {"routing_key":"k","payload":"","payload_encoding":"string","properties":{}}"#,
        ["", "x", ""],
    ),
    (r#"POST queues/%2F/q/get {"count":1,"ackmode":"ack_requeue_true","encoding":"auto"}"#, ["", "", "q"]),
    ("GET queues/%2F/q/messages", ["", "", "q"]),
    (r#"POST queues/%2F/q/messages/move {"all":true,"exchange":"x"}"#, ["", "x", "q"]),
    ("GET retained/%2F", ["", "", "amq.topic"]),
];

async fn is_answered(broker: &Broker, operation: &str) -> bool {
    let mut parts = operation.split(' ');
    let [method, path, body] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    let answer = Http::login(broker, "user", PASSWORD).send(method, path, body).await;
    assert!(answer.status < 300 || answer.status == 401, "{operation}: {answer:?}");
    answer.status < 300
}

#[tokio::test]
async fn over_http() {
    check(&HTTP, is_answered).await;
}

#[tokio::test]
async fn over_http_by_tag() {
    const TAGS: [&str; 5] = ["", "management", "policymaker", "monitoring", "administrator"];
    let rows: [(&str, &[&str]); 12] = [
        ("GET whoami", &TAGS[1..]),
        ("GET overview", &TAGS[1..]),
        ("GET queues", &TAGS[1..]),
        ("GET connections", &TAGS[1..]),
        (r#"PUT policies/%2F/p {"pattern":"p","definition":{"max-length":1}}"#, &["policymaker", "administrator"]),
        ("GET nodes", &TAGS[3..]),
        ("GET users", &TAGS[4..]),
        (r#"PUT users/other {"password":"p","tags":""}"#, &TAGS[4..]),
        (r#"PUT permissions/%2F/user {"configure":".*","write":".*","read":".*"}"#, &TAGS[4..]),
        ("PUT vhosts/other {}", &TAGS[4..]),
        ("GET definitions", &TAGS[4..]),
        ("POST definitions {}", &TAGS[4..]),
    ];
    let broker = start_with(&["user"]).await;
    for tag in TAGS {
        administer(&broker, "PUT users/user", json!({"password": PASSWORD, "tags": tag})).await;
        for (operation, allowed) in rows {
            assert_eq!(is_answered(&broker, operation).await, allowed.contains(&tag), "{operation} as '{tag}'");
        }
    }
}
