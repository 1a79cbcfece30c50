use super::{column, start};
use crate::clients::amqp::Amqp;
use crate::clients::http::Http;
use serde_json::json;

#[tokio::test]
async fn what_is_made_is_there_until_it_is_gone() {
    let (_broker, api) = start();
    let things = [
        ("vhosts/v", json!({"description": "d"})),
        ("exchanges/%2F/e", json!({"type": "topic", "durable": "true"})),
        ("queues/%2F/a%2Fb", json!({"durable": true, "arguments": []})),
        ("policies/%2F/p", json!({"pattern": ".", "definition": {"expires": 60_000}})),
        ("topic-permissions/%2F/guest", json!({"exchange": "amq.topic", "write": "a", "read": "b"})),
    ];
    for (path, body) in things {
        for (method, status) in
            [("PUT", 201), ("PUT", 204), ("GET", 200), ("DELETE", 204), ("GET", 404), ("DELETE", 404)]
        {
            let body = if method == "PUT" { body.to_string() } else { String::new() };
            assert_eq!(api.status(method, path, body).await, status, "{method} {path}");
        }
    }
}

#[tokio::test]
async fn a_new_bindings_location_ends_in_its_properties_key() {
    let (_broker, api) = start();
    api.put("queues/%2F/q", json!({})).await;
    for body in [json!({}), json!({"routing_key": "a/b.#~"}), json!({"routing_key": "k", "arguments": {"n": 1}})] {
        let answer = api.send("POST", "bindings/%2F/e/amq.topic/q/q", body).await;
        let location = answer.header("location").unwrap();
        let listed = api.get("bindings/%2F/e/amq.topic/q/q").await;
        assert_eq!(column(&listed, "properties_key"), [location.replace("%25", "%").trim_start_matches("q/")]);
        api.delete(&format!("bindings/%2F/e/amq.topic/q/{location}")).await;
    }
    assert_eq!(column(&api.get("queues/%2F/q/bindings").await, "source"), [""]);
}

#[tokio::test]
async fn a_bad_request_names_its_cause_and_changes_nothing() {
    let (_broker, api) = start();
    let before = api.get("definitions").await;
    let cases = [
        ("queues/%2F/q", "{", "not valid JSON"),
        ("queues/%2F/q", r#"{"durable": "perhaps"}"#, "durable"),
        ("queues/%2F/q", r#"{"arguments": {"x-message-ttl": -1}}"#, "x-message-ttl"),
        ("exchanges/%2F/e", r#"{"type": "odd"}"#, "unknown exchange type"),
        ("policies/%2F/p", r#"{"pattern": ".", "definition": {"max-lenght": 1}}"#, "max-lenght"),
        ("permissions/%2F/guest", r#"{"configure": "(", "write": "", "read": ""}"#, "regular expression"),
        ("users/ann", r#"{"password_hash": "abcd", "tags": ""}"#, "password_hash"),
        ("vhost-limits/%2F/max-things", r#"{"value": 1}"#, "max-things"),
    ];
    for (path, body, cause) in cases {
        api.send("PUT", path, body).await.assert_refused(400, cause);
    }
    api.send("PUT", "queues/%2F/q", " ".repeat((1 << 20) + 1)).await.assert_refused(413, "at most");
    assert_eq!(api.get("definitions").await, before);
}

#[tokio::test]
async fn a_policy_acts_on_a_live_queue_and_survives_a_crash() {
    let (mut broker, api) = start();
    api.put("queues/%2F/q", json!({"durable": true})).await;
    api.put("policies/%2F/short", json!({"pattern": "^q$", "definition": {"max-length": 1}})).await;
    for _ in 0..2 {
        let amqp = Amqp::connect(&broker).await;
        amqp.publish("", "q", "old").await;
        amqp.publish("", "q", "new").await;
        assert_eq!(amqp.drain("q").await, ["new"]);
        assert_eq!(
            Http::guest(&broker).get("queues/%2F/q").await["effective_policy_definition"],
            json!({"max-length": 1})
        );
        broker.kill();
        broker.restart();
    }
}
