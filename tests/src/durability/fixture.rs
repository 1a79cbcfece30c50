//! A data directory of format version 1, which every later release must open.

use super::bulk::{Bulk, expect_all};
use super::files;
use crate::clients::amqp::{Amqp, DeliveryExt, persistent, table};
use crate::clients::http::Http;
use crate::clients::mqtt::{Hello, Mqtt, PublishExt, message};
use crate::clients::stomp::Stomp;
use crate::harness::{Broker, Launch, eventually, node_address};
use lapin::types::FieldTable;
use rumqttc::v5::mqttbytes::v5::{Publish, PublishProperties};
use serde_json::json;
use std::path::Path;

pub const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/v1");
const VERSION_1_MEMBER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/v1-member");

const PAGED: usize = 100;
const YEAR_2200: i64 = 7_258_118_400_000;

fn device() -> Hello {
    Hello::persistent("device").with(|asked| asked.session_expiry_interval = Some(u32::MAX))
}

fn job_arguments() -> FieldTable {
    table! { "x-queue-type" => "quorum", "x-dead-letter-exchange" => "", "x-dead-letter-routing-key" => "failed" }
}

/// Leaves every kind of file and record, and messages from every protocol and the API.
async fn populate(broker: &mut Broker) {
    let client = Amqp::connect(broker).await;
    client.exchange("orders", "topic", table! {}).await;
    client.exchange("audit", "fanout", table! {}).await;
    client.exchange_bind("audit".into(), "orders".into(), "eu.#".into(), Default::default(), table! {}).await.unwrap();
    client.bound_queue("mixed", "audit", "").await;
    client.bind("mixed", "amq.topic", "mixed").await;
    client.publish_with("orders", "eu.1", "amqp", persistent().with_headers(table! { "from" => "amqp" })).await;
    let mut sensor = Mqtt::connect(broker).await;
    let properties = PublishProperties { user_properties: vec![("from".into(), "mqtt".into())], ..Default::default() };
    sensor.publish_with(Publish { properties: Some(properties), ..message("mixed", 1, "mqtt") }).await;
    Stomp::connect(broker).await.send("/topic/mixed", &[("persistent", "true"), ("from", "stomp")], "stomp").await;

    let api = Http::guest(broker);
    api.put("/api/vhosts/shop", json!({ "description": "kept" })).await;
    api.put("/api/users/clerk", json!({ "password": "ledger", "tags": "management" })).await;
    api.put("/api/permissions/shop/clerk", json!({ "configure": "", "write": "", "read": "^till" })).await;
    api.put("/api/policies/shop/short", json!({ "pattern": "^till", "definition": { "max-length": 5 } })).await;
    api.put("/api/queues/shop/till", json!({ "durable": true })).await;
    let properties = json!({ "delivery_mode": 2, "headers": { "from": "http" } });
    let publish =
        json!({ "routing_key": "mixed", "payload": "http", "payload_encoding": "string", "properties": properties });
    api.post("/api/exchanges/%2F/amq.topic/publish", publish).await;

    client.queue("failed", table! {}).await;
    client.queue("jobs", job_arguments()).await;
    for body in ["rejected", "acked", "requeued"] {
        client.publish("", "jobs", body).await;
    }
    let far_off = persistent().with_headers(table! { "x-opt-delivery-time" => YEAR_2200 });
    client.publish_with("", "jobs", "delayed", far_off).await;
    sensor.retain("state/door", "open").await;
    let mut session = device().connect(broker).await;
    session.subscribe("commands/+", 1).await;
    session.disconnect().await;
    page_and_compact(broker, &client).await;

    // From here on it is only in the log's tail.
    client.take("jobs").await.discard().await;
    client.take("jobs").await.acknowledge().await;
    client.take("jobs").await.requeue().await;
    client.await_count("failed", |ready| ready == 1).await;
    sensor.retain("state/lamp", "on").await;
    sensor.publish("commands/reset", 1, "now").await;
    broker.kill();
}

/// While unacked messages take much memory, even a short queue is paged. Acked, they leave a segment to compact.
async fn page_and_compact(broker: &Broker, client: &Amqp) {
    client.queue("paged", table! {}).await;
    client.queue("ballast", table! {}).await;
    let mut ballast = client.consume_with_acks("ballast", table! {}).await;
    client.publish_with("", "ballast", vec![0; 3 << 20], persistent()).await;
    let ballast = ballast.next().await;
    let mut bulk = Bulk::connect(broker).await;
    for number in 0..PAGED {
        bulk.fill("paged", number..number + 1, 1).await;
    }
    ballast.acknowledge().await;
    eventually("the log is compacted", async || files::size(&broker.data_dir()) < 100_000).await;
}

/// The one node of a cluster.
fn member() -> Launch {
    let address = node_address().to_string();
    Launch::new().args(&[
        "--cluster-listen",
        &address,
        "--cluster-peers",
        &address,
        "--cluster-secret",
        "that of the fixture",
    ])
}

async fn expect_populated(directory: &Path, launch: Launch) {
    files::copy(directory, &launch.data_dir());
    let broker = launch.start();
    let client = Amqp::connect(&broker).await;
    client.publish("orders", "eu.2", "routed").await;
    let mut web = Stomp::connect(&broker).await;
    web.subscribe("/amq/queue/mixed", &[]).await;
    for protocol in ["amqp", "mqtt", "stomp", "http"] {
        let message = web.message().await;
        assert_eq!((message.text(), &message["from"]), (protocol, protocol));
    }
    assert_eq!(web.message().await.text(), "routed");

    assert_eq!(client.try_queue("jobs", job_arguments()).await.unwrap().message_count(), 1);
    let job = client.take("jobs").await;
    assert_eq!((job.text(), job.header("x-delivery-count")), ("requeued", Some(&1i64.into())));
    let dead = client.take("failed").await;
    assert!(dead.text() == "rejected" && dead.header("x-death").is_some());
    assert_eq!((client.count("amq.delayed").await, client.count("ballast").await), (1, 0));
    expect_all(&broker, "paged", 0..PAGED, 1).await;

    assert_eq!(Mqtt::subscriber(&broker, "state/#", 1).await.texts(2).await, ["open", "on"]);
    let mut session = device().connect(&broker).await;
    assert!(session.session_present);
    assert_eq!(session.next().await.text(), "now");
    client.publish("amq.topic", "commands.stop", "subscribed").await;
    assert_eq!(session.next().await.text(), "subscribed");
    let till = Http::login(&broker, "clerk", "ledger").get("/api/queues/shop/till").await;
    assert_eq!(till["effective_policy_definition"], json!({ "max-length": 5 }));
    assert!(!broker.log().contains("ERROR"));
}

#[tokio::test]
async fn version_1_is_read_whole() {
    expect_populated(Path::new(VERSION_1), Launch::new()).await;
    expect_populated(Path::new(VERSION_1_MEMBER), member()).await;
}

/// With `TRIVIUM_SAVE_FIXTURE` naming a new folder, it leaves the directory there.
#[tokio::test]
async fn this_release_reads_what_it_writes() {
    let mut broker = Broker::start();
    populate(&mut broker).await;
    expect_populated(&broker.data_dir(), Launch::new()).await;
    save(&broker, "TRIVIUM_SAVE_FIXTURE");
}

/// The same with `TRIVIUM_SAVE_MEMBER_FIXTURE`.
#[tokio::test]
async fn a_single_nodes_data_becomes_a_members_whole() {
    let launch = member();
    files::copy(Path::new(VERSION_1), &launch.data_dir());
    let mut broker = launch.start();
    // A checkpoint, and then entries that only the log has.
    broker.restart();
    let client = Amqp::connect(&broker).await;
    client.queue("passing", table! {}).await;
    client.publish("", "passing", "through").await;
    assert_eq!(client.take("passing").await.text(), "through");
    broker.kill();
    expect_populated(&broker.data_dir(), member()).await;
    save(&broker, "TRIVIUM_SAVE_MEMBER_FIXTURE");
}

fn save(broker: &Broker, variable: &str) {
    if let Some(folder) = std::env::var_os(variable) {
        std::fs::create_dir(&folder).unwrap();
        files::copy(&broker.data_dir(), Path::new(&folder));
    }
}
