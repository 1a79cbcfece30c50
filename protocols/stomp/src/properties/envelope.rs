//! Sorts the headers of a SEND into those that steer it and those that travel with the message.

use super::STORED_VERSION;
use super::names::Name;
use super::write::write_application;
use crate::codec::{Frame, HeaderWriter};
use trivium_core::is_directive;

/// The values that the session acts on, as they are on the wire.
#[derive(Debug, Default)]
pub struct Envelope<'a> {
    pub destination: Option<&'a [u8]>,
    pub receipt: Option<&'a [u8]>,
    pub transaction: Option<&'a [u8]>,
    pub persistent: Option<&'a [u8]>,
    pub retain: Option<&'a [u8]>,
    pub priority: Option<&'a [u8]>,
    pub expiration: Option<&'a [u8]>,
    pub user_id: Option<&'a [u8]>,
    /// Not stored yet, since it may name a queue that has to be made.
    pub reply_to: Option<&'a [u8]>,
    pub has_directives: bool,
}

impl<'a> Envelope<'a> {
    /// Takes note of a frame's headers, and appends those that travel to `stored`.
    // In place: to return it would be a copy of fresh stores, which stalls the processor.
    #[inline]
    pub fn read(&mut self, frame: &Frame<'a>, stored: &mut Vec<u8>) {
        let mut stored = HeaderWriter { out: stored, version: STORED_VERSION };
        let mut seen = 0u32;
        for header in &frame.headers {
            let name = Name::of(header.name);
            if matches!(name, Name::Application | Name::Reserved) {
                self.has_directives |= is_directive(header.name);
                write_application(name, &frame.unescape(header.name), &frame.unescape(header.value), &mut stored);
                continue;
            }
            // Only the first counts, and a second `user-id` must not slip by unchecked.
            let bit = 1 << name as u32;
            if seen & bit == 0 && self.note(name, header.value) {
                stored.any(header.name, &frame.unescape(header.value));
            }
            seen |= bit;
        }
    }

    /// Returns whether the header travels.
    #[inline]
    fn note(&mut self, name: Name, value: &'a [u8]) -> bool {
        let (field, travels) = match name {
            Name::Destination => (&mut self.destination, false),
            Name::Receipt => (&mut self.receipt, false),
            Name::Transaction => (&mut self.transaction, false),
            Name::Persistent => (&mut self.persistent, false),
            Name::Retain => (&mut self.retain, false),
            Name::ReplyTo => (&mut self.reply_to, false),
            Name::Priority => (&mut self.priority, true),
            Name::Expiration => (&mut self.expiration, true),
            Name::UserId => (&mut self.user_id, true),
            other => return other != Name::ContentLength,
        };
        *field = Some(value);
        travels
    }
}
