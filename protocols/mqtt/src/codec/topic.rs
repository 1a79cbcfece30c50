//! Topic names and filters, and the routing keys that stand for them: the same bytes with `/` and `.` swapped.

use super::{Fault, MAX_FIELD};
use std::fmt::Write;

/// The most `/` in a name or a filter that a client sends. Mosquitto has the same limit.
const MAX_SEPARATORS: usize = 200;

const SHARE_PREFIX: &str = "$share/";

/// Appends `text` with `/` and `.` swapped. Returns true if it is all printable ASCII without wildcards, as nearly
/// every topic is, and so needs no closer look.
#[inline(always)]
pub fn swap_into(out: &mut Vec<u8>, text: &[u8]) -> bool {
    let mut unusual = 0;
    let end = out.len() + text.len();
    if let Some(last) = text.last_chunk() {
        for word in text[..text.len() - 1].as_chunks().0 {
            out.extend_from_slice(&swap(u64::from_le_bytes(*word), &mut unusual));
        }
        out.truncate(end - 8);
        out.extend_from_slice(&swap(u64::from_le_bytes(*last), &mut unusual));
    } else {
        let padded = text.iter().rfold(each(b' '), |word, byte| word << 8 | u64::from(*byte));
        out.extend_from_slice(&swap(padded, &mut unusual));
        out.truncate(end);
    }
    unusual == 0
}

#[inline]
fn swap(word: u64, unusual: &mut u64) -> [u8; 8] {
    *unusual |= unusual_bytes(word);
    (word ^ (bytes_equal(word | each(1), b'/') >> 7)).to_le_bytes()
}

#[inline]
const fn each(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}

/// Sets the top bit of each byte of `word` that equals `byte`, and no other bit.
#[inline]
fn bytes_equal(word: u64, byte: u8) -> u64 {
    let difference = word ^ each(byte);
    !(((difference & each(0x7F)) + each(0x7F)) | difference) & each(0x80)
}

/// Not zero if any byte is outside printable ASCII or is a wildcard. `#` and `+` differ in one bit.
#[inline]
fn unusual_bytes(word: u64) -> u64 {
    let low = word & each(0x7F);
    let (is_control, is_delete) = (!(low + each(0x60)), low + each(1));
    ((word | is_control | is_delete) & each(0x80)) | bytes_equal(word | each(b'#' ^ b'+'), b'+')
}

pub fn swapped(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.as_ref().len().max(8));
    swap_into(&mut out, text.as_ref());
    out
}

/// Whether every client takes this character. Many close the connection at a control or a non-character.
fn is_printable(character: char) -> bool {
    !character.is_control() && !matches!(character, '\u{FDD0}'..='\u{FDEF}') && u32::from(character) & 0xFFFE != 0xFFFE
}

fn fits_name(character: char) -> bool {
    is_printable(character) && !matches!(character, '+' | '#')
}

pub fn printable(bytes: &[u8]) -> Option<&str> {
    let is_plain = || bytes.iter().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    str::from_utf8(bytes).ok().filter(|text| is_plain() || text.chars().all(is_printable))
}

/// Whether a client can be sent these bytes as a topic name. The answer for a topic and for its key is the same.
pub fn is_name(bytes: &[u8]) -> bool {
    (1..=MAX_FIELD).contains(&bytes.len()) && str::from_utf8(bytes).is_ok_and(|text| text.chars().all(fits_name))
}

/// Checks a topic name from a client, and makes `key` its routing key.
#[inline]
pub fn name_to_key(name: &[u8], key: &mut Vec<u8>) -> Result<(), Fault> {
    key.clear();
    if (!swap_into(key, name) || name.is_empty()) && !is_name(name) {
        return Err(Fault::malformed("the topic name is empty, has a wildcard or is not printable UTF-8"));
    }
    check_depth(name)
}

#[inline]
fn check_depth(topic: &[u8]) -> Result<(), Fault> {
    if topic.len() > MAX_SEPARATORS && topic.iter().filter(|byte| **byte == b'/').count() > MAX_SEPARATORS {
        return Err(Fault::malformed("the topic has more than 200 separators"));
    }
    Ok(())
}

/// A legal topic name for any key: what a name can't hold is percent-encoded, and what is too long is cut off.
pub fn name_for_key(key: &[u8]) -> String {
    if key.is_empty() { "%".to_owned() } else { escape(&swapped(key), fits_name) }
}

/// The same for any other string, in which wildcards mean nothing.
pub fn escape_unprintable(bytes: &[u8]) -> String {
    escape(bytes, is_printable)
}

fn escape(bytes: &[u8], keeps: fn(char) -> bool) -> String {
    let mut text = String::with_capacity(bytes.len());
    let put_encoded = |text: &mut String, bytes: &[u8]| {
        bytes.iter().try_for_each(|byte| write!(text, "%{byte:02X}")).expect("a string takes any text");
    };
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if keeps(character) {
                text.push(character);
            } else {
                put_encoded(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        put_encoded(&mut text, chunk.invalid());
    }
    text.truncate(text.floor_char_boundary(MAX_FIELD));
    text
}

pub fn check_filter(filter: &str) -> Result<(), Fault> {
    let mut levels = filter.rsplit('/');
    let is_sound = |level: &str| level == "+" || !level.contains(['+', '#']);
    if filter.is_empty() || !levels.next().is_some_and(|last| last == "#" || is_sound(last)) || !levels.all(is_sound) {
        return Err(Fault::malformed("a topic filter is empty or has a misplaced wildcard"));
    }
    if filter.starts_with(SHARE_PREFIX) && shared_filter(filter).is_none() {
        return Err(Fault::protocol("a shared subscription is not of the form $share/GROUP/FILTER"));
    }
    check_depth(filter.as_bytes())
}

/// The `FILTER` of `$share/GROUP/FILTER`.
pub fn shared_filter(filter: &str) -> Option<&str> {
    let (group, inner) = filter.strip_prefix(SHARE_PREFIX)?.split_once('/')?;
    (!matches!(group, "" | "+") && !inner.is_empty()).then_some(inner)
}
