//! Messages and their properties as JSON.

use super::json::{self, Fields};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use trivium_core::{Client, Message, Properties, Text, Value};

/// An answer takes no further message once its bodies have this many bytes.
pub const MAX_BYTES: usize = 64 << 20;
const PERSISTENT: u8 = 2;
const TRANSIENT: u8 = 1;

/// How a payload is to be shown.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Style {
    #[serde(deserialize_with = "json::loose")]
    pub truncate: Option<usize>,
    pub encoding: Encoding,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    /// Text, for a payload that is.
    #[default]
    #[serde(alias = "auto")]
    String,
    Base64,
}

#[derive(Serialize)]
pub struct Shown {
    exchange: String,
    routing_key: String,
    pub redelivered: bool,
    properties: AmqpProperties,
    payload: String,
    payload_encoding: Encoding,
    /// Of the whole payload.
    payload_bytes: usize,
    published_at: u64,
    qos: u8,
    retain: bool,
}

impl Shown {
    pub fn new(client: &Client, message: &Message, style: &Style) -> Shown {
        let (label, body) = (message.label(), message.body());
        let length = style.truncate.map_or(body.len(), |most| most.min(body.len()));
        let (payload, payload_encoding) = match (style.encoding, str::from_utf8(body)) {
            (Encoding::String, Ok(text)) => (text[..text.floor_char_boundary(length)].into(), Encoding::String),
            _ => (STANDARD.encode(&body[..length]), Encoding::Base64),
        };
        Shown {
            exchange: json::text(label.exchange),
            routing_key: json::text(label.key),
            redelivered: false,
            properties: client.properties(message).into(),
            payload,
            payload_encoding,
            payload_bytes: body.len(),
            published_at: message.published_at(),
            qos: label.qos as u8,
            retain: label.retain,
        }
    }
}

/// Declares the properties, of which only those that are set are shown. Those before the `;` are plain text.
macro_rules! properties {
    ($($text:ident as $name:literal),*; $($(#[$option:meta])* $other:ident: $type:ty),*) => {
        #[derive(Default, Deserialize, Serialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct AmqpProperties {
            $(#[serde(rename = $name, skip_serializing_if = "Option::is_none")] $text: Option<String>,)*
            $(#[serde(skip_serializing_if = "Option::is_none")] $(#[$option])* $other: Option<$type>,)*
        }

        impl AmqpProperties {
            fn texts_of(neutral: &Properties<'_>) -> AmqpProperties {
                let show = |text: &Text<'_>| Value::Text(text.clone()).to_string();
                AmqpProperties { $($text: neutral.$text.as_ref().map(show),)* ..AmqpProperties::default() }
            }

            fn texts(&self) -> Properties<'_> {
                Properties { $($text: self.$text.as_ref().map(|text| text.as_bytes().into()),)* ..Properties::default() }
            }
        }
    };
}

properties! {
    content_type as "content_type", content_encoding as "content_encoding", correlation_id as "correlation_id",
    reply_to as "reply_to", reply_topic as "reply_topic", message_id as "message_id", kind as "type",
    user_id as "user_id", app_id as "app_id", cluster_id as "cluster_id";
    headers: Fields,
    expiration: serde_json::Value,
    #[serde(deserialize_with = "json::loose")] delivery_mode: u8,
    #[serde(deserialize_with = "json::loose")] priority: u8,
    #[serde(deserialize_with = "json::loose")] timestamp: u64
}

impl From<Properties<'_>> for AmqpProperties {
    fn from(neutral: Properties<'_>) -> AmqpProperties {
        let texts = AmqpProperties::texts_of(&neutral);
        AmqpProperties {
            expiration: neutral.expiration.map(|millis| millis.to_string().into()),
            delivery_mode: neutral.persistent.map(|persistent| if persistent { PERSISTENT } else { TRANSIENT }),
            priority: neutral.priority,
            timestamp: neutral.timestamp,
            headers: (!neutral.headers.is_empty()).then(|| Fields(neutral.headers.into_owned())),
            ..texts
        }
    }
}

impl AmqpProperties {
    pub fn to_neutral(&self) -> Result<Properties<'_>, String> {
        let expiration = self.expiration.as_ref().map(json::loose).transpose();
        Ok(Properties {
            expiration: expiration.map_err(|_| "properties.expiration: expected milliseconds")?,
            persistent: self.delivery_mode.map(|mode| mode == PERSISTENT),
            priority: self.priority,
            timestamp: self.timestamp,
            headers: self.headers.clone().unwrap_or_default().0,
            ..self.texts()
        })
    }
}
