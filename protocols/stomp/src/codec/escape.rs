//! How each version writes the bytes that would break a header line.

use super::Version;
use super::scan::ByteSet;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use trivium_core::Text;

const BINARY_PREFIX: &str = "base64:";

/// The bytes that can't be copied into a header without a closer look.
static SPECIAL: ByteSet = ByteSet::non_ascii_and(b"\0\n\r:\\");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Name,
    Value,
}

/// Appends any bytes in a form that is legal in a header.
#[inline]
pub fn escape(bytes: &[u8], part: Part, version: Version, out: &mut Vec<u8>) {
    if SPECIAL.occurs_in(bytes) {
        escape_special(bytes, part, version, out);
    } else {
        out.extend_from_slice(bytes);
    }
}

fn escape_special(bytes: &[u8], part: Part, version: Version, out: &mut Vec<u8>) {
    if !is_text(bytes) {
        let text = format!("{BINARY_PREFIX}{}", STANDARD.encode(bytes));
        return escape_special(text.as_bytes(), part, version, out);
    }
    // 1.0 has no escapes, so it gets them only where the frame would break otherwise.
    for &byte in bytes {
        match byte {
            b'\n' => out.extend_from_slice(br"\n"),
            b'\r' if version != Version::V1_1 => out.extend_from_slice(br"\r"),
            b'\\' if version != Version::V1_0 => out.extend_from_slice(br"\\"),
            b':' if version != Version::V1_0 || part == Part::Name => out.extend_from_slice(br"\c"),
            _ => out.push(byte),
        }
    }
}

fn is_text(bytes: &[u8]) -> bool {
    !bytes.contains(&0) && str::from_utf8(bytes).is_ok()
}

/// The bytes for which [`escape`] wrote `text`, if they were binary.
pub fn binary(text: &[u8]) -> Option<Vec<u8>> {
    STANDARD.decode(text.strip_prefix(BINARY_PREFIX.as_bytes())?).ok().filter(|bytes| !is_text(bytes))
}

pub fn has_only_valid_escapes(head: &[u8], version: Version) -> bool {
    let mut bytes = head.iter();
    while bytes.any(|byte| *byte == b'\\') {
        if !matches!((bytes.next(), version), (Some(b'n' | b'c' | b'\\'), _) | (Some(b'r'), Version::V1_2)) {
            return false;
        }
    }
    true
}

/// Undoes escapes that are known to be valid.
#[inline]
pub fn unescape(raw: &[u8]) -> Text<'_> {
    if !raw.contains(&b'\\') {
        return raw.into();
    }
    let mut bytes = raw.iter().copied();
    let mut text = Vec::with_capacity(raw.len());
    while let Some(byte) = bytes.next() {
        text.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b'c') => b':',
            _ => byte,
        });
    }
    text.into()
}
