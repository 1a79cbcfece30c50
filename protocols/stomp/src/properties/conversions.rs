//! Recent conversions of other protocols' properties. Publishers repeat their properties, and a topic's subscribers
//! all get the same ones, so most deliveries can copy their headers from here.

use crate::codec::{HeaderWriter, Version};
use foldhash::HashMap;
use std::hash::BuildHasher;
use trivium_core::FormatId;

/// Holds a batch of deliveries several times over. When it is full it starts afresh.
const CAPACITY: usize = 256 * 1024;
const MAX_ENTRIES: usize = 3072;
/// Larger properties would push too much else out.
const MAX_SOURCE: usize = 2048;

#[derive(Default)]
pub struct Conversions {
    /// By the hash of their source.
    entries: HashMap<u64, Entry>,
    bytes: Vec<u8>,
}

/// In `bytes`, the source is at `start..middle` and its headers are at `middle..end`.
struct Entry {
    between: (FormatId, Version),
    start: usize,
    middle: usize,
    end: usize,
}

impl Conversions {
    /// Writes the headers for `source`, with `convert` unless they are known.
    #[inline]
    pub fn write(
        &mut self,
        (format, source): (FormatId, &[u8]),
        headers: &mut HeaderWriter<'_>,
        convert: impl FnOnce(&mut HeaderWriter<'_>),
    ) {
        if source.len() > MAX_SOURCE {
            return convert(headers);
        }
        let between = (format, headers.version);
        let hash = self.entries.hasher().hash_one(source) ^ headers.version as u64;
        if let Some(entry) = self.entries.get(&hash)
            && entry.between == between
            && self.bytes[entry.start..entry.middle] == *source
        {
            return headers.out.extend_from_slice(&self.bytes[entry.middle..entry.end]);
        }

        let from = headers.out.len();
        convert(headers);
        let converted = &headers.out[from..];
        if self.bytes.len() + source.len() + converted.len() > CAPACITY || self.entries.len() == MAX_ENTRIES {
            self.bytes.clear();
            self.entries.clear();
        }
        let start = self.bytes.len();
        self.bytes.extend_from_slice(source);
        self.bytes.extend_from_slice(converted);
        self.entries.insert(hash, Entry { between, start, middle: start + source.len(), end: self.bytes.len() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_source_in_the_same_format_and_version_is_reused() {
        let (mut conversions, mut converted) = (Conversions::default(), 0);
        for number in 0..2 * MAX_ENTRIES {
            for (format, version) in [(1, Version::V1_2), (1, Version::V1_0), (2, Version::V1_0)] {
                let (expected, mut out) = (format!("{number} {format} {version:?}"), Vec::new());
                for _ in 0..2 {
                    let headers = &mut HeaderWriter { out: &mut out, version };
                    conversions.write((FormatId(format), &number.to_le_bytes()), headers, |headers| {
                        headers.out.extend(expected.bytes());
                        converted += 1;
                    });
                }
                assert_eq!(out, expected.repeat(2).as_bytes());
            }
        }
        assert_eq!(converted, 2 * MAX_ENTRIES * 3);
        assert!(conversions.bytes.len() <= CAPACITY && conversions.entries.len() <= MAX_ENTRIES);
    }
}
