//! Values as text.

use super::Value;
use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use std::fmt::{self, Formatter};

pub(super) fn write_plain(value: &Value<'_>, out: &mut Formatter<'_>) -> fmt::Result {
    match value {
        Value::Void => Ok(()),
        Value::Bool(value) => write!(out, "{value}"),
        Value::F32(number) => write!(out, "{number:?}"),
        Value::F64(number) => write!(out, "{number:?}"),
        Value::Timestamp(seconds) => write!(out, "{seconds}"),
        Value::Decimal { scale: 0, digits } => write!(out, "{digits}"),
        Value::Decimal { scale, digits } => {
            let padded = format!("{digits:0width$}", width = usize::from(*scale) + 1);
            let (whole, fraction) = padded.split_at(padded.len() - usize::from(*scale));
            write!(out, "{whole}.{fraction}")
        }
        Value::Text(bytes) | Value::Binary(bytes) => match str::from_utf8(bytes) {
            Ok(text) => out.write_str(text),
            Err(_) => write!(out, "base64:{}", Base64Display::new(bytes, &STANDARD)),
        },
        Value::Array(_) | Value::Table(_) => write!(out, "{}", value.to_json()),
        integer => write!(out, "{}", integer.as_integer().unwrap_or_default()),
    }
}

impl Value<'_> {
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Value::Void => serde_json::Value::Null,
            Value::Bool(value) => (*value).into(),
            Value::Text(_) | Value::Binary(_) => self.to_string().into(),
            Value::Array(items) => items.iter().map(Value::to_json).collect(),
            Value::Table(table) => {
                table.iter().map(|(name, value)| (String::from_utf8_lossy(name), value.to_json())).collect()
            }
            number => {
                let text = number.to_string();
                text.parse().map_or_else(|_| text.into(), serde_json::Value::Number)
            }
        }
    }
}
