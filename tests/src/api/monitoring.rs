use super::{column, start};
use crate::clients::amqp::Amqp;
use crate::clients::mqtt::Mqtt;
use crate::harness::eventually;
use serde_json::{Value, json};

/// The same fields, with each value replaced by one of its type.
fn shape(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), shape(value))).collect(),
        Value::Number(number) => json!(if number.is_f64() { "float" } else { "integer" }),
        Value::String(_) => json!("text"),
        other => other.clone(),
    }
}

#[tokio::test]
async fn a_queues_fields_are_always_there_and_current() {
    let (broker, api) = start();
    api.put("queues/%2F/q", json!({})).await;
    let (new, amqp) = (api.get("queues/%2F/q").await, Amqp::connect(&broker).await);
    amqp.publish("", "q", "1").await;
    amqp.publish("", "q", "2").await;
    let _held = amqp.take("q").await;
    let used = api.get("queues/%2F/q").await;
    assert_eq!(["messages", "messages_ready", "messages_unacknowledged"].map(|count| &used[count]), [2, 1, 1]);
    assert_eq!(shape(&new), shape(&used));
    let rate = async |of: &str| api.get("queues/%2F/q").await["message_stats"][of]["rate"].as_f64().unwrap();
    eventually("both rates show", async || {
        amqp.publish("", "q", "more").await;
        amqp.get("q").await;
        rate("publish_details").await > 0.0 && rate("deliver_get_details").await > 0.0
    })
    .await;
}

#[tokio::test]
async fn lists_are_filtered_sorted_paged_and_trimmed() {
    let (broker, api) = start();
    for name in ["job-1", "job-2", "job-3", "other"] {
        api.put(&format!("queues/%2F/{name}"), json!({})).await;
    }
    Amqp::connect(&broker).await.publish("", "job-2", "x").await;
    let page = api
        .get(
            "queues/%2F?page=2&page_size=2&use_regex=true&name=%5Ejob&sort=messages&columns=name,message_stats.publish",
        )
        .await;
    assert_eq!(page["items"], json!([{"name": "job-2", "message_stats": {"publish": 1}}]));
    assert_eq!(["page_count", "item_count", "filtered_count", "total_count"].map(|count| &page[count]), [2, 1, 3, 4]);
    assert_eq!(api.get("queues?page=1&name=none").await["items"], json!([]));
    api.send("GET", "queues?page=2", "").await.assert_refused(400, "no page 2");
}

#[tokio::test]
async fn connections_are_shown_with_what_they_do_and_can_be_closed() {
    let (broker, api) = start();
    let amqp = Amqp::connect(&broker).await;
    let _consumer = amqp.subscribe("#").await;
    let mut device = Mqtt::connect(&broker).await;
    let connections = api.get("connections").await;
    assert_eq!(column(&connections, "protocol"), ["AMQP 0-9-1", "MQTT 5-0"]);
    assert!(connections[0]["client_properties"]["product"].is_string());
    let channel = &api.get("channels").await[0];
    assert_eq!(channel["consumer_count"], 1);
    assert_eq!(api.get("consumers").await[0]["channel_details"]["name"], channel["name"]);
    let name = column(&connections, "name")[1].replace(' ', "%20").replace('>', "%3E");
    api.delete(&format!("connections/{name}")).await;
    assert!(device.closing_reason().await >= 0x80);
}

#[tokio::test]
async fn metrics_are_summed_or_per_queue_and_names_stay_text() {
    let (broker, api) = start();
    api.put("queues/%2F/a%22%7D%0A", json!({})).await;
    Amqp::connect(&broker).await.publish("", "a\"}\n", "x").await;
    let expected = [
        ("/metrics", "rabbitmq_queue_messages_ready 1"),
        ("/metrics", r#"rabbitmq_global_messages_received_total{protocol="amqp091"} 1"#),
        ("/metrics/per-object", r#"rabbitmq_queue_messages_ready{vhost="/",queue="a\"}\n"} 1"#),
    ];
    for (path, line) in expected {
        let page = api.send("GET", path, "").await.text;
        assert!(page.lines().any(|found| found == line), "no {line} in {page}");
    }
}
