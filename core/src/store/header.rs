//! The first bytes of every file, and blocks that carry their own checksum.

use super::OpenError;

pub(super) const VERSION: u32 = 1;
pub(super) const SIZE: usize = 16;
const MAGIC: &[u8; 8] = b"TRIVIUM\0";

pub(super) fn header() -> Vec<u8> {
    with_checksum([MAGIC.as_slice(), &VERSION.to_le_bytes()].concat())
}

/// Refuses a newer format. A damaged header passes, since everything after it has checksums of its own.
pub(super) fn check_version(file: &str, start: &[u8]) -> Result<(), OpenError> {
    let version = start.get(..SIZE).and_then(verified).and_then(<[u8]>::last_chunk);
    match version.map(|bytes| u32::from_le_bytes(*bytes)) {
        Some(version) if version > VERSION => Err(OpenError::Newer { file: file.into(), version }),
        _ => Ok(()),
    }
}

pub(super) fn checksum(block: &[u8]) -> [u8; 4] {
    crc32fast::hash(block).to_le_bytes()
}

pub(super) fn with_checksum(mut block: Vec<u8>) -> Vec<u8> {
    block.extend(checksum(&block));
    block
}

/// The block without its checksum, if that is right.
pub(super) fn verified(block: &[u8]) -> Option<&[u8]> {
    let (contents, sum) = block.split_last_chunk()?;
    (!contents.is_empty() && checksum(contents) == *sum).then_some(contents)
}
