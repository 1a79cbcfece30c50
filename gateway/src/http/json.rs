//! JSON as RabbitMQ's tools write it.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value as Json};
use trivium_core::{MAX_NESTING, Table, Value};

/// The longest name that AMQP can carry.
pub const MAX_NAME: usize = 255;

pub fn parse_object(bytes: &[u8]) -> Result<Map<String, Json>, String> {
    let text = str::from_utf8(bytes).map_err(|why| format!("not UTF-8 text: {why}"))?;
    match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
        Ok(Json::Object(object)) => Ok(object),
        Ok(_) => Err("expected a JSON object".into()),
        Err(why) => Err(format!("not valid JSON: {why}")),
    }
}

/// An error names the field. A field that is null counts as missing.
pub fn read<T: DeserializeOwned>(mut json: Json) -> Result<T, String> {
    json.as_object_mut().ok_or("expected a JSON object")?.retain(|_, value| !value.is_null());
    serde_path_to_error::deserialize(json).map_err(|why| why.to_string())
}

/// Reads a number or a boolean that may come as text, or a whole number with a point.
pub fn loose<'de, D: Deserializer<'de>, T: DeserializeOwned>(input: D) -> Result<T, D::Error> {
    let json = match Json::deserialize(input)? {
        Json::String(text) => serde_json::from_str(&text.to_lowercase()).unwrap_or(Json::String(text)),
        other => other,
    };
    let whole = json.as_f64().filter(|number| json.is_f64() && number.fract() == 0.0);
    T::deserialize(whole.map_or(json, |number| (number as i64).into())).map_err(Error::custom)
}

/// A list, or one text with commas.
#[derive(Clone, Default, Serialize)]
pub struct Tags(pub Vec<String>);

impl<'de> Deserialize<'de> for Tags {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Tags, D::Error> {
        let tags: Vec<String> = match Json::deserialize(input)? {
            Json::String(text) => text.split(',').map(Into::into).collect(),
            list => Vec::deserialize(list).map_err(Error::custom)?,
        };
        Ok(Tags(tags.iter().map(|tag| tag.trim().to_owned()).filter(|tag| !tag.is_empty()).collect()))
    }
}

/// An object, which Erlang writes as `[]` when it is empty.
pub fn object<'de, D: Deserializer<'de>, T: DeserializeOwned>(input: D) -> Result<T, D::Error> {
    match Json::deserialize(input)? {
        Json::Array(items) if items.is_empty() => read(Map::new().into()),
        other => read(other),
    }
    .map_err(Error::custom)
}

/// Arguments, headers, or a policy's definition.
#[derive(Clone, Default)]
pub struct Fields(pub Table<'static>);

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(name, value)| (String::from_utf8_lossy(name), value.to_json())))
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Fields, D::Error> {
        match Json::deserialize(input)? {
            Json::Array(items) if items.is_empty() => Ok(Fields::default()),
            Json::Object(object) => to_table(object, 1).map(Fields).map_err(Error::custom),
            _ => Err(Error::custom("expected a JSON object")),
        }
    }
}

fn to_table(object: Map<String, Json>, depth: usize) -> Result<Table<'static>, String> {
    let fields = object.into_iter().map(|(name, json)| match name.len() {
        ..=MAX_NAME => Ok((name.into_bytes().into(), to_value(json, depth)?)),
        _ => Err(format!("a name may have at most {MAX_NAME} bytes")),
    });
    fields.collect::<Result<_, _>>().map(Table)
}

fn to_value(json: Json, depth: usize) -> Result<Value<'static>, String> {
    Ok(match json {
        Json::Null => Value::Void,
        Json::Bool(value) => Value::Bool(value),
        Json::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(signed), _) => Value::I64(signed),
            (_, Some(large)) => Value::U64(large),
            _ => Value::F64(number.as_f64().unwrap_or_default()),
        },
        Json::String(text) => Value::Text(text.into_bytes().into()),
        _ if depth >= MAX_NESTING => return Err(format!("values may nest at most {MAX_NESTING} deep")),
        Json::Array(items) => {
            Value::Array(items.into_iter().map(|item| to_value(item, depth + 1)).collect::<Result<_, _>>()?)
        }
        Json::Object(object) => Value::Table(to_table(object, depth + 1)?),
    })
}

/// Bytes that are nearly always text.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
