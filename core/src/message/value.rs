//! Typed values, as they appear in headers and in the arguments of declarations.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::{ByteBuf, Bytes};
use std::borrow::Cow;
use std::fmt;
use std::hash::Hasher;

/// Bytes that are usually text, borrowed from a frame where possible.
pub type Text<'a> = Cow<'a, [u8]>;

/// How deep arrays and tables may nest. Codecs refuse more, so that recursion over a value is safe.
pub const MAX_NESTING: usize = 32;

/// Every type that any protocol can carry. The order of the variants is part of the storage format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value<'a> {
    Void,
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    U64(u64),
    F32(f32),
    F64(f64),
    /// `digits` divided by ten to the power of `scale`.
    Decimal {
        scale: u8,
        digits: u32,
    },
    /// Seconds since 1970.
    Timestamp(u64),
    Text(#[serde(with = "at_once")] Text<'a>),
    Binary(#[serde(with = "at_once")] Cow<'a, [u8]>),
    Array(Vec<Value<'a>>),
    Table(Table<'a>),
}

impl<'a> Value<'a> {
    /// A copy of `text` as a value.
    pub fn text(text: impl AsRef<[u8]>) -> Value<'static> {
        Value::Text(Cow::Owned(text.as_ref().to_vec()))
    }

    /// The value of an integer of any width.
    pub fn as_integer(&self) -> Option<i128> {
        Some(match *self {
            Value::I8(number) => number.into(),
            Value::U8(number) => number.into(),
            Value::I16(number) => number.into(),
            Value::U16(number) => number.into(),
            Value::I32(number) => number.into(),
            Value::U32(number) => number.into(),
            Value::I64(number) => number.into(),
            Value::U64(number) => number.into(),
            _ => return None,
        })
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Value::Text(bytes) | Value::Binary(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    /// Whether this is `true`, as a boolean or as the text of protocols that have only text.
    pub fn is_true(&self) -> bool {
        *self == Value::Bool(true) || self.as_bytes().is_some_and(|text| text.eq_ignore_ascii_case(b"true"))
    }

    /// Equality that disregards the width of numbers and the order of tables.
    pub fn is_equivalent(&self, other: &Value<'_>) -> bool {
        match (self, other) {
            (Value::Array(ours), Value::Array(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a.is_equivalent(b))
            }
            (Value::Table(ours), Value::Table(theirs)) => ours.is_equivalent(theirs),
            (Value::Text(ours) | Value::Binary(ours), _) => other.as_bytes() == Some(ours),
            (Value::F32(ours), _) => Value::F64((*ours).into()).is_equivalent(other),
            (Value::F64(ours), Value::F32(theirs)) => ours.total_cmp(&(*theirs).into()).is_eq(),
            (Value::F64(ours), Value::F64(theirs)) => ours.total_cmp(theirs).is_eq(),
            _ => self.as_integer().map_or_else(|| self == other, |ours| other.as_integer() == Some(ours)),
        }
    }

    /// Hashes equivalent values alike.
    pub(crate) fn hash_loosely(&self, hasher: &mut impl Hasher) {
        match self {
            Value::Text(bytes) | Value::Binary(bytes) => hasher.write(bytes),
            Value::Bool(value) => hasher.write_u8((*value).into()),
            other => hasher.write_i128(other.as_integer().unwrap_or_default()),
        }
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Value::Void => Value::Void,
            Value::Bool(value) => Value::Bool(value),
            Value::I8(number) => Value::I8(number),
            Value::U8(number) => Value::U8(number),
            Value::I16(number) => Value::I16(number),
            Value::U16(number) => Value::U16(number),
            Value::I32(number) => Value::I32(number),
            Value::U32(number) => Value::U32(number),
            Value::I64(number) => Value::I64(number),
            Value::U64(number) => Value::U64(number),
            Value::F32(number) => Value::F32(number),
            Value::F64(number) => Value::F64(number),
            Value::Decimal { scale, digits } => Value::Decimal { scale, digits },
            Value::Timestamp(seconds) => Value::Timestamp(seconds),
            Value::Text(text) => Value::Text(text.into_owned().into()),
            Value::Binary(bytes) => Value::Binary(bytes.into_owned().into()),
            Value::Array(items) => Value::Array(items.into_iter().map(Value::into_owned).collect()),
            Value::Table(table) => Value::Table(table.into_owned()),
        }
    }
}

/// Names and values in the order in which they arrived. A name may repeat; look-ups find the first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table<'a>(pub Vec<(Text<'a>, Value<'a>)>);

impl<'a> Table<'a> {
    pub fn get(&self, name: impl AsRef<[u8]>) -> Option<&Value<'a>> {
        self.iter().find(|(found, _)| *found == name.as_ref()).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &Value<'a>)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes `value` the only one under `name`.
    pub fn set(&mut self, name: &'a str, value: Value<'a>) {
        self.remove(name);
        self.0.push((name.as_bytes().into(), value));
    }

    pub fn remove(&mut self, name: impl AsRef<[u8]>) {
        self.0.retain(|(found, _)| **found != *name.as_ref());
    }

    pub fn is_equivalent(&self, other: &Table<'_>) -> bool {
        self.0.len() == other.0.len()
            && self.sorted().zip(other.sorted()).all(|(a, b)| a.0 == b.0 && a.1.is_equivalent(b.1))
    }

    pub(crate) fn sorted(&self) -> impl Iterator<Item = (&[u8], &Value<'a>)> {
        let mut fields: Vec<_> = self.iter().collect();
        fields.sort_by_key(|(name, _)| *name);
        fields.into_iter()
    }

    pub fn into_owned(self) -> Table<'static> {
        Table(self.0.into_iter().map(|(name, value)| (name.into_owned().into(), value.into_owned())).collect())
    }
}

impl<'a> FromIterator<(&'a str, Value<'a>)> for Table<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a str, Value<'a>)>>(fields: I) -> Self {
        Table(fields.into_iter().map(|(name, value)| (name.as_bytes().into(), value)).collect())
    }
}

/// The form in which protocols that have only text show a value: scalars plainly, bytes that are not UTF-8 as
/// base64, arrays and tables as JSON.
impl fmt::Display for Value<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        super::text::write_plain(self, out)
    }
}

impl Serialize for Table<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.0.iter().map(|(name, value)| (Bytes::new(name), value)))
    }
}

impl<'de> Deserialize<'de> for Table<'_> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let fields = Vec::<(ByteBuf, Value<'_>)>::deserialize(input)?;
        Ok(Table(fields.into_iter().map(|(name, value)| (name.into_vec().into(), value)).collect()))
    }
}

/// Left alone, serde takes bytes one at a time.
mod at_once {
    pub use serde_bytes::serialize;

    pub fn deserialize<'de, 'a, D: serde::Deserializer<'de>>(input: D) -> Result<super::Text<'a>, D::Error> {
        serde_bytes::deserialize::<Vec<u8>, D>(input).map(Into::into)
    }
}
