//! A message's headers on their way in and out.
//!
//! They are stored as header lines with the escapes of STOMP 1.2, whichever version sent them, and without the headers
//! that only steer a SEND. So a delivery to STOMP is a copy, and the other protocols read them through [`read`].

mod conversions;
mod envelope;
mod names;
mod read;
mod write;

pub use conversions::Conversions;
pub use envelope::Envelope;
pub use read::read;
pub use write::{write_neutral, write_stored};

use crate::codec::escape::unescape;
use crate::codec::{Header, Version};
use trivium_core::{FormatId, Text};

pub const FORMAT_ID: FormatId = FormatId(3);
pub const STORED_VERSION: Version = Version::V1_2;

/// The names and values in stored headers.
fn stored_headers(stored: &[u8]) -> impl Iterator<Item = (Text<'_>, Text<'_>)> {
    let has_escapes = memchr::memchr(b'\\', stored).is_some();
    let text = move |raw| if has_escapes { unescape(raw) } else { Text::Borrowed(raw) };
    let mut start = 0;
    memchr::memchr_iter(b'\n', stored)
        .filter_map(move |end| Header::from_line(&stored[std::mem::replace(&mut start, end + 1)..end]))
        .map(move |header| (text(header.name), text(header.value)))
}
