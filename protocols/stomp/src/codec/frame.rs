//! A frame, borrowed from the bytes that carried it.

use super::escape::unescape;
use super::scan::find;
use smallvec::SmallVec;
use trivium_core::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V1_0,
    V1_1,
    V1_2,
}

impl Version {
    pub const NEWEST_FIRST: [Version; 3] = [Version::V1_2, Version::V1_1, Version::V1_0];

    pub fn name(self) -> &'static str {
        match self {
            Version::V1_0 => "1.0",
            Version::V1_1 => "1.1",
            Version::V1_2 => "1.2",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Command {
    #[default]
    Connect,
    Send,
    Subscribe,
    Unsubscribe,
    Ack,
    Nack,
    Begin,
    Commit,
    Abort,
    Disconnect,
}

/// The commands that one end sends.
pub trait Vocabulary: Sized {
    fn named(name: &[u8]) -> Option<Self>;
}

impl Vocabulary for Command {
    #[inline]
    fn named(name: &[u8]) -> Option<Command> {
        Some(match name {
            b"CONNECT" | b"STOMP" => Command::Connect,
            b"SEND" => Command::Send,
            b"SUBSCRIBE" => Command::Subscribe,
            b"UNSUBSCRIBE" => Command::Unsubscribe,
            b"ACK" => Command::Ack,
            b"NACK" => Command::Nack,
            b"BEGIN" => Command::Begin,
            b"COMMIT" => Command::Commit,
            b"ABORT" => Command::Abort,
            b"DISCONNECT" => Command::Disconnect,
            _ => return None,
        })
    }
}

/// A name and a value as they are on the wire, escapes included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
}

impl<'a> Header<'a> {
    /// Splits a line at its first colon.
    #[inline]
    pub fn from_line(line: &'a [u8]) -> Option<Header<'a>> {
        let colon = find(b':', line).filter(|colon| *colon > 0)?;
        Some(Header { name: &line[..colon], value: &line[colon + 1..] })
    }
}

#[derive(Debug, Default)]
pub struct Frame<'a, C = Command> {
    pub command: C,
    pub headers: SmallVec<[Header<'a>; 16]>,
    pub body: &'a [u8],
    /// Whether its headers have escapes, all of which are valid.
    pub has_escapes: bool,
    /// Its length on the wire.
    pub size: usize,
}

impl<'a, C> Frame<'a, C> {
    /// The first value under `name`, still escaped. That is the form for identifiers, which are only ever echoed.
    #[inline(always)]
    pub fn raw(&self, name: &str) -> Option<&'a [u8]> {
        self.headers.iter().find(|header| header.name == name.as_bytes()).map(|header| header.value)
    }

    /// The first value under `name`.
    #[inline]
    pub fn get(&self, name: &str) -> Option<Text<'a>> {
        self.raw(name).map(|raw| self.unescape(raw))
    }

    /// The meaning of one of its names or values.
    #[inline]
    pub fn unescape(&self, raw: &'a [u8]) -> Text<'a> {
        if self.has_escapes { unescape(raw) } else { raw.into() }
    }
}
