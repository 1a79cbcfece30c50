//! Field tables, with RabbitMQ's type letters and the two more (`U`, `L`) that the specification has.

use super::Malformed;
use super::primitives::{Parsed, Put, long, long_long, long_string, octet, refuse, short, short_string};
use nom::Parser;
use nom::number::complete::{be_f32, be_f64, be_i8, be_i16, be_i32, be_i64};
use trivium_core::{MAX_NESTING, Table, Value};

/// Reads the fields of a table, without the length before them.
pub fn parse(fields: &[u8]) -> Result<Table<'_>, Malformed> {
    Ok(parse_fields(fields, 1)?.1)
}

/// Refuses what [`parse`] refuses and shows each name to `visit`, without allocating.
#[inline]
pub fn check(mut fields: &[u8], mut visit: impl FnMut(&[u8])) -> Result<(), Malformed> {
    while !fields.is_empty() {
        let (rest, name) = short_string(fields)?;
        visit(name);
        fields = match rest {
            [b'S', text @ ..] => long_string(text)?.0,
            _ => skip_value(rest, 1)?.0,
        };
    }
    Ok(())
}

pub(super) fn sized_table(input: &[u8]) -> Parsed<'_, Table<'_>> {
    let (rest, fields) = long_string(input)?;
    Ok((rest, parse_fields(fields, 1)?.1))
}

fn parse_fields(mut input: &[u8], depth: usize) -> Parsed<'_, Table<'_>> {
    let mut table = Table::default();
    while !input.is_empty() {
        let (rest, name) = short_string(input)?;
        let (rest, value) = parse_value(rest, depth)?;
        table.0.push((name.into(), value));
        input = rest;
    }
    Ok((input, table))
}

fn parse_value(input: &[u8], depth: usize) -> Parsed<'_, Value<'_>> {
    let (input, letter) = octet(input)?;
    match letter {
        b'F' => {
            let (rest, fields) = nested(input, depth)?;
            Ok((rest, Value::Table(parse_fields(fields, depth + 1)?.1)))
        }
        b'A' => {
            let (rest, mut content) = nested(input, depth)?;
            let mut items = Vec::new();
            while !content.is_empty() {
                let item;
                (content, item) = parse_value(content, depth + 1)?;
                items.push(item);
            }
            Ok((rest, Value::Array(items)))
        }
        _ => scalar(letter, input),
    }
}

fn skip_value(input: &[u8], depth: usize) -> Parsed<'_, ()> {
    let (input, letter) = octet(input)?;
    if !matches!(letter, b'F' | b'A') {
        return Ok((scalar(letter, input)?.0, ()));
    }
    let (rest, mut content) = nested(input, depth)?;
    while !content.is_empty() {
        let value = if letter == b'F' { short_string(content)?.0 } else { content };
        content = skip_value(value, depth + 1)?.0;
    }
    Ok((rest, ()))
}

fn nested(input: &[u8], depth: usize) -> Parsed<'_, &[u8]> {
    if depth < MAX_NESTING { long_string(input) } else { refuse(Malformed::TooDeep) }
}

fn scalar(letter: u8, input: &[u8]) -> Parsed<'_, Value<'_>> {
    match letter {
        b'S' => long_string.map(|text| Value::Text(text.into())).parse(input),
        b'x' => long_string.map(|bytes| Value::Binary(bytes.into())).parse(input),
        b'V' => Ok((input, Value::Void)),
        b't' => octet.map(|flag| Value::Bool(flag != 0)).parse(input),
        b'b' => be_i8.map(Value::I8).parse(input),
        b'B' => octet.map(Value::U8).parse(input),
        b's' | b'U' => be_i16.map(Value::I16).parse(input),
        b'u' => short.map(Value::U16).parse(input),
        b'I' => be_i32.map(Value::I32).parse(input),
        b'i' => long.map(Value::U32).parse(input),
        b'l' | b'L' => be_i64.map(Value::I64).parse(input),
        b'f' => be_f32.map(Value::F32).parse(input),
        b'd' => be_f64.map(Value::F64).parse(input),
        b'D' => (octet, long).map(|(scale, digits)| Value::Decimal { scale, digits }).parse(input),
        b'T' => long_long.map(Value::Timestamp).parse(input),
        other => refuse(Malformed::FieldType(other)),
    }
}

/// Writes a table behind its length.
pub(super) fn write(out: &mut Vec<u8>, table: &Table<'_>) {
    out.put_sized(|out| table.iter().for_each(|(name, value)| write_field(out, name, value)));
}

/// The bytes that a field takes in a table.
pub fn field_size(name: &[u8], value: &Value<'_>) -> usize {
    let mut encoded = Vec::new();
    write_field(&mut encoded, name, value);
    encoded.len()
}

fn write_field(out: &mut Vec<u8>, name: &[u8], value: &Value<'_>) {
    out.put_short_string(name);
    write_value(out, value);
}

fn write_value(out: &mut Vec<u8>, value: &Value<'_>) {
    let mut fixed = |letter, bytes: &[u8]| {
        out.push(letter);
        out.put(bytes);
    };
    match value {
        Value::Void => fixed(b'V', &[]),
        Value::Bool(value) => fixed(b't', &[u8::from(*value)]),
        Value::I8(number) => fixed(b'b', &number.to_be_bytes()),
        Value::U8(number) => fixed(b'B', &number.to_be_bytes()),
        Value::I16(number) => fixed(b's', &number.to_be_bytes()),
        Value::U16(number) => fixed(b'u', &number.to_be_bytes()),
        Value::I32(number) => fixed(b'I', &number.to_be_bytes()),
        Value::U32(number) => fixed(b'i', &number.to_be_bytes()),
        Value::I64(number) => fixed(b'l', &number.to_be_bytes()),
        // Clients agree on no unsigned type of 64 bits.
        Value::U64(number) => {
            write_value(out, &i64::try_from(*number).map_or_else(|_| Value::text(number.to_string()), Value::I64));
        }
        Value::F32(number) => fixed(b'f', &number.to_be_bytes()),
        Value::F64(number) => fixed(b'd', &number.to_be_bytes()),
        Value::Timestamp(seconds) => fixed(b'T', &seconds.to_be_bytes()),
        Value::Decimal { scale, digits } => {
            fixed(b'D', &[*scale]);
            out.put(digits.to_be_bytes());
        }
        Value::Text(text) => {
            out.push(b'S');
            out.put_long_string(text);
        }
        Value::Binary(bytes) => {
            out.push(b'x');
            out.put_long_string(bytes);
        }
        Value::Array(items) => {
            out.push(b'A');
            out.put_sized(|out| items.iter().for_each(|item| write_value(out, item)));
        }
        Value::Table(table) => {
            out.push(b'F');
            write(out, table);
        }
    }
}
