//! Fields are `exchange`, `routing_key`, the properties, and `headers.NAME`. A header that is not text is written
//! `type(value)`.

use super::{Field, Letter, bytes_of, field, show};
use crate::clients::amqp::{Amqp, Consumer, table};
use crate::harness::Broker;
use lapin::BasicProperties;
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, DecimalValue, FieldTable, ShortString};

pub struct Service {
    client: Amqp,
    queue: String,
    consumer: Consumer,
}

impl Service {
    pub async fn connect(broker: &Broker) -> Service {
        let client = Amqp::connect(broker).await;
        let options = QueueDeclareOptions { exclusive: true, ..Default::default() };
        let queue = client.queue_declare("".into(), options, table! {}).await.unwrap().name().to_string();
        Service { consumer: client.consume(&queue).await, client, queue }
    }

    pub async fn subscribe(&mut self, pattern: &str, wants_retained: bool) {
        self.client
            .bind_with(&self.queue, "amq.topic", pattern, table! { "x-retained" => wants_retained })
            .await
            .unwrap();
    }

    pub async fn publish(&mut self, fields: &[Field], body: &[u8]) {
        let (mut exchange, mut key) = ("amq.topic", "");
        let (mut properties, mut headers) = (BasicProperties::default(), FieldTable::default());
        for (name, value) in fields {
            match (name.as_str(), name.strip_prefix("headers.")) {
                ("exchange", _) => exchange = value,
                ("routing_key", _) => key = value,
                (_, Some(header)) => _ = headers.insert(header.into(), parse_value(value)),
                _ => properties = with_property(properties, name, value),
            }
        }
        self.client.publish_with(exchange, key, body, properties.with_headers(headers)).await;
    }

    pub async fn receive(&mut self) -> Letter {
        let delivery = self.consumer.next().await;
        let mut fields = vec![field("routing_key", &delivery.routing_key)];
        fields.extend(shown_properties(&delivery.properties));
        for (name, value) in delivery.properties.headers().iter().flatten() {
            fields.push(field(format!("headers.{name}"), show_value(value)));
        }
        Letter { fields, body: delivery.data }
    }

    pub async fn return_address(&mut self) -> Field {
        field("reply_to", &self.queue)
    }
}

fn with_property(properties: BasicProperties, name: &str, value: &str) -> BasicProperties {
    let text = ShortString::from(value);
    match name {
        "content_type" => properties.with_content_type(text),
        "content_encoding" => properties.with_content_encoding(text),
        "delivery_mode" => properties.with_delivery_mode(value.parse().unwrap()),
        "priority" => properties.with_priority(value.parse().unwrap()),
        "correlation_id" => properties.with_correlation_id(text),
        "reply_to" => properties.with_reply_to(text),
        "expiration" => properties.with_expiration(text),
        "message_id" => properties.with_message_id(text),
        "timestamp" => properties.with_timestamp(value.parse().unwrap()),
        "type" => properties.with_type(text),
        "user_id" => properties.with_user_id(text),
        "app_id" => properties.with_app_id(text),
        "cluster_id" => properties.with_cluster_id(text),
        _ => panic!("AMQP has no property {name}"),
    }
}

fn shown_properties(properties: &BasicProperties) -> impl Iterator<Item = Field> {
    fn shown(name: &str, value: &Option<impl ToString>) -> Option<Field> {
        value.as_ref().map(|value| field(name, value.to_string()))
    }
    let fields = [
        shown("content_type", properties.content_type()),
        shown("content_encoding", properties.content_encoding()),
        shown("delivery_mode", properties.delivery_mode()),
        shown("priority", properties.priority()),
        shown("correlation_id", properties.correlation_id()),
        shown("reply_to", properties.reply_to()),
        shown("expiration", properties.expiration()),
        shown("message_id", properties.message_id()),
        shown("timestamp", properties.timestamp()),
        shown("type", properties.kind()),
        shown("user_id", properties.user_id()),
        shown("app_id", properties.app_id()),
        shown("cluster_id", properties.cluster_id()),
    ];
    fields.into_iter().flatten()
}

fn parse_value(text: &str) -> AMQPValue {
    match text.strip_suffix(')').and_then(|call| call.split_once('(')) {
        Some(("bool", value)) => AMQPValue::Boolean(value.parse().unwrap()),
        Some(("int8", value)) => AMQPValue::ShortShortInt(value.parse().unwrap()),
        Some(("int32", value)) => AMQPValue::LongInt(value.parse().unwrap()),
        Some(("int64", value)) => AMQPValue::LongLongInt(value.parse().unwrap()),
        Some(("double", value)) => AMQPValue::Double(value.parse().unwrap()),
        Some(("timestamp", value)) => AMQPValue::Timestamp(value.parse().unwrap()),
        Some(("void", _)) => AMQPValue::Void,
        Some(("bytes", value)) => AMQPValue::ByteArray(bytes_of(value).into()),
        Some(("decimal", value)) => {
            let scale = value.split_once('.').unwrap().1.len() as u8;
            AMQPValue::DecimalValue(DecimalValue { scale, value: value.replace('.', "").parse().unwrap() })
        }
        Some(("array", items)) => AMQPValue::FieldArray(items.split(',').map(parse_value).collect::<Vec<_>>().into()),
        Some(("table", entry)) => {
            let (name, value) = entry.split_once('=').unwrap();
            AMQPValue::FieldTable(table! { name => parse_value(value) })
        }
        _ => AMQPValue::LongString(bytes_of(text).into()),
    }
}

/// Only the types that other protocols give rise to are spelled as above.
fn show_value(value: &AMQPValue) -> String {
    match value {
        AMQPValue::LongString(text) => show(text.as_bytes()),
        AMQPValue::Boolean(value) => format!("bool({value})"),
        AMQPValue::LongInt(value) => format!("int32({value})"),
        AMQPValue::FieldArray(items) => {
            format!("array({})", items.as_slice().iter().map(show_value).collect::<Vec<_>>().join(","))
        }
        other => format!("{other:?}"),
    }
}
