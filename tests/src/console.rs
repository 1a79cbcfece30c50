//! The console's files, and its own part of the API. `tests/browser` tests its pages.

use crate::clients::amqp::Amqp;
use crate::clients::http::Http;
use crate::clients::mqtt::{Hello, Mqtt};
use crate::harness::{Broker, eventually, soon};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::TcpStream;

fn start() -> (Broker, Http) {
    let broker = Broker::start();
    let api = Http::guest(&broker);
    (broker, api)
}

async fn bound_queue(api: &Http, queue: &str, pattern: &str) {
    api.put(&format!("queues/%2F/{queue}"), json!({"durable": true})).await;
    api.post(&format!("bindings/%2F/e/amq.topic/q/{queue}"), json!({"routing_key": pattern})).await;
}

/// Makes `ada`, who may read only the topics under `open`, and returns her token as an `Authorization`.
async fn log_in_ada(broker: &Broker, api: &Http) -> String {
    api.put("users/ada", json!({"password": "first", "tags": "management"})).await;
    api.put("permissions/%2F/ada", json!({"configure": "", "write": "", "read": ".*"})).await;
    api.put("topic-permissions/%2F/ada", json!({"exchange": "amq.topic", "write": "", "read": "^open\\."})).await;
    token_of(&Http::login(broker, "ada", "first")).await
}

pub async fn token_of(user: &Http) -> String {
    format!("Bearer {}", user.post("console/login", "").await["token"].as_str().unwrap())
}

pub struct Tap(Lines<BufReader<TcpStream>>);

impl Tap {
    pub async fn open(broker: &Broker, authorization: &str, address: &str) -> Tap {
        let mut socket = TcpStream::connect(broker.http()).await.unwrap();
        let request = format!("GET /api/console/tap/%2F?{address} HTTP/1.0\r\nauthorization: {authorization}\r\n\r\n");
        socket.write_all(request.as_bytes()).await.unwrap();
        let mut tap = Tap(BufReader::new(socket).lines());
        while !soon(tap.0.next_line()).await.unwrap().unwrap().is_empty() {}
        assert_eq!(tap.line().await, Some(json!({"messages": [], "sampled": false})));
        tap
    }

    async fn line(&mut self) -> Option<Value> {
        soon(self.0.next_line()).await.unwrap().map(|line| serde_json::from_str(&line).unwrap())
    }

    pub async fn first_message(&mut self) -> Value {
        soon(async {
            loop {
                if let Some(message) = self.line().await.unwrap()["messages"].get(0) {
                    return message.clone();
                }
            }
        })
        .await
    }
}

#[tokio::test]
async fn the_files_need_no_login_and_come_with_a_strict_policy() {
    let (broker, _) = start();
    let browser = Http::anonymous(&broker);
    let page = browser.send("GET", "/", "").await;
    assert!(page.text.contains("console.js"));
    let policy = page.header("content-security-policy").unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    let cached = browser.with("if-none-match", page.header("etag").unwrap());
    assert_eq!((cached.status("GET", "/", "").await, cached.status("GET", "/console.js", "").await), (304, 200));
}

#[tokio::test]
async fn each_path_checks_the_login_its_tags_and_its_vhost() {
    let (broker, api) = start();
    let ada = api.with("authorization", &log_in_ada(&broker, &api).await);
    api.put("vhosts/other", json!({})).await;
    ada.send("GET", "console/history", "").await.assert_refused(401, "monitoring");
    for name in ["attention", "map", "explain", "tap"] {
        let path = |vhost| format!("console/{name}/{vhost}?protocol=mqtt&address=a");
        assert_eq!(Http::anonymous(&broker).status("GET", &path("%2F"), "").await, 401);
        ada.send("GET", &path("other"), "").await.assert_refused(401, "other");
        api.send("GET", &path("missing"), "").await.assert_refused(404, "missing");
    }
}

#[tokio::test]
async fn a_token_ends_with_a_logout_or_a_new_password_and_guests_stays_local() {
    let (broker, api) = start();
    let ada = api.with("authorization", &log_in_ada(&broker, &api).await);
    assert_eq!(ada.get("whoami").await["name"], "ada");
    api.put("users/ada", json!({"password": "second", "tags": "management"})).await;
    ada.send("GET", "whoami", "").await.assert_refused(401, "the login has ended");

    let guest = api.with("authorization", &token_of(&api).await);
    assert_eq!(guest.with("x-forwarded-for", "192.0.2.1").status("GET", "whoami", "").await, 401);
    guest.delete("console/login").await;
    assert_eq!(guest.status("GET", "whoami", "").await, 401);
}

#[tokio::test]
async fn history_counts_by_protocol() {
    let (broker, api) = start();
    bound_queue(&api, "all", "#").await;
    let (mut device, service) = (Mqtt::connect(&broker).await, Amqp::connect(&broker).await);
    device.publish("a", 1, "1").await;
    device.publish("a", 1, "2").await;
    service.publish("amq.topic", "a", "3").await;
    eventually("a sample with the traffic", async || {
        let history = api.get("console/history?seconds=60").await;
        let latest = history["samples"].as_array().unwrap().last().unwrap();
        latest["published"] == json!({"amqp": 1, "mqtt": 2, "stomp": 0, "http": 0})
            && (&latest["messages"], &latest["connections"]) == (&json!(3), &json!(2))
    })
    .await;
    api.send("GET", "console/history?seconds=0", "").await.assert_refused(400, "from 1 to 3600");
}

#[tokio::test]
async fn attention_goes_to_backlogs_without_consumers_and_to_lost_messages() {
    let (broker, api) = start();
    let findings = async || {
        let answer = api.get("console/attention/%2F").await;
        let findings = answer["findings"].as_array().unwrap().iter();
        Value::from_iter(findings.map(|finding| json!([finding["kind"], finding["name"], finding["count"]])))
    };
    bound_queue(&api, "unread", "a").await;
    assert_eq!(findings().await, json!([]));
    let service = Amqp::connect(&broker).await;
    service.publish("amq.topic", "a", "1").await;
    assert_eq!(findings().await, json!([["waiting", "unread", 1]]));
    service.publish("amq.topic", "a", "2").await;
    service.publish("amq.topic", "b", "3").await;
    assert_eq!(findings().await, json!([["growing", "unread", 2], ["unroutable", "amq.topic", 1]]));
    let _consumer = service.consume("unread").await;
    assert_eq!(findings().await, json!([["unroutable", "amq.topic", 1]]));
}

/// Each edge as `FROM KIND COUNT TO`, sorted.
async fn edges(api: &Http, query: &str) -> Vec<String> {
    let map = api.get(&format!("console/map/%2F?{query}")).await;
    let label = |id: &Value| {
        let node = map["nodes"].as_array().unwrap().iter().find(|node| node["id"] == *id).unwrap();
        if node["folded"] == 0 { node["label"].as_str().unwrap().into() } else { format!("+{}", node["folded"]) }
    };
    let describe = |edge: &Value| {
        format!("{} {} {} {}", label(&edge["from"]), edge["kind"].as_str().unwrap(), edge["count"], label(&edge["to"]))
    };
    let mut edges: Vec<_> = map["edges"].as_array().unwrap().iter().map(describe).collect();
    edges.sort();
    edges
}

#[tokio::test]
async fn the_map_shows_what_flows_through_the_focus_and_hides_others_connections() {
    let (broker, api) = start();
    bound_queue(&api, "heat", "oven.#").await;
    bound_queue(&api, "cold", "fridge.#").await;
    let definition = json!({"dead-letter-exchange": "", "dead-letter-routing-key": "cold"});
    api.put("policies/%2F/dead", json!({"pattern": "^heat$", "definition": definition})).await;
    let mut oven = Hello::clean("oven").connect(&broker).await;
    oven.subscribe("orders", 0).await;
    oven.publish("oven/1", 1, "200").await;

    let through_heat = ["amq.topic binding 1 heat", "heat dead-letter null cold", "oven publish 1 amq.topic"];
    assert_eq!(edges(&api, "focus=queue:heat").await[1..], through_heat);
    let to_oven = ["amq.topic binding 0 oven", "oven consume 0 oven", "oven publish 1 amq.topic"];
    assert_eq!(edges(&api, "search=ORDERS").await, to_oven);
    let ada = api.with("authorization", &log_in_ada(&broker, &api).await);
    assert_eq!(edges(&ada, "search=ORDERS").await, to_oven[..1]);
    assert!(edges(&api, "focus=queue:missing").await.is_empty());
}

#[tokio::test]
async fn a_large_map_keeps_the_busiest_and_folds_the_rest() {
    let (broker, api) = start();
    for number in 0..30 {
        bound_queue(&api, &format!("q{number}"), &format!("k{number}")).await;
    }
    Amqp::connect(&broker).await.publish("amq.topic", "k29", "").await;
    let mut edges = edges(&api, "").await;
    edges.retain(|edge| edge.starts_with("amq.topic"));
    assert_eq!((edges.len(), &*edges[0], &*edges[9]), (10, "amq.topic binding 0 +21", "amq.topic binding 1 q29"));
}

#[tokio::test]
async fn a_route_is_the_same_from_every_protocol_and_publishes_nothing() {
    let (_broker, api) = start();
    bound_queue(&api, "ovens", "plant.*").await;
    bound_queue(&api, "others", "shop.*").await;
    let answer = api.get("console/explain/%2F?protocol=mqtt&address=plant/v1.0").await;
    let names = ["exchange", "routing_key", "topic", "destination"].map(|field| answer[field].as_str().unwrap());
    assert_eq!(names, ["amq.topic", "plant.v1/0", "plant/v1.0", "/topic/plant.v1%2F0"]);
    assert_eq!(answer["bindings"][0]["routing_key"], "plant.*");
    assert_eq!(answer["queues"], json!([{"name": "ovens", "messages_ready": 0, "consumers": 0}]));
    for address in ["protocol=amqp&address=plant.v1/0", "protocol=stomp&address=/topic/plant.v1%252F0"] {
        assert_eq!(api.get(&format!("console/explain/%2F?{address}")).await, answer);
    }
    let delayed = api.get("console/explain/%2F?protocol=mqtt&address=$delayed/5/plant/a").await;
    assert_eq!((&delayed["delay_ms"], &delayed["queue_count"]), (&json!(5000), &json!(1)));

    for (address, status, cause) in [
        ("protocol=mqtt&address=a/%23", 400, "wildcard"),
        ("protocol=stomp&address=/topic/a/b", 400, "%2F"),
        ("protocol=amqp&address=a&exchange=missing", 404, "missing"),
        ("protocol=amqp&address=a&headers=7", 400, "JSON object"),
        ("protocol=smtp&address=a", 400, "protocol"),
    ] {
        api.send("GET", &format!("console/explain/%2F?{address}"), "").await.assert_refused(status, cause);
    }
}

#[tokio::test]
async fn a_route_follows_headers_and_alternates() {
    let (_broker, api) = start();
    bound_queue(&api, "rest", "#").await;
    api.put("queues/%2F/north", json!({"durable": true})).await;
    api.put("exchanges/%2F/post", json!({"type": "headers", "arguments": {"alternate-exchange": "amq.topic"}})).await;
    api.post("bindings/%2F/e/post/q/north", json!({"arguments": {"zone": 1}})).await;
    let path = "console/explain/%2F?protocol=amqp&exchange=post&address=k";
    let answer = api.get(&format!("{path}&headers=%7B%22zone%22:1%7D")).await;
    assert_eq!((&answer["queues"][0]["name"], &answer["topic"]), (&json!("north"), &Value::Null));
    let answer = api.get(path).await;
    assert_eq!(answer["alternates"], json!([{"exchange": "post", "alternate": "amq.topic"}]));
    assert_eq!(answer["queues"][0]["name"], "rest");
}

#[tokio::test]
async fn a_tap_shows_what_matches_and_may_be_read_until_its_login_ends() {
    let (broker, api) = start();
    bound_queue(&api, "all", "#").await;
    let token = log_in_ada(&broker, &api).await;
    let mut tap = Tap::open(&broker, &token, "protocol=mqtt&address=%2B/door").await;
    let mut device = Mqtt::connect(&broker).await;
    for topic in ["secret/door", "open/window", "open/door"] {
        device.publish(topic, 1, "x".repeat(5000)).await;
    }
    let message = tap.first_message().await;
    assert_eq!((&message["topic"], &message["queues"]), (&json!("open/door"), &json!(["all"])));
    assert_eq!((message["payload"].as_str().unwrap().len(), &message["payload_bytes"]), (4096, &json!(5000)));

    api.with("authorization", &token).delete("console/login").await;
    soon(async { while tap.line().await.is_some() {} }).await;
}

#[tokio::test]
async fn a_tap_samples_a_flood() {
    let (broker, api) = start();
    let mut tap = Tap::open(&broker, &token_of(&api).await, "protocol=stomp&address=/topic/%23").await;
    let mut device = Mqtt::connect(&broker).await;
    eventually("a sample", async || {
        for _ in 0..500 {
            device.publish("flood", 0, "x").await;
        }
        let line = tap.line().await.unwrap();
        assert!(line["messages"].as_array().unwrap().len() <= 100);
        line["sampled"] == true
    })
    .await;
}
