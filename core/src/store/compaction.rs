//! Gives disk space back: deletes segments that nothing refers to, and rewrites sparse ones with only what is in use.
//!
//! A compacted file is a header, the number of extents twice, their table twice, and their bytes.

use super::disk::File;
use super::reader::MAX_SPAN;
use super::segments::{Extent, Segment};
use super::{Location, Position, Reader, Segments, header};
use std::collections::BTreeSet;
use std::io;

const BLOCKS: u64 = 256;
/// The live bytes that one round rewrites at most. This bounds the memory for their locations.
const ROUND: u64 = 32 << 20;
/// Rewriting a file to win less than this is not worth two syncs.
const LEAST_GAIN: u64 = 16 << 10;

/// How much of each closed segment is in use, found by showing it every location that something refers to.
pub(crate) struct Usage {
    /// Sorted by start.
    candidates: Vec<Candidate>,
}

struct Candidate {
    segment: Segment,
    end: Position,
    size: u64,
    /// Too high where queues share a body.
    referenced: u64,
    /// Which parts of the segment have anything in use: a second bound, which sharing does not inflate.
    blocks: [u64; BLOCKS as usize / 64],
}

impl Candidate {
    fn block_size(&self) -> u64 {
        (self.end - self.segment.start).div_ceil(BLOCKS)
    }

    fn live(&self) -> u64 {
        let blocks: u32 = self.blocks.iter().map(|word| word.count_ones()).sum();
        self.referenced.min(u64::from(blocks) * self.block_size())
    }
}

impl Usage {
    /// Considers the segments that lie wholly before `limit`.
    pub fn before(limit: Position, segments: &Segments) -> Usage {
        let files = segments.all();
        let closed = files.iter().zip(files.iter().skip(1)).filter(|(_, (next, _))| next.start <= limit);
        let candidates = closed
            .map(|(&(segment, size), (next, _))| Candidate {
                segment,
                end: next.start,
                size,
                referenced: 0,
                blocks: [0; 4],
            })
            .collect();
        Usage { candidates }
    }

    pub fn is_empty(&self) -> bool {
        self.candidates.is_empty()
    }

    fn index_of(&self, position: Position) -> Option<usize> {
        let index = self.candidates.partition_point(|candidate| candidate.end <= position);
        self.candidates.get(index).filter(|candidate| candidate.segment.start <= position).map(|_| index)
    }

    pub fn mark(&mut self, location: Location) {
        let Some(index) = self.index_of(location.position) else { return };
        let candidate = &mut self.candidates[index];
        candidate.referenced += u64::from(location.size);
        let (start, block_size) = (candidate.segment.start, candidate.block_size());
        for block in (location.position - start) / block_size..=(location.end() - 1 - start) / block_size {
            candidate.blocks[(block.min(BLOCKS - 1) / 64) as usize] |= 1 << (block % 64);
        }
    }

    /// Deletes the unused segments, and narrows itself to those to compact now. Returns whether more are waiting.
    pub fn sweep(&mut self, segments: &Segments) -> io::Result<bool> {
        for unused in self.candidates.extract_if(.., |candidate| candidate.referenced == 0) {
            segments.retire(unused.segment, None)?;
        }
        self.candidates.retain(|candidate| candidate.live() * 2 + LEAST_GAIN < candidate.size);
        let (sparse, mut taken) = (self.candidates.len(), 0);
        self.candidates.retain(|candidate| {
            let has_room = taken < ROUND;
            taken += candidate.live();
            has_room
        });
        Ok(self.candidates.len() < sparse)
    }

    pub fn covers(&self, location: Location) -> bool {
        self.index_of(location.position).is_some()
    }
}

/// Rewrites the segments that are left in `usage` with only the records in `live`.
pub(crate) fn compact(usage: &Usage, live: &BTreeSet<Location>, segments: &Segments) -> io::Result<()> {
    let first_at = |position| Location { position, size: 0 };
    usage.candidates.iter().try_for_each(|Candidate { segment, end, .. }| {
        rewrite(*segment, &live.range(first_at(segment.start)..first_at(*end)).copied().collect::<Vec<_>>(), segments)
    })
}

fn rewrite(segment: Segment, live: &[Location], segments: &Segments) -> io::Result<()> {
    let stretches: Vec<_> = live.chunk_by(|a, b| a.end() == b.position).collect();
    let table = stretches.iter().flat_map(|stretch| [stretch[0].position, stretch[stretch.len() - 1].end()]);
    let table = header::with_checksum(table.flat_map(u64::to_le_bytes).collect());
    let count = (stretches.len() as u32).to_le_bytes();
    let mut pending = [&header::header()[..], &count, &count, &table, &table].concat();
    let (mut reader, mut size) = (Reader::new(segments), 0);
    segments.disk.replace(&Segment { is_compacted: true, ..segment }.name(), |file| {
        for stretch in stretches {
            for location in stretch {
                let ahead = stretch[stretch.len() - 1].end().min(location.position + MAX_SPAN);
                match reader.bytes(*location, ahead)? {
                    Some((bytes, _)) => pending.extend_from_slice(bytes),
                    // Already lost. Zeros keep the rest in place, and are reported when they are read.
                    None => pending.resize(pending.len() + location.size as usize, 0),
                }
                if pending.len() as u64 >= MAX_SPAN || Some(location) == live.last() {
                    file.write_at(&pending, size)?;
                    size += pending.len() as u64;
                    pending.clear();
                }
            }
        }
        Ok(())
    })?;
    segments.retire(segment, Some(size))
}

/// `None` if both copies of the table are damaged.
pub(super) fn read_extents(file: &dyn File) -> io::Result<Option<Vec<Extent>>> {
    /// More than a segment has records.
    const MAX_EXTENTS: u64 = 1 << 22;
    let mut counts = [[0; 4]; 2];
    file.read_at(counts.as_flattened_mut(), header::SIZE as u64)?;
    let tables_at = (header::SIZE + size_of_val(&counts)) as u64;
    for (copy, count) in (0..).zip(counts) {
        let table_size = u64::from(u32::from_le_bytes(count)).min(MAX_EXTENTS) * 16 + 4;
        let mut table = vec![0; table_size as usize];
        file.read_at(&mut table, tables_at + copy * table_size)?;
        let Some(table) = header::verified(&table) else { continue };
        let mut offset = tables_at + 2 * table_size;
        let extents = table.as_chunks::<8>().0.as_chunks().0.iter().map(|[position, end]| {
            let position = u64::from_le_bytes(*position);
            let extent = Extent { position, length: u64::from_le_bytes(*end) - position, offset };
            offset += extent.length;
            extent
        });
        return Ok(Some(extents.collect()));
    }
    Ok(None)
}
