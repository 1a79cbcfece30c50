//! The frames that follow a method with content: a header with the properties, then the body.

use super::frame::{self, END, FrameKind, OVERHEAD};
use super::method::BASIC;
use super::primitives::{Parsed, Put, long_long, long_string, octet, short, short_string, whole};
use super::{Malformed, table};
use trivium_core::session::Output;
use trivium_core::{Message, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentHeader<'a> {
    pub body_size: u64,
    /// For [`BasicProperties::parse`].
    pub properties: &'a [u8],
}

impl<'a> ContentHeader<'a> {
    /// The class, the unused weight and the body's size.
    const FIXED: usize = 12;

    #[inline]
    pub fn parse(payload: &'a [u8]) -> Result<ContentHeader<'a>, Malformed> {
        let (&[high, low, _, _, size @ ..], properties) =
            payload.split_first_chunk::<{ ContentHeader::FIXED }>().ok_or(Malformed::Truncated)?;
        match u16::from_be_bytes([high, low]) {
            BASIC => Ok(ContentHeader { body_size: u64::from_be_bytes(size), properties }),
            other => Err(Malformed::ContentClass(other)),
        }
    }

    /// The bytes that one frame has for properties. They can't continue in another.
    #[inline]
    pub fn room(frame_max: u32) -> usize {
        frame_max as usize - OVERHEAD - Self::FIXED
    }

    #[inline]
    pub fn write(out: &mut Vec<u8>, channel: u16, body_size: usize, properties: impl FnOnce(&mut Vec<u8>)) {
        frame::write(out, FrameKind::Header, channel, |out| {
            let mut fixed = [0; ContentHeader::FIXED];
            fixed[..2].copy_from_slice(&BASIC.to_be_bytes());
            fixed[4..].copy_from_slice(&(body_size as u64).to_be_bytes());
            out.put(fixed);
            properties(out);
        });
    }
}

#[inline(always)]
pub fn write_body(output: &mut Output, channel: u16, message: &Message, frame_max: u32) {
    let (mut from, size) = (0, message.body().len());
    while from < size {
        let length = (size - from).min(frame_max as usize - OVERHEAD);
        output.buffer().put(frame::start(FrameKind::Body, channel, length));
        output.body(message, from..from + length);
        output.buffer().push(END);
        from += length;
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Headers<'a> {
    /// For [`table::check`] or [`table::parse`].
    Encoded(&'a [u8]),
    Decoded(&'a Table<'a>),
}

/// In the order of their flags, from the highest bit down.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BasicProperties<'a> {
    pub content_type: Option<&'a [u8]>,
    pub content_encoding: Option<&'a [u8]>,
    pub headers: Option<Headers<'a>>,
    pub delivery_mode: Option<u8>,
    pub priority: Option<u8>,
    pub correlation_id: Option<&'a [u8]>,
    pub reply_to: Option<&'a [u8]>,
    pub expiration: Option<&'a [u8]>,
    pub message_id: Option<&'a [u8]>,
    pub timestamp: Option<u64>,
    pub kind: Option<&'a [u8]>,
    pub user_id: Option<&'a [u8]>,
    pub app_id: Option<&'a [u8]>,
    pub cluster_id: Option<&'a [u8]>,
}

const FIRST_FLAG: u16 = 0x8000;
const UNUSED_FLAGS: u16 = 0b11;

impl<'a> BasicProperties<'a> {
    /// The encoding of no properties at all.
    pub const NONE: &'static [u8] = &[0, 0];
    pub const TRANSIENT: u8 = 1;
    pub const PERSISTENT: u8 = 2;

    /// Leaves the headers encoded, and unchecked.
    pub fn parse(encoded: &'a [u8]) -> Result<BasicProperties<'a>, Malformed> {
        let mut properties = BasicProperties::default();
        properties.read(encoded)?;
        Ok(properties)
    }

    /// Parses in place, for the path of a message: moving this much out of a `Result` costs more than the parsing.
    #[inline(always)]
    pub fn read(&mut self, encoded: &'a [u8]) -> Result<(), Malformed> {
        let (input, flags) = short(encoded)?;
        if flags & UNUSED_FLAGS != 0 {
            return Err(Malformed::PropertyFlags);
        }
        let mut list = ListReader { input, flags };
        self.content_type = list.next(short_string)?;
        self.content_encoding = list.next(short_string)?;
        self.headers = list.next(long_string)?.map(Headers::Encoded);
        self.delivery_mode = list.next(octet)?;
        self.priority = list.next(octet)?;
        self.correlation_id = list.next(short_string)?;
        self.reply_to = list.next(short_string)?;
        self.expiration = list.next(short_string)?;
        self.message_id = list.next(short_string)?;
        self.timestamp = list.next(long_long)?;
        self.kind = list.next(short_string)?;
        self.user_id = list.next(short_string)?;
        self.app_id = list.next(short_string)?;
        self.cluster_id = list.next(short_string)?;
        whole(Ok((list.input, ())))
    }

    /// The fields of headers that have not been decoded.
    #[inline]
    pub fn encoded_headers(&self) -> &'a [u8] {
        if let Some(Headers::Encoded(fields)) = self.headers { fields } else { &[] }
    }

    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.put(Self::NONE);
        let mut list = ListWriter { out, flags: 0, flag: FIRST_FLAG };
        list.next(self.content_type, Put::put_short_string);
        list.next(self.content_encoding, Put::put_short_string);
        list.next(self.headers, |out, headers| match headers {
            Headers::Encoded(fields) => out.put_long_string(fields),
            Headers::Decoded(headers) => table::write(out, headers),
        });
        list.next(self.delivery_mode, Vec::push);
        list.next(self.priority, Vec::push);
        list.next(self.correlation_id, Put::put_short_string);
        list.next(self.reply_to, Put::put_short_string);
        list.next(self.expiration, Put::put_short_string);
        list.next(self.message_id, Put::put_short_string);
        list.next(self.timestamp.map(u64::to_be_bytes), Put::put);
        list.next(self.kind, Put::put_short_string);
        list.next(self.user_id, Put::put_short_string);
        list.next(self.app_id, Put::put_short_string);
        list.next(self.cluster_id, Put::put_short_string);
        list.out[start..start + 2].copy_from_slice(&list.flags.to_be_bytes());
    }
}

struct ListReader<'a> {
    input: &'a [u8],
    /// The next property's is the highest.
    flags: u16,
}

impl<'a> ListReader<'a> {
    #[inline(always)]
    fn next<T>(&mut self, parse: impl FnOnce(&'a [u8]) -> Parsed<'a, T>) -> Result<Option<T>, Malformed> {
        let is_present = self.flags & FIRST_FLAG != 0;
        self.flags <<= 1;
        if !is_present {
            return Ok(None);
        }
        let value;
        (self.input, value) = parse(self.input)?;
        Ok(Some(value))
    }
}

struct ListWriter<'a> {
    out: &'a mut Vec<u8>,
    flags: u16,
    flag: u16,
}

impl ListWriter<'_> {
    #[inline(always)]
    fn next<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Vec<u8>, T)) {
        if let Some(value) = value {
            self.flags |= self.flag;
            write(self.out, value);
        }
        self.flag >>= 1;
    }
}
