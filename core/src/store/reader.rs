//! Reads records by position, through a buffer that serves neighbours with one call.

use super::record::{self, Kind};
use super::{Location, Position, Segments};
use crate::Message;
use serde::de::DeserializeOwned;
use std::io;

/// Records this close are read together.
const MAX_GAP: u64 = 4 * 1024;
pub(super) const MAX_SPAN: u64 = 512 * 1024;

/// An error is the disk's and worth another try. `None` means that the record is damaged or gone.
pub(crate) struct Reader<'a> {
    segments: &'a Segments,
    buffer: Vec<u8>,
    filled: usize,
    position: Position,
    salt: u64,
}

impl<'a> Reader<'a> {
    pub fn new(segments: &'a Segments) -> Self {
        Reader { segments, buffer: Vec::new(), filled: 0, position: 0, salt: 0 }
    }

    /// The bytes at `location` with their segment's salt. If they must be read, it reads on to `ahead`.
    pub(super) fn bytes(&mut self, location: Location, ahead: Position) -> io::Result<Option<(&[u8], u64)>> {
        if location.position < self.position || location.end() > self.position + self.filled as u64 {
            self.fill(location.position, ahead.max(location.end()))?;
        }
        let start = (location.position - self.position) as usize;
        Ok(self.buffer[..self.filled].get(start..start + location.size as usize).map(|bytes| (bytes, self.salt)))
    }

    fn fill(&mut self, position: Position, end: Position) -> io::Result<()> {
        (self.position, self.filled) = (position, 0);
        let Some((open, limit)) = self.segments.open(position)? else { return Ok(()) };
        let after = open.extents.partition_point(|extent| extent.position <= position);
        let Some(extent) = open.extents[..after].last() else { return Ok(()) };
        let length = end.min(limit).min(extent.position + extent.length).saturating_sub(position) as usize;
        self.buffer.resize(length.max(self.buffer.len()), 0);
        self.filled = open.file.read_at(&mut self.buffer[..length], extent.offset + position - extent.position)?;
        self.salt = open.segment.salt;
        Ok(())
    }

    fn payload(&mut self, kind: Kind, location: Location, ahead: Position) -> io::Result<Option<&[u8]>> {
        let segments = self.segments;
        let Some((bytes, salt)) = self.bytes(location, ahead)? else { return Ok(None) };
        let payload = record::verify(bytes, salt, location.position).filter(|found| found.0 == kind);
        if payload.is_none() {
            segments.report_damage(location.position);
        }
        Ok(payload.map(|(_, payload)| payload))
    }

    pub fn messages(&mut self, locations: &[Location]) -> io::Result<Vec<Option<Message>>> {
        self.filled = 0;
        let mut messages = Vec::with_capacity(locations.len());
        let near = |a: &Location, b: &Location| (a.end()..a.end() + MAX_GAP).contains(&b.position);
        for group in locations.chunk_by(near) {
            let end = group[group.len() - 1].end();
            for location in group {
                let payload = self.payload(Kind::Body, *location, end.min(location.position + MAX_SPAN))?;
                messages.push(payload.and_then(|stored| Message::read_stored(stored, location.position)));
            }
        }
        Ok(messages)
    }

    /// A change, from either of its copies.
    pub fn change(&mut self, location: Location) -> io::Result<Option<Vec<u8>>> {
        self.filled = 0;
        for (kind, copy) in [(Kind::Change, location), (Kind::Copy, location.twin())] {
            if let Some(payload) = self.payload(kind, copy, 0)? {
                return Ok(Some(payload.to_vec()));
            }
        }
        Ok(None)
    }

    pub fn page<T: DeserializeOwned>(&mut self, location: Location) -> io::Result<Option<T>> {
        self.filled = 0;
        for copy in [location, location.twin()] {
            if let Some(payload) = self.payload(Kind::Page, copy, 0)? {
                return Ok(postcard::from_bytes(payload).ok());
            }
        }
        Ok(None)
    }
}
