//! Fields are `topic`, `qos`, `retain`, the properties of MQTT 5, and `user.NAME`.

use super::{Field, Letter, bytes_of, field, show};
use crate::clients::mqtt::{Mqtt, PublishExt, message, qos};
use crate::harness::Broker;
use rumqttc::v5::mqttbytes::v5::{Filter, PublishProperties, RetainForwardRule};

pub struct Device(Mqtt);

impl Device {
    pub async fn connect(broker: &Broker) -> Device {
        Device(Mqtt::connect(broker).await)
    }

    pub async fn subscribe(&mut self, pattern: &str, wants_retained: bool) {
        let rule = if wants_retained { RetainForwardRule::OnEverySubscribe } else { RetainForwardRule::Never };
        self.0.subscribe_with(Filter { retain_forward_rule: rule, ..Filter::new(pattern, qos(2)) }, None).await;
    }

    pub async fn publish(&mut self, fields: &[Field], body: &[u8]) {
        let (mut publish, mut properties) = (message("", 1, body), PublishProperties::default());
        for (name, value) in fields.iter().cloned() {
            match name.as_str() {
                "topic" => publish.topic = value.into(),
                "qos" => publish.qos = qos(value.parse().unwrap()),
                "retain" => publish.retain = value.parse().unwrap(),
                "payload_format" => properties.payload_format_indicator = Some(value.parse().unwrap()),
                "message_expiry" => properties.message_expiry_interval = Some(value.parse().unwrap()),
                "content_type" => properties.content_type = Some(value),
                "response_topic" => properties.response_topic = Some(value),
                "correlation_data" => properties.correlation_data = Some(bytes_of(&value).into()),
                _ => properties.user_properties.push((name.strip_prefix("user.").expect(&name).into(), value)),
            }
        }
        publish.properties = Some(properties);
        self.0.publish_with(publish).await;
    }

    /// Also checks the rules of the specification that the codec does not.
    pub async fn receive(&mut self) -> Letter {
        let publish = self.0.next().await;
        let properties = publish.given();
        for topic in [publish.topic_name()].into_iter().chain(properties.response_topic.as_deref()) {
            assert!(!topic.is_empty() && !topic.contains(['+', '#']), "the topic {topic:?}");
        }
        assert!(properties.payload_format_indicator != Some(1) || str::from_utf8(&publish.payload).is_ok());

        let optional = [
            ("retain", publish.retain.then(|| true.to_string())),
            ("payload_format", properties.payload_format_indicator.map(|format| format.to_string())),
            ("message_expiry", properties.message_expiry_interval.map(|seconds| seconds.to_string())),
            ("content_type", properties.content_type),
            ("response_topic", properties.response_topic),
        ];
        let mut fields = vec![field("topic", publish.topic_name()), field("qos", publish.qos as u8)];
        fields.extend(optional.into_iter().filter_map(|(name, value)| Some(field(name, value?))));
        fields.extend(properties.user_properties.iter().map(|(name, value)| field(format!("user.{name}"), value)));
        for text in fields.iter().flat_map(|(name, value)| [name, value]) {
            assert!(!text.contains(|character: char| character.is_control() || character == '\u{FFFF}'), "{text:?}");
        }
        fields.extend(properties.correlation_data.map(|data| field("correlation_data", show(&data))));
        Letter { fields, body: publish.payload.into() }
    }

    pub async fn return_address(&mut self) -> Field {
        self.subscribe("replies/v1.0", false).await;
        field("response_topic", "replies/v1.0")
    }
}
