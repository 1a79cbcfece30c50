//! One append-only log for the whole node, and the checkpoints that bound its replay. docs/storage.md has the format.
//!
//! A record is known by its position: its offset in the endless log. Compaction keeps positions, so nothing that
//! refers to a record ever has to change.

pub(crate) mod checkpoint;
mod compaction;
mod disk;
mod header;
mod log;
mod reader;
mod record;
mod scan;
mod segments;
mod writer;

#[cfg(test)]
pub(crate) mod simulated;

pub(crate) use compaction::{Usage, compact};
pub(crate) use disk::{Directory, Disk, Space};
pub(crate) use log::{Appender, Log};
pub(crate) use reader::Reader;
pub(crate) use record::Location;
pub(crate) use scan::scan;
pub(crate) use segments::Segments;
pub(crate) use writer::Writer;

use std::io;

/// An offset in the log. Zero is before the first record.
pub(crate) type Position = u64;

pub(crate) const FIRST_POSITION: Position = 1;

/// Why a data directory can't be opened. Nothing in it has been changed.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("another broker is using it")]
    InUse,
    #[error("{file} has format version {version}, and this release reads up to {}: upgrade it", header::VERSION)]
    Newer { file: String, version: u32 },
    #[error("{0}; restore it from a backup, or move the directory away to start empty")]
    Unreadable(&'static str),
    #[error("it belongs to a node of a cluster: start it with cluster_listen and cluster_peers")]
    Clustered,
    #[error("its copy of the cluster's data is damaged: move the directory away, and the node will fetch a new copy")]
    DamagedMember,
    #[error(transparent)]
    Io(#[from] io::Error),
}
