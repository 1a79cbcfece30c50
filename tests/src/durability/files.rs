//! Reads and spoils a data directory, knowing only what docs/storage.md says.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub const CHECKPOINTS: [&str; 2] = ["checkpoint.1", "checkpoint.2"];
pub const FILE_HEADER: usize = 16;
const RECORD_HEADER: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Body = 1,
    Page = 2,
    Change = 3,
    Copy = 4,
    Commit = 5,
}

/// All files but the reserve, which holds no data. Sorted.
fn paths(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| !path.ends_with("reserve"));
    paths.sort();
    paths
}

pub fn with_extension(directory: &Path, extension: &str) -> Vec<PathBuf> {
    paths(directory).into_iter().filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

pub fn contents(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    paths(directory).into_iter().map(|path| (path.file_name().unwrap().into(), fs::read(&path).unwrap())).collect()
}

pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    contents(from).into_iter().for_each(|(name, bytes)| fs::write(to.join(name), bytes).unwrap());
}

/// In bytes. A running broker may delete a file meanwhile.
pub fn size(directory: &Path) -> u64 {
    paths(directory).iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum()
}

pub fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

pub fn flip_middle_bit(bytes: &mut [u8]) {
    bytes[bytes.len() / 2] ^= 1;
}

/// Makes the next start replay the whole log, as after a crash before the first checkpoint.
pub fn remove_checkpoints(directory: &Path) {
    CHECKPOINTS.iter().for_each(|name| fs::remove_file(directory.join(name)).unwrap());
}

pub fn edit_first_segment(directory: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    edit(&with_extension(directory, "log")[0], change);
}

/// Where a segment's records of this kind are.
pub fn records(segment: &[u8], kind: Kind) -> impl Iterator<Item = Range<usize>> {
    let at = |start: usize| {
        let length = segment.get(start + 8..start + RECORD_HEADER)?.try_into().unwrap();
        Some(start..start + RECORD_HEADER + u32::from_le_bytes(length) as usize)
    };
    std::iter::successors(at(FILE_HEADER), move |record| at(record.end))
        .filter(move |record| segment[record.start + 7] == kind as u8)
}

/// The first record of this kind from the message with this body on.
pub fn record_of(segment: &[u8], body: &str, kind: Kind) -> Range<usize> {
    let message = records(segment, Kind::Body).find(|record| segment[record.clone()].ends_with(body.as_bytes()));
    let start = message.expect("the message is not in the segment").start;
    records(segment, kind).find(|record| record.start >= start).unwrap()
}
