//! What operators see and do, from whichever node they ask.

use crate::clients::amqp::Amqp;
use crate::clients::http::Http;
use crate::clients::mqtt::{Hello, Mqtt};
use crate::console::{Tap, token_of};
use crate::harness::{Broker, Cluster, eventually};
use serde_json::{Value, json};
use std::collections::BTreeSet;

fn apis(cluster: &Cluster) -> [Http; 3] {
    [0, 1, 2].map(|node| Http::guest(cluster.node(node)))
}

async fn name_of(api: &Http) -> Value {
    api.get("overview").await["node"].take()
}

async fn metric(api: &Http, series: &str) -> u64 {
    let page = api.send("GET", "/metrics", "").await.text;
    let value = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in {page}")).parse().unwrap()
}

fn publish(queue: &str) -> Value {
    json!({"routing_key": queue, "payload": "x", "payload_encoding": "string"})
}

#[tokio::test]
async fn every_node_shows_the_whole_cluster() {
    let mut cluster = Cluster::start(3).await;
    let (work, apis) = (cluster.queue_led_by(1, "work").await, apis(&cluster));
    let names = [name_of(&apis[0]).await, name_of(&apis[1]).await, name_of(&apis[2]).await];
    assert_eq!(BTreeSet::from_iter(names.iter().map(Value::as_str)).len(), 3);

    let mut tap = Tap::open(cluster.node(0), &token_of(&apis[0]).await, "protocol=mqtt&address=a/%23").await;
    let (service, mut device) = (Amqp::connect(cluster.node(2)).await, Mqtt::connect(cluster.node(1)).await);
    let _session = Hello::persistent("meter").connect(cluster.node(2)).await;
    apis[0].put(&format!("queues/%2F/{work}"), json!({"durable": true})).await;
    service.bind(&work, "amq.topic", "a.#").await;
    for _ in 0..3 {
        device.publish("a/b", 1, "x").await;
    }
    assert_eq!(tap.first_message().await["queues"], json!([work]));
    service.prefetch(1).await;
    let mut consumer = service.consume_with_acks(&work, Default::default()).await;
    let _held = consumer.next().await;

    let (cluster_name, mut sum) = (apis[0].get("cluster-name").await["name"].take(), 0);
    for api in &apis {
        let queue = api.get(&format!("queues/%2F/{work}")).await;
        assert_eq!([&queue["messages_ready"], &queue["messages_unacknowledged"]], [2, 1]);
        assert_eq!([&queue["node"], &queue["leader"]], [&names[1]; 2]);
        assert_eq!(queue["online"], json!(names));
        assert_eq!(queue["consumer_details"][0]["channel_details"]["node"], names[2]);
        assert_eq!(api.get("channels").await[0]["node"], names[2]);
        assert_eq!(api.get("sessions/%2F/meter").await["connected"], true);
        assert_eq!(api.get("exchanges/%2F/amq.topic").await["message_stats"]["publish_in"], 3);

        let overview = api.get("overview").await;
        assert_eq!(overview["cluster_name"], cluster_name);
        let (messages, published) = (&overview["queue_totals"]["messages"], &overview["message_stats"]["publish"]);
        assert_eq!([&overview["object_totals"]["connections"], messages, published], [3; 3]);
        assert_eq!(api.get("nodes?columns=name,running").await[2], json!({"name": names[2], "running": true}));
        assert_eq!(metric(api, "trivium_cluster_queue_messages").await, 3);
        sum += metric(api, "rabbitmq_queue_messages").await;

        let map = api.get("console/map/%2F").await;
        let edge = |kind: &str| map["edges"].as_array().unwrap().iter().find(|edge| edge["kind"] == kind).unwrap();
        assert_eq!([&edge("publish")["count"], &edge("binding")["count"]], [3; 2]);
    }
    assert_eq!(sum, 3);
    eventually("a rate shows on another node", async || {
        device.publish("a/b", 1, "x").await;
        let queue = apis[0].get(&format!("queues/%2F/{work}")).await;
        queue["message_stats"]["publish_details"]["rate"].as_f64().unwrap() > 0.0
    })
    .await;

    let connections = apis[0].get("connections").await;
    let connection = connections.as_array().unwrap().iter().find(|connection| connection["node"] == names[1]).unwrap();
    let name = connection["name"].as_str().unwrap().replace(' ', "%20").replace('>', "%3E");
    apis[0].delete(&format!("connections/{name}")).await;
    assert!(device.closing_reason().await >= 0x80);
}

#[tokio::test]
async fn messages_move_between_nodes_and_what_does_not_fit_stays() {
    let mut cluster = Cluster::start(3).await;
    let (from, to) = (cluster.queue_led_by(1, "from").await, cluster.queue_led_by(2, "to").await);
    let ([api, _, last], amqp) = (apis(&cluster), Amqp::connect(cluster.node(0)).await);
    let limit = json!({"x-max-length": 3, "x-overflow": "reject-publish"});
    api.put(&format!("queues/%2F/{from}"), json!({"durable": true})).await;
    api.put(&format!("queues/%2F/{to}"), json!({"durable": true, "arguments": limit})).await;
    last.put("queues/%2F/fleeting", json!({"durable": false})).await;
    for body in 1..=7 {
        amqp.publish("", &from, body.to_string()).await;
    }

    let messages = format!("queues/%2F/{from}/messages");
    let page = api.get(&format!("{messages}?offset=5&count=1")).await;
    let sixth = &page["items"][0];
    assert_eq!((&sixth["payload"], &page["total_count"]), (&json!("6"), &json!(7)));
    let twice = json!({"ids": [sixth["id"], sixth["id"]], "queue": "fleeting"});
    assert_eq!(api.post(&format!("{messages}/move"), twice).await["count"], 1);
    assert_eq!(api.post(&format!("{messages}/delete"), json!({"count": 1})).await["count"], 1);
    let moved = api.post(&format!("{messages}/move"), json!({"all": true, "queue": to})).await;
    assert_eq!(moved, json!({"count": 3, "left_behind": 2, "reason": format!("queue '{to}' in vhost '/' is full")}));
    assert_eq!(amqp.drain("fleeting").await, ["6"]);
    let got = api.post(&format!("queues/%2F/{to}/get"), json!({"count": 1, "ackmode": "ack_requeue_false"})).await;
    assert_eq!(got[0]["payload"], "2");

    cluster.kill(1);
    assert_eq!(amqp.drain(&from).await, ["5", "7"]);
    assert_eq!(amqp.drain(&to).await, ["3", "4"]);
}

#[tokio::test]
async fn the_loss_of_a_node_and_of_the_majority_is_told() {
    let mut cluster = Cluster::start(3).await;
    let (queue, [api, _, last]) = (cluster.queue_led_by(0, "work").await, apis(&cluster));
    let (path, lost) = (format!("queues/%2F/{queue}"), name_of(&last).await);
    let check = async |name: &str| api.status("GET", &format!("health/checks/{name}"), "").await;
    api.put(&path, json!({"durable": true})).await;
    assert_eq!(api.post("exchanges/%2F//publish", publish(&queue)).await["routed"], true);
    eventually("any one node may stop", async || check("node-is-quorum-critical").await == 200).await;

    cluster.kill(2);
    cluster.settle().await;
    let node = api.get(&format!("nodes/{}", lost.as_str().unwrap())).await;
    assert_eq!((&node["running"], &node["mem_used"]), (&json!(false), &Value::Null));
    assert_eq!([check("node-is-quorum-critical").await, check("ready-to-serve-clients").await], [503, 200]);
    assert_eq!(metric(&api, &format!(r#"trivium_cluster_member_state{{member={lost},state="down"}}"#)).await, 1);
    let finding = &api.get("console/attention/%2F").await["findings"][0];
    assert_eq!((&finding["kind"], &finding["name"]), (&json!("down"), &lost));
    assert_eq!(api.get(&path).await["online"].as_array().unwrap().len(), 2);
    assert!(cluster.node(0).cli("status").ok().contains("DOWN"));

    cluster.kill(1);
    api.send("POST", "exchanges/%2F//publish", publish(&queue)).await.assert_refused(503, "majority");
    let get = json!({"count": 1, "ackmode": "ack_requeue_false"});
    api.send("POST", &format!("{path}/get"), get).await.assert_refused(503, "majority");
    api.send("GET", &format!("{path}/messages"), "").await.assert_refused(503, "majority");
    let shown = api.get(&path).await;
    assert_eq!((&shown["state"], &shown["messages"]), (&json!("down"), &Value::Null));
    assert_eq!(check("ready-to-serve-clients").await, 503);
    assert_eq!(metric(&api, "trivium_cluster_has_majority").await, 0);
    assert_eq!(metric(&api, "trivium_cluster_queues_down").await, 1);
    assert_eq!(api.get("console/attention/%2F").await["findings"][0]["kind"], "minority");
    assert!(cluster.node(0).cli("cluster").ok().contains("NO: this node refuses"));
}

#[tokio::test]
async fn the_command_line_adds_and_removes_a_node() {
    let single = Broker::start();
    for command in ["cluster status", "cluster add 127.0.0.1:1", "cluster remove 127.0.0.1:1"] {
        single.cli(command).fails_with("is a single node");
    }
    let mut cluster = Cluster::start(2).await;
    let new = cluster.spawn(|launch| launch);
    let address = cluster.address(new).to_owned();
    eventually("it listens", async || tokio::net::TcpStream::connect(&address).await.is_ok()).await;
    cluster.node(0).cli("cluster add nowhere").fails_with("expected HOST:PORT");
    cluster.node(0).cli(&format!("cluster add {address}")).ok();
    cluster.settle().await;

    let table = cluster.node(1).cli("cluster status").ok();
    let row = table.lines().find(|line| line.starts_with(&address)).unwrap_or_else(|| panic!("{table}"));
    let id = row.split_whitespace().nth(1).unwrap();
    cluster.node(1).cli("cluster remove 12ab").fails_with("no member");
    cluster.node(1).cli(&format!("cluster remove {id}")).ok();
    assert_eq!(cluster.node(1).cli("cluster status").json()["nodes"].as_array().unwrap().len(), 2);
}
