//! A record: checksum (4 bytes), tag (3), kind (1), length of the payload (4), payload.
//!
//! Checksum and tag depend on the segment's salt and the record's position, so neither a body that holds the bytes
//! of a record nor a stale block is taken for one. The tag lets a scan find its footing after damage.

use super::Position;
use serde::{Deserialize, Serialize};

pub(super) const HEADER_SIZE: usize = 12;
pub(super) const COMMIT_SIZE: usize = HEADER_SIZE + size_of::<Position>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A message.
    Body = 1,
    /// A piece of a queue's index. Written twice.
    Page = 2,
    /// What recovery replays.
    Change = 3,
    /// The change before it once more: it speaks for many messages, and one flipped bit should not cost them all.
    Copy = 4,
    /// Ends a batch. Its payload is the position where the batch began, up to which the log was synced.
    Commit = 5,
}

/// Where a record is, and its size with its header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Location {
    pub position: Position,
    pub size: u32,
}

impl Location {
    pub const fn size_for(payload: usize) -> u32 {
        (HEADER_SIZE + payload) as u32
    }

    pub fn end(self) -> Position {
        self.position + u64::from(self.size)
    }

    /// The second copy of a page.
    pub fn twin(self) -> Location {
        Location { position: self.end(), ..self }
    }
}

/// Starts a record. It is not valid until [`sign`] has seen it.
#[inline]
pub(super) fn begin(kind: Kind, length: usize, out: &mut Vec<u8>) {
    let mut header = [0; HEADER_SIZE];
    header[7] = kind as u8;
    header[8..].copy_from_slice(&(length as u32).to_le_bytes());
    out.extend_from_slice(&header);
}

fn seed(salt: u64, position: Position) -> u32 {
    ((position ^ salt).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32
}

fn checksum(seed: u32, record: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(seed);
    hasher.update(&record[4..]);
    hasher.finalize().to_le_bytes()
}

fn stated_size(header: &[u8]) -> usize {
    HEADER_SIZE + u32::from_le_bytes([header[8], header[9], header[10], header[11]]) as usize
}

/// Fills in the tag and the checksum of each record in `batch`.
pub(super) fn sign(mut batch: &mut [u8], salt: u64, mut position: Position) {
    while !batch.is_empty() {
        let record;
        (record, batch) = batch.split_at_mut(stated_size(batch));
        let seed = seed(salt, position);
        record[4..7].copy_from_slice(&seed.to_le_bytes()[..3]);
        let sum = checksum(seed, record);
        record[..4].copy_from_slice(&sum);
        position += record.len() as u64;
    }
}

/// The size of the record that `header` starts, if its tag is right.
pub(super) fn size(header: &[u8], salt: u64, position: Position) -> Option<u32> {
    (header[4..7] == seed(salt, position).to_le_bytes()[..3]).then(|| stated_size(header).try_into().ok())?
}

pub(super) fn verify(record: &[u8], salt: u64, position: Position) -> Option<(Kind, &[u8])> {
    let payload = record.get(HEADER_SIZE..)?;
    let kinds = [Kind::Body, Kind::Page, Kind::Change, Kind::Copy, Kind::Commit];
    let kind = kinds.into_iter().find(|kind| *kind as u8 == record[7])?;
    (record[..4] == checksum(seed(salt, position), record)).then_some((kind, payload))
}
