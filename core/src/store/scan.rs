//! Reads the log's tail after a stop, and tells a torn last batch from damage in what was synced.

use super::reader::MAX_SPAN;
use super::record::{self, HEADER_SIZE, Kind};
use super::{Location, Position, Reader, Segments, header};
use std::io;

#[derive(Default)]
pub(crate) struct Tail {
    pub changes: Vec<(Position, Vec<u8>)>,
    /// Where appending goes on.
    pub end: Position,
    /// Whether anything that was synced is damaged.
    pub is_damaged: bool,
}

/// Returns the changes from `from` on. The log is known to have been synced up to `synced`.
pub(crate) fn scan(segments: &Segments, from: Position, synced: Position) -> io::Result<Tail> {
    let mut scan = Scan { reader: Reader::new(segments), tail: Tail::default(), damage: Vec::new(), last_batch: None };
    let files = segments.all();
    let mut last_record = 0;
    for (index, (segment, size)) in files.iter().enumerate() {
        let in_file = segment.start + size.saturating_sub(header::SIZE as u64);
        let limit = files.get(index + 1).map_or(in_file, |(next, _)| next.start);
        if limit > from && !segment.is_compacted {
            last_record = last_record.max(scan.records(segment.start.max(from), limit.min(in_file))?);
            scan.damage.extend((in_file < limit).then_some(in_file));
            // After a kill, what was read may be in the kernel's memory only.
            segments.open(segment.start)?.map_or(Ok(()), |(open, _)| open.file.sync())?;
        }
    }
    let Scan { mut tail, damage, last_batch, .. } = scan;
    let committed = last_batch.map_or(0, |(start, end)| {
        let is_torn = last_record < end && damage.iter().any(|position| (start..end).contains(position));
        if is_torn { start } else { end }
    });
    tail.end = committed.max(synced).max(segments.last_start().unwrap_or(0));
    tail.changes.retain(|(position, _)| *position < tail.end);
    tail.is_damaged = damage.iter().any(|position| *position < tail.end);
    damage.into_iter().filter(|position| *position < tail.end).for_each(|position| segments.report_damage(position));
    Ok(tail)
}

struct Scan<'a> {
    reader: Reader<'a>,
    tail: Tail,
    /// Where each stretch of unreadable bytes starts.
    damage: Vec<Position>,
    last_batch: Option<(Position, Position)>,
}

impl Scan<'_> {
    /// Returns the position of the last valid record.
    fn records(&mut self, mut position: Position, limit: Position) -> io::Result<Position> {
        let (mut last_record, mut is_lost) = (0, false);
        while position < limit {
            if let Some(end) = self.record(position, limit, is_lost)? {
                (last_record, position, is_lost) = (position, end, false);
            } else {
                self.damage.extend((!is_lost).then_some(position));
                (position, is_lost) = (position + 1, true);
            }
        }
        Ok(last_record)
    }

    /// Takes in the record at `position`, if there is one, and returns its end.
    fn record(&mut self, position: Position, limit: Position, follows_damage: bool) -> io::Result<Option<Position>> {
        let ahead = position + MAX_SPAN;
        let header = self.reader.bytes(Location { position, size: HEADER_SIZE as u32 }, ahead)?;
        let size = header.and_then(|(header, salt)| record::size(header, salt, position));
        let Some(location) = size.map(|size| Location { position, size }).filter(|found| found.end() <= limit) else {
            return Ok(None);
        };
        let bytes = self.reader.bytes(location, ahead)?;
        let Some((kind, payload)) = bytes.and_then(|(bytes, salt)| record::verify(bytes, salt, position)) else {
            return Ok(None);
        };
        match kind {
            Kind::Change => self.tail.changes.push((position, payload.to_vec())),
            Kind::Copy if follows_damage => self.tail.changes.push((position, payload.to_vec())),
            Kind::Commit => {
                self.last_batch = payload.first_chunk().map(|start| (Position::from_le_bytes(*start), location.end()));
            }
            Kind::Body | Kind::Page | Kind::Copy => {}
        }
        Ok(Some(location.end()))
    }
}
